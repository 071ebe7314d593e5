//! Serves the engine's batches. No run costs a system call, unless it is forked.
//!
//! The caller has the loop, since that of an `__AFL_LOOP` is in the target's own `main`.

use crate::gates::{GATES, Mode};
use crate::link::{Link, channel};
use crate::maps::Map;
use crate::operands::{self, Wanted};
use crate::support::{exit, has_threads, resident_mb};
use crate::sweep::{self, Reporting, Sweep};
use crate::units::UNITS;
use crate::{children, custom, follow, heap, leaks, learning};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{IDLE, MATCHED, REJECTED};
use wayfuzz_protocol::message::{Detail, Done, Request, TargetInfo, ToEngine, ToRunner};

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

pub struct Runner {
    pub link: &'static mut Link,
    pub request: Request,
    /// The next run to end is this process's last.
    pub needs_restart: bool,
    /// Its runs are forked, or happen inside a `main` that was entered before them.
    has_main: bool,
    run_sweep: fn(&Sweep),
    sweep: Sweep,
    watched: Vec<Watched>,
    done: Done,
    /// Of the current input, in the channel.
    place: Range<usize>,
    repairs: u32,
}

impl Runner {
    /// Waits for the first batch.
    pub fn start(link: &'static mut Link, greeting: TargetInfo) -> Runner {
        let (has_main, run_sweep) = (greeting.has_main, sweep::fastest());
        let sweep = Sweep {
            input: 0,
            reporting: Reporting::Nothing,
            ignores_flags: false,
            aggregates: link.aggregates,
        };
        run_sweep(&sweep);
        GATES.get().forget_solved();
        children::watch();
        link.send(&ToEngine::Ready(greeting));
        let mut watched = Vec::new();
        let request = await_request(link, &mut watched);
        let done = Done::default();
        Runner {
            link,
            request,
            needs_restart: false,
            has_main,
            run_sweep,
            sweep,
            watched,
            done,
            place: 0..0,
            repairs: 0,
        }
    }

    #[inline(always)]
    pub fn next_input(&mut self) -> &'static [u8] {
        self.place.end = channel().ends[self.done.ran as usize] as usize;
        let input = &channel().data[self.place.clone()];
        channel().progress.current.store(self.done.ran, Relaxed);
        if self.request.detail == Detail::Operands {
            operands::start_trace(input);
        }
        input
    }

    /// Reports the run. After a batch's last, it waits for the next batch.
    #[inline(always)]
    pub fn conclude(&mut self, ending: Ending) {
        let Runner { request, sweep, done, .. } = self;
        let progress = &channel().progress;
        (sweep.input, sweep.ignores_flags) = (done.ran, self.has_main || has_threads());
        let has_failed = matches!(ending, Ending::Crashed(_)) || progress.refused_bytes.load(Relaxed) > 0;
        if request.checksums > 0 || request.observed.is_some() {
            let may_repair = !has_failed && !self.needs_restart && self.repairs < MOST_REPAIRS;
            if follow::conclude(done.ran, request.observed.is_some(), may_repair.then(|| self.place.clone()))
            {
                (sweep.reporting, self.repairs) = (Reporting::Nothing, self.repairs + 1);
                return (self.run_sweep)(sweep);
            }
        }
        sweep.reporting = match request.detail {
            Detail::Moves => Reporting::Moves,
            Detail::Writes | Detail::Everything => Reporting::Writes,
            Detail::Operands => Reporting::Nothing,
        };
        learning::reward(matches!(ending, Ending::Valid));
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
        }
        let may_match =
            self.place.len() < request.shorter_than as usize && sweep.reporting == Reporting::Moves;
        if may_match && self.watched.iter().all(Watched::matches) {
            sweep::report(sweep.input, MATCHED, 0);
        }
        (self.run_sweep)(sweep);
        (self.place.start, self.repairs) = (self.place.end, 0);
        done.ran += 1;
        self.needs_restart |= children::are_many();
        let must_pause = has_failed || self.needs_restart || progress.reports.load(Relaxed) > ENOUGH_REPORTS;
        if must_pause || done.ran >= request.inputs {
            self.next_batch();
        }
    }

    #[cold]
    fn next_batch(&mut self) {
        channel().progress.current.store(IDLE, Relaxed);
        let done = core::mem::take(&mut self.done);
        let needs_restart = self.needs_restart || heap::is_bloated();
        self.link.send(&ToEngine::Done(Done { needs_restart, resident_mb: resident_mb(), ..done }));
        (self.request, self.place) = (await_request(self.link, &mut self.watched), 0..0);
    }
}

fn await_request(link: &mut Link, watched: &mut Vec<Watched>) -> Request {
    let request = loop {
        match link.receive() {
            ToRunner::Run(request) => break request,
            ToRunner::Mutate(order) => custom::fill(link, &order),
            // SAFETY: always sound.
            ToRunner::Exit { checks_leaks } => unsafe {
                libc::exit((checks_leaks && leaks::wayfuzz_has_leaked()).into())
            },
            _ => exit(2),
        }
    };
    heap::set_limits(request.checks.memory, request.checks.request);
    watched.clear();
    watched.extend(channel().parent_records.iter().take(request.parent_records as usize).filter_map(
        |watch| {
            let (cell, map) = UNITS.get().locate(link, watch.key as usize)?;
            Some(Watched { cell, map, record: watch.value })
        },
    ));
    let (mode, wanted) = match request.detail {
        Detail::Operands => (Mode::Tracing, Wanted::All),
        Detail::Everything => (Mode::Tracing, Wanted::Nothing),
        _ => (Mode::Usual, Wanted::FirstFailure { observed: request.observed }),
    };
    let checksums = channel().checksums.iter().take(request.checksums as usize);
    GATES.get().set(mode, checksums.copied().chain(request.observed));
    operands::want(wanted);
    follow::forget();
    request
}
