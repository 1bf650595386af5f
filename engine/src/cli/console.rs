//! Standard error, shared by the threads and the progress bar; and standard output.

use std::fmt::Display;
use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};
use wavelift::Message;
use wavelift::batch::{Batch, Job, JobError, interrupt};

use super::Failure;

/// The status of a process that a closed pipe has ended.
const BROKEN_PIPE: i32 = 141;

/// Writes a line to standard error. If that is closed, there is nobody to tell.
pub fn tell(text: impl Display) {
    // After Ctrl-C, every job that is left would only complain of it.
    if !interrupt::is_requested() {
        let _ = writeln!(io::stderr().lock(), "{text}");
    }
}

pub fn warn(job: &Job, warning: &str) {
    tell(format!("warning: {}: {warning}", job.label()));
}

/// Writes a result to standard output. If the reader has gone, as `head` does, the process ends quietly.
pub fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(BROKEN_PIPE),
        result => result.map_err(|error| Failure::run(format!("cannot write to standard output: {error}"))),
    }
}

/// Reports on a batch while it runs. The bar shows only on a terminal.
pub struct Console {
    bar: ProgressBar,
    is_quiet: bool,
}

impl Console {
    pub fn new(batch: &Batch, is_quiet: bool) -> Self {
        let jobs = batch.jobs();
        // The largest files go first, so bytes tell the time left better than files do.
        let bytes = jobs.iter().map(|job| job.bytes).sum();
        let bar = if is_quiet || jobs.len() < 2 { ProgressBar::hidden() } else { ProgressBar::new(bytes) };
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% of {msg} files, {eta} left");
        bar.set_style(style.expect("the template is valid"));
        bar.set_message(jobs.len().to_string());
        Self { bar, is_quiet }
    }

    /// Shows a job's messages, and returns whether all are notes.
    pub fn show(&self, job: &Job, messages: &[Message]) -> bool {
        for message in messages.iter().filter(|message| message.is_urgent() || !self.is_quiet) {
            self.bar.suspend(|| tell(message.render(&job.label())));
        }
        !messages.iter().any(Message::is_error)
    }

    /// Shows warnings about a job.
    pub fn warn(&self, job: &Job, warnings: impl IntoIterator<Item = String>) {
        if !self.is_quiet {
            warnings.into_iter().for_each(|warning| self.bar.suspend(|| warn(job, &warning)));
        }
    }

    /// Counts a job as done, and shows its error if it has one.
    pub fn finish<T>(&self, job: &Job, result: Result<T, JobError>) -> Option<T> {
        self.bar.inc(job.bytes);
        result.inspect_err(|error| self.bar.suspend(|| tell(error.render(&job.label())))).ok()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
