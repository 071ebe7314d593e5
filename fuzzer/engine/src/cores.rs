//! Keeps a worker and its target on one core. They never run at once, so neither then waits for another core to wake.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Binds the calling thread, and the processes that it starts, to one core, if there is exactly one for each worker.
/// With cores to spare, the kernel knows better which are free.
pub fn bind_to_core(worker: usize, workers: usize) {
    let Ok(allowed) = sched_getaffinity(None) else { return };
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    if cores.len() == workers {
        let mut own = CpuSet::new();
        own.set(cores[worker]);
        // A refusal costs only speed.
        let _ = sched_setaffinity(None, &own);
    }
}
