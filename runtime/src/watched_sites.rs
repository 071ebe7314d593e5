//! Acts on what a run compared at the sites that the engine watches: the checksums, and the one
//! observed site. `operands` leaves those operands in the channel during the run.

use crate::channel::{channel, progress};
use crate::shared::{Bytes, Shared, field};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{IntegerOperands, StringOperands};
use wayfuzz_protocol::repair::{repair_integers, repair_strings};

/// Forgets the last run's operands.
pub fn clear() {
    let channel = channel();
    field!(channel, failed_integers).set(IntegerOperands::default());
    field!(channel, failed_strings.length).set(0);
    field!(channel, observed).set(IntegerOperands::default());
}

/// Tells the engine what the observed site compared for the batch's input number `input`.
pub fn report_observed(input: u32) {
    let channel = channel();
    field!(channel, integers).elements()[input as usize].set(field!(channel, observed).get());
    progress().integers.store(input + 1, Relaxed);
}

/// Returns the first strings at which a checksum failed in this run.
pub fn failed_strings() -> Option<StringOperands> {
    let failed = field!(channel(), failed_strings);
    // The length alone is quicker to copy, and is usually zero.
    if field!(failed, length).get() == 0 {
        return None;
    }
    Some(failed.get()).filter(StringOperands::differs)
}

/// Repairs the checksum that the run failed, if there was one. Returns whether the input has changed.
/// `choice` picks among several places that could hold the checksum, and `copy` is scratch space.
pub fn repair(input: &[Shared<u8>], choice: usize, copy: &mut Vec<u8>) -> bool {
    let integers = field!(channel(), failed_integers).get();
    let strings = failed_strings();
    if !integers.differs() && strings.is_none() {
        return false;
    }
    input.read_into(copy);
    let is_repaired = (integers.differs() && repair_integers(copy, &integers, choice))
        || strings.is_some_and(|strings| repair_strings(copy, &strings, choice));
    if is_repaired {
        input.write(copy);
    }
    is_repaired
}
