//! Keeps the nearest operands of the sites that the engine has listed in the operand log. The protocol's module
//! `nearest` describes that log.

use crate::channel::{channel, progress};
use crate::shared::{Shared, field};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{IntegerOperands, StringOperands};
use wayfuzz_protocol::nearest::INTEGER_SLOTS;

/// The pair of strings of each listed site.
fn string_slots() -> &'static [Shared<StringOperands>] {
    let slots = field!(channel(), strings).elements();
    slots.get(..progress().strings.load(Relaxed) as usize).unwrap_or_default()
}

/// The keys of the listed sites.
pub fn sites() -> impl Iterator<Item = u32> {
    string_slots().iter().map(|slot| field!(slot, site).get())
}

fn index_of(site: u32) -> Option<usize> {
    string_slots().binary_search_by_key(&site, |slot| field!(slot, site).get()).ok()
}

pub fn offer_integers(operands: IntegerOperands) {
    let Some(index) = index_of(operands.site) else { return };
    let slot = index * INTEGER_SLOTS + (operands.order() as isize + 1) as usize;
    let Some(slot) = field!(channel(), integers).elements().get(slot) else { return };
    let kept = slot.get();
    if kept.length == 0 || operands.gap() < kept.gap() {
        slot.set(operands);
    }
}

pub fn offer_strings(operands: StringOperands) {
    let Some(slot) = index_of(operands.site).and_then(|index| string_slots().get(index)) else { return };
    let kept = slot.get();
    if kept.length == 0 || operands.gap() < kept.gap() {
        slot.set(operands);
    }
}
