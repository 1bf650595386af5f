//! Reading inputs, and writing outputs whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use super::interrupt;
use crate::mir::MAX_SOURCE_BYTES;

/// Whether `path` is `-`, which stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether `path` ends with `.zst`.
pub(crate) fn is_packed(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "zst")
}

/// A file's content, unpacked if its name ends with `.zst`. `-` is standard input.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    if is_standard_stream(path) {
        return read_limited(io::stdin().lock(), 0);
    }
    let file = File::open(path)?;
    if is_packed(path) {
        return read_limited(zstd::Decoder::new(file)?, 0);
    }
    let size = file.metadata()?.len();
    read_limited(file, size)
}

fn read_limited(source: impl Read, expected_bytes: u64) -> io::Result<Vec<u8>> {
    const LIMIT: u64 = MAX_SOURCE_BYTES as u64;
    let too_large = || io::Error::other(format!("it holds more than {LIMIT} bytes"));
    if expected_bytes > LIMIT {
        return Err(too_large());
    }
    // The spare byte is for a missing final newline.
    let mut bytes = Vec::with_capacity(expected_bytes as usize + 1);
    if source.take(LIMIT + 1).read_to_end(&mut bytes)? as u64 > LIMIT { Err(too_large()) } else { Ok(bytes) }
}

/// Writes `pieces` beside `path` and renames the result, so that nobody sees half a file.
///
/// Missing folders are made, a name that ends with `.zst` is packed, and a file that is replaced keeps its mode.
/// `-` is standard output; it, devices and pipes are written directly.
pub fn write_whole(path: &Path, pieces: &[impl AsRef<[u8]>]) -> io::Result<()> {
    if !is_packed(path) {
        return replace(path, pieces);
    }
    let mut packer = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
    packer.include_checksum(true)?;
    pieces.iter().try_for_each(|piece| packer.write_all(piece.as_ref()))?;
    replace(path, &[packer.finish()?])
}

fn replace(path: &Path, pieces: &[impl AsRef<[u8]>]) -> io::Result<()> {
    if is_standard_stream(path) {
        return write_pieces(io::stdout().lock(), pieces);
    }
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return write_pieces(File::create(path)?, pieces);
    }
    // A symbolic link stays, and what it names is replaced.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let _unfinished = interrupt::Unfinished::begin()?;
    let draft = tempfile::Builder::new().prefix(".wavelift-").make_in(folder, |at| File::create_new(at))?;
    existing.map_or(Ok(()), |existing| inherit(draft.as_file(), &existing))?;
    write_pieces(draft.as_file(), pieces)?;
    draft.persist(&path)?;
    Ok(())
}

/// Gives `draft` the mode of the file that it replaces, and its group and owner as far as we may.
fn inherit(draft: &File, existing: &fs::Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(draft, None, Some(existing.gid()));
        let _ = fchown(draft, Some(existing.uid()), None);
    }
    // A file system with fixed modes may refuse even a change to the same one.
    if draft.metadata()?.permissions() == existing.permissions() {
        return Ok(());
    }
    draft.set_permissions(existing.permissions())
}

fn write_pieces(sink: impl Write, pieces: &[impl AsRef<[u8]>]) -> io::Result<()> {
    // Large pieces pass the buffer by.
    let mut sink = BufWriter::new(sink);
    pieces.iter().try_for_each(|piece| sink.write_all(piece.as_ref()))?;
    sink.flush()
}
