//! Mutates whole parts: grafts, repeats, removes, nests and generates them.

use super::outline::{List, Part};
use super::{Grammar, Outline, Pool};
use crate::mutate::Random;
use std::ops::Range;

const TRIES: usize = 8;

pub struct Editor<'a> {
    pub input: &'a [u8],
    pub outline: &'a Outline,
    pub pool: &'a Pool,
    pub grammar: Option<&'a Grammar>,
    pub max_len: usize,
}

type Change = (Range<usize>, Vec<u8>);

impl Editor<'_> {
    /// `None` if it found nothing to change that fits.
    pub fn mutant(&self, random: &mut Random) -> Option<Vec<u8>> {
        let (wanted, mut edits) = (1 + random.below(4).saturating_sub(1), 0);
        let (mut changes, mut length) = (Vec::<Change>::new(), self.input.len());
        for _ in 0..TRIES {
            let Some(more) = self.edit(self.outline.pick(random)?, random) else { continue };
            // Two that so much as touch may be one inside the other.
            let is_apart =
                |(new, _): &Change| changes.iter().all(|(old, _)| old.end < new.start || new.end < old.start);
            let longer =
                more.iter().fold(length, |length, (old, new)| (length + new.len()).saturating_sub(old.len()));
            if longer <= self.max_len
                && more.iter().all(is_apart)
                && more.iter().any(|(old, new)| self.input[old.clone()] != *new)
            {
                changes.extend(more);
                (length, edits) = (longer, edits + 1);
            }
            if edits == wanted {
                break;
            }
        }
        changes.sort_by_key(|(old, _)| (old.start, old.end));
        let (mut mutant, mut copied) = (Vec::with_capacity(length), 0);
        for (old, new) in &changes {
            mutant.extend(self.input.get(copied..old.start)?);
            mutant.extend(new);
            copied = old.end;
        }
        mutant.extend(&self.input[copied..]);
        (edits > 0).then_some(mutant)
    }

    fn edit(&self, part: &Part, random: &mut Random) -> Option<Vec<Change>> {
        let (place, own) = (part.bytes.clone(), &self.input[part.bytes.clone()]);
        match (random.below(8), self.grammar) {
            (0, _) => {
                let outer = self.outline.recursion(part, random)?.bytes.clone();
                let (before, after) =
                    (&self.input[outer.start..place.start], &self.input[place.end..outer.end]);
                let rounds = if random.one_in(2) {
                    0
                } else {
                    1 + random.length((self.max_len / outer.len()).clamp(1, 64))
                };
                Some(vec![(outer, [&before.repeat(rounds)[..], own, &after.repeat(rounds)].concat())])
            }
            (1..=5, Some(grammar)) => {
                // Half of the time the old part becomes a part of the new, which is how a list or an expression grows.
                let (mut old, mut new, slack) =
                    (random.one_in(2).then_some(own), Vec::new(), random.length(200) + 4);
                let reuse = |rule, random: &mut Random| match old.take_if(|_| rule == part.label) {
                    None if random.one_in(4) => self.pool.pick(rule, random),
                    old => old,
                };
                grammar
                    .generate(part.label, slack, self.max_len, random, &mut new, reuse)
                    .then(|| vec![(place, new)])
            }
            (1..=5, None) if part.list != List::No => {
                let (copies, other) = (random.below(4).min(2), self.pool.pick(part.label, random)?);
                let mut changes =
                    vec![(place, [own, if random.one_in(2) { own } else { other }][..copies].concat())];
                if let List::Counted(at) = part.list {
                    changes.push((
                        at..at + 1,
                        vec![self.input.get(at)?.checked_add(copies as u8)?.checked_sub(1)?],
                    ));
                }
                Some(changes)
            }
            _ => Some(vec![(place, self.pool.pick(part.label, random)?.to_vec())]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 40, ..crate::seeded() })]

        #[test]
        fn the_mutants_of_json_are_json_and_fit(seed: u64, max_len in 20..200usize) {
            let grammar = Grammar::parse(include_str!("../../../grammars/json.json"), max_len).unwrap();
            let (random, mut pool, mut input) = (&mut Random::new(seed), Pool::default(), b"[1,{}]".to_vec());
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
