//! Changes the bytes of one message.

use super::length_fields::CountedPart;
use crate::mutate::{HavocMutator, Mutant, MutationSources, Random};
use wayfuzz_protocol::messages::split;

/// A message may double, and grow by this much more. One in so many may get as long as an input.
const HEADROOM: usize = 32;
const LONG_ONE_IN: usize = 32;
/// A message's type and flags are likeliest to be in so many of its first bytes.
const TYPE_BYTES: usize = 4;
const MOST_NEW_FIELDS: usize = 4;

#[derive(Default)]
pub struct OneMessageMutator {
    havoc: HavocMutator,
}

impl OneMessageMutator {
    /// Changes a message's type, a part that has a length field, or any of its bytes.
    pub fn mutated(
        &self,
        message: &[u8],
        max_len: usize,
        random: &mut Random,
        sources: &MutationSources,
    ) -> Vec<u8> {
        if !message.is_empty() && random.one_in(8) {
            let mut changed = message.to_vec();
            changed[random.length(message.len().min(TYPE_BYTES)) - 1] = random.bits() as u8;
            return changed;
        }
        let part = if random.one_in(3) { None } else { CountedPart::choose(message, random) };
        let Some(part) = part else { return self.with_havoc(message, max_len, random, sources) };
        let new = if random.one_in(2) {
            with_new_fields(part.of(message), random, sources)
        } else {
            self.with_havoc(part.of(message), max_len, random, sources)
        };
        let mut changed = message.to_vec();
        part.replace(&mut changed, &new);
        changed
    }

    fn with_havoc(
        &self,
        message: &[u8],
        max_len: usize,
        random: &mut Random,
        sources: &MutationSources,
    ) -> Vec<u8> {
        let room =
            if random.one_in(LONG_ONE_IN) { max_len } else { max_len.min(2 * message.len() + HEADROOM) };
        let mut bytes = vec![0; room];
        let mut mutant = Mutant::new(&mut bytes, message);
        self.havoc.mutate(&mut mutant, random, sources);
        let length = mutant.len();
        bytes.truncate(length);
        bytes
    }
}

/// Puts a few fields of a binary protocol into some bytes: small numbers, and strings that have their length before them.
fn with_new_fields(bytes: &[u8], random: &mut Random, sources: &MutationSources) -> Vec<u8> {
    let at = if random.one_in(3) { 0 } else { random.below(bytes.len() + 1) };
    let mut new = bytes[..at].to_vec();
    for _ in 0..random.length(MOST_NEW_FIELDS) {
        let small = random.length(u8::MAX.into()) as u8 - 1;
        match random.below(5) {
            0 | 1 => new.push(small),
            2 => new.extend([0, small]),
            _ => {
                let donor = Vec::from_iter(split(sources.donor(random)));
                let message = random.pick(&donor).copied().unwrap_or_default();
                new.extend(
                    CountedPart::choose(message, random)
                        .map_or(&[0, 0][..], |it| it.with_its_length(message)),
                );
            }
        }
    }
    if random.one_in(2) {
        new.extend(&bytes[at..]);
    }
    new
}
