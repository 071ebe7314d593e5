//! A temporary folder that does not outlive us, even if we are killed.

use anyhow::{Context, Result};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// Waits until its standard input closes, and then removes a folder. A target that is being killed may still add
/// a file, so it tries twice.
const CLEANER: &str = r#"read -r line; rm -rf -- "$0" || rm -rf -- "$0""#;

/// A temporary folder. It is removed when this is dropped, or else by a shell that waits for our death.
pub struct ScratchFolder {
    folder: TempDir,
    /// It is absent on a system that has no shell.
    cleaner: Option<Child>,
}

impl ScratchFolder {
    /// Makes an empty folder that only this user can enter.
    pub fn new() -> Result<ScratchFolder> {
        let folder = TempDir::with_prefix("wayfuzz-")
            .context("cannot make a temporary folder; set TMPDIR to one of yours")?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", CLEANER]).arg(folder.path()).env_remove("LD_PRELOAD");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it is spared by a signal to ours.
        let cleaner = shell.process_group(0).spawn().ok();
        Ok(ScratchFolder { folder, cleaner })
    }

    /// The folder's path.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        if let Some(cleaner) = &mut self.cleaner {
            // This closes its standard input first.
            let _ = cleaner.wait();
        }
    }
}
