//! Mutates a server's input as a sequence of messages, each of which stays whole or is changed alone.

mod length_fields;
mod one_message;

use crate::mutate::{MutationSources, Random};
use one_message::OneMessageMutator;
use rustc_hash::FxHashSet;
use wayfuzz_protocol::messages::{join, split};

/// The most times that a message is repeated, and the most changes in one mutant.
const MOST_REPEATS: usize = 4;
const MOST_CHANGES: usize = 3;
/// One mutant in this many starts with all of its parent's messages. The others have each only once.
const KEEPS_REPEATS_ONE_IN: usize = 3;

#[derive(Clone, Copy)]
enum Change {
    /// Havoc in one message.
    Mutate,
    /// The same in the last one, which has the state that all others have led to.
    MutateLast,
    /// A new message at the end, which is a mutant of any other or of a token.
    Append,
    /// A message of another input, at any place.
    Insert,
    Repeat,
    Drop,
    Swap,
    /// The first messages, and then the last ones of another input.
    Splice,
    /// One message arrives in two parts.
    Split,
}

/// A change is as likely as it is frequent here.
const CHANGES: [Change; 20] = {
    use Change::*;
    [
        Mutate, Mutate, Mutate, Mutate, Mutate, Mutate, MutateLast, MutateLast, MutateLast, MutateLast,
        Append, Append, Append, Insert, Insert, Repeat, Drop, Swap, Splice, Split,
    ]
};

/// The mutator of sequences of messages.
#[derive(Default)]
pub struct MessageMutator {
    one: OneMessageMutator,
}

impl MessageMutator {
    /// Returns a mutant of at most `max_len` bytes. Messages at its end that do not fit are left out.
    pub fn mutant(
        &self,
        parent: &[u8],
        max_len: usize,
        random: &mut Random,
        sources: &MutationSources,
    ) -> Vec<u8> {
        let mut messages = Vec::from_iter(split(parent).map(<[u8]>::to_vec));
        // Many a parent was kept for repeating messages, which makes its mutants slow and no likelier to find an edge.
        if !random.one_in(KEEPS_REPEATS_ONE_IN) {
            let mut seen = FxHashSet::default();
            messages.retain(|message| seen.insert(message.clone()));
        }
        for _ in 0..random.length(MOST_CHANGES) {
            let change =
                if messages.is_empty() { Change::Append } else { CHANGES[random.below(CHANGES.len())] };
            self.apply(change, &mut messages, max_len, random, sources);
            if random.one_in(2) {
                break;
            }
        }
        let mut input = join(&messages);
        if input.len() > max_len {
            let fitting = split(&input[..max_len]).count().max(2) - 1;
            input = join(&messages[..fitting.min(messages.len())]);
            input.truncate(max_len);
        }
        input
    }

    fn apply(
        &self,
        change: Change,
        messages: &mut Vec<Vec<u8>>,
        max_len: usize,
        random: &mut Random,
        sources: &MutationSources,
    ) {
        let (at, count) = (random.below(messages.len()), messages.len());
        let donor = Vec::from_iter(split(sources.donor(random)));
        let foreign = random.pick(&donor).copied().unwrap_or_default();
        match change {
            Change::Mutate => {
                messages[at] = self.one.mutated(&messages[at], max_len, random, sources);
                // Most changes get the client dropped, and the later messages then only cost time.
                if random.one_in(2) {
                    messages.truncate(at + 1);
                }
            }
            Change::MutateLast => {
                messages[count - 1] = self.one.mutated(&messages[count - 1], max_len, random, sources)
            }
            Change::Append => {
                let bases = [
                    messages.get(at).map(Vec::as_slice),
                    Some(foreign),
                    sources.tokens.pick(random),
                    sources.tokens.literal(random),
                ];
                let base = bases[random.below(bases.len())].unwrap_or_default();
                let is_changed = base.is_empty() || random.one_in(2);
                messages.push(if is_changed {
                    self.one.mutated(base, max_len, random, sources)
                } else {
                    base.to_vec()
                });
            }
            Change::Insert => messages.insert(random.below(count + 1), foreign.to_vec()),
            Change::Repeat => {
                let run = messages[at..at + random.length(count - at)].to_vec();
                let copies = std::iter::repeat_n(run, random.length(MOST_REPEATS)).flatten();
                messages.splice(at..at, copies.take(max_len));
            }
            Change::Drop => _ = messages.drain(at..at + random.length(count - at)),
            Change::Swap => messages.swap(at, random.below(count)),
            Change::Splice => {
                messages.truncate(at + 1);
                messages.extend(donor[random.below(donor.len())..].iter().map(|message| message.to_vec()));
            }
            Change::Split => {
                let middle = random.below(messages[at].len());
                let rest = messages[at].split_off(middle);
                messages.insert(at + 1, rest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Tokens;
    use proptest::prelude::*;

    fn mutants(parent: &[u8], donor: &[u8], max_len: usize, seed: u64) -> Vec<Vec<u8>> {
        let sources =
            MutationSources { donors: &[donor.into()], tokens: &Tokens::new(Vec::new(), Vec::new()) };
        let (mutator, random) = (MessageMutator::default(), &mut Random::new(seed));
        (0..400).map(|_| mutator.mutant(parent, max_len, random, &sources)).collect()
    }

    #[test]
    fn whole_messages_are_repeated_dropped_swapped_and_spliced() {
        let made = [1, 2, 3].map(|seed| mutants(&join(&["one", "two"]), b"other", 100, seed)).concat();
        for wanted in [&["one", "one", "two"][..], &["two"], &["two", "one"], &["one", "other"]] {
            assert!(made.contains(&join(wanted)), "{wanted:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::testing::seeded() })]

        #[test]
        fn no_mutant_is_too_long(parent in "([a-c]{0,5}(<<>>\n)?){0,6}", donor in "([x-z]{0,5}<<>>\n){0,3}", max_len in 1..60usize, seed: u64) {
            prop_assert!(mutants(parent.as_bytes(), donor.as_bytes(), max_len, seed).iter().all(|it| it.len() <= max_len));
        }
    }
}
