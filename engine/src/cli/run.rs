//! What `opt` and `compile` have in common: a batch with shards, resuming, statistics and a summary.

use std::path::{Path, absolute};
use std::time::Instant;

use wavelift::Message;
use wavelift::batch::{Accept, Batch, Destination, Job, JobError};
use wavelift::stats::{Log, Record};

use super::console::{Console, tell};
use super::options::BatchOptions;
use super::summary::{self, SMALL_RUN, counted};
use super::{Failure, Outcome};

/// What became of an input whose output is written.
pub struct Done {
    pub records: Vec<Record>,
    pub messages: Vec<Message>,
}

/// A batch that is ready to start.
pub struct Run<'a> {
    options: &'a BatchOptions,
    batch: Batch,
}

impl<'a> Run<'a> {
    pub fn plan(options: &'a BatchOptions, accept: Accept, ending: &'static str) -> Result<Self, Failure> {
        let destination = Destination { path: options.output.clone(), ending, in_place: options.in_place };
        let mut batch = Batch::plan(&options.inputs, accept, &destination)?;
        if let Some(stats) = &options.stats {
            let is_output = |job: &Job| absolute(&job.output).ok() == absolute(stats).ok();
            if batch.has_input(stats) || batch.jobs().iter().any(is_output) {
                return Err(Failure::usage(format!(
                    "--stats {} names an input or an output",
                    stats.display()
                )));
            }
        }
        options.shard.into_iter().for_each(|shard| batch.keep_shard(shard));
        Ok(Self { options, batch })
    }

    /// Whether anybody will see each function's figures.
    pub fn wants_figures(&self) -> bool {
        let is_small = self.batch.jobs().len() <= SMALL_RUN && !self.options.quiet;
        is_small || self.options.verbose || self.options.stats.is_some()
    }

    pub fn execute(mut self, work: impl Fn(&Job) -> Result<Done, JobError> + Sync) -> Outcome {
        let start = Instant::now();
        let planned = self.batch.jobs().len();
        let log = self.skip_finished_and_open_log()?;
        let skipped = planned - self.batch.jobs().len();

        let console = Console::new(&self.batch, self.options.quiet);
        let work_and_log = |job: &Job| {
            let Done { records, messages } = work(job)?;
            let is_clean = console.show(job, &messages);
            if let Some((log, path)) = log.as_ref().zip(self.options.stats.as_ref()) {
                log.add(&records).map_err(|cause| JobError::Write { path: path.clone(), cause })?;
            }
            Ok((records, is_clean))
        };
        let results = self.batch.run_then(work_and_log, |job, result| console.finish(job, result));
        drop(console);

        let failed = results.iter().filter(|result| result.is_none()).count();
        let is_clean = results.iter().all(|result| matches!(result, Some((_, true))));
        let records: Vec<Record> = results.into_iter().flatten().flat_map(|(records, _)| records).collect();
        if !self.options.quiet {
            self.summarise(&records, failed, skipped, start);
        }
        if let Some((log, path)) = log.zip(self.options.stats.as_ref()) {
            log.finish().map_err(|error| stats_failure(path, &error))?;
        }
        Ok(is_clean)
    }

    fn skip_finished_and_open_log(&mut self) -> Result<Option<Log>, Failure> {
        let Some(path) = &self.options.stats else {
            self.batch.retain(|job| !(self.options.resume && job.is_finished()));
            return Ok(None);
        };
        let log = if self.options.resume { Log::resume(path, &mut self.batch) } else { Log::create(path) };
        log.map(Some).map_err(|error| stats_failure(path, &error))
    }

    fn summarise(&self, records: &[Record], failed: usize, skipped: usize, start: Instant) {
        let files = self.batch.jobs().len();
        let is_listed = self.options.verbose || (files <= SMALL_RUN && records.len() <= SMALL_RUN);
        for record in records.iter().filter(|_| is_listed) {
            let file = if files > 1 { format!("{}: ", record.file) } else { String::new() };
            tell(file + &summary::function_line(record));
        }
        if files != 1 || skipped > 0 || !is_listed {
            let mut parts = vec![format!("{} written", counted(files - failed, "file"))];
            parts.extend((failed > 0).then(|| format!("{failed} failed")));
            parts.extend((skipped > 0).then(|| format!("{skipped} finished earlier")));
            let seconds = start.elapsed().as_secs_f64();
            tell(format!("{} in {seconds:.1} s: {}", parts.join(", "), summary::totals(records)));
        }
    }
}

fn stats_failure(path: &Path, error: &std::io::Error) -> Failure {
    Failure::run(format!("cannot keep statistics in {}: {error}", path.display()))
}
