//! Runs wavelift beside llc on a corpus, and prints the figures as Markdown.

mod compilation;
mod growth;
mod measures;
mod process;
mod report;
mod tools;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use report::Report;
use tools::Tools;

/// In the order in which they run. Linux starts a child's peak memory at its parent's, so those that
/// measure it come before those that make this process large.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Measure {
    /// Peak memory on the largest module
    Memory,
    /// Peak memory on ten copies of the corpus
    Copies,
    /// CPU time of the whole process
    Process,
    /// CPU time of analyses, scheduling and rematerialisation
    Passes,
    /// CPU time of the allocation, of all passes together, and from MIR to allocated MIR
    Allocation,
    /// Two threads against one
    Threads,
    /// The two SSA passes
    Ssa,
    /// llc with the plugin, beside plain llc
    Plugin,
    /// `wavelift compile` beside plain llc
    Compile,
    /// Time and memory on ten times the instructions; needs no corpus
    Growth,
}

#[derive(Parser)]
#[command(about = "Runs wavelift beside llc on a corpus, and prints the figures as Markdown")]
struct Options {
    /// A folder with presched/, isel/, ssa/ and ir/, whose files are named <name>.<gpu>.<ending>
    corpus: Option<PathBuf>,
    /// The measures to take [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Measure>,
    /// Only write the generated kernels to this folder
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["corpus", "only"])]
    generate: Option<PathBuf>,
    /// The instructions in the smaller generated kernels; the larger have ten times as many
    #[arg(long, default_value_t = 10_000)]
    size: usize,
    /// Take the median of this many runs of wavelift, where they are short
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Compile only every Nth module
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    compile_step: u16,
    /// The wavelift program [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    wavelift: Option<PathBuf>,
    /// The plugin [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// LLVM 22's llc
    #[arg(long, value_name = "FILE", default_value = "llc-22")]
    llc: PathBuf,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(folder) = &options.generate {
        return growth::write_inputs(folder, options.size);
    }
    let tools = Tools {
        wavelift: options.wavelift.unwrap_or(std::env::current_exe()?.with_file_name("wavelift")),
        plugin: options.plugin.unwrap_or(std::env::current_exe()?.with_file_name("libwavelift_llvm.so")),
        llc: options.llc,
        runs: options.runs.into(),
        scratch: tempfile::tempdir()?,
    };
    let corpus = || options.corpus.as_deref().context("this measure needs a corpus folder");
    let is_wanted = |measure: &&Measure| options.only.is_empty() || options.only.contains(measure);
    let (mut report, step) = (Report::default(), options.compile_step.into());
    let outcome = Measure::value_variants().iter().filter(is_wanted).try_for_each(|measure| {
        eprintln!("measuring: {measure:?}");
        match measure {
            Measure::Memory => measures::largest_module(&tools, corpus()?, &mut report),
            Measure::Copies => measures::ten_copies(&tools, corpus()?, &mut report),
            Measure::Process => measures::whole_process(&tools, corpus()?, &mut report),
            Measure::Passes => measures::scheduling_passes(&tools, corpus()?, &mut report),
            Measure::Allocation => measures::allocation(&tools, corpus()?, &mut report),
            Measure::Threads => measures::threads(&tools, corpus()?, &mut report),
            Measure::Ssa => measures::ssa_passes(&tools, corpus()?, &mut report),
            Measure::Plugin => compilation::plugin(&tools, corpus()?, step, &mut report),
            Measure::Compile => compilation::compile(&tools, corpus()?, step, &mut report),
            Measure::Growth => growth::measure(&tools, options.size, &mut report),
        }
    });
    // What was measured before a failure is still worth having.
    print!("{report}");
    outcome
}
