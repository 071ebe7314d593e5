//! Reads how much processor time a target has used.

use super::process::Process;
use rustix::process::Pid;
use std::ops::Range;
use std::time::Duration;

/// Among the fields that follow the name in /proc/PID/stat: the user and the system time of the children that the
/// process has waited for. A forked run is such a child.
const CHILDREN_FIELDS: Range<usize> = 13..15;

/// Bounds of the time of the target's first process, of its runner if that is another, and of their forked runs.
pub fn of(process: &Process, may_fork_runs: bool) -> Option<Range<Duration>> {
    let tick = Duration::from_secs(1) / rustix::param::clock_ticks_per_second() as u32;
    let mut own = Duration::ZERO;
    let mut ticks = 0;
    for pid in [process.id()].into_iter().chain(process.runner().filter(|&runner| runner != process.id())) {
        own += own_time(pid)?;
        let line = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
        let fields = Vec::from_iter(line.rsplit_once(") ")?.1.split(' '));
        for field in fields.get(CHILDREN_FIELDS)? {
            ticks += field.parse::<u32>().ok()?;
        }
    }
    // The children's two times are each rounded down.
    let rounding = if may_fork_runs || ticks > 0 { 2 } else { 0 };
    Some(own + tick * ticks..own + tick * (ticks + rounding))
}

/// The time of all the threads of a process.
fn own_time(pid: Pid) -> Option<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the calls only write to the two variables. `rustix` cannot name another process's clock.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid.as_raw_pid(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
