//! The measures on a corpus. Only one program runs at a time, so that none slows another down.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use wavelift::stats::Record;
use wavelift_bench::{ALLOCATION_CHECKER, FINAL_ORDER, Pass, allocation_steps, files, generate};

use crate::process::{self, Usage};
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Report, Target};
use crate::tools::{Times, Tools};

/// The steps that have no counterpart among llc's timed passes.
const OUTSIDE_THE_PASS: [&str; 4] = ["read", "write", "remember", "check"];

/// What llc calls the passes whose place `--pass allocate` takes.
const SCHEDULER: [&str; 2] = ["Machine Instruction Scheduler", "Live Interval Analysis"];
const ALLOCATOR: [&str; 2] = ["Greedy Register Allocator #3", "Virtual Register Rewriter #3"];
const POST_SCHEDULER: [&str; 1] = ["PostRA Machine Instruction Scheduler"];

pub fn inputs(corpus: &Path, folder: &str, ending: &str) -> Result<Vec<PathBuf>> {
    let folder = corpus.join(folder);
    let files = files(&folder, ending);
    ensure!(!files.is_empty(), "{} holds no .{ending} file", folder.display());
    Ok(files)
}

/// The files that llc can take, with what it used on each. Both sides are measured on those alone.
pub struct LlcRuns {
    pub files: Vec<PathBuf>,
    usages: Vec<Usage>,
    /// How many files it was given.
    given: usize,
}

impl LlcRuns {
    fn new(all: &[PathBuf], command: impl Fn(&Path) -> Result<Command>) -> Result<Self> {
        let runs = Self::some(all, command)?;
        ensure!(!runs.files.is_empty(), "llc fails on every file");
        Ok(runs)
    }

    /// There may be none.
    pub fn some(all: &[PathBuf], command: impl Fn(&Path) -> Result<Command>) -> Result<Self> {
        let (mut files, mut usages) = (Vec::new(), Vec::new());
        for file in all {
            let usage = process::attempt(&mut command(file)?)?;
            if usage.is_success {
                files.push(file.clone());
                usages.push(usage);
            } else {
                eprintln!("left out, since llc fails on it: {}", file.display());
            }
        }
        Ok(Self { files, usages, given: all.len() })
    }

    /// How many files those are, in words.
    fn extent(&self) -> String {
        match self.files.len() {
            taken if taken == self.given => format!("{taken} modules"),
            taken => format!("the {taken} of {} modules that llc takes", self.given),
        }
    }

    fn of_pass(tools: &Tools, corpus: &Path, pass: Pass, options: &[&str]) -> Result<Self> {
        Self::new(&inputs(corpus, pass.folder(), "mir")?, |file| {
            let mut command = tools.llc_pass(pass, file)?;
            command.args(options);
            Ok(command)
        })
    }

    /// The runs on those of the files that are among `kept`.
    fn only(self, kept: &[PathBuf]) -> Self {
        let (files, usages) =
            self.files.into_iter().zip(self.usages).filter(|(file, _)| kept.contains(file)).unzip();
        Self { files, usages, ..self }
    }

    /// What `-time-passes` gives for the passes of these names.
    fn time_of(&self, names: &[&str]) -> Result<f64> {
        let times = Times(self.usages.iter().flat_map(|usage| Times::of_llc(&usage.stderr).0).collect());
        for name in names {
            ensure!(times.0.iter().any(|(found, _)| found == name), "llc printed no time for {name}");
        }
        Ok(times.sum(|name| names.contains(&name)))
    }

    pub fn cpu(&self) -> f64 {
        self.usages.iter().map(|usage| usage.cpu).sum()
    }
}

pub fn whole_process(tools: &Tools, corpus: &Path, report: &mut Report) -> Result<()> {
    let llc = LlcRuns::of_pass(tools, corpus, Pass::Schedule, &[])?;
    let ours = tools.opt(Pass::Schedule, tools.link(&llc.files)?.path(), &["-j1"], |usage| usage.cpu)?;
    let measure = format!("`llc -run-pass=machine-scheduler` and `opt -j1`, CPU time, {}", llc.extent());
    report.ratio(&measure, Seconds("llc", llc.cpu()), Seconds("wavelift", ours.cpu), Target::None);
    Ok(())
}

