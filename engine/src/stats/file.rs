//! A statistics file that several processes write. Each holds a lock on it while it appends or replaces it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::Record;
use crate::batch::{self, interrupt, is_packed};

/// How every record that we write begins.
const OPENING: &[u8] = b"{\"format\":";

/// Appends `records` to a statistics file that other compilers and runs may be writing too.
pub fn append(path: &Path, records: &[Record]) -> io::Result<()> {
    let lines: String = records.iter().map(Record::to_line).collect();
    if is_packed(path) {
        Err(io::Error::other("records cannot be appended to a packed file"))
    } else if is_stream(path) {
        File::options().append(true).open(path)?.write_all(lines.as_bytes())
    } else {
        Locked::open(path)?.append(&lines)
    }
}

/// Whether `path` is a pipe or a device, which can be neither read back nor replaced.
pub(super) fn is_stream(path: &Path) -> bool {
    batch::is_standard_stream(path) || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

/// A statistics file that nobody else is writing. It ends with a whole line.
pub(super) struct Locked<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Locked<'a> {
    /// Waits for the file, which is made if it is missing.
    pub fn open(path: &'a Path) -> io::Result<Self> {
        let file = loop {
            let file = File::options().read(true).append(true).create(true).open(path)?;
            match file.lock() {
                // Some network file systems have no locks. A file that is not shared needs none.
                Err(error) if means_no_locks(&error) => break file,
                result => result?,
            }
            // Whoever held the lock may have replaced the file.
            if is_at(&file, path)? {
                break file;
            }
        };
        let mut locked = Self { path, file };
        if !is_packed(path) {
            locked.mend_last_line()?;
        }
        Ok(locked)
    }

    /// Removes a record that a kill has cut off, and ends any other record that lacks its newline.
    fn mend_last_line(&mut self) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        if length == 0 || self.read_from(length - 1)? == b"\n" {
            return Ok(());
        }
        let bytes = self.read_from(0)?;
        let start = memchr::memrchr(b'\n', &bytes).map_or(0, |newline| newline + 1);
        let line = &bytes[start..];
        match serde_json::from_slice::<Record>(line) {
            Ok(_) => self.append("\n"),
            Err(error) if error.is_eof() && line.iter().zip(OPENING).all(|(one, other)| one == other) => {
                self.file.set_len(start as u64)
            }
            Err(_) => Ok(()),
        }
    }

    fn read_from(&mut self, offset: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn read(&mut self) -> io::Result<String> {
        let bytes = self.read_from(0)?;
        let bytes =
            if is_packed(self.path) && !bytes.is_empty() { zstd::decode_all(&*bytes)? } else { bytes };
        String::from_utf8(bytes).map_err(|error| io::Error::other(format!("it is not text: {error}")))
    }

    /// Adds all of `lines`, or none.
    pub fn append(&mut self, lines: &str) -> io::Result<()> {
        let _unfinished = interrupt::Unfinished::begin()?;
        let length = self.file.metadata()?.len();
        self.file.write_all(lines.as_bytes()).or_else(|error| self.file.set_len(length).and(Err(error)))
    }

    pub fn replace(self, lines: &[&String]) -> io::Result<()> {
        batch::write_whole(self.path, lines)
    }
}

fn means_no_locks(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::ENOLCK) {
        return true;
    }
    error.kind() == io::ErrorKind::Unsupported
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    #[cfg(unix)]
    let identity = |file: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&file);
    #[cfg(not(unix))]
    let identity = |file: fs::Metadata| (file.len(), file.modified().ok());
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        current => Ok(identity(current?) == identity(file.metadata()?)),
    }
}
