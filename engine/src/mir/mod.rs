//! MIR text, in and out.
//!
//! A [`Module`] is a YAML stream: an optional IR module, then one document for each function.
//! [`Module::load`] reads one function into a world, and [`write_function`] writes it back. What the
//! engine does not interpret, and every instruction that no pass touched, is copied from the source, with
//! the repairs that an llc needs to resume from it.

mod error;
mod hand_off;
mod ir;
mod print;
mod read;
mod release;
mod spelling;
mod stream;
mod unnamed;
mod write;
mod yaml;

use std::sync::{Arc, OnceLock};

use bevy_ecs::world::World;
use wavelift_components::Span;
use wavelift_components::target::Release;

pub use error::{Location, ReadError};
pub(crate) use hand_off::{Loss, LossKind, without_advice};
pub(crate) use ir::{closing_bracket, decode_name, is_comdat, split_name, splits_at, words};
pub use print::{print_instruction, print_register};
pub use read::{StagedBlock, StagedInstruction, Staging, narrow_vcc};
pub(crate) use release::{gpu_of_triple, is_amdgpu};
pub(crate) use unnamed::without_unnamed_registers;
pub(crate) use write::Rewrite;
pub use write::write_function;

/// The largest source, in bytes.
pub const MAX_SOURCE_BYTES: usize = 1 << 30;
/// The most instructions in one function.
pub const MAX_INSTRUCTIONS: usize = 4_000_000;
/// The highest number of a virtual register or a block.
pub const MAX_NUMBER: u32 = 1 << 30;

/// The GPU for functions that name none, as llc's `-mcpu` and `-mattr` give it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadOptions {
    /// For functions without `"target-cpu"`. It may be a target id, such as `gfx90a:xnack+`.
    pub gpu: Option<String>,
    /// For functions without `"target-features"`, such as `+wavefrontsize64`.
    pub features: String,
    /// Bytes of LDS that are allocated at launch, which MIR does not show.
    pub dynamic_lds_bytes: u32,
}

impl ReadOptions {
    /// The GPU for code that names `own`, with the settings of [`Self::gpu`] if that is the same one.
    pub(crate) fn target_id<'a>(&'a self, own: Option<&'a str>) -> Option<&'a str> {
        let given = self.gpu.as_deref();
        given.filter(|id| own.is_none_or(|own| id.split(':').next() == Some(own))).or(own)
    }
}

/// A MIR file, split into functions that can be loaded independently and in parallel.
#[derive(Clone, Debug)]
pub struct Module {
    source: Arc<String>,
    ir: ir::IrModule,
    release: Release,
    /// The content of each function's document.
    documents: Vec<Span>,
    /// Those that name metadata by numbers which the IR no longer has.
    stale_documents: Vec<Span>,
    /// The repairs to the IR, found when the module is first written.
    ir_repairs: OnceLock<Rewrite>,
}

impl Module {
    /// Splits `text` into its functions. Their bodies are read by [`Self::load`].
    ///
    /// A byte-order mark, CRLF line ends, tabs in the indentation and the trailer of Triton's dumps
    /// are removed first.
    pub fn parse(text: String) -> Result<Self, ReadError> {
        if text.len() > MAX_SOURCE_BYTES {
            return Err(ReadError::general(format!("the file is larger than {MAX_SOURCE_BYTES} bytes")));
        }
        let mut source = stream::normalise(text);
        let locate = |fault: error::Fault| fault.locate(&source);
        let stream = stream::split(&source).map_err(locate)?;
        let mut ir = ir::IrModule::scan(&source, stream.ir).map_err(locate)?;
        ir.set_emitted(stream.functions.iter().filter_map(|&document| hand_off::name_in(&source, document)));
        let [triple, data_layout, keys] =
            [ir.triple, ir.data_layout, stream.functions.first().copied().unwrap_or_default()]
                .map(|span| &source[span.range()]);
        let release = release::release_of(triple, data_layout, keys);
        if release == Release::Llvm19 {
            hand_off::respell_poison(&mut source);
        }
        let mut module = Self {
            source: Arc::new(source),
            ir,
            release,
            documents: stream.functions,
            stale_documents: Vec::new(),
            ir_repairs: OnceLock::new(),
        };
        module.stale_documents = hand_off::stale_documents(&module);
        for &document in &module.stale_documents {
            hand_off::blank_hints(Arc::make_mut(&mut module.source), document);
        }
        Ok(module)
    }

    /// As [`Self::parse`], for the content of a file.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, ReadError> {
        let not_text = |error| ReadError::general(format!("the file is not MIR text: {error}"));
        Self::parse(String::from_utf8(bytes).map_err(not_text)?)
    }

    /// The text that spans refer to.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The release of LLVM that printed it, as far as the text shows.
    pub fn release(&self) -> Release {
        self.release
    }

    /// How many functions there are.
    pub fn function_count(&self) -> usize {
        self.documents.len()
    }

    /// The text of function number `index`.
    pub fn function_text(&self, index: usize) -> &str {
        &self.source[self.documents[index].range()]
    }

    /// The definitions of the IR's metadata.
    pub(crate) fn metadata_lines(&self) -> impl Iterator<Item = &str> {
        self.source[self.ir.whole.range()].lines().filter(|line| line.trim_ascii_start().starts_with('!'))
    }

    /// Reads function number `index` into a world that holds no function.
    pub fn load(&self, index: usize, options: &ReadOptions, world: &mut World) -> Result<(), ReadError> {
        read::load(self, self.documents[index], options, world).map_err(|fault| fault.locate(&self.source))
    }

    /// The whole file as a sequence of pieces, with `functions` in the place of the functions' texts.
    pub fn splice<'a>(&'a self, functions: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        let mut copied = self.ir.whole.end as usize;
        let mut pieces = Rewrite::apply(&self.source, Span::new(0, copied), [self.ir_repairs()]);
        for (document, function) in self.documents.iter().zip(functions) {
            pieces.extend([&self.source[copied..document.start as usize], function]);
            copied = document.end as usize;
        }
        pieces.push(&self.source[copied..]);
        pieces
    }

    /// The whole file as a sequence of pieces, after the changes to its functions, which are in order.
    pub(crate) fn rewritten<'a>(&'a self, functions: impl IntoIterator<Item = &'a Rewrite>) -> Vec<&'a str> {
        let rewrites = [self.ir_repairs()].into_iter().chain(functions);
        Rewrite::apply(&self.source, Span::new(0, self.source.len()), rewrites)
    }

    fn ir_repairs(&self) -> &Rewrite {
        self.ir_repairs.get_or_init(|| Rewrite::new(self.ir.whole, hand_off::ir_repairs(self)))
    }
}
