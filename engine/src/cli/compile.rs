//! `wavelift compile`

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use wavelift::batch::{Accept, Digest, is_standard_stream, uncompressed_name};
use wavelift::llc::{CompileError, Compiler, Emit, Plugin, Source, Toolchain};

use super::named_targets::{are_asked_for, contradictions};
use super::options::{BatchOptions, CodeOptions, TargetOptions};
use super::run::{Done, Input, Run, write};
use super::{Failure, Outcome};

#[derive(Args)]
#[command(after_help = "Examples:
  wavelift compile kernel.ll -o kernel.s
  wavelift compile kernels/ -o out/ --emit hsaco --search --stats out.jsonl
  wavelift compile kernel.ll -o kernel.o --llc llc-19 -- -verify-machineinstrs")]
pub struct Compile {
    #[command(flatten)]
    batch: BatchOptions,
    /// The form of the output [default: by OUT's ending, or else asm]
    #[arg(long)]
    emit: Option<Emit>,
    /// Build with several settings and with plain llc, and keep the best
    #[arg(long)]
    search: bool,
    /// Do not also build with plain llc, whose build is kept where ours is worse or is launched differently
    #[arg(long, conflicts_with = "search")]
    no_guard: bool,
    /// Run all passes inside llc, through this libwavelift_llvm.so
    #[arg(long, value_name = "FILE", conflicts_with_all = ["search", "no_check"])]
    plugin: Option<PathBuf>,
    /// The llc of LLVM 19 to 24 [default: llc-22, llc, ROCm's or another llc-N, whichever suits first]
    #[arg(long, value_name = "FILE", help_heading = "LLVM")]
    llc: Option<PathBuf>,
    /// The linker, for --emit hsaco [default: ld.lld-N or ld.lld beside llc or on the path]
    #[arg(long, value_name = "FILE", help_heading = "LLVM")]
    lld: Option<PathBuf>,
    /// Stop any one run of llc after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 600, help_heading = "LLVM")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// Further flags for each run of llc
    #[arg(last = true, value_name = "LLC_FLAGS", help_heading = "LLVM")]
    llc_flags: Vec<OsString>,
    #[command(flatten)]
    code: CodeOptions,
    #[command(flatten)]
    target: TargetOptions,
}

impl Compile {
    pub fn run(self, mut fingerprint: Digest) -> Outcome {
        let emit =
            self.emit.or_else(|| Emit::of_file(&uncompressed_name(&self.batch.output))).unwrap_or_default();
        if emit != Emit::Asm && is_standard_stream(&self.batch.output) && std::io::stdout().is_terminal() {
            return Err(Failure::usage("the output is binary, and standard output is a terminal"));
        }
        let find_plugin = |file: &PathBuf| {
            Plugin::new(file, self.code.scheduler.settings(Default::default()))
                .map(|plugin| plugin.allocating(!self.code.no_allocate))
                .map_err(|error| Failure::run(format!("cannot find the plugin {}: {error}", file.display())))
        };
        let plugin = self.plugin.as_ref().map(find_plugin).transpose()?;
        let run = Run::plan(&self.batch, &self.target, Accept::MirAndIr, emit.ending())?;
        let mut tools =
            Toolchain::find(self.llc.as_deref(), Duration::from_secs(self.timeout)).map_err(Failure::run)?;
        if emit == Emit::Hsaco {
            tools = tools.with_linker(self.lld.as_deref()).map_err(Failure::run)?;
        }
        fingerprint = fingerprint.and(emit.ending()).and(tools.versions());
        if let Some(file) = &self.plugin {
            let failure = |error| Failure::run(format!("cannot read the plugin {}: {error}", file.display()));
            fingerprint = fingerprint.and(std::fs::read(file).map_err(failure)?);
        }
        let compiler = Compiler {
            tools: tools.with_flags(self.llc_flags.clone()),
            emit,
            read: self.target.read_options(),
            pipelines: match self.search {
                true => self.code.search_pipelines(),
                false => vec![("default".to_owned(), self.code.pipeline())],
            },
            fallback: self.code.fallback(),
            tries_plain_llc: self.search,
            reads_allocations: self.batch.stats.is_some() || self.batch.verbose,
        };
        run.execute(fingerprint, |Input { job, bytes, read, console }| {
            let source = Source::new(&job.input, bytes);
            if let Source::Bitcode(bitcode) = &source
                && are_asked_for(&read)
                && !self.batch.quiet
            {
                let text = compiler.tools.disassemble(bitcode).map_err(CompileError::from)?;
                console.warn(job, contradictions(&text, &read));
            }
            let compiler = Compiler { read, ..compiler.clone() };
            if let Some(plugin) = &plugin {
                let build = compiler.compile_with(plugin, &source, &job.key())?;
                let output = write(job, &[&build.code])?;
                return Ok(Done { output, records: build.records, messages: build.messages });
            }
            let compile = if self.no_guard { Compiler::compile_unguarded } else { Compiler::compile };
            let compiled = compile(&compiler, &source)?;
            let output = write(job, &[&compiled.code])?;
            Ok(Done { output, records: compiled.records(&job.key()), messages: compiled.messages })
        })
    }
}
