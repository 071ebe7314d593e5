//! Keeps a worker and its target on one core. They take turns, so neither then waits for another core to wake.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// For the calling thread and the processes that it starts. With cores to spare, the kernel knows better
/// which are free.
pub fn settle(worker: usize, workers: usize) {
    let Ok(allowed) = sched_getaffinity(None) else { return };
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    if cores.len() == workers {
        let mut own = CpuSet::new();
        own.set(cores[worker]);
        // A refusal costs only speed.
        let _ = sched_setaffinity(None, &own);
    }
}
