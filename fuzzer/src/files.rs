//! Reads files up to a limit, and writes them so that each appears whole or not at all.

use anyhow::{Context, Result, ensure};
use rustix::fs::{AtFlags, CWD, linkat};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use wayfuzz_protocol::channel::MAX_INPUT;

/// The start of the name of a file that is being written.
const PARTIAL: &str = ".partial-";

/// The name of an input's file: the SHA-1 of its bytes, as in libFuzzer.
pub fn input_name(input: &[u8]) -> String {
    sha1_smol::Sha1::from(input).digest().to_string()
}

/// Whether a name is that of a file which is being written, or which a kill left half written.
pub fn is_partial(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PARTIAL.as_bytes())
}

/// Reads at most so many bytes from the start of a file.
pub fn head(path: &Path, most: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads an input, and refuses one that is too long to run.
pub fn read_input(path: &Path) -> Result<Vec<u8>> {
    let input = head(path, MAX_INPUT + 1);
    let input = input.with_context(|| format!("cannot read the input {path:?}; check its path"))?;
    ensure!(input.len() <= MAX_INPUT, "the input {path:?} is over 64 MiB: give a shorter one");
    Ok(input)
}

/// Writes a file in `scratch`, which is on the same file system, and then renames it to its path.
pub fn write_whole(scratch: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let permissions = PermissionsExt::from_mode(0o666);
        let mut file =
            tempfile::Builder::new().prefix(PARTIAL).permissions(permissions).tempfile_in(scratch)?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| cannot_write(path))
}

/// Does the same for a folder of inputs, whose names are their numbers.
pub fn write_whole_folder(scratch: &Path, folder: &Path, inputs: &[Vec<u8>]) -> Result<()> {
    let write = || {
        let partial = tempfile::Builder::new().prefix(PARTIAL).tempdir_in(scratch)?;
        for (number, input) in inputs.iter().enumerate() {
            fs::write(partial.path().join(format!("{number:06}")), input)?;
        }
        let _ = fs::remove_dir_all(folder);
        fs::create_dir_all(folder)?;
        fs::rename(partial.path(), folder)
    };
    write().with_context(|| cannot_write(folder))
}

/// Writes a file in a folder that is not ours, where a kill must leave no other file. It gets its name once it is whole.
pub fn write_among_others(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let folder = Path::new(".").join(path).with_file_name(".");
        let is_replaceable = path.symlink_metadata().map_or(true, |old| old.is_file());
        let unnamed = File::options().write(true).custom_flags(libc::O_TMPFILE).open(folder);
        // A link or a device is written through, and not every file system has unnamed files.
        let (true, Ok(mut file)) = (is_replaceable, unnamed) else { return fs::write(path, bytes) };
        file.write_all(bytes)?;
        let _ = fs::remove_file(path);
        let descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
        linkat(CWD, descriptor, CWD, path, AtFlags::SYMLINK_FOLLOW).or_else(|_| fs::write(path, bytes))
    };
    write().with_context(|| cannot_write(path))
}

/// The message for a path that cannot be written.
pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {path:?}; make room or fix its permissions, and run again to resume")
}
