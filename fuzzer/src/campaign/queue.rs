//! Mirrors the corpus in a folder, one file for each waypoint.

use crate::files::{input_name, write_among_others, write_whole};
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::PathBuf;
use std::sync::Arc;

/// A folder with a file for each waypoint.
pub struct Queue {
    folder: PathBuf,
    /// Where files are written first. A folder of the user's has no such place.
    scratch: Option<PathBuf>,
    /// The files that this session made, and how many waypoints have those bytes. No other file is
    /// ever removed: it may be the user's, or hold a record of a domain that is off just now.
    ours: FxHashMap<String, u32>,
    /// The names of inputs that the user has already, under other names or in other folders.
    pub already_saved: FxHashSet<String>,
}

impl Queue {
    /// A queue in `folder`, whose files are written in `scratch` first.
    pub fn new(folder: PathBuf, scratch: PathBuf) -> Queue {
        Queue { scratch: Some(scratch), ..Queue::in_users_folder(folder) }
    }

    /// A queue in a folder that other programs read too, where nothing but inputs may ever appear.
    pub fn in_users_folder(folder: PathBuf) -> Queue {
        Queue { folder, scratch: None, ours: FxHashMap::default(), already_saved: FxHashSet::default() }
    }

    /// Whether this session has made the file with a name.
    pub fn has_made(&self, name: &str) -> bool {
        self.ours.contains_key(name)
    }

    /// Writes and removes files. It adds before it removes, so that every record has a holder on disk at each moment.
    pub fn update(&mut self, added: &[Arc<[u8]>], retired: &[Arc<[u8]>]) -> Result<()> {
        for input in added {
            let name = input_name(input);
            if let Some(count) = self.ours.get_mut(&name) {
                *count += 1;
            } else if !self.already_saved.contains(&name) && !self.folder.join(&name).exists() {
                match &self.scratch {
                    Some(scratch) => write_whole(scratch, &self.folder.join(&name), input)?,
                    None => write_among_others(&self.folder.join(&name), input)?,
                }
                self.ours.insert(name, 1);
            }
        }
        for name in retired.iter().map(|input| input_name(input)) {
            let Some(count) = self.ours.get_mut(&name) else { continue };
            *count -= 1;
            if *count == 0 {
                self.ours.remove(&name);
                let _ = std::fs::remove_file(self.folder.join(name));
            }
        }
        Ok(())
    }
}
