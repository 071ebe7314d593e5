//! Holds on to the target's program, so that a search goes on with the same build when its file is replaced.

use crate::failure::{Failure, Stack};
use crate::symbols::DELETED;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The file that a program's path named when the search began.
pub struct ProgramFile {
    file: File,
    path: PathBuf,
    /// The path without links, which is how stacks name the program.
    real_path: String,
}

impl ProgramFile {
    /// Returns `None` if the program cannot be read. Starting it then tells whether that matters.
    pub fn open(path: &Path) -> Option<ProgramFile> {
        let real_path = path.canonicalize().ok()?.to_string_lossy().into_owned();
        Some(ProgramFile { file: File::open(path).ok()?, path: path.to_owned(), real_path })
    }

    /// If the program's path now names another file or none, a path that still leads to this one.
    pub fn stand_in(&self) -> Option<String> {
        let held = self.file.metadata().ok()?;
        if self.path.metadata().is_ok_and(|now| (now.dev(), now.ino()) == (held.dev(), held.ino())) {
            return None;
        }
        Some(format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()))
    }

    /// Makes a failure's frames lead to this file, if it has been replaced.
    pub fn redirect(&self, failure: &mut Failure) {
        let Some(stand_in) = self.stand_in() else { return };
        let stacks = match failure {
            Failure::Crash { stack, .. } | Failure::Oom { stack, .. } | Failure::Leak { stack } => {
                std::slice::from_mut(stack)
            }
            Failure::Hang { samples } => samples,
            Failure::Limit { .. } => return,
        };
        for stack in stacks {
            if let Stack::Addresses(text) = stack {
                for suffix in ["", DELETED] {
                    *text =
                        text.replace(&format!(" {}{suffix}\n", self.real_path), &format!(" {stand_in}\n"));
                }
            }
        }
    }
}
