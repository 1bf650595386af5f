//! A note on an output of how it was made, by which a later run knows that it need not make it again.
//!
//! The note is an extended attribute, so a folder of outputs lists and compares as if there were none. It holds
//! a digest of the output's content, and so need not be written in one step with it: whatever a kill or
//! another run leaves, a note that does not belong to the file does not match.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::{files, is_standard_stream, write_whole};

const ATTRIBUTE: &str = "user.wavelift";

/// A hash of 128 bits that is the same on every machine. It is no defence against forgery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(u128);

impl Digest {
    /// The digest of what `pieces` are when joined.
    pub fn of(pieces: &[impl AsRef<[u8]>]) -> Self {
        let mut hasher = Xxh3Default::new();
        pieces.iter().for_each(|piece| hasher.update(piece.as_ref()));
        Self(hasher.digest128())
    }

    /// The digest of this one with one more field.
    pub fn and(self, field: impl AsRef<[u8]>) -> Self {
        Self::of(&[&self.0.to_le_bytes(), field.as_ref()])
    }
}

/// The note on one output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp<T> {
    /// Of everything that decides the output.
    pub fingerprint: Digest,
    /// Of the output, unpacked.
    pub content: Digest,
    /// What else the run that finds it must know.
    pub details: T,
}

impl<T: Serialize + DeserializeOwned> Stamp<T> {
    /// The details on `output`, if it was made with this fingerprint and has not changed since.
    pub fn find(output: &Path, fingerprint: Digest) -> Option<T> {
        if !is_regular(output) {
            return None;
        }
        let notes = [xattr::get_deref(output, ATTRIBUTE).ok().flatten(), fs::read(hidden_file(output)).ok()];
        let mut stamps = notes.iter().flatten().filter_map(|note| serde_json::from_slice::<Self>(note).ok());
        let stamp = stamps.find(|stamp| stamp.fingerprint == fingerprint)?;
        (Digest::of(&[files::read(output).ok()?]) == stamp.content).then_some(stamp.details)
    }

    /// Puts the note on `output`. That fails on a file system without extended attributes.
    pub fn attach(&self, output: &Path) -> io::Result<()> {
        if is_regular(output) {
            xattr::set_deref(output, ATTRIBUTE, &serde_json::to_vec(self)?)
        } else {
            Ok(())
        }
    }

    /// Puts the note in a hidden file beside `output`.
    pub fn put_beside(&self, output: &Path) -> io::Result<()> {
        write_whole(&hidden_file(output), &[serde_json::to_vec(self)?])
    }
}

fn is_regular(output: &Path) -> bool {
    !is_standard_stream(output) && output.is_file()
}

fn hidden_file(output: &Path) -> PathBuf {
    output.with_file_name(format!(".{}.wavelift", output.file_name().unwrap_or_default().display()))
}
