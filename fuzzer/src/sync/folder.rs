//! A store in a folder.

use super::backend::{Backend, DeadlineCheck, MAX_OBJECT_BYTES, POLL_INTERVAL, RequestFailed};
use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};

/// The characters that are percent-encoded in the name of an object's file, as they are in a bucket.
#[rustfmt::skip]
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b'"').add(b'#').add(b'%').add(b'*').add(b'<').add(b'>').add(b'?').add(b'[')
    .add(b'\\').add(b']').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}').add(b'~');

/// A store in a folder, which may be on a network file system.
///
/// An object is a file. It is written as `NAME#NUMBER` and then renamed, and listings leave out such
/// names. Nodes of different releases share stores, so this convention is part of the stored format.
pub struct Folder {
    pub root: PathBuf,
}

impl Folder {
    /// Returns the path of an object. Names can come from other nodes, so none may lead out of the store.
    fn path(&self, name: &str) -> PathBuf {
        let mut path = self.root.clone();
        for part in name.split('/').filter(|part| !part.is_empty()) {
            match part {
                "." => path.push("%2E"),
                ".." => path.push("%2E%2E"),
                _ => path.push(utf8_percent_encode(part, ESCAPED).to_string()),
            }
        }
        path
    }

    /// Runs `operation` on an object's path. A network file system may hang, so the operation gets a
    /// thread of its own, which is left behind if the deadline passes.
    fn run<T: Send + 'static>(
        &self,
        name: &str,
        check: DeadlineCheck,
        operation: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.path(name);
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || _ = sender.send(operation(&path)))?;
        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Timeout) => check()?,
                answer => return answer?.context(RequestFailed),
            }
        }
    }
}

impl Backend for Folder {
    fn put(&self, name: &str, bytes: Vec<u8>, check: DeadlineCheck) -> Result<()> {
        self.run(name, check, move |path| write_atomically(path, &bytes))
    }

    fn get(&self, name: &str, check: DeadlineCheck) -> Result<Option<Vec<u8>>> {
        self.run(name, check, read_object)
    }

    fn delete(&self, name: &str, check: DeadlineCheck) -> Result<()> {
        self.run(name, check, |path| fs::remove_file(path))
    }

    fn list(&self, folder: &str, check: DeadlineCheck) -> Result<Vec<String>> {
        self.run(folder, check, list_objects)
    }
}

fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (mut file, partial) = create_partial(path)?;
    let written = file.write_all(bytes);
    // A network file system may hold the data back until the file is closed.
    drop(file);
    let renamed = written.and_then(|()| fs::rename(&partial, path));
    if renamed.is_err() {
        let _ = fs::remove_file(&partial);
    }
    renamed
}

/// Creates `PATH#NUMBER` with the first number that is free, and any folders above it.
fn create_partial(path: &Path) -> io::Result<(File, PathBuf)> {
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        fs::create_dir_all(folder)?;
    }
    let mut number = 1u64;
    loop {
        let mut partial = path.as_os_str().to_owned();
        partial.push(format!("#{number}"));
        match File::create_new(&partial) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            file => return Ok((file?, partial.into())),
        }
    }
}

fn is_partial(name: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    name.split_once('#').is_some_and(|(_, suffix)| is_number(suffix))
}

fn read_object(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Ok(None);
    }
    if metadata.len() > MAX_OBJECT_BYTES {
        return Ok(Some(Vec::new()));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

fn list_objects(folder: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let entry = entry?;
        // Another node may have just removed the file, so a failure here is no error.
        let is_object = fs::metadata(entry.path()).is_ok_and(|metadata| !metadata.is_dir());
        if let Ok(name) = entry.file_name().into_string()
            && is_object
            && !is_partial(&name)
        {
            names.push(name);
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::backend::Unreachable;

    #[test]
    fn an_operation_that_hangs_is_abandoned_at_the_deadline() {
        let (_sender, never) = mpsc::channel::<()>();
        let hang = move |_: &Path| never.recv().map_err(io::Error::other);
        let result = Folder { root: PathBuf::new() }.run("a", &|| anyhow::bail!(Unreachable("late")), hang);
        assert!(result.unwrap_err().is::<Unreachable>());
    }
}
