//! The command lines of wavelift and llc, and their reports of time.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::{NamedTempFile, TempDir};
use wavelift::stats::{Record, read_records};
use wavelift_bench::{Pass, gpu_of};

use crate::process::{self, Usage};

pub struct Tools {
    pub wavelift: PathBuf,
    pub plugin: PathBuf,
    pub llc: PathBuf,
    pub runs: usize,
    pub scratch: TempDir,
}

impl Tools {
    /// An empty folder for outputs.
    pub fn output(&self) -> Result<PathBuf> {
        let folder = self.scratch.path().join("out");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        Ok(folder)
    }

    /// A folder of links to `files`, which may repeat.
    pub fn link<'a>(&self, files: impl IntoIterator<Item = &'a PathBuf>) -> Result<TempDir> {
        let folder = tempfile::tempdir_in(self.scratch.path())?;
        for (index, file) in files.into_iter().enumerate() {
            let name = format!("{index}-{}", file.file_name().unwrap_or_default().display());
            std::os::unix::fs::symlink(file.canonicalize()?, folder.path().join(name))?;
        }
        Ok(folder)
    }

    /// One run of `wavelift opt`.
    pub fn opt_once(&self, pass: Pass, input: &Path, options: &[&str]) -> Result<Usage> {
        let mut command = Command::new(&self.wavelift);
        command.args(["opt", "--quiet", "--pass", pass.name()]).args(options);
        process::run(command.arg(input).arg("-o").arg(self.output()?))
    }

    /// The records of one run of `wavelift opt` on a file.
    pub fn records(&self, pass: Pass, file: &Path) -> Result<Vec<Record>> {
        let statistics = NamedTempFile::new_in(self.scratch.path())?;
        self.opt_once(pass, file, &[&format!("--stats={}", statistics.path().display())])?;
        Ok(read_records(&fs::read_to_string(statistics.path())?)?)
    }

    /// A file in the scratch folder, of the same name as `file`, that holds its schedule.
    pub fn scheduled(&self, file: &Path) -> Result<PathBuf> {
        let path = self.scratch.path().join(file.file_name().unwrap_or_default());
        process::run(Command::new(&self.wavelift).args(["opt", "--quiet"]).arg(file).arg("-o").arg(&path))?;
        Ok(path)
    }

    /// Of several runs of `wavelift opt`, the one with the median of `key`.
    pub fn opt(&self, pass: Pass, input: &Path, options: &[&str], key: fn(&Usage) -> f64) -> Result<Usage> {
        let [median] = self.medians([input], |input| self.opt_once(pass, input, options), key)?;
        Ok(median)
    }

    /// The same for each of several cases, which take turns.
    pub fn medians<T: Copy, const N: usize>(
        &self,
        cases: [T; N],
        run: impl Fn(T) -> Result<Usage>,
        key: fn(&Usage) -> f64,
    ) -> Result<[Usage; N]> {
        let mut runs = cases.map(|_| Vec::new());
        for index in (0..self.runs).flat_map(|_| 0..N) {
            runs[index].push(run(cases[index])?);
        }
        Ok(runs.map(|mut runs| {
            runs.sort_by(|left, right| key(left).total_cmp(&key(right)));
            runs.swap_remove(self.runs / 2)
        }))
    }

    /// The CPU time of each step of a pass, on one thread.
    pub fn step_times(&self, pass: Pass, input: &Path) -> Result<Times> {
        let [median] = self.medians([input], |input| self.timed(pass, input), |usage| usage.cpu)?;
        Times::of_wavelift(&median.stderr)
    }

    /// One run, which prints those times.
    pub fn timed(&self, pass: Pass, input: &Path) -> Result<Usage> {
        self.opt_once(pass, input, &["-j1", "--time-passes"])
    }

    /// llc, set to write to a scratch file for the GPU in the name of `file`.
    pub fn llc(&self, file: &Path) -> Result<Command> {
        let gpu = gpu_of(file).with_context(|| format!("{} names no GPU", file.display()))?;
        let mut command = Command::new(&self.llc);
        command.args(["-mtriple=amdgcn-amd-amdhsa", &format!("-mcpu={gpu}"), "-o"]);
        command.arg(self.output()?.join("llc"));
        Ok(command)
    }

    /// llc, set to run its own version of `pass` on `file`.
    pub fn llc_pass(&self, pass: Pass, file: &Path) -> Result<Command> {
        let options: &[&str] = match pass {
            Pass::Schedule => &["-run-pass=machine-scheduler"],
            // Its three allocators take the SGPRs, the whole-wave registers and the other vector registers.
            Pass::Allocate => &["-O3", "-start-before=machine-scheduler", "-stop-after=virtregrewriter,2"],
            Pass::SgprCopies => &["-run-pass=si-fix-sgpr-copies"],
            Pass::VgprLiveRanges => &["-run-pass=si-opt-vgpr-liverange"],
        };
        self.llc_on_mir(file, options)
    }

    pub fn llc_on_mir(&self, file: &Path, options: &[&str]) -> Result<Command> {
        let mut command = self.llc(file)?;
        let readable = self.scratch.path().join("input.mir");
        fs::write(&readable, widen_implicit_vcc(&fs::read_to_string(file)?))?;
        command.args(options).arg(readable);
        Ok(command)
    }
}

