//! Chooses the probes of each run.

use super::comparisons;
use super::module::{MODULES, Module};
use crate::channel::{channel, has_engine_flag};
use crate::shared::{Shared, field};
use wayfuzz_protocol::channel::engine_flag;
use wayfuzz_protocol::message::{Detail, Request};
use wayfuzz_protocol::probes::BREAKPOINT;

/// A shorter mutant takes its parent's place if it has the parent's edges, and seeing that takes a trap for each.
/// One such trap is allowed for so many runs, and at most the second number are saved up.
const RUNS_PER_TRIMMING_TRAP: u32 = 4;
const MOST_TRIMMING_TRAPS: u32 = 256;

/// The fork server's control over the probes.
#[derive(Default)]
pub struct Arming {
    /// Whether its code has a probe at each edge that no input has taken. Otherwise it has none at all.
    has_probes: bool,
    /// The runs that have yet to be spent on trimming.
    trimming_credit: u32,
    /// Whether the next run is to have probes at its parent's edges.
    tries_trimming: bool,
}

impl Arming {
    /// Brings the fork server's code up to date for a batch. `has_reported` says whether the last one reported any key,
    /// which it has if it met a probe.
    pub fn start_batch(&mut self, has_reported: bool) {
        let wants_probes = !has_engine_flag(engine_flag::SKIPS_PROBES);
        if wants_probes == self.has_probes && !(wants_probes && has_reported) {
            return;
        }
        self.has_probes = wants_probes;
        for module in MODULES.iter() {
            // A probe stays until the engine has kept an input for it. The run that met it may have crashed.
            let byte =
                |(edge, aggregate): (&_, &Shared<u8>)| bytes_of(edge, wants_probes && aggregate.get() == 0);
            module.code.write(module.edges.iter().zip(module.edge_aggregates).map(byte));
        }
    }

    /// Makes the choices for one run that need the fork server's state.
    pub fn plan_run(&mut self, request: &Request, input_bytes: usize) {
        let cost = RUNS_PER_TRIMMING_TRAP * request.parent_records;
        self.trimming_credit = (self.trimming_credit + 1).min(RUNS_PER_TRIMMING_TRAP * MOST_TRIMMING_TRAPS);
        self.tries_trimming = input_bytes < request.shorter_than as usize && cost <= self.trimming_credit;
        if self.tries_trimming {
            self.trimming_credit -= cost;
        }
    }

    /// Sets the further probes that a forked run needs, in that run.
    pub fn arm_run(&self, request: &Request) {
        if !self.has_probes {
            return;
        }
        for module in MODULES.iter() {
            match request.detail {
                Detail::Moves => self.arm_watched(module, request),
                detail => arm_all(module, detail),
            }
        }
    }

    fn arm_watched(&self, module: &Module, request: &Request) {
        if self.tries_trimming {
            let records =
                field!(channel(), parent_records).elements().iter().take(request.parent_records as usize);
            let edge_of = |key: u32| module.edges.get(key.wrapping_sub(module.first_edge_key) as usize);
            module.code.write(
                records.filter_map(|record| edge_of(record.get().key)).map(|edge| bytes_of(edge, true)),
            );
        }
        if request.checksums > 0 || request.observed.is_some() {
            comparisons::start_run(false);
            let checksums = field!(channel(), checksums).elements().iter().take(request.checksums as usize);
            let probe_of =
                |key: u32| module.comparisons.get(key.wrapping_sub(module.first_gate_key) as usize);
            let probes = checksums.map(Shared::get).chain(request.observed).filter_map(probe_of);
            module.code.write(probes.map(|probe| (probe.at, BREAKPOINT)));
        }
    }
}

fn bytes_of(edge: &wayfuzz_protocol::probes::EdgeProbe, is_armed: bool) -> (u32, u8) {
    (edge.at, if is_armed { edge.armed } else { edge.original })
}

fn arm_all(module: &Module, detail: Detail) {
    let edges = if detail == Detail::Operands { &[][..] } else { &module.edges };
    let comparisons = if detail == Detail::Writes { &[][..] } else { &module.comparisons };
    if edges.is_empty() && comparisons.is_empty() {
        return;
    }
    if !comparisons.is_empty() {
        comparisons::start_run(detail == Detail::Everything);
    }
    module.code.map_alias();
    module.code.write(edges.iter().map(|edge| bytes_of(edge, true)));
    module.code.write(comparisons.iter().map(|probe| (probe.at, BREAKPOINT)));
}

/// Removes every probe from this process. The program's handler of a fault is about to run, and a probe in it would
/// raise a signal that is blocked by then, which kills.
pub fn remove_all() {
    comparisons::stop();
    for module in MODULES.iter() {
        module.code.write(module.edges.iter().map(|edge| bytes_of(edge, false)));
        module.code.write(module.comparisons.iter().map(|probe| (probe.at, probe.original)));
    }
}
