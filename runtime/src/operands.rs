//! Opens every gate for a traced run, and gathers the operands that hooks then offer.

use crate::link::channel;
use crate::support::Global;
use crate::units::UNITS;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{MAX_OPERAND_BYTES, Operands};
use wayfuzz_protocol::unit::{GATE_OPEN, GATE_RESTING, GATE_TRACING};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// A site in a loop would otherwise crowd out the others, and make the run slow.
const OFFERS_PER_SITE: u8 = 64;

struct Gatherer {
    wanted: bool,
    saved_gates: Vec<u8>,
    /// Both are indexed by a hash, since a rare collision only loses an operand.
    offers: [u8; 1 << 15],
    seen: [bool; 1 << 16],
}

static GATHERER: Global<Gatherer> = Global::new(Gatherer {
    wanted: false,
    saved_gates: Vec::new(),
    offers: [0; 1 << 15],
    seen: [false; 1 << 16],
});

pub fn open_gates(operands_wanted: bool) {
    let gatherer = GATHERER.get();
    gatherer.wanted = operands_wanted;
    gatherer.offers.fill(0);
    gatherer.seen.fill(false);
    gatherer.saved_gates.clear();
    for gates in &mut UNITS.get().gates {
        gatherer.saved_gates.extend_from_slice(gates);
        gates.fill(GATE_TRACING);
    }
}

pub fn restore_gates() {
    let mut saved = &GATHERER.get().saved_gates[..];
    for gates in &mut UNITS.get().gates {
        // A unit that the traced run loaded has none saved.
        let Some(states) = saved.split_off(..gates.len()) else { break };
        gates.copy_from_slice(states);
    }
}

/// What a comparison saw before the first run never reached an aggregate.
pub fn wake_all() {
    UNITS.get().gates.iter_mut().for_each(|gates| gates.fill(GATE_OPEN));
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_offer_integers(gate: &mut u8, a: u64, b: u64, length: usize) {
    offer(gate, &a.to_le_bytes()[..length.min(8)], &b.to_le_bytes()[..length.min(8)], true);
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_offer_bytes(gate: &mut u8, a: *const u8, b: *const u8, length: usize) {
    if length > 0 {
        // SAFETY: the hook's contract makes `length` bytes readable in both.
        let [a, b] =
            [a, b].map(|bytes| unsafe { core::slice::from_raw_parts(bytes, length.min(MAX_OPERAND_BYTES)) });
        offer(gate, a, b, false);
    }
}

fn offer(gate: &mut u8, a: &[u8], b: &[u8], integers: bool) {
    let gatherer = GATHERER.get();
    if !gatherer.wanted {
        return;
    }
    let offers = &mut gatherer.offers[(&raw const *gate).addr() % (1 << 15)];
    *offers = offers.saturating_add(1);
    if *offers >= OFFERS_PER_SITE {
        *gate = GATE_RESTING;
    }
    let (hash_a, hash_b) = (xxh3_64(a), xxh3_64(b));
    let seen = &mut gatherer.seen[xxh3_64_with_seed(&hash_a.to_le_bytes(), hash_b) as u16 as usize];
    if hash_a == hash_b || core::mem::replace(seen, true) {
        return;
    }
    let count = channel().progress.operands.load(Relaxed);
    let Some(slot) = channel().operands.get_mut(count as usize) else { return };
    *slot = Operands { length: a.len() as u8, integers: integers.into(), a: [0; _], b: [0; _] };
    for index in 0..a.len() {
        // SAFETY: in bounds. Volatile, so that it is no memcpy for a sanitizer to check.
        unsafe {
            (slot.a[index], slot.b[index]) =
                (a.as_ptr().add(index).read_volatile(), b.as_ptr().add(index).read_volatile())
        };
    }
    channel().progress.operands.store(count + 1, Relaxed);
}
