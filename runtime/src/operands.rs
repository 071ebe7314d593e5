//! Takes the operands that hooks offer: all of a traced run's, or those at which a followed site failed.

use crate::gates::GATES;
use crate::link::channel;
use crate::support::Global;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{IntegerOperands, MAX_OPERAND_BYTES, StringOperands};
use wayfuzz_protocol::unit::gate::{OFFER, SHUT, SOLVED};
use wayfuzz_protocol::unit::traits;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Nothing,
    All,
    /// Every followed site but the observed one is a checksum.
    FirstFailure {
        observed: Option<u32>,
    },
}

struct Gatherer {
    wanted: Wanted,
    in_input: [bool; 256],
    /// Indexed by a hash, since a rare collision only loses an operand.
    seen: [u8; 1 << 13],
}

static GATHERER: Global<Gatherer> =
    Global::new(Gatherer { wanted: Wanted::Nothing, in_input: [false; _], seen: [0; _] });

pub fn want(wanted: Wanted) {
    GATHERER.get().wanted = wanted;
}

/// Before a run whose operands are all wanted.
pub fn start_trace(input: &[u8]) {
    let gatherer = GATHERER.get();
    gatherer.seen.fill(0);
    gatherer.in_input.fill(false);
    input.iter().for_each(|&byte| gatherer.in_input[usize::from(byte)] = true);
}

impl Gatherer {
    fn is_new(&mut self, hash: u64) -> bool {
        let (byte, bit) = (&mut self.seen[(hash >> 51) as usize], 1 << (hash >> 48 & 7));
        core::mem::replace(byte, *byte | bit) & bit == 0
    }
}

/// A site in a loop would otherwise crowd out the others, and make the run slow.
fn count_offer(gate: &mut u8) {
    *gate = gate.checked_add(OFFER).unwrap_or(*gate | SHUT);
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_offer_integers(gate: &mut u8, a: u64, b: u64, length: usize, traits: u32) {
    let (gatherer, is_solved) = (GATHERER.get(), *gate & SOLVED != 0);
    let pair = |gate: &u8| IntegerOperands {
        a,
        b,
        site: GATES.get().key_of(gate),
        length: length.min(8) as u8,
        traits: traits as u8,
        is_solved: is_solved.into(),
    };
    match gatherer.wanted {
        Wanted::Nothing => {}
        Wanted::FirstFailure { observed } => {
            let (pair, channel) = (pair(gate), channel());
            let first = if observed == Some(pair.site) {
                &mut channel.observed
            } else {
                &mut channel.failed_integers
            };
            if !first.differs() {
                *first = pair;
            }
        }
        Wanted::All => {
            count_offer(gate);
            let holds = |value: u64| gatherer.in_input[value as u8 as usize];
            let is_narrow = a | b < 256;
            let is_of_use = match traits & traits::CONSTANT != 0 {
                true => a != b && (!is_narrow || holds(a) || !is_solved && traits & traits::CASE == 0),
                false => !is_narrow || a != b && (holds(a) || holds(b) || !is_solved),
            };
            let site = if is_narrow { 0 } else { (&raw const *gate).addr() as u64 };
            let mix =
                |hash: u64, word: u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            if is_of_use && gatherer.is_new([site, a, b].into_iter().fold(1, mix)) {
                let count = channel().progress.integers.load(Relaxed);
                let Some(slot) = channel().integers.get_mut(count as usize) else { return };
                *slot = pair(gate);
                channel().progress.integers.store(count + 1, Relaxed);
            }
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_offer_bytes(gate: &mut u8, a: *const u8, b: *const u8, length: usize) {
    let gatherer = GATHERER.get();
    if length == 0 || gatherer.wanted == Wanted::Nothing {
        return;
    }
    let length = length.min(MAX_OPERAND_BYTES);
    let mut pair =
        StringOperands { site: GATES.get().key_of(gate), length: length as u8, a: [0; _], b: [0; _] };
    for index in 0..length {
        // SAFETY: the hook's contract makes `length` bytes readable in both. Volatile, so that it is no
        // memcpy for a sanitizer to check.
        unsafe {
            (pair.a[index], pair.b[index]) = (a.add(index).read_volatile(), b.add(index).read_volatile())
        };
    }
    if let Wanted::FirstFailure { observed } = gatherer.wanted {
        if observed == Some(pair.site) {
            let [a, b] = pair.sides().map(xxh3_64);
            wayfuzz_offer_integers(gate, a, b, 8, 0);
        } else if !channel().failed_strings.differs() {
            channel().failed_strings = pair;
        }
        return;
    }
    count_offer(gate);
    if gatherer.is_new(xxh3_64_with_seed(&pair.a[..length], xxh3_64(&pair.b[..length]))) {
        let count = channel().progress.strings.load(Relaxed);
        let Some(slot) = channel().strings.get_mut(count as usize) else { return };
        *slot = pair;
        channel().progress.strings.store(count + 1, Relaxed);
    }
}
