//! The probe at the start of each statement, and of each part of an expression that may be skipped.

use crate::cpython::{Object, POSITIVE, SUBSCRIPT};
use crate::domains;
use crate::object::{Class, Global, Instance, global};
use crate::unit::{Cells, ModuleUnit};
use std::cell::Cell;

/// What the probes do.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    CoverageOnly,
    AllDomains,
    /// The package's own work is going on. It may call instrumented parts of the standard library.
    Paused,
}

pub static MODE: Global<Mode> = global(Mode::CoverageOnly);
/// The statement that is running, unless the mode is `CoverageOnly`. Scans and allocations count for it.
pub static STATEMENT: Global<Option<Edge>> = global(None);

/// Does some work of the package's own, which is no part of a run.
pub fn while_paused<T>(work: impl FnOnce() -> T) -> T {
    let before = MODE.replace(Mode::Paused);
    let result = work();
    MODE.set(before);
    result
}

/// One site in a module's list of edges.
#[derive(Clone, Copy)]
pub struct Edge {
    pub unit: &'static ModuleUnit,
    pub index: usize,
    /// The flag of its function. A generator goes on in the middle, so every probe sets that.
    pub flag: &'static Cell<u8>,
}

struct Probe {
    edge: Edge,
    count: &'static Cell<u8>,
    is_entry: bool,
    is_statement: bool,
}

impl Edge {
    pub fn new(unit: &'static ModuleUnit, index: usize) -> Edge {
        Edge { unit, index, flag: unit.function_of(index).0 }
    }

    /// Makes its probe. `+probe` takes the edge and is true, and `probe[value]` goes on with the statement after a call.
    pub fn probe(self, is_statement: bool) -> Option<Object> {
        static CLASS: Class = Class::new(c"wayfuzz.EdgeProbe");
        let (_, is_entry) = self.unit.function_of(self.index);
        let probe = Probe { edge: self, count: &self.unit.edges[self.index], is_entry, is_statement };
        CLASS.instance(&[(POSITIVE, take as *const ()), (SUBSCRIPT, resume as *const ())], probe)
    }

    /// Whether no other instrumented statement has begun since it did, or since it went on after a call.
    pub fn is_running(self) -> bool {
        STATEMENT.get().is_some_and(|now| std::ptr::eq(now.unit, self.unit) && now.index == self.index)
    }
}

extern "C" fn take(probe: &Instance<Probe>) -> Object {
    let probe = &probe.value;
    let mode = MODE.get();
    if mode != Mode::Paused {
        probe.count.set(probe.count.get().saturating_add(1));
        probe.edge.flag.set(1);
    }
    if mode == Mode::AllDomains {
        take_in_other_domains(probe);
    }
    Object::truth(true)
}

fn take_in_other_domains(probe: &Probe) {
    let Edge { unit, index, .. } = probe.edge;
    let count = |cells: Cells<u8>| cells.get(index).inspect(|cell| cell.set(cell.get().saturating_add(1)));
    if probe.is_statement {
        STATEMENT.set(Some(probe.edge));
    }
    domains::STEPS.update(|steps| steps + 1);
    if let Some(cell) = unit.times_taken.get(index) {
        cell.set(cell.get().saturating_add(1));
        if probe.is_entry {
            domains::note_depth();
        }
    }
    count(unit.valid_edges);
    if let Some(changed) = unit.changed.get(index) {
        domains::HAS_REACHED_CHANGE.update(|has_reached| has_reached || changed.get() != 0);
        if domains::HAS_REACHED_CHANGE.get() {
            count(unit.diff_edges);
        }
    }
    unit.distances.get(index).inspect(|stored| domains::note_distance(stored.get()));
}

extern "C" fn resume(probe: &Instance<Probe>, value: Object) -> Object {
    if MODE.get() == Mode::AllDomains {
        STATEMENT.set(Some(probe.value.edge));
    }
    value.retained()
}