pub fn scheduling_passes(tools: &Tools, corpus: &Path, report: &mut Report) -> Result<()> {
    let ours = compare_passes(tools, corpus, Pass::Schedule, &SCHEDULER, Target::None, report)?;
    list_steps("The steps of `opt -j1` on the corpus:", &ours, |_| true, report);
    Ok(())
}

fn list_steps(caption: &str, times: &Times, is_listed: impl Fn(&str) -> bool, report: &mut Report) {
    let total = times.sum(|_| true);
    let row = |(name, seconds): &(String, f64)| {
        vec![name.clone(), format!("{:.0}", seconds * 1e3), format!("{:.1}%", 100.0 * seconds / total)]
    };
    let rows: Vec<_> = times.0.iter().filter(|(name, _)| is_listed(name)).map(row).collect();
    report.detail(caption, &["step", "CPU ms", "share"], &rows);
}

/// Only the modules count in which the engine allocates every function, since the others would cost it nothing.
pub fn allocation(tools: &Tools, corpus: &Path, report: &mut Report) -> Result<()> {
    let (all, mut files) = (inputs(corpus, Pass::Allocate.folder(), "mir")?, Vec::new());
    for file in &all {
        if tools.records(Pass::Allocate, file)?.iter().all(Record::is_allocated_by_engine) {
            files.push(file.clone());
        }
    }
    ensure!(!files.is_empty(), "wavelift allocates no module");

    let whole = LlcRuns::new(&files, |file| {
        tools.llc_on_mir(file, &["-O3", "-start-before=machine-scheduler", "-time-passes"])
    })?;
    // llc gets our schedule, so that both allocate the same live ranges.
    let llc = LlcRuns::new(&whole.files, |file| {
        let mut command = tools.llc_pass(Pass::Allocate, &tools.scheduled(file)?)?;
        command.args(["-enable-misched=false", "-time-passes"]);
        Ok(command)
    })?;
    let theirs = llc.time_of(&ALLOCATOR)?;
    let (steps, ours) =
        (allocation_steps(), tools.step_times(Pass::Allocate, tools.link(&llc.files)?.path())?);
    let extent = |runs: &LlcRuns| format!("{} of {} modules", runs.files.len(), all.len());
    let measure = format!("llc's VGPR allocator and rewriter, and the steps that allocate, {}", extent(&llc));
    let (a, b) = (
        Seconds("llc", theirs),
        Seconds("wavelift", ours.sum(|name| steps.contains(&name) && name != FINAL_ORDER)),
    );
    report.ratio(&measure, a, b, Target::AtLeast(3.0));
    let is_listed = |name: &str| steps.contains(&name) || ALLOCATION_CHECKER.contains(&name);
    list_steps("The steps that `--pass allocate` adds, on the corpus:", &ours, is_listed, report);

    let llc = whole.only(&llc.files);
    let theirs = llc.time_of(&[&SCHEDULER[..], &ALLOCATOR, &POST_SCHEDULER].concat())?;
    let ours = ours.sum(|name| !OUTSIDE_THE_PASS.contains(&name) && !ALLOCATION_CHECKER.contains(&name));
    let measure =
        format!("llc's live intervals, schedulers and VGPR allocator, and all our passes, {}", extent(&llc));
    report.ratio(&measure, Seconds("llc", theirs), Seconds("wavelift", ours), Target::AtLeast(6.0));

    let llc = LlcRuns::new(&files, |file| tools.llc_pass(Pass::Allocate, file))?;
    let ours = tools.opt(Pass::Allocate, tools.link(&llc.files)?.path(), &["-j1"], |usage| usage.cpu)?;
    let measure = format!("llc and `opt -j1` from MIR to allocated MIR, CPU time, {}", extent(&llc));
    report.ratio(&measure, Seconds("llc", llc.cpu()), Seconds("wavelift", ours.cpu), Target::AtLeast(15.0));
    Ok(())
}

