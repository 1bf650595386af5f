//! Writing a statistics file.
//!
//! Records are appended as each input is finished, so an interrupted run leaves a valid file to go on
//! from. At the end the file is replaced by one that is sorted by input, whatever the threads did.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{Record, read_records};
use crate::batch::{Batch, interrupt, is_standard_stream, write_whole};

/// A statistics file that is being written. It may be shared between threads.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    lines_by_input: BTreeMap<String, String>,
    /// Not for a pipe or a device, which cannot be rewritten.
    journal: Option<File>,
}

impl Log {
    /// Starts the file afresh.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::starting_with(path, &[])
    }

    /// Goes on with an earlier run's file, and takes the inputs that are finished out of `batch`.
    /// An input counts as finished only if its records are there too, and none was rejected.
    pub fn resume(path: &Path, batch: &mut Batch) -> io::Result<Self> {
        let mut records = Self::earlier_records(path)?;
        let mut is_sound: BTreeMap<String, bool> = BTreeMap::new();
        for record in &records {
            *is_sound.entry(record.file.clone()).or_insert(true) &= !record.rejected;
        }
        let mut finished = BTreeSet::new();
        batch.retain(|job| {
            let is_finished = job.is_finished() && is_sound.get(&job.key()) == Some(&true);
            finished.extend(is_finished.then(|| job.key()));
            !is_finished
        });
        records.retain(|record| finished.contains(&record.file));
        Self::starting_with(path, &records)
    }

    fn earlier_records(path: &Path) -> io::Result<Vec<Record>> {
        if is_standard_stream(path) || !path.is_file() {
            return Ok(Vec::new());
        }
        let bytes = fs::read(path)?;
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |newline| newline + 1);
        let mut records =
            read_records(&String::from_utf8_lossy(&bytes[..whole])).map_err(io::Error::other)?;
        // A run that was killed within a line may have written only some of the last input's records.
        if let Some(last) = records.last().filter(|_| whole < bytes.len()).map(|record| record.file.clone()) {
            records.retain(|record| record.file != last);
        }
        Ok(records)
    }

    fn starting_with(path: &Path, kept: &[Record]) -> io::Result<Self> {
        let mut state = State::default();
        state.remember(kept);
        if path.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !is_standard_stream(path) && (path.is_file() || !path.exists()) {
            state.write(path)?;
            state.journal = Some(File::options().append(true).open(path)?);
        }
        Ok(Self { path: path.to_owned(), state: Mutex::new(state) })
    }

    /// Adds all records of one input.
    pub fn add(&self, records: &[Record]) -> io::Result<()> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = state.remember(records);
        let Some(journal) = &mut state.journal else { return Ok(()) };
        let _unfinished = interrupt::Unfinished::begin()?;
        let length = journal.metadata()?.len();
        journal.write_all(lines.as_bytes()).or_else(|error| journal.set_len(length).and(Err(error)))
    }

    /// Writes the final file.
    pub fn finish(self) -> io::Result<()> {
        let mut state = self.state.into_inner().unwrap_or_else(PoisonError::into_inner);
        state.journal = None;
        state.write(&self.path)
    }
}

impl State {
    /// Returns the records' lines.
    fn remember(&mut self, records: &[Record]) -> String {
        let remember_one = |record: &Record| {
            let line = record.to_line();
            self.lines_by_input.entry(record.file.clone()).or_default().push_str(&line);
            line
        };
        records.iter().map(remember_one).collect()
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        write_whole(path, &self.lines_by_input.values().collect::<Vec<_>>())
    }
}
