//! One run's part in a statistics file.
//!
//! A run owns the records of the inputs that it takes, for the GPUs that it builds them for, and leaves all others
//! alone. Records are appended as each input is finished, so an interrupted run leaves a file to go on from. At the
//! end they take the place of the same inputs' older ones, and the file is sorted, whatever the threads did.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::Record;
use super::file::{Locked, is_stream};
use super::record::read_lines;
use crate::batch::{Digest, is_packed, write_whole};

/// Records by input and then by GPU. They stay text, which keeps the fields of later releases.
type Lines = BTreeMap<String, LinesByGpu>;
type LinesByGpu = BTreeMap<String, Vec<String>>;

/// A statistics file that is being written. It may be shared between threads.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    /// What the file held at the start.
    earlier: Lines,
    /// What this run has for its inputs. An input without any GPU has lost its records for all.
    own: Mutex<Lines>,
}

/// What tells one input's records from those of another build of it: for each GPU, their number and digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt(BTreeMap<String, (usize, Digest)>);

impl Receipt {
    /// The receipt for all records of one input.
    pub fn of(records: &[Record]) -> Self {
        Self(
            by_gpu(records)
                .into_iter()
                .map(|(gpu, lines)| (gpu, (lines.len(), Digest::of(&lines))))
                .collect(),
        )
    }
}

impl Log {
    /// Goes on with the file, or makes it. One that holds anything but records is refused.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut earlier = Lines::new();
        if !is_stream(path) {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            earlier = lines_of(&Locked::open(path)?.read()?)?;
        }
        Ok(Self { path: path.to_owned(), earlier, own: Mutex::default() })
    }

    /// Adds all records of one input.
    pub fn add(&self, input: &str, records: &[Record]) -> io::Result<()> {
        let mut own = self.own();
        if !is_stream(&self.path) && !is_packed(&self.path) {
            super::append(&self.path, records)?;
        }
        own.insert(input.to_owned(), by_gpu(records));
        Ok(())
    }

    /// Takes over an input's newest records from an earlier run, and returns whether they are those of `receipt`.
    pub fn take_over(&self, input: &str, receipt: &Receipt) -> bool {
        let newest = |(gpu, &(count, digest)): (&String, &(usize, Digest))| {
            let lines = self.earlier.get(input)?.get(gpu)?;
            let lines = &lines[lines.len().checked_sub(count)?..];
            (Digest::of(lines) == digest).then(|| (gpu.clone(), lines.to_vec()))
        };
        let found: Option<LinesByGpu> = receipt.0.iter().map(newest).collect();
        found.map(|lines| self.own().insert(input.to_owned(), lines)).is_some()
    }

    /// Notes that an input has no result for these GPUs, or for any if none is known. Its older records go,
    /// since they would hide that from a comparison.
    pub fn withdraw(&self, input: &str, gpus: impl IntoIterator<Item = String>) {
        self.own().insert(input.to_owned(), gpus.into_iter().map(|gpu| (gpu, Vec::new())).collect());
    }

    /// Undoes [`Self::withdraw`].
    pub fn leave_alone(&self, input: &str) {
        self.own().remove(input);
    }

    /// Writes the final file, and returns how many of its records are other runs'.
    pub fn finish(self) -> io::Result<usize> {
        let own = self.own.into_inner().unwrap_or_else(PoisonError::into_inner);
        if is_stream(&self.path) {
            return write_whole(&self.path, &in_order(&own)).map(|()| 0);
        }
        let mut file = Locked::open(&self.path)?;
        let mut all = lines_of(&file.read()?)?;
        let own_count = in_order(&own).len();
        for (input, lines) in own {
            if lines.is_empty() {
                all.remove(&input);
            } else {
                all.entry(input).or_default().extend(lines);
            }
        }
        let lines = in_order(&all);
        file.replace(&lines).map(|()| lines.len() - own_count)
    }

    fn own(&self) -> MutexGuard<'_, Lines> {
        self.own.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn by_gpu(records: &[Record]) -> LinesByGpu {
    let mut lines = LinesByGpu::new();
    records.iter().for_each(|record| lines.entry(record.gpu.clone()).or_default().push(record.to_line()));
    lines
}

fn lines_of(text: &str) -> io::Result<Lines> {
    let mut lines = Lines::new();
    for read in read_lines(text) {
        let (line, Record { file, gpu, .. }) = read.map_err(io::Error::other)?;
        lines.entry(file).or_default().entry(gpu).or_default().push(format!("{line}\n"));
    }
    Ok(lines)
}

fn in_order(lines: &Lines) -> Vec<&String> {
    lines.values().flat_map(BTreeMap::values).flatten().collect()
}
