//! A launcher for clang and hipcc: it runs the compiler's own jobs, with the engine in each that generates GPU code.
//!
//! Such a job is cut in two. clang optimises and prints IR, and a [`Compiler`] finishes that with the toolchain's
//! llc. The plain build, which the guard compares with and may keep, comes from clang's own code generator.
//!
//! Nothing is shown until all jobs have succeeded. So whatever goes wrong, the caller can still run the command as
//! it was given, and its user sees only what the compiler itself says.

mod codegen;
mod command;
mod jobs;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use codegen::CodeGeneration;
pub use command::may_generate_gpu_code;
use jobs::Listing;

use crate::batch::{interrupt, write_whole};
use crate::llc::{Compiled, Compiler, Emit, PLAIN_LLC, Printed, Source, ToolError, Toolchain};
use crate::{Message, Pipeline};

/// Runs compilers' commands.
#[derive(Clone)]
pub struct Launcher {
    /// The scheduling pipeline.
    pub pipeline: Pipeline,
    /// The llc to use, in the place of the one beside clang.
    pub llc: Option<PathBuf>,
    /// The longest that one run of llc may take.
    pub limit: Duration,
    /// Whether the compiler would colour its diagnostics.
    pub has_colours: bool,
}

/// A command whose outputs have been written.
#[derive(Clone, Debug, Default)]
pub struct Launched {
    /// What the compiler would have written to standard output.
    pub output: Vec<u8>,
    /// What it would have written to standard error.
    pub diagnostics: String,
    /// Each module that the engine took, under its source's name.
    pub modules: Vec<(String, Compiled)>,
}

/// Why a command must be run as it was given.
#[derive(Debug)]
pub struct Unchanged(pub Message);

impl Unchanged {
    fn by_design(reason: impl std::fmt::Display) -> Self {
        Self(Message::note(format!("the command runs unchanged: {reason}")))
    }

    fn after_failure(reason: impl std::fmt::Display) -> Self {
        Self(Message::warning(format!("the command runs unchanged: {reason}")))
    }
}

/// The compiler will say for itself what is wrong.
impl From<ToolError> for Unchanged {
    fn from(_: ToolError) -> Self {
        Self::by_design("one of its jobs fails")
    }
}

impl Launcher {
    /// Does what `command` does, which is a compiler and its arguments.
    pub fn run(&self, command: &[OsString]) -> Result<Launched, Unchanged> {
        let _unfinished = interrupt::Unfinished::begin().map_err(Unchanged::after_failure)?;
        let folder = tempfile::tempdir().map_err(Unchanged::after_failure)?;
        let listing = Listing::of(command, folder.path(), self.has_colours)?;
        let generations: Vec<_> = listing.jobs.iter().map(CodeGeneration::of).collect::<Result<_, _>>()?;
        let Some(first) = generations.iter().flatten().next() else {
            return Err(Unchanged::by_design("none of its jobs generates optimised code for a known GPU"));
        };
        let tools = self.toolchain(first.program(), listing.version)?;

        let mut launched = Launched { diagnostics: listing.diagnostics.clone(), ..Launched::default() };
        for (job, generation) in listing.jobs.iter().zip(&generations) {
            match generation {
                Some(generation) => self.generate(generation, &tools, folder.path(), &mut launched)?,
                None => launched.add(job.run()?),
            }
        }
        Ok(launched)
    }

    fn toolchain(&self, clang: &Path, version: Option<u32>) -> Result<Toolchain, Unchanged> {
        let beside = fs::canonicalize(clang).map_err(Unchanged::after_failure)?.with_file_name("llc");
        let llc = self.llc.as_ref().unwrap_or(&beside);
        let tools = Toolchain::find(Some(llc), self.limit).map_err(Unchanged::after_failure)?;
        if version != Some(tools.release().number()) {
            let (llc, release) = (llc.display(), tools.release());
            return Err(Unchanged::after_failure(format!(
                "{llc} is from {release}, and the compiler is not"
            )));
        }
        Ok(tools)
    }

    fn generate(
        &self,
        job: &CodeGeneration,
        tools: &Toolchain,
        folder: &Path,
        launched: &mut Launched,
    ) -> Result<(), Unchanged> {
        let front = job.up_to_ir().run()?;
        launched.diagnostics += &front.warnings;
        let ir = String::from_utf8(front.output).map_err(Unchanged::after_failure)?;
        let ir_file = folder.join("module.ll");
        fs::write(&ir_file, &ir).map_err(Unchanged::after_failure)?;

        let plain_assembly = OnceLock::new();
        let assemble = || plain_assembly.get_or_init(|| job.alone(&ir_file, Emit::Asm).run().ok());
        let alone = |form| match form {
            Emit::Asm if assemble().is_some() => Ok(assemble().clone().unwrap_or_default()),
            _ => job.alone(&ir_file, form).run(),
        };
        // Much of a HIP project is host code alone.
        let (code, said) = if !ir.contains("\ndefine ") {
            let Printed { output, warnings } = alone(job.emit)?;
            (output, warnings)
        } else {
            let compiler = Compiler {
                tools: tools.clone().with_flags(job.llc_flags(&ir)),
                emit: job.emit,
                read: job.read_options(),
                pipelines: vec![("default".to_owned(), self.pipeline.clone())],
                tries_plain_llc: false,
                reads_allocations: true,
            };
            let source = Source::Ir(ir.into_bytes());
            let mut compiled = std::thread::scope(|scope| {
                scope.spawn(assemble);
                compiler.compile_beside(&source, &alone)
            })
            .map_err(|error| {
                if assemble().is_some() {
                    Unchanged::after_failure(error)
                } else {
                    Unchanged::by_design(error)
                }
            })?;
            // llc knows nothing of `-w` and its kin, so it speaks only where clang does.
            let is_heard = compiled.built_by == PLAIN_LLC
                || assemble().as_ref().is_some_and(|it| !it.warnings.is_empty());
            let said = if is_heard { compiled.said.clone() } else { String::new() };
            let code = std::mem::take(&mut compiled.code);
            launched.modules.push((job.label(), compiled));
            (code, said)
        };
        if !job.starts_over() {
            launched.diagnostics += &said;
        }
        match job.output {
            "-" => launched.output.extend(code),
            path => write_whole(Path::new(path), &[code]).map_err(Unchanged::by_design)?,
        }
        Ok(())
    }
}

impl Launched {
    fn add(&mut self, printed: Printed) {
        self.output.extend(printed.output);
        self.diagnostics += &printed.warnings;
    }
}
