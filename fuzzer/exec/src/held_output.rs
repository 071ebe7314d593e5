//! Holds back what a target prints, so that one failure's report can be shown without those of other workers.

use anyhow::{Context, Result};
use rustix::fs::{OFlags, fcntl_setfl};
use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use xxhash_rust::xxh3::xxh3_64;

/// How much is kept of what a batch has printed. Its report comes last.
const KEPT_BYTES: u64 = 256 << 10;
/// How many failures are remembered. Each is asked for as soon as it has been triaged.
const KEPT_FAILURES: usize = 256;

/// What the target printed in the latest batches that failed. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct HeldOutput(Arc<Mutex<VecDeque<FailedBatch>>>);

#[derive(Debug)]
struct FailedBatch {
    /// The hash of the input that failed.
    input: u64,
    printed: Vec<u8>,
}

impl HeldOutput {
    /// What was printed in the batch that ended with the failure of an input.
    pub fn of(&self, input: &[u8]) -> Option<Vec<u8>> {
        let input = xxh3_64(input);
        self.0.lock().unwrap().iter().rfind(|batch| batch.input == input).map(|batch| batch.printed.clone())
    }

    /// Makes the file for one executor's processes. It has no name, so a kill leaves nothing behind.
    pub(crate) fn new_file(&self) -> Result<OutputFile> {
        let file =
            tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a folder of yours")?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(OutputFile { file, held: self.clone() })
    }
}

/// The file that has what one executor's process has printed in its current batch.
pub struct OutputFile {
    file: File,
    held: HeldOutput,
}

impl OutputFile {
    /// Sends a command's standard error here.
    pub fn attach(&self, command: &mut Command) -> Result<()> {
        command.stderr(self.file.try_clone()?);
        Ok(())
    }

    /// Empties the file once the target has answered. If an input has failed, the text is kept for it.
    pub fn finish_batch(&self, failed_input: Option<&[u8]>) -> Result<()> {
        let length = self.file.metadata()?.len();
        if let Some(input) = failed_input {
            let mut printed = vec![0; length.min(KEPT_BYTES) as usize];
            self.file.read_exact_at(&mut printed, length.saturating_sub(KEPT_BYTES))?;
            let mut batches = self.held.0.lock().unwrap();
            if batches.len() == KEPT_FAILURES {
                batches.pop_front();
            }
            batches.push_back(FailedBatch { input: xxh3_64(input), printed });
        }
        if length > 0 {
            self.file.set_len(0)?;
        }
        Ok(())
    }
}
