//! Works beside AFL++ and libFuzzer in a folder, each in its own way.
//!
//! AFL++ reads its neighbours' `queue/id:N` in order. libFuzzer reloads its own corpus, whose files are named by SHA-1.

use crate::campaign::Stored;
use crate::files::{head, input_name, write_whole};
use crate::seeds::QUEUE;
use crate::text;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use wayfuzz_engine::Search;
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_stages::Parcel;
use xxhash_rust::xxh3::xxh3_64;

/// The start of the name of a node's queue for AFL++.
const OURS: &str = "wayfuzz-";
const FILES_PER_PARCEL: usize = 1000;

/// What one node knows of the other fuzzers in its store's folder.
#[derive(Default)]
pub struct Ensemble {
    folder: PathBuf,
    /// For each folder that we write, the id before which the corpus's entries have been written there.
    sent_up_to: FxHashMap<PathBuf, u64>,
    queued_for_afl: u64,
    seen: FxHashSet<u64>,
    /// When each folder had changed, at the last two looks. The second sees the files that were half written.
    changed: FxHashMap<PathBuf, [Option<SystemTime>; 2]>,
    unwritable: FxHashSet<PathBuf>,
    /// The files that have yet to be read, each with whether it is said to fail.
    unread: Vec<(PathBuf, bool)>,
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    folder.read_dir().into_iter().flatten().flatten().filter(is_shown)
}

fn is_libfuzzers(folder: &Path) -> bool {
    let is_sha1 = |name: &[u8]| name.len() == 40 && name.iter().all(u8::is_ascii_hexdigit);
    folder.ends_with("libfuzzer") || entries(folder).any(|file| is_sha1(file.file_name().as_encoded_bytes()))
}

/// A hash of a file's path and size. The size counts, since neither fuzzer writes a file at once.
fn identity(path: &Path, bytes: u64) -> u64 {
    xxh3_64(path.as_os_str().as_encoded_bytes()) ^ bytes
}

impl Ensemble {
    pub fn new(folder: PathBuf) -> Ensemble {
        Ensemble { folder, ..Ensemble::default() }
    }

    /// Finds the neighbours, notes their new files, and gives them our discoveries.
    pub fn send(&mut self, search: &Search, stream: &str) {
        let others =
            entries(&self.folder).filter(|entry| !entry.file_name().to_string_lossy().starts_with(OURS));
        let folders = others.map(|entry| entry.path()).filter(|path| path.is_dir() && !Stored::is_at(path));
        let mut has_afl = false;
        for folder in folders.chain([self.folder.clone()]) {
            if folder != self.folder && folder.join(QUEUE).is_dir() {
                has_afl = true;
                for (name, fails) in [(QUEUE, false), ("crashes", true), ("hangs", true)] {
                    self.look_in(&folder.join(name), fails);
                }
            } else if is_libfuzzers(&folder) {
                self.look_in(&folder, false);
                self.write_discoveries(search, &folder, |_, input| input_name(input));
            }
        }
        if has_afl {
            let queue = self.folder.join(format!("{OURS}{stream}")).join(QUEUE);
            let _ = std::fs::create_dir_all(&queue);
            self.write_discoveries(search, &queue, |ensemble, _| {
                ensemble.queued_for_afl += 1;
                format!("id:{:06}", ensemble.queued_for_afl - 1)
            });
        }
    }

    fn look_in(&mut self, folder: &Path, fails: bool) {
        let now = folder.metadata().and_then(|folder| folder.modified()).ok();
        let looks = self.changed.entry(folder.into()).or_default();
        if std::mem::replace(looks, [looks[1], now]) == [now; 2] {
            return;
        }
        for entry in entries(folder).filter(|entry| entry.file_name() != "README.txt") {
            let Some(file) = entry.metadata().ok().filter(|file| file.is_file()) else { continue };
            if self.seen.insert(identity(&entry.path(), file.len())) {
                let is_artifact = ["crash-", "leak-", "oom-", "timeout-"]
                    .iter()
                    .any(|start| entry.file_name().to_string_lossy().starts_with(start));
                self.unread.push((entry.path(), fails || is_artifact));
            }
        }
    }

    fn write_discoveries(
        &mut self,
        search: &Search,
        folder: &Path,
        name: impl Fn(&mut Self, &[u8]) -> String,
    ) {
        let (inputs, admitted) = search.discoveries_since(self.sent_up_to.get(folder).copied().unwrap_or(0));
        for input in inputs {
            let path = folder.join(name(self, &input));
            if self.seen.insert(identity(&path, input.len() as u64))
                && let Err(error) = write_whole(&self.folder.join(super::backend::ROOT), &path, &input)
                && self.unwritable.insert(folder.into())
            {
                text::note(&format!(
                    "cannot give waypoints to {}: {}",
                    text::quoted(folder),
                    error.root_cause()
                ));
            }
        }
        self.sent_up_to.insert(folder.into(), admitted);
    }

    pub fn receive(&mut self, max_len: usize) -> Option<Parcel> {
        let mut parcel = Parcel::default();
        for (path, fails) in self.unread.drain(self.unread.len().saturating_sub(FILES_PER_PARCEL)..) {
            match head(&path, if fails { MAX_INPUT } else { max_len }) {
                Ok(input) if fails => parcel.failures.push(vec![input]),
                // libFuzzer removes a file that it has shortened.
                input => parcel.inputs.extend(input),
            }
        }
        if parcel.is_empty() { None } else { Some(parcel) }
    }
}
