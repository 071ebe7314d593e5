//! The finding that is being exported, with all that the campaign knows of it.

use crate::campaign::{Sanitizer, Settings, Stored, StoredFinding};
use anyhow::Result;
use std::path::{Path, PathBuf};
use wayfuzz_core::growth::Resource;
use wayfuzz_core::location::Location;
use wayfuzz_core::patch::normalised;
use wayfuzz_engine::Kind;
use wayfuzz_exec::{Port, Target};

/// How many times larger than the one that overflowed the stack an input is made for a plain build, whose frames
/// are smaller.
const PLAIN_STACK_FACTOR: usize = 16;
/// The largest input that an export makes or suggests.
pub const MOST_INPUT_BYTES: usize = 128 << 20;

/// How the target takes its input.
pub enum Entry {
    /// Through `LLVMFuzzerTestOneInput`.
    Harness,
    /// It has a `main`, and reads a file or standard input.
    Program,
    /// It is a server, and gets messages.
    Server { port: Port },
    /// Through `fuzz_target!`. `harness` is the text of the file that has it, if that was found.
    Rust { harness: Option<String> },
    /// Through `wayfuzz.Setup`. `harness` is the script, if that was found.
    Python { harness: Option<Vec<u8>> },
}

pub struct Subject {
    pub finding: StoredFinding,
    /// The other findings of its group.
    pub related: Vec<StoredFinding>,
    /// The inputs to run in order, of which the last fails.
    pub inputs: Vec<Vec<u8>>,
    /// Another input that fails in the same way: the first that was found, or the shortest.
    pub other_input: Option<Vec<u8>>,
    pub entry: Entry,
    pub target: Target,
    pub settings: Settings,
    /// The folder that paths are given from, so that they say nothing of this machine.
    root: PathBuf,
}

impl Subject {
    pub fn load(stored: &Stored, finding: StoredFinding, entry: Entry) -> Result<Subject> {
        let mut related = stored.findings()?;
        related.retain(|other| other.group == finding.group && other.id != finding.id);
        let inputs = if finding.growth.is_some() { Vec::new() } else { stored.inputs_of(&finding)? };
        let other_input =
            stored.first_input_of(&finding).filter(|first| inputs.len() == 1 && *first != inputs[0]);
        let target = stored.manifest.target.clone();
        let source = normalised(Path::new(&finding.location.file));
        let repository = source.ancestors().find(|folder| folder.join(".git").exists());
        let root = repository.unwrap_or(&target.directory).to_owned();
        let settings = stored.manifest.options;
        let mut subject = Subject { finding, related, inputs, other_input, entry, target, settings, root };
        // A hang that was shrunk may only just pass the timeout.
        if subject.finding.kind == Kind::Hang {
            subject.swap_inputs();
        }
        Ok(subject)
    }

    /// Makes the other input the one that the advisory and the test use.
    pub fn swap_inputs(&mut self) {
        if let Some(other) = &mut self.other_input {
            std::mem::swap(other, &mut self.inputs[0]);
        }
    }

    /// A line's file, from the root of its repository or the campaign's folder, or else by its name alone.
    pub fn path_of(&self, at: &Location) -> String {
        let path = normalised(Path::new(&at.file));
        match path.strip_prefix(&self.root) {
            Ok(inside) => inside.display().to_string(),
            Err(_) if path.is_relative() => path.display().to_string(),
            Err(_) => at.file_name().to_owned(),
        }
    }

    /// The sanitizer that the regression test needs, if it needs one.
    pub fn sanitizer(&self) -> Option<Sanitizer> {
        // A test cannot see the requests of another program, but ASan can refuse them.
        if self.finding.kind == Kind::Oom
            && matches!(self.entry, Entry::Program)
            && self.target.binary.is_none()
        {
            return Some(Sanitizer::Address);
        }
        self.finding.sanitizer()
    }

    /// The size of an input of the pattern that shows the finding on a plain build.
    pub fn suggested_bytes(&self) -> usize {
        let bytes = match self.finding.growth.as_ref() {
            Some(growth) if growth.resource == Resource::Stack && !self.target.is_python => {
                PLAIN_STACK_FACTOR * self.finding.input_bytes
            }
            _ => self.finding.input_bytes,
        };
        bytes.min(MOST_INPUT_BYTES)
    }
}
