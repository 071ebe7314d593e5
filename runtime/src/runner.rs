//! Serves the engine's batches. No run costs a system call, unless it is forked.

use crate::link::{Link, channel};
use crate::maps::Map;
use crate::support::{exit, has_threads};
use crate::sweep::{self, Reporting, Sweep};
use crate::units::UNITS;
use crate::{heap, operands};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{IDLE, MATCHED, REJECTED};
use wayfuzz_protocol::message::{Detail, Done, Request, ToEngine, ToRunner};

/// The rest of a batch would be tested against aggregates that these reports are about to move.
const ENOUGH_REPORTS: u32 = 2048;

pub enum Ending {
    Valid,
    Invalid,
    /// The harness returned -1.
    Rejected,
    /// A forked run crashed, with this wait status.
    Crashed(i32),
    /// This is the forked process, which is to go on into `main`.
    InChild,
}

struct Watched {
    cell: *const u8,
    map: &'static Map,
    record: u64,
}

impl Watched {
    #[inline(always)]
    fn matches(&self) -> bool {
        // SAFETY: `Units::locate` found the cell.
        let cell = unsafe { core::slice::from_raw_parts(self.cell, self.map.spec.stride()) };
        self.map.spec.written(cell).is_some_and(|value| self.map.spec.reducer.matches(value, self.record))
    }
}

/// Returns only in a forked run.
#[inline(always)]
pub fn serve(link: &mut Link, forks: bool, mut execute: impl FnMut(&Link, &[u8]) -> Ending) {
    let run_sweep = sweep::fastest();
    let mut sweep =
        Sweep { input: 0, reporting: Reporting::Nothing, ignores_flags: false, aggregates: link.aggregates };
    run_sweep(&sweep);
    operands::wake_all();
    link.send(&ToEngine::Ready { forks });

    let mut watched = Vec::new();
    loop {
        let ToRunner::Run(request) = link.receive() else { exit(2) };
        let reporting = prepare(link, &request, &mut watched);
        let progress = &channel().progress;
        let mut done = Done { ran: 0, invalid: 0, crash: None, bloated: false };
        let mut start = 0;
        while done.ran < request.inputs {
            let end = channel().ends[done.ran as usize] as usize;
            let input = &channel().data[core::mem::replace(&mut start, end)..end];
            progress.current.store(done.ran, Relaxed);
            (sweep.input, sweep.reporting) = (done.ran, reporting);
            done.ran += 1;
            match execute(link, input) {
                Ending::Valid => {}
                Ending::Invalid => done.invalid += 1,
                Ending::Rejected => {
                    done.invalid += 1;
                    if request.detail != Detail::Everything {
                        sweep.reporting = Reporting::Nothing;
                    }
                    if request.detail != Detail::Moves {
                        sweep::report(sweep.input, REJECTED, 0);
                    }
                }
                Ending::Crashed(status) => done.crash = Some(status),
                Ending::InChild => return core::mem::forget(watched),
            }
            let may_match =
                input.len() < request.shorter_than as usize && sweep.reporting == Reporting::Moves;
            if may_match && watched.iter().all(Watched::matches) {
                sweep::report(sweep.input, MATCHED, 0);
            }
            sweep.ignores_flags = forks || has_threads();
            run_sweep(&sweep);
            let failed = done.crash.is_some() || progress.refused_bytes.load(Relaxed) > 0;
            if failed || progress.reports.load(Relaxed) > ENOUGH_REPORTS {
                break;
            }
        }
        progress.current.store(IDLE, Relaxed);
        if opens_gates(&request) {
            operands::restore_gates();
        }
        done.bloated = heap::is_bloated();
        link.send(&ToEngine::Done(done));
    }
}

fn opens_gates(request: &Request) -> bool {
    matches!(request.detail, Detail::Operands | Detail::Everything)
}

fn prepare(link: &Link, request: &Request, watched: &mut Vec<Watched>) -> Reporting {
    heap::set_limit(request.memory_limit);
    watched.clear();
    watched.extend(channel().watches.iter().take(request.watched as usize).filter_map(|watch| {
        let (cell, map) = UNITS.get().locate(link, watch.key as usize)?;
        Some(Watched { cell, map, record: watch.value })
    }));
    if opens_gates(request) {
        operands::open_gates(request.detail == Detail::Operands);
    }
    match request.detail {
        Detail::Moves => Reporting::Moves,
        Detail::Writes | Detail::Everything => Reporting::Writes,
        Detail::Operands => Reporting::Nothing,
    }
}