/// On wave32 llc prints implicit operands as `$vcc_lo`, but reads them only as `$vcc`.
fn widen_implicit_vcc(text: &str) -> String {
    let mut wide = String::with_capacity(text.len());
    for piece in text.split_inclusive("$vcc_lo") {
        let operand = piece.rsplit([',', '\n']).next().unwrap_or_default();
        let is_implicit = operand.contains("implicit");
        wide += piece.strip_suffix("_lo").filter(|_| is_implicit).unwrap_or(piece);
    }
    wide
}

/// CPU seconds by the name of a step or a pass.
#[derive(Debug, Default, PartialEq)]
pub struct Times(pub Vec<(String, f64)>);

impl Times {
    /// Reads the lines of `--time-passes`, such as `12.5  3.1%  read`.
    pub fn of_wavelift(report: &str) -> Result<Self> {
        let step = |line: &str| {
            let (figures, name) = line.split_once("%  ").filter(|&(_, name)| name != "total")?;
            Some((name.to_owned(), figures.split_whitespace().next()?.parse::<f64>().ok()? / 1e3))
        };
        let steps: Vec<_> = report.lines().filter_map(step).collect();
        ensure!(!steps.is_empty(), "wavelift printed no times:\n{report}");
        Ok(Self(steps))
    }

    /// Reads the lines of `-time-passes`. Columns that are all zero are left out, but the last two are
    /// user plus system time, and wall time.
    pub fn of_llc(report: &str) -> Self {
        let pass = |line: &str| {
            let mut columns = line.rsplit("%)");
            let (name, cpu) = (columns.next()?, columns.nth(1)?);
            Some((name.trim().to_owned(), cpu.split_whitespace().next()?.parse().ok()?))
        };
        Self(report.lines().filter_map(pass).collect())
    }

    /// The time of the steps for whose names `is_counted` holds.
    pub fn sum(&self, is_counted: impl Fn(&str) -> bool) -> f64 {
        self.0.iter().filter(|(name, _)| is_counted(name)).map(|(_, seconds)| seconds).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_cpu_time_from_llc_with_or_without_a_system_column() {
        let report = "   ---User Time---   --System Time--   --User+System--   ---Wall Time---  --- Name ---
   0.2500 ( 57.4%)   0.2500 ( 57.6%)   0.5000 ( 57.5%)   0.9000 ( 57.3%)  Machine Instruction Scheduler
   0.1250 (100.0%)   0.1250 (100.0%)   0.7000 (100.0%)  Basic Alias Analysis (stateless AA impl)";
        let expected =
            [("Machine Instruction Scheduler", 0.5), ("Basic Alias Analysis (stateless AA impl)", 0.125)];
        assert_eq!(Times::of_llc(report).0, expected.map(|(name, time)| (name.to_owned(), time)));
    }

    #[test]
    fn reads_what_the_engine_prints() {
        let timings = wavelift::stats::Timings::default();
        timings.lap("read");
        let times = Times::of_wavelift(&timings.to_string()).unwrap();
        assert_eq!(times.0.len(), 1);
        assert!((times.sum(|name| name == "read") - timings.totals()[0].1.as_secs_f64()).abs() < 1e-4);
    }

    #[test]
    fn widens_only_implicit_operands() {
        let text = "$vcc_lo = A $vcc_lo, implicit killed $vcc_lo\nB $vcc_lo, implicit-def $vcc_lo\n";
        let wide = "$vcc_lo = A $vcc_lo, implicit killed $vcc\nB $vcc_lo, implicit-def $vcc\n";
        assert_eq!(widen_implicit_vcc(text), wide);
    }
}
