//! Tests the final code of generated kernels, or of given files.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Parser;
use rayon::prelude::*;
use wavelift_tests::final_code::{Gpu, Outcome, Setting, Summary, Tools};
use wavelift_tests::opencl::Program;

/// Builds kernels with plain llc, `wavelift compile` and the plugin, runs each build on the interpreter, and
/// compares memory. The status is 1 unless every build is right.
#[derive(Parser)]
struct Arguments {
    /// OpenCL C (.cl) or IR (.ll) to test against plain llc's build, in the place of generated kernels
    files: Vec<PathBuf>,
    #[command(flatten)]
    tools: Tools,
    /// The GPUs, as in gfx942,gfx1100:+wavefrontsize64. Seeds take turns among them; OpenCL C is built for
    /// each, and IR for the one that it names [default: all that wavelift knows, in both wave sizes]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    gpus: Vec<Gpu>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many kernels to generate
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    /// Where to keep the source, IR, MIR and assembly of each module with a problem
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Keep those of every module, say why `compile` kept plain llc's build, and list the opcodes that ran
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    setting: Setting,
}

enum Case<'a> {
    Seed(u64),
    File(&'a Path, String),
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

/// Whether every build is right.
fn run(arguments: &Arguments) -> Result<bool, String> {
    let (summary, is_right) = (Mutex::new(Summary::default()), AtomicBool::new(true));
    cases(arguments)?.into_iter().par_bridge().try_for_each(|(case, gpu)| {
        let (tools, setting) = (&arguments.tools, &arguments.setting);
        let (name, outcome) = match &case {
            Case::Seed(seed) => (format!("seed-{seed}"), tools.test_seed(*seed, &gpu)),
            Case::File(path, text) => {
                let ir = if is_opencl(path) { tools.clang(text, &gpu, &[]) } else { Ok(text.clone()) };
                (
                    path.file_stem().unwrap_or_default().display().to_string(),
                    tools.test_module(ir, &gpu, setting),
                )
            }
        };
        summary.lock().expect("no thread has panicked").add(&outcome);
        let problems: Vec<_> = outcome.problems().collect();
        let notes =
            outcome.kept_plain.iter().flat_map(|said| said.lines()).take(usize::from(arguments.verbose));
        problems
            .iter()
            .map(String::as_str)
            .chain(notes)
            .try_for_each(|line| say(&format!("{name} on {gpu}: {line}")))?;
        is_right.fetch_and(problems.is_empty(), Ordering::Relaxed);
        let folder = arguments.keep.as_ref().filter(|_| arguments.verbose || !problems.is_empty());
        folder.map(|folder| folder.join(format!("{name}.{gpu}"))).iter().try_for_each(|folder| {
            keep(folder, &case, &outcome)
                .map_err(|error| format!("cannot write to {}: {error}", folder.display()))
        })
    })?;
    let summary = summary.into_inner().expect("no thread has panicked");
    if arguments.verbose {
        say(&Vec::from_iter(summary.opcodes().iter().cloned()).join(" "))?;
    }
    say(&summary.to_string())?;
    Ok(is_right.into_inner())
}

fn say(line: &str) -> Result<(), String> {
    writeln!(io::stdout(), "{line}").map_err(|error| format!("cannot write to standard output: {error}"))
}

fn cases(arguments: &Arguments) -> Result<Vec<(Case<'_>, Gpu)>, String> {
    let gpus =
        if arguments.gpus.is_empty() { Gpu::all(arguments.tools.llvm) } else { arguments.gpus.clone() };
    if arguments.files.is_empty() {
        let seeds = (0..arguments.count).map(|index| arguments.seed.wrapping_add(index));
        return Ok(seeds
            .map(|seed| (Case::Seed(seed), gpus[(seed % gpus.len() as u64) as usize].clone()))
            .collect());
    }
    let mut cases = Vec::new();
    for path in &arguments.files {
        let text =
            fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let named = text.split_once("\"target-cpu\"=\"").and_then(|(_, rest)| rest.split('"').next());
        let gpus = match named.filter(|_| !is_opencl(path)) {
            Some(name) => vec![name.parse().map_err(|error| format!("{}: {error}", path.display()))?],
            None => gpus.clone(),
        };
        cases.extend(gpus.into_iter().map(|gpu| (Case::File(path, text.clone()), gpu)));
    }
    Ok(cases)
}

fn is_opencl(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "cl")
}

fn keep(folder: &Path, case: &Case, outcome: &Outcome) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    if let Case::Seed(seed) = case {
        fs::write(folder.join("source.cl"), Program::new(*seed).to_string())?;
    }
    for (route, build) in
        outcome.verdicts.iter().filter_map(|verdict| Some((verdict.route, verdict.build.as_ref()?)))
    {
        fs::write(folder.join(format!("{route}.s")), &build.assembly)?;
        fs::write(folder.join(format!("{route}.listing")), &build.listing)?;
    }
    fs::write(folder.join("module.ll"), &outcome.ir)
}
