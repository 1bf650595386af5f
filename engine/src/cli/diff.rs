//! `wavelift diff`

use std::path::{Path, PathBuf};

use clap::Args;
use wavelift::batch;
use wavelift::stats::{self, Record};

use super::console::{print, tell};
use super::{Failure, Outcome};

#[derive(Args)]
#[command(after_help = "Examples:
  wavelift diff old.jsonl new.jsonl
  cat shard-*.jsonl | wavelift diff baseline.jsonl - --fail-on-regression")]
pub struct Diff {
    /// The earlier run's --stats file
    old: PathBuf,
    /// The later run's
    new: PathBuf,
    /// Exit with 1 if any function is hurt, mixed or gone
    #[arg(long)]
    fail_on_regression: bool,
    /// How far estimated times may differ and still count as equal
    #[arg(long, value_name = "PERCENT", default_value_t = 5)]
    tolerance: u32,
    /// How many functions to list of each kind
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

impl Diff {
    pub fn run(self) -> Outcome {
        let tolerance = f64::from(self.tolerance) / 100.0;
        let diff = stats::Diff::new(&read(&self.old)?, &read(&self.new)?, tolerance).map_err(Failure::run)?;
        print(&diff.render(self.top))?;
        if self.fail_on_regression && diff.changes.is_empty() {
            return Err(Failure::run("the runs have no function in common"));
        }
        let fails = self.fail_on_regression && diff.has_regression();
        if fails {
            tell("error: the new run has regressions");
        }
        Ok(!fails)
    }
}

fn read(path: &Path) -> Result<Vec<Record>, Failure> {
    let failure = |cause: String| Failure::run(format!("{}: {cause}", path.display()));
    let bytes = batch::read(path).map_err(|error| failure(format!("cannot read it: {error}")))?;
    let text = String::from_utf8(bytes).map_err(|error| failure(format!("it is not text: {error}")))?;
    let records = stats::read_records(&text).map_err(|error| failure(error.to_string()))?;
    if records.is_empty() { Err(failure("it holds no record".to_owned())) } else { Ok(records) }
}
