//! Whole compilations from IR. The two sides take turns, so that a machine whose speed drifts slows both alike.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::measures::{LlcRuns, inputs};
use crate::process;
use crate::report::Figure::Seconds;
use crate::report::{Report, Target};
use crate::tools::Tools;

/// How many modules `compile` gets at once. It asks llc for its version each time that it starts.
const BATCH: usize = 16;

pub fn plugin(tools: &Tools, corpus: &Path, step: usize, report: &mut Report) -> Result<()> {
    let ours =
        |file: &[PathBuf]| Ok(process::run(plain_llc(tools, &file[0])?.arg("-load").arg(&tools.plugin))?.cpu);
    let (ours, llc, count) = beside_llc(tools, corpus, step, 1, ours)?;
    let measure = format!("`llc -O3` with and without the plugin, CPU time, {count} modules");
    report.ratio(&measure, Seconds("with", ours), Seconds("without", llc), Target::AtMost(0.85));
    Ok(())
}

pub fn compile(tools: &Tools, corpus: &Path, step: usize, report: &mut Report) -> Result<()> {
    let ours = |files: &[PathBuf]| {
        let (folder, mut command) = (tools.link(files)?, Command::new(&tools.wavelift));
        command.args(["compile", "--quiet", "-j1", "--llc"]).arg(&tools.llc).arg(folder.path());
        Ok(process::run(command.arg("-o").arg(tools.output()?))?.cpu)
    };
    let (ours, llc, count) = beside_llc(tools, corpus, step, BATCH, ours)?;
    let measure = format!("`compile -j1` with its runs of llc, and `llc -O3`, CPU time, {count} modules");
    report.ratio(&measure, Seconds("wavelift", ours), Seconds("llc", llc), Target::AtMost(2.2));
    Ok(())
}

fn plain_llc(tools: &Tools, file: &Path) -> Result<Command> {
    let mut command = tools.llc(file)?;
    command.arg("-O3").arg(file);
    Ok(command)
}

/// The CPU time of `ours` and of plain llc on every `step`th module that llc takes, and how many those are.
fn beside_llc(
    tools: &Tools,
    corpus: &Path,
    step: usize,
    batch: usize,
    ours: impl Fn(&[PathBuf]) -> Result<f64>,
) -> Result<(f64, f64, usize)> {
    let files: Vec<_> = inputs(corpus, "ir", "ll")?.into_iter().step_by(step).collect();
    let (mut our_time, mut llc_time, mut count) = (0.0, 0.0, 0);
    for files in files.chunks(batch) {
        let llc = LlcRuns::some(files, |file| plain_llc(tools, file))?;
        if !llc.files.is_empty() {
            (our_time, llc_time) = (our_time + ours(&llc.files)?, llc_time + llc.cpu());
            count += llc.files.len();
        }
    }
    ensure!(count > 0, "llc fails on every file");
    Ok((our_time, llc_time, count))
}
