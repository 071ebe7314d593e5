//! The processes of one target that are alive, in all its executors.

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use std::sync::{Arc, Mutex};

/// The ids of the processes that have been started, and neither ended nor evicted.
#[derive(Clone, Default)]
pub struct LiveProcesses(Arc<Mutex<Vec<Pid>>>);

/// A process's place in the list, which it leaves when this is dropped.
pub struct Membership {
    list: LiveProcesses,
    id: Pid,
}

impl LiveProcesses {
    pub fn add(&self, id: Pid) -> Membership {
        self.0.lock().unwrap().push(id);
        Membership { list: self.clone(), id }
    }

    pub fn has_other_than(&self, own: Option<Pid>) -> bool {
        self.0.lock().unwrap().iter().any(|&id| Some(id) != own)
    }

    /// Kills all other processes, and waits until they have let go of what they held. None may be in a batch.
    pub fn evict_other_than(&self, own: Option<Pid>) {
        for id in self.0.lock().unwrap().extract_if(.., |&mut id| Some(id) != own) {
            let _ = kill_process_group(id, Signal::KILL);
            let _ = kill_process(id, Signal::KILL);
            // Its executor reaps it.
            let _ = waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        }
    }
}

impl Membership {
    pub fn is_evicted(&self) -> bool {
        !self.list.0.lock().unwrap().contains(&self.id)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.list.0.lock().unwrap().retain(|&id| id != self.id);
    }
}
