//! Many files, side by side.
//!
//! [`Batch::plan`] turns files and folders into jobs, and [`Batch::run`] hands those to the threads of
//! the current rayon pool, largest first. Each thread holds one file at a time, so memory does not
//! grow with the batch; a thread that finds no file left helps with the functions of the others.

mod files;
pub mod interrupt;
mod launch;
mod plan;
mod shard;
mod stamp;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

pub(crate) use files::is_packed;
pub use files::{is_standard_stream, read, write_whole};
pub(crate) use plan::begins_as_mir;
pub use plan::{Accept, Destination, PlanError, uncompressed_name};
pub use shard::Shard;
pub use stamp::{Digest, Stamp};

use crate::EngineError;
use crate::llc::CompileError;
use crate::mir::{Module, ReadError};

/// Why one file of a batch has no result.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    /// The input cannot be read.
    #[error("cannot read it: {0}")]
    Read(io::Error),
    /// The output cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The output.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// `NAME.json` beside the input is broken.
    #[error("cannot take its launch-time LDS from {}: {cause}", path.display())]
    Launch {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The job was not started, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The engine cannot take the module.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The module cannot be compiled.
    #[error(transparent)]
    Compile(#[from] CompileError),
}

impl From<ReadError> for JobError {
    fn from(error: ReadError) -> Self {
        Self::Engine(error.into())
    }
}

impl JobError {
    /// The error as shown to a user, for a file of this name.
    pub fn render(&self, file: &str) -> String {
        match self {
            Self::Engine(error) | Self::Compile(CompileError::Engine(error)) => error.render(file),
            _ => format!("error: {file}: {self}"),
        }
    }
}

/// One input, and where its result goes.
#[derive(Clone, Debug)]
pub struct Job {
    /// The file; `-` for standard input.
    pub input: PathBuf,
    /// Its path below the folder in which it was found, or else its file name.
    pub name: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// The file to write; `-` for standard output.
    pub output: PathBuf,
    /// Why it must not run.
    refusal: Option<String>,
}

impl Job {
    /// The input as messages name it.
    pub fn label(&self) -> String {
        if is_standard_stream(&self.input) { "<stdin>".to_owned() } else { self.input.display().to_string() }
    }

    /// The input as statistics name it, which is the same wherever its folder lies.
    pub fn key(&self) -> String {
        self.name.to_string_lossy().into_owned()
    }

    /// The input's content.
    pub fn read(&self) -> Result<Vec<u8>, JobError> {
        files::read(&self.input).map_err(JobError::Read)
    }

    /// The input as MIR.
    pub fn read_module(&self) -> Result<Module, JobError> {
        Ok(Module::from_bytes(self.read()?)?)
    }

    /// Writes the output, whole or not at all.
    pub fn write(&self, pieces: &[impl AsRef<[u8]>]) -> Result<(), JobError> {
        write_whole(&self.output, pieces)
            .map_err(|cause| JobError::Write { path: self.output.clone(), cause })
    }

    fn attempt<T>(&self, work: impl FnOnce(&Self) -> Result<T, JobError>) -> Result<T, JobError> {
        if let Some(reason) = &self.refusal {
            return Err(JobError::Refused(reason.clone()));
        }
        catch_unwind(AssertUnwindSafe(|| work(self)))
            .unwrap_or_else(|panic| Err(EngineError::from_panic(&*panic).into()))
    }
}

/// The jobs of one run.
#[derive(Clone, Debug)]
pub struct Batch {
    jobs: Vec<Job>,
    /// Whether outputs may replace their inputs.
    in_place: bool,
}

impl Batch {
    /// The jobs: in the order of the inputs, and by name within a folder.
    pub fn jobs(&self) -> &[Job] {
        &self.jobs
    }

    /// Drops the jobs for which `keep` is false.
    pub fn retain(&mut self, keep: impl FnMut(&Job) -> bool) {
        self.jobs.retain(keep);
    }

    /// Calls `work` for each job, and returns the results in the order of [`Self::jobs`].
    ///
    /// An error or a panic costs its own job alone.
    pub fn run<T: Send>(
        &self,
        work: impl Fn(&Job) -> Result<T, JobError> + Sync,
    ) -> Vec<Result<T, JobError>> {
        self.run_then(work, |_, result| result)
    }

    /// As [`Self::run`], and passes each result through `finish` as soon as it is there.
    pub fn run_then<T, U: Send>(
        &self,
        work: impl Fn(&Job) -> Result<T, JobError> + Sync,
        finish: impl Fn(&Job, Result<T, JobError>) -> U + Sync,
    ) -> Vec<U> {
        let mut order: Vec<usize> = (0..self.jobs.len()).collect();
        order.sort_by_key(|&index| Reverse(self.jobs[index].bytes));
        let mut results = self.deal_out(&order, |index, job| (index, finish(job, job.attempt(&work))));
        results.sort_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// As [`Self::run_then`], but starts the jobs and calls `finish` in the order of [`Self::jobs`].
    /// That suits results which are printed: few of them ever wait.
    pub fn run_in_order<T: Send>(
        &self,
        work: impl Fn(&Job) -> Result<T, JobError> + Sync,
        finish: impl FnMut(&Job, Result<T, JobError>) + Send,
    ) {
        let queue = Mutex::new((0, BTreeMap::new(), finish));
        self.deal_out(&Vec::from_iter(0..self.jobs.len()), |index, job| {
            let result = job.attempt(&work);
            let (next, waiting, finish) = &mut *queue.lock().unwrap_or_else(PoisonError::into_inner);
            waiting.insert(index, result);
            while let Some(result) = waiting.remove(next) {
                finish(&self.jobs[*next], result);
                *next += 1;
            }
        });
    }

    /// Has each thread take the next job of `order` until none is left.
    fn deal_out<T: Send>(&self, order: &[usize], run: impl Fn(usize, &Job) -> T + Sync) -> Vec<T> {
        let next = AtomicUsize::new(0);
        let by_thread = rayon::broadcast(|_| {
            let taken = std::iter::from_fn(|| order.get(next.fetch_add(1, Ordering::Relaxed)));
            taken.map(|&index| run(index, &self.jobs[index])).collect::<Vec<_>>()
        });
        by_thread.into_iter().flatten().collect()
    }
}
