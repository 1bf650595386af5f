//! `wavelift guard`

use std::fmt::Display;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use wavelift::llc::{Figures, Objection, read_target};
use wavelift::stats::{Allocation, ENGINE, Log, Record, read_records};

use super::console::print;
use super::{Failure, Outcome};

#[derive(Args)]
#[command(after_help = "Example:
  llc-22 -O3 kernel.ll -o plain.s
  wavelift compile --no-guard kernel.ll -o ours.s
  wavelift guard plain.s ours.s

The exit status is 0 only if OURS may take the place of PLAIN.")]
pub struct Guard {
    /// The assembly that the compiler makes alone, for HSA
    plain: PathBuf,
    /// The assembly of the same module through wavelift; without it, PLAIN is only measured and recorded
    ours: Option<PathBuf>,
    /// LDS that is allocated at launch, which caps the occupancy of both
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    dynamic_lds: u32,
    /// Print the verdict and both builds' figures as one JSON object
    #[arg(long)]
    json: bool,
    /// Keep a line of JSON for each function of the build that is kept in this file; runs may share it
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// The `file` of those records [default: PLAIN's name]
    #[arg(long, requires = "stats")]
    name: Option<String>,
    /// What `opt --stats` wrote for OURS, to complete those records
    #[arg(long, value_name = "FILE", requires = "stats")]
    scheduled: Option<PathBuf>,
    /// Why OURS is missing or has llc's allocation, for those records
    #[arg(long, value_name = "TEXT", requires = "stats", allow_hyphen_values = true)]
    why_llc: Option<String>,
}

#[derive(Serialize)]
struct Verdict<'a> {
    accepted: bool,
    objection: Option<String>,
    interface_differs: bool,
    plain: Vec<Function<'a>>,
    ours: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Function<'a> {
    function: &'a str,
    #[serde(flatten)]
    allocation: Allocation,
    estimated_time: f64,
}

impl Guard {
    pub fn run(self) -> Outcome {
        let (plain, gpu) = self.measure(&self.plain)?;
        let ours = self.ours.as_deref().map(|path| self.measure(path)).transpose()?.map(|read| read.0);
        let objection = ours.as_ref().and_then(|ours| ours.objection(&plain));
        let verdict = Verdict {
            accepted: ours.is_some() && objection.is_none(),
            objection: objection.as_ref().map(Objection::to_string),
            interface_differs: matches!(objection, Some(Objection::Interface(_))),
            plain: functions(&plain),
            ours: ours.as_ref().map(functions).unwrap_or_default(),
        };
        let kept = self.ours.as_ref().filter(|_| verdict.accepted).unwrap_or(&self.plain).display();
        print(&match (self.json, &verdict.objection) {
            (true, _) => serde_json::to_string(&verdict).expect("a verdict has only strings as keys") + "\n",
            (false, Some(objection)) => format!("keep {kept}: {objection}\n"),
            (false, None) => format!("keep {kept}\n"),
        })?;
        if let Some(path) = &self.stats {
            self.record(path, &verdict, gpu)?;
        }
        Ok(verdict.accepted)
    }

    fn measure(&self, path: &Path) -> Result<(Figures, &'static str), Failure> {
        let assembly = read(path)?;
        let target = read_target(&assembly).map_err(|cause| failure(path, cause))?;
        let figures = Figures::at_launch(&assembly, target, self.dynamic_lds);
        if figures.allocations.is_empty() {
            return Err(failure(path, "it has no function with the comments that llc prints"));
        }
        Ok((figures, target.gpu()))
    }

    fn record(&self, path: &Path, verdict: &Verdict, gpu: &str) -> Result<(), Failure> {
        let own_name = || self.plain.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let file = self.name.clone().unwrap_or_else(own_name);
        let scheduled = match &self.scheduled {
            Some(path) => read_records(&read(path)?).map_err(|error| failure(path, error))?,
            None => Vec::new(),
        };
        let kept = if verdict.accepted { &verdict.ours } else { &verdict.plain };
        let complete = |&Function { function, allocation, .. }: &Function| {
            let known = scheduled.iter().find(|record| record.function == function).cloned();
            let mut record = known.unwrap_or_else(|| Record::unmeasured(&file, function, gpu));
            if let Some(why) = &self.why_llc {
                record = record.allocated_by_llc(why);
            }
            record = match &verdict.objection {
                Some(objection) => record.left_to_llc(objection),
                None if !verdict.accepted => record.left_to_llc("wavelift has made no build"),
                // Nothing else says who allocated OURS.
                None if self.scheduled.is_none() => Record { built_by: Some(ENGINE.to_owned()), ..record },
                None => record.scheduled_by(ENGINE),
            };
            Record { file: file.clone(), allocation: Some(allocation), ..record }
        };
        let records: Vec<_> = kept.iter().map(complete).collect();
        let written = Log::open(path).and_then(|log| log.add(&file, &records).and_then(|()| log.finish()));
        written.map(drop).map_err(|error| failure(path, error))
    }
}

fn functions(figures: &Figures) -> Vec<Function<'_>> {
    (figures.allocations.iter())
        .map(|(function, allocation)| Function {
            function,
            allocation: *allocation,
            estimated_time: allocation.estimated_time(),
        })
        .collect()
}

fn read(path: &Path) -> Result<String, Failure> {
    let bytes = std::fs::read(path).map_err(|error| failure(path, error))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn failure(path: &Path, cause: impl Display) -> Failure {
    Failure::run(format!("{}: {cause}", path.display()))
}
