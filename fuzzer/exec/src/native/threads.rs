//! Finds the thread that a slow run is waiting for.

use rustix::process::Pid;
use std::time::Duration;

/// A thread is busy if it is running at each of this many looks, this far apart.
const BUSY_LOOKS: usize = 4;
const LOOK_INTERVAL: Duration = Duration::from_micros(500);
/// The state in /proc/PID/stat of a thread that is running, or waiting for a core.
const RUNNING: char = 'R';

/// The thread that a process's first thread is joining, or else one that is busy while the first is not.
pub fn awaited_thread(process: Pid) -> Option<Pid> {
    let tasks = std::fs::read_dir(format!("/proc/{process}/task")).ok()?;
    let mut threads: Vec<_> =
        tasks.filter_map(|task| Pid::from_raw(task.ok()?.file_name().to_str()?.parse().ok()?)).collect();
    if threads.len() < 2 {
        return None;
    }
    let joined_by = |&thread: &Pid| joined_thread(process, thread).filter(|joined| threads.contains(joined));
    // Threads may join each other in a cycle.
    let joined = std::iter::successors(joined_by(&process), joined_by).take(threads.len()).last();
    let waiter = joined.unwrap_or(process);
    let is_running = |thread: &Pid| state_of(thread.as_raw_pid() as u32) == Some(RUNNING);
    for _ in 0..BUSY_LOOKS {
        if is_running(&waiter) {
            return joined;
        }
        threads.retain(is_running);
        std::thread::sleep(LOOK_INTERVAL);
    }
    threads.first().copied().or(joined)
}

/// The thread that a thread may be joining. glibc waits on a futex whose value is that thread's id.
fn joined_thread(process: Pid, thread: Pid) -> Option<Pid> {
    let call = std::fs::read_to_string(format!("/proc/{process}/task/{thread}/syscall")).ok()?;
    let [number, _address, _operation, value, ..] = call.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    if number.parse() != Ok(libc::SYS_futex) {
        return None;
    }
    Pid::from_raw(i32::from_str_radix(value.strip_prefix("0x")?, 16).ok()?)
}

/// The letter that /proc gives for the state of a process or a thread.
pub fn state_of(pid: u32) -> Option<char> {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}
