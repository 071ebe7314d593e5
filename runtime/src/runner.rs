//! Serves the engine's batches. No run costs a system call, unless it is forked.

use crate::follow;
use crate::gates::{GATES, Mode};
use crate::heap;
use crate::link::{Link, channel};
use crate::maps::Map;
use crate::operands::{self, Wanted};
use crate::support::{exit, has_threads};
use crate::sweep::{self, Reporting, Sweep};
use crate::units::UNITS;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{IDLE, MATCHED, REJECTED};
use wayfuzz_protocol::message::{Detail, Done, Request, ToEngine, ToRunner};

/// The rest of a batch would be tested against aggregates that these reports are about to move.
const ENOUGH_REPORTS: u32 = 2048;
/// For one input, which may have a checksum inside another's bytes.
const MOST_REPAIRS: u32 = 4;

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
    GATES.get().forget_solved();
    link.send(&ToEngine::Ready { forks });

    let mut watched = Vec::new();
    loop {
        let ToRunner::Run(request) = link.receive() else { exit(2) };
        let reporting = prepare(link, &request, &mut watched);
        let progress = &channel().progress;
        let mut done = Done { ran: 0, invalid: 0, crash: None, bloated: false };
        let (mut start, mut repairs) = (0, 0);
        while done.ran < request.inputs {
            let end = channel().ends[done.ran as usize] as usize;
            let input = &channel().data[start..end];
            progress.current.store(done.ran, Relaxed);
            (sweep.input, sweep.reporting) = (done.ran, reporting);
            if request.detail == Detail::Operands {
                operands::start_trace(input);
            }
            let ending = execute(link, input);
            sweep.ignores_flags = forks || has_threads();
            let has_failed = matches!(ending, Ending::Crashed(_)) || progress.refused_bytes.load(Relaxed) > 0;
            if (request.checksums > 0 || request.observed.is_some()) && !matches!(ending, Ending::InChild) {
                let may_repair = !has_failed && repairs < MOST_REPAIRS;
                if follow::conclude(done.ran, request.observed.is_some(), may_repair.then_some(start..end)) {
                    (sweep.reporting, repairs) = (Reporting::Nothing, repairs + 1);
                    run_sweep(&sweep);
                    continue;
                }
            }
            (start, repairs) = (end, 0);
            done.ran += 1;
            match ending {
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
            run_sweep(&sweep);
            if has_failed || progress.reports.load(Relaxed) > ENOUGH_REPORTS {
                break;
            }
        }
        progress.current.store(IDLE, Relaxed);
        done.bloated = heap::is_bloated();
        link.send(&ToEngine::Done(done));
    }
}

fn prepare(link: &Link, request: &Request, watched: &mut Vec<Watched>) -> Reporting {
    heap::set_limit(request.memory_limit);
    watched.clear();
    watched.extend(channel().watches.iter().take(request.watched as usize).filter_map(|watch| {
        let (cell, map) = UNITS.get().locate(link, watch.key as usize)?;
        Some(Watched { cell, map, record: watch.value })
    }));
    let (mode, wanted) = match request.detail {
        Detail::Operands => (Mode::Tracing, Wanted::All),
        Detail::Everything => (Mode::Tracing, Wanted::Nothing),
        _ => (Mode::Usual, Wanted::FirstFailure { observed: request.observed }),
    };
    let checksums = channel().checksums.iter().take(request.checksums as usize);
    GATES.get().set(mode, checksums.copied().chain(request.observed));
    operands::want(wanted);
    follow::forget();
    match request.detail {
        Detail::Moves => Reporting::Moves,
        Detail::Writes | Detail::Everything => Reporting::Writes,
        Detail::Operands => Reporting::Nothing,
    }
}
