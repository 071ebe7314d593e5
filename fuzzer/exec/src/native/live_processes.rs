//! The processes of one target that are alive, in all its executors.

use super::threads::state_of;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpgid, kill_process, kill_process_group, waitid,
};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The state in /proc/PID/stat of a process that has let go of everything.
const ZOMBIE: char = 'Z';
const POLL: Duration = Duration::from_micros(100);
/// A process that cannot die, as in a call to a lost disk, is waited for no longer than this.
const LONGEST_DEATH: Duration = Duration::from_secs(1);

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
            let runners = children_in_its_group(id);
            let _ = kill_process_group(id, Signal::KILL);
            let _ = kill_process(id, Signal::KILL);
            // Its executor reaps it.
            let _ = waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
            // A runner that was forked from it holds things too, and may take longer to die.
            runners.into_iter().for_each(await_death);
        }
    }
}

fn children_in_its_group(leader: Pid) -> Vec<Pid> {
    let listed =
        std::fs::read_to_string(format!("/proc/{leader}/task/{leader}/children")).unwrap_or_default();
    let children = listed.split_whitespace().flat_map(str::parse).filter_map(Pid::from_raw);
    children.filter(|&child| getpgid(Some(child)) == Ok(leader)).collect()
}

fn await_death(pid: Pid) {
    let began = Instant::now();
    while state_of(pid.as_raw_pid() as u32).is_some_and(|state| state != ZOMBIE)
        && began.elapsed() < LONGEST_DEATH
    {
        std::thread::sleep(POLL);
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
