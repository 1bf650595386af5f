//! What `opt` and `compile` have in common: a batch with shards, resuming, statistics and a summary.

use std::path::{Path, absolute};
use std::time::Instant;

use wavelift::batch::{Accept, Batch, Destination, Digest, Job, JobError, Stamp};
use wavelift::mir::ReadOptions;
use wavelift::stats::{Log, Receipt, Record};
use wavelift::{Message, counted};

use super::console::{Console, tell};
use super::named_targets::{contradictions, gpus};
use super::options::{BatchOptions, TargetOptions};
use super::summary::{self, SMALL_RUN};
use super::{Failure, Outcome};

/// An input that is to be done. It is read only once, so that its fingerprint is of what was built.
pub struct Input<'a> {
    pub job: &'a Job,
    pub bytes: Vec<u8>,
    pub read: ReadOptions,
    pub console: &'a Console,
}

/// What became of an input whose output is written.
pub struct Done {
    /// From [`write`].
    pub output: Digest,
    pub records: Vec<Record>,
    pub messages: Vec<Message>,
}

/// Writes a job's output.
pub fn write(job: &Job, pieces: &[impl AsRef<[u8]>]) -> Result<Digest, JobError> {
    job.write(pieces).map(|()| Digest::of(pieces))
}

/// How a job ended that did not fail.
enum Finished {
    Earlier,
    Now { records: Vec<Record>, is_clean: bool },
}

/// A batch that is ready to start.
pub struct Run<'a> {
    options: &'a BatchOptions,
    target: &'a TargetOptions,
    batch: Batch,
    log: Option<Log>,
}

impl<'a> Run<'a> {
    pub fn plan(
        options: &'a BatchOptions,
        target: &'a TargetOptions,
        accept: Accept,
        ending: &'static str,
    ) -> Result<Self, Failure> {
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
        Ok(Self { options, target, batch, log: None })
    }

    /// Whether anybody will see each function's figures.
    pub fn wants_figures(&self) -> bool {
        let is_small = self.batch.jobs().len() <= SMALL_RUN && !self.options.quiet;
        is_small || self.options.verbose || self.options.stats.is_some()
    }

    /// Calls `work` for each input. `fingerprint` covers all that decides an output, but for its input.
    pub fn execute(
        mut self,
        fingerprint: Digest,
        work: impl Fn(Input) -> Result<Done, JobError> + Sync,
    ) -> Outcome {
        let start = Instant::now();
        if let Some(path) = &self.options.stats {
            self.log = Some(Log::open(path).map_err(|error| stats_failure(path, &error))?);
        }
        let console = Console::new(&self.batch, self.options.quiet);
        let results = self.batch.run_then(
            |job| self.run_job(job, fingerprint, &console, &work),
            |job, result| console.finish(job, result),
        );
        drop(console);

        let (mut records, mut failed, mut skipped, mut are_all_clean) = (Vec::new(), 0, 0, true);
        for result in results {
            match result {
                None => failed += 1,
                Some(Finished::Earlier) => skipped += 1,
                Some(Finished::Now { records: more, is_clean }) => {
                    records.extend(more);
                    are_all_clean &= is_clean;
                }
            }
        }
        if !self.options.quiet {
            self.summarise(&records, failed, skipped, start);
        }
        if let Some((log, path)) = self.log.zip(self.options.stats.as_ref()) {
            let others = log.finish().map_err(|error| stats_failure(path, &error))?;
            if others > 0 && self.options.shard.is_none() && !self.options.quiet {
                tell(format!(
                    "note: {} also holds {} from other runs",
                    path.display(),
                    counted(others, "record")
                ));
            }
        }
        Ok(are_all_clean && failed == 0)
    }

    /// The output comes first, then the records, and last the stamp that vouches for both.
    fn run_job(
        &self,
        job: &Job,
        fingerprint: Digest,
        console: &Console,
        work: impl Fn(Input) -> Result<Done, JobError>,
    ) -> Result<Finished, JobError> {
        let (bytes, read) = (job.read()?, self.target.read_options_for(job)?);
        console.warn(job, contradictions(&bytes, &read));
        let fingerprint = fingerprint.and(read.dynamic_lds_bytes.to_le_bytes()).and(&bytes);
        let has_records = |receipt| self.log.as_ref().is_none_or(|log| log.take_over(&job.key(), &receipt));
        if self.options.resume && Stamp::find(&job.output, fingerprint).is_some_and(has_records) {
            return Ok(Finished::Earlier);
        }

        // This stands if the work fails or panics.
        self.log.iter().for_each(|log| log.withdraw(&job.key(), gpus(&bytes, &read)));
        let done = work(Input { job, bytes, read, console });
        // A full disk or a mistyped OUT says nothing about the input.
        if let (Err(JobError::Write { .. }), Some(log)) = (&done, &self.log) {
            log.leave_alone(&job.key());
        }
        let Done { output, records, messages } = done?;
        let is_clean = console.show(job, &messages);
        if let Some((log, path)) = self.log.as_ref().zip(self.options.stats.as_ref()) {
            log.add(&job.key(), &records).map_err(|cause| JobError::Write { path: path.clone(), cause })?;
        }
        // An input with a rejected function is done again, so that the next run fails too.
        if is_clean && !self.options.in_place {
            self.stamp(job, &Stamp { fingerprint, content: output, details: Receipt::of(&records) });
        }
        Ok(Finished::Now { records, is_clean })
    }

    /// A missing stamp only costs a later run time, so it fails nothing. A lone output gets no hidden file unasked.
    fn stamp(&self, job: &Job, stamp: &Stamp<Receipt>) {
        if stamp.attach(&job.output).is_err() && (self.options.resume || job.output != self.options.output) {
            let _ = stamp.put_beside(&job.output);
        }
    }

    fn summarise(&self, records: &[Record], failed: usize, skipped: usize, start: Instant) {
        let files = self.batch.jobs().len() - skipped;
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
