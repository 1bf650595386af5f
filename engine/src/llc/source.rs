//! What kind of input a module is, and which options llc needs for it.

use std::path::Path;

use memchr::memmem;
use wavelift_components::target::Target;

use super::{CompileError, Toolchain};
use crate::batch::{begins_as_mir, uncompressed_name};
use crate::mir::{ReadOptions, gpu_of_triple, is_amdgpu};

const BITCODE_MAGIC: [&[u8]; 2] = [b"BC\xc0\xde", b"\xde\xc0\x17\x0b"];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// One module to compile.
#[derive(Clone, Debug)]
pub enum Source {
    /// LLVM IR as text.
    Ir(Vec<u8>),
    /// LLVM IR as bitcode.
    Bitcode(Vec<u8>),
    /// MIR from just before the scheduler.
    Mir(Vec<u8>),
}

impl Source {
    /// Tells the kind from the file's name, or else from its content.
    pub fn new(name: &Path, mut bytes: Vec<u8>) -> Self {
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        match uncompressed_name(name).extension().and_then(|ending| ending.to_str()) {
            _ if BITCODE_MAGIC.iter().any(|magic| bytes.starts_with(magic)) => Self::Bitcode(bytes),
            Some("mir") => Self::Mir(bytes),
            _ if begins_as_mir(&bytes[..]) => Self::Mir(bytes),
            _ => Self::Ir(bytes),
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        let (Self::Ir(bytes) | Self::Bitcode(bytes) | Self::Mir(bytes)) = self;
        bytes
    }
}

/// The machine that a whole module is for. llc needs it for the code object's header, and does not
/// take it from the functions.
#[derive(Clone, Debug)]
pub(super) struct Machine {
    pub target: Target,
    /// `-mtriple`, `-mcpu` and `-mattr`.
    pub arguments: Vec<String>,
    /// What the engine must assume to agree with those.
    pub read: ReadOptions,
}

impl Machine {
    pub fn of(source: &Source, defaults: &ReadOptions, tools: &Toolchain) -> Result<Self, CompileError> {
        match source {
            Source::Bitcode(bytes) => Self::of_text(&tools.disassemble(bytes)?, defaults),
            _ => Self::of_text(source.bytes(), defaults),
        }
    }

    fn of_text(text: &[u8], defaults: &ReadOptions) -> Result<Self, CompileError> {
        let unusable = CompileError::Unusable;
        if text.trim_ascii().is_empty() {
            return Err(unusable("the file is empty".to_owned()));
        }
        let triple = values(text, "target triple").next().filter(|triple| !triple.is_empty());
        let triple = triple.unwrap_or("amdgcn-amd-amdhsa");
        if !is_amdgpu(triple) {
            return Err(unusable(format!("the module is for `{triple}`, not for amdgcn")));
        }
        let (mut gpus, in_triple) = (values(text, "\"target-cpu\""), gpu_of_triple(triple));
        let id = defaults.target_id(gpus.next().or(in_triple.as_deref())).ok_or_else(|| {
            unusable("no function has a \"target-cpu\" attribute; name the GPU with --mcpu".to_owned())
        })?;
        let (gpu, settings) = Target::split_id(id).map_err(|error| unusable(error.to_string()))?;
        if let Some(other) = gpus.find(|&other| other != gpu) {
            return Err(unusable(format!("the module has functions for both {gpu} and {other}")));
        }
        // llc would let all of these override a function's own features. Those of `--mattr` only stand in for
        // them, and those of a target id fill their gaps.
        let own: Vec<_> = values(text, "\"target-features\"").collect();
        let features = if own.is_empty() { &defaults.features } else { "" };
        let is_open = |setting: &&str| !own.iter().any(|list| list.contains(&setting[1..]));
        let for_llc = settings.split_terminator(',').filter(is_open).chain(features.split_terminator(','));
        Ok(Self {
            target: Target::new(id, features).map_err(|error| unusable(error.to_string()))?,
            arguments: vec![
                format!("-mtriple={triple}"),
                format!("-mcpu={gpu}"),
                format!("-mattr={}", Vec::from_iter(for_llc).join(",")),
            ],
            read: ReadOptions { gpu: Some(id.to_owned()), features: features.to_owned(), ..defaults.clone() },
        })
    }
}

/// Each `value` of a `key = "value"` outside comments.
fn values<'a>(text: &'a [u8], key: &'a str) -> impl Iterator<Item = &'a str> {
    memmem::find_iter(text, key).filter_map(move |at| {
        let line_start = memchr::memrchr2(b'\n', b'\r', &text[..at]).map_or(0, |newline| newline + 1);
        if matches!(text[line_start..].trim_ascii_start().first(), Some(b';' | b'#')) {
            return None;
        }
        let rest = text[at + key.len()..].trim_ascii_start().strip_prefix(b"=")?;
        let rest = rest.trim_ascii_start().strip_prefix(b"\"")?;
        str::from_utf8(&rest[..memchr::memchr(b'"', rest)?]).ok()
    })
}
