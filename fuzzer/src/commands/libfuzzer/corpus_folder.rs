//! The observer that keeps the first folder in step with a search: it writes waypoints there, and reloads others' files.

use super::call::Call;
use crate::campaign::queue::Queue;
use crate::files::{head, input_name, is_partial};
use crate::seeds::SeedFile;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use walkdir::{DirEntry, WalkDir};
use wayfuzz_engine::{Event, Observer, Search};
use wayfuzz_stages::{Inbox, Parcel};

const SAVE_INTERVAL: Duration = Duration::from_secs(2);
/// After a reload, the next waits at least this many times as long as that took. A folder may have a million files.
const RELOAD_WAIT_FACTOR: u32 = 50;
/// A reload leaves the remaining files for the next once it has read this much.
const MOST_RELOADED_BYTES: usize = 64 << 20;

pub struct CorpusFolder {
    /// It is `None` if the command line names no folder.
    queue: Option<Queue>,
    reload: Option<Reload>,
    /// The time into the search of the last save.
    saved: Duration,
}

/// The state of `-reload`.
struct Reload {
    folder: PathBuf,
    interval: Duration,
    /// The time into the search of the next reload.
    due: Duration,
    /// The length that each file had when it was read. One that was still being written is read again.
    lengths: FxHashMap<PathBuf, u64>,
    inbox: Arc<Inbox>,
}

impl Observer for CorpusFolder {
    fn on_event(&mut self, event: &Event, search: &Search) -> Result<()> {
        match event {
            Event::Tick => {
                if let Some((reload, queue)) = self.reload.as_mut().zip(self.queue.as_mut()) {
                    reload.read_if_due(queue, search);
                }
                if search.elapsed() >= self.saved + SAVE_INTERVAL { self.save(search) } else { Ok(()) }
            }
            Event::Finished => self.save(search),
            _ => Ok(()),
        }
    }
}

impl CorpusFolder {
    /// Reloaded files go to `inbox`.
    pub fn new(call: &Call, seeds: &[SeedFile], max_len: usize, inbox: Arc<Inbox>) -> CorpusFolder {
        let folder = call.paths.first();
        let queue = folder.map(|folder| {
            let mut queue = Queue::in_users_folder(folder.clone());
            let inputs = seeds.iter().filter_map(|seed| head(&seed.path, max_len).ok());
            queue.already_saved = inputs.chain([Vec::new()]).map(|input| input_name(&input)).collect();
            queue
        });
        let interval = call.flags.positive("reload").map(Duration::from_secs);
        let reload = folder.zip(interval).map(|(folder, interval)| Reload {
            folder: folder.clone(),
            interval,
            due: interval,
            lengths: seeds.iter().map(|seed| (seed.path.clone(), seed.bytes)).collect(),
            inbox,
        });
        CorpusFolder { queue, reload, saved: Duration::ZERO }
    }

    fn save(&mut self, search: &Search) -> Result<()> {
        let changes = search.take_changes();
        self.saved = search.elapsed();
        self.queue.iter_mut().try_for_each(|queue| queue.update(&changes.added, &changes.retired))
    }
}

impl Reload {
    /// Hands the workers the files that others have added. One that cannot be read may be gone already.
    fn read_if_due(&mut self, queue: &mut Queue, search: &Search) {
        if search.elapsed() < self.due || self.inbox.pending() > 0 {
            return;
        }
        let began = Instant::now();
        let mut inputs = Vec::new();
        let mut bytes = 0;
        let walk = WalkDir::new(&self.folder).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| !is_hidden(entry)).flatten() {
            if !entry.file_type().is_file() || queue.has_made(&entry.file_name().to_string_lossy()) {
                continue;
            }
            let Ok(length) = entry.metadata().map(|file| file.len()) else { continue };
            if self.lengths.insert(entry.path().to_owned(), length) != Some(length)
                && let Ok(input) = head(entry.path(), search.options().max_len)
            {
                queue.already_saved.insert(input_name(&input));
                bytes += inputs.push_mut(input).len();
            }
            if bytes >= MOST_RELOADED_BYTES {
                break;
            }
        }
        self.inbox.add(Parcel { inputs, ..Parcel::default() });
        self.due = search.elapsed().saturating_add(self.interval.max(RELOAD_WAIT_FACTOR * began.elapsed()));
    }
}

/// Whether an entry is one that the seeds would not include either.
fn is_hidden(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    entry.depth() > 0
        && (is_partial(name) || (entry.file_type().is_dir() && name.as_encoded_bytes().starts_with(b".")))
}