pub fn ssa_passes(tools: &Tools, corpus: &Path, report: &mut Report) -> Result<()> {
    compare_passes(tools, corpus, Pass::SgprCopies, &["SI Fix SGPR copies"], Target::AtLeast(1.0), report)?;
    let theirs = ["SI Optimize VGPR LiveRange", "Live Variable Analysis"];
    compare_passes(tools, corpus, Pass::VgprLiveRanges, &theirs, Target::None, report).map(drop)
}

/// Compares a pass with the passes of llc that are named `theirs`, and returns the times of its steps.
fn compare_passes(
    tools: &Tools,
    corpus: &Path,
    pass: Pass,
    theirs: &[&str],
    target: Target,
    report: &mut Report,
) -> Result<Times> {
    let llc = LlcRuns::of_pass(tools, corpus, pass, &["-time-passes"])?;
    let ours = tools.step_times(pass, tools.link(&llc.files)?.path())?;
    let measure = format!("{} and the steps of `{}`, {}", theirs.join(" + "), pass.name(), llc.extent());
    let a = Seconds("llc", llc.time_of(theirs)?);
    report.ratio(
        &measure,
        a,
        Seconds("wavelift", ours.sum(|name| !OUTSIDE_THE_PASS.contains(&name))),
        target,
    );
    if pass != Pass::Schedule {
        let (a, b) = (Seconds("llc", llc.cpu()), Seconds("wavelift", ours.sum(|_| true)));
        report.ratio(&format!("`{}` with reading and writing", pass.name()), a, b, Target::None);
    }
    Ok(ours)
}

pub fn threads(tools: &Tools, corpus: &Path, report: &mut Report) -> Result<()> {
    let module = tools.scratch.path().join("many.mir");
    fs::write(&module, generate::many_functions(Pass::Schedule, 400, 1000))?;
    let inputs =
        [("the corpus", corpus.join(Pass::Schedule.folder())), ("one module of 400 functions", module)];
    for (name, input) in inputs {
        let run = |threads| tools.opt_once(Pass::Allocate, &input, &[threads]);
        let [one, two] = tools.medians(["-j1", "-j2"], run, |usage| usage.wall)?;
        let (one, two) = (Seconds("one thread", one.wall), Seconds("two", two.wall));
        report.ratio(&format!("elapsed time on {name}"), one, two, Target::AtLeast(1.9));
    }
    Ok(())
}

pub fn largest_module(tools: &Tools, corpus: &Path, report: &mut Report) -> Result<()> {
    let files = inputs(corpus, Pass::Schedule.folder(), "mir")?;
    let size = |file: &&PathBuf| file.metadata().map_or(0, |metadata| metadata.len());
    let largest = files.iter().max_by_key(size).unwrap_or(&files[0]);
    let ours = tools.opt(Pass::Allocate, largest, &[], |usage| usage.peak_memory)?;
    let llc = process::run(&mut tools.llc_pass(Pass::Allocate, largest)?)?;
    let measure = format!("peak memory on the largest module, of {:.1} MB", size(&largest) as f64 / 1e6);
    let (a, b) = (Bytes("wavelift", ours.peak_memory), Bytes("llc", llc.peak_memory));
    report.ratio(&measure, a, b, Target::AtMost(1.0));
    Ok(())
}

pub fn ten_copies(tools: &Tools, corpus: &Path, report: &mut Report) -> Result<()> {
    let files = inputs(corpus, Pass::Schedule.folder(), "mir")?;
    let peak = |copies: usize| -> Result<f64> {
        let folder = tools.link(files.iter().cycle().take(copies * files.len()))?;
        Ok(tools.opt_once(Pass::Allocate, folder.path(), &[])?.peak_memory)
    };
    let (ten, one) = (Bytes("ten copies", peak(10)?), Bytes("one", peak(1)?));
    report.ratio("peak memory on the corpus, with every core", ten, one, Target::AtMost(1.5));
    Ok(())
}
