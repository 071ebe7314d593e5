//! Sets the gates for each batch. A gate is a byte for each site of a domain, which turns the
//! site's hook on or off.

use crate::shared::{Bytes, Shared};
use crate::sync::{AtomicRef, Cursor, leak};
use crate::units::{self, GateArray, Unit};
use alloc::vec::Vec;
use wayfuzz_protocol::unit::gate::{LOGGING, SHUT, SOLVED};

/// Which hooks run in a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A hook runs until its site is solved.
    Normal,
    /// The same, except at busy sites.
    SkipsBusy,
    /// Every hook runs, and offers its operands.
    Logging,
}

/// The gate arrays, sorted by address. Hooks on any thread search it, so it is replaced and never
/// changed. That happens at most once for each batch, and only after a unit with gates was loaded.
static ARRAYS: AtomicRef<Vec<GateArray>> = AtomicRef::empty();

/// The most busy sites that are remembered.
const BUSY_SLOTS: usize = 509;
/// The gates of the sites that have run many times in a logged run. A gate's address chooses its slot.
static BUSY: [AtomicRef<Shared<u8>>; BUSY_SLOTS] = [const { AtomicRef::empty() }; _];

/// Notes that a site has run many times in one run, as in a loop over the input. Most of the hooks' time goes there.
pub fn note_busy(gate: &'static Shared<u8>) {
    BUSY[gate.as_ptr().addr() % BUSY_SLOTS].set(gate);
}

/// Changes the gates of the busy sites that have one value to another.
fn change_busy(from: u8, to: u8) {
    BUSY.iter().filter_map(AtomicRef::get).filter(|gate| gate.get() == from).for_each(|gate| gate.set(to));
}

fn arrays() -> &'static [GateArray] {
    ARRAYS.get().map_or(&[], Vec::as_slice)
}

/// The runner's control over the gates.
pub struct Gates {
    /// The units whose gates are not in `ARRAYS` yet.
    new_units: Cursor<Unit>,
    /// The mode that all gates are set for, unless they have to be set again.
    mode: Option<Mode>,
}

impl Gates {
    /// Opens every gate. A comparison that was solved before the first run never reached an aggregate.
    pub fn open_all() -> Gates {
        let mut gates = Gates { new_units: units::all(), mode: None };
        gates.add_new_units();
        for array in arrays() {
            array.gates.set_all(0);
        }
        gates
    }

    fn add_new_units(&mut self) {
        let mut added = self.new_units.by_ref().flat_map(|unit| &unit.gate_arrays).peekable();
        if added.peek().is_none() {
            return;
        }
        let mut all = arrays().to_vec();
        for &array in added {
            let index = all.partition_point(|other| other.gates.as_ptr() < array.gates.as_ptr());
            all.insert(index, array);
        }
        ARRAYS.set(leak(all));
        self.mode = None;
    }

    /// Sets the gates for a batch. The sites with the `watched` keys offer their operands in any mode.
    pub fn set(&mut self, mode: Mode, watched: impl Iterator<Item = u32>) {
        self.add_new_units();
        let logging = |gate: u8| gate & SOLVED | LOGGING;
        let normal = |gate: u8| if gate & SOLVED != 0 { SOLVED | SHUT } else { 0 };
        match (self.mode, mode) {
            (_, Mode::Logging) => arrays().iter().for_each(|array| array.gates.update(logging)),
            (None | Some(Mode::Logging), _) => arrays().iter().for_each(|array| array.gates.update(normal)),
            (Some(Mode::SkipsBusy), Mode::Normal) => change_busy(SHUT, 0),
            _ => {}
        }
        if mode == Mode::SkipsBusy && self.mode != Some(mode) {
            change_busy(0, SHUT);
        }
        self.mode = Some(mode);
        for key in watched {
            self.mode = None;
            if let Some(gate) = gate_with_key(key) {
                gate.set(logging(gate.get()));
            }
        }
    }
}

fn gate_with_key(key: u32) -> Option<&'static Shared<u8>> {
    arrays().iter().find_map(|array| array.gates.get(key.checked_sub(array.first_key)? as usize))
}

/// Returns a gate's key, by which the engine knows its site.
pub fn key_of(gate: &Shared<u8>) -> u32 {
    let arrays = arrays();
    let address = gate.as_ptr().addr();
    let before = &arrays[..arrays.partition_point(|array| array.gates.as_ptr().addr() <= address)];
    before
        .last()
        .map_or(0, |array| array.first_key.wrapping_add((address - array.gates.as_ptr().addr()) as u32))
}
