//! Mutates whole parts of an input: splices, repeats, removes, nests and regenerates them.

use super::outline::{List, Part};
use super::{Grammar, Outline, Pool};
use crate::mutate::Random;
use std::ops::Range;

/// The most mutations that are tried for one mutant.
const MAX_ATTEMPTS: usize = 8;
/// The numbers of mutations stacked on one mutant. A number is as likely as it is frequent here.
const STACK_SIZES: [usize; 4] = [1, 1, 2, 3];
/// The most levels of nesting that one mutation adds.
const MAX_ADDED_NESTING: usize = 64;
/// The number of rules beyond its shortest derivation that a regenerated part may always use.
const MIN_SLACK: usize = 4;
/// The most rules that are added to that at random.
const MAX_EXTRA_SLACK: usize = 200;
/// One subtree of a regenerated part in this many is taken from the pool.
const FROM_POOL_ONE_IN: usize = 4;
/// The numbers of items that take the place of one in a list. A number is as likely as it is frequent here.
const ITEM_COUNTS: [usize; 8] = [0, 0, 1, 1, 2, 2, 2, 5];

/// The structure-aware mutator for one parent.
pub struct Editor<'a> {
    /// The parent's bytes.
    pub input: &'a [u8],
    /// The parent's parse tree.
    pub outline: &'a Outline,
    /// Parts of other inputs, to splice in.
    pub pool: &'a Pool,
    /// The grammar to generate new parts from. It is `None` for a generator's input.
    pub grammar: Option<&'a Grammar>,
    /// The greatest length of a mutant.
    pub max_len: usize,
}

/// The replacement of one range of the parent.
struct Edit {
    old: Range<usize>,
    new: Vec<u8>,
}

impl Editor<'_> {
    /// Returns a mutant, or `None` if no attempt changed the parent and stayed within `max_len`.
    pub fn mutant(&self, random: &mut Random) -> Option<Vec<u8>> {
        let wanted = STACK_SIZES[random.below(STACK_SIZES.len())];
        let mut mutations = 0;
        let mut edits: Vec<Edit> = Vec::new();
        let mut length = self.input.len();
        for _ in 0..MAX_ATTEMPTS {
            let Some(more) = self.mutate_part(self.outline.pick(random)?, random) else { continue };
            // Ranges that only touch are refused too, since an empty part may lie inside its neighbour.
            let is_apart = |new: &Edit| {
                edits.iter().all(|edit| edit.old.end < new.old.start || new.old.end < edit.old.start)
            };
            let new_length = more
                .iter()
                .fold(length, |length, edit| (length + edit.new.len()).saturating_sub(edit.old.len()));
            if new_length <= self.max_len
                && more.iter().all(is_apart)
                && more.iter().any(|edit| self.input[edit.old.clone()] != edit.new)
            {
                edits.extend(more);
                length = new_length;
                mutations += 1;
            }
            if mutations == wanted {
                break;
            }
        }
        if edits.is_empty() {
            return None;
        }
        edits.sort_by_key(|edit| (edit.old.start, edit.old.end));
        let mut mutant = Vec::with_capacity(length);
        let mut copied = 0;
        for edit in &edits {
            mutant.extend(self.input.get(copied..edit.old.start)?);
            mutant.extend(&edit.new);
            copied = edit.old.end;
        }
        mutant.extend(&self.input[copied..]);
        Some(mutant)
    }

    /// Returns the edits of one random mutation of `part`, or `None` if that mutation does not apply.
    fn mutate_part(&self, part: &Part, random: &mut Random) -> Option<Vec<Edit>> {
        match (random.below(8), self.grammar) {
            (0, _) => self.change_nesting(part, random),
            (1..=5, Some(grammar)) => self.regenerate(part, grammar, random),
            (1..=5, None) if part.list != List::No => self.change_list(part, random),
            _ => Some(vec![Edit {
                old: part.bytes.clone(),
                new: self.pool.pick(part.label, random)?.to_vec(),
            }]),
        }
    }

    /// Removes or repeats the text between `part` and an enclosing part with the same label.
    fn change_nesting(&self, part: &Part, random: &mut Random) -> Option<Vec<Edit>> {
        let outer = self.outline.recursion(part, random)?.bytes.clone();
        let before = &self.input[outer.start..part.bytes.start];
        let inner = &self.input[part.bytes.clone()];
        let after = &self.input[part.bytes.end..outer.end];
        let levels = if random.one_in(2) {
            0
        } else {
            1 + random.length((self.max_len / outer.len()).clamp(1, MAX_ADDED_NESTING))
        };
        let new = [&before.repeat(levels)[..], inner, &after.repeat(levels)].concat();
        Some(vec![Edit { old: outer, new }])
    }

    /// Replaces `part` with a new derivation of its rule.
    fn regenerate(&self, part: &Part, grammar: &Grammar, random: &mut Random) -> Option<Vec<Edit>> {
        // Half of the time the old part may become a subtree of the new one, which is how a list or an
        // expression grows.
        let mut old = if random.one_in(2) { Some(&self.input[part.bytes.clone()]) } else { None };
        let slack = MIN_SLACK + random.length(MAX_EXTRA_SLACK);
        let reuse = |rule, random: &mut Random| {
            if rule == part.label && old.is_some() {
                old.take()
            } else if random.one_in(FROM_POOL_ONE_IN) {
                self.pool.pick(rule, random)
            } else {
                None
            }
        };
        let mut new = Vec::new();
        let fits = grammar.generate(part.label, slack, self.max_len, random, &mut new, reuse);
        if fits { Some(vec![Edit { old: part.bytes.clone(), new }]) } else { None }
    }

    /// Removes an item of a list, or adds after it some copies of it or of an item from the pool.
    fn change_list(&self, part: &Part, random: &mut Random) -> Option<Vec<Edit>> {
        let count = ITEM_COUNTS[random.below(ITEM_COUNTS.len())];
        let own = &self.input[part.bytes.clone()];
        let pooled = self.pool.pick(part.label, random)?;
        let added = if random.one_in(2) { own } else { pooled };
        let items = std::iter::once(own).chain(std::iter::repeat(added)).take(count);
        let mut edits = vec![Edit { old: part.bytes.clone(), new: items.flatten().copied().collect() }];
        if let List::Counted(at) = part.list {
            let length = self.input.get(at)?.checked_add(count as u8)?.checked_sub(1)?;
            edits.push(Edit { old: at..at + 1, new: vec![length] });
        }
        Some(edits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 40, ..crate::testing::seeded() })]

        #[test]
        fn the_mutants_of_json_are_json_and_fit(seed: u64, max_len in 20..200usize) {
            let grammar = Grammar::parse(include_str!("../../../../grammars/json.json"), max_len).unwrap();
            let random = &mut Random::new(seed);
            let mut pool = Pool::default();
            let mut input = b"[1,{}]".to_vec();
            for _ in 0..20 {
                let outline = grammar.outline(&input).unwrap();
                pool.add(&input, &outline, random);
                let grown = outline.pattern(&input, random).map(|pattern| pattern.expand(3));
                input = Editor { input: &input, outline: &outline, pool: &pool, grammar: Some(&grammar), max_len }.mutant(random).unwrap_or(input);
                prop_assert!(input.len() <= max_len);
                for text in grown.iter().chain([&input]) {
                    prop_assert!(serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok(), "{}", text.escape_ascii());
                }
            }
        }
    }
}
