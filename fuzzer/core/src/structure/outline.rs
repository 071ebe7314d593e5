//! The parse tree of an input, and a pool of subtrees from other inputs.

use crate::mutate::Random;
use crate::pattern::{Pattern, part_of};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// The most parts that the pool keeps for each label.
const MAX_POOLED_PER_LABEL: usize = 256;
/// The length in bytes of the longest part that the pool keeps.
const MAX_POOLED_BYTES: usize = 512;
/// The most ancestors of a part that are searched for one with the same label.
const MAX_ANCESTORS: usize = 64;
/// The number of nearest ancestors with the same label that a recursion is picked from.
const NEAREST_RECURSIONS: usize = 3;

/// Whether a part is an item of a list, and how the length of that list is encoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum List {
    /// The part is not an item of a list.
    No,
    /// The list has no stored length, so the part may be repeated or left out freely.
    Open,
    /// The list's length is the byte at this offset, which must change with the number of items.
    Counted(usize),
}

/// A node of the parse tree.
#[derive(Clone, Debug)]
pub struct Part {
    /// The kind of node: a grammar's rule, or a generator's name for the part. A part may take the
    /// place of any other with the same label.
    pub label: u32,
    /// The range of the input that the part covers.
    pub bytes: Range<usize>,
    /// The index in [`Outline::parts`] of the enclosing part, which is always an earlier one.
    pub parent: Option<usize>,
    /// Whether the part is an item of a list.
    pub list: List,
}

/// One value that a generator read from its input.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// The offset of the value in the input.
    pub start: usize,
    /// The number of parts that enclose the value.
    pub depth: u32,
    /// The offset at which the innermost of those parts ends, or else the input's length.
    pub part_end: usize,
}

/// The parse tree of one input.
#[derive(Default)]
pub struct Outline {
    /// The nodes of the tree.
    pub parts: Vec<Part>,
    /// The values that a generator read, in order. A grammar's sentence has none.
    pub choices: Vec<Choice>,
    /// The indices of the parts, in one group for each label.
    by_label: Vec<Vec<usize>>,
}

impl Outline {
    /// Builds the tree from its nodes.
    pub fn new(parts: Vec<Part>, choices: Vec<Choice>) -> Outline {
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        for (index, part) in parts.iter().enumerate() {
            by_label.entry(part.label).or_default().push(index);
        }
        Outline { parts, choices, by_label: by_label.into_values().collect() }
    }

    /// Picks a random part. The label is picked first, since most parts are single letters and digits,
    /// which would otherwise get most of the mutations.
    pub fn pick(&self, random: &mut Random) -> Option<&Part> {
        let group = random.pick(&self.by_label)?;
        random.pick(group).map(|&index| &self.parts[index])
    }

    /// Returns the larger parts with the same label that enclose `part`, the nearest first.
    fn ancestors_with_same_label(&self, part: &Part) -> impl Iterator<Item = &Part> {
        std::iter::successors(part.parent, |&index| self.parts[index].parent)
            .take(MAX_ANCESTORS)
            .map(|index| &self.parts[index])
            .filter(|outer| outer.label == part.label && outer.bytes != part.bytes)
    }

    /// Picks a larger part with the same label that encloses `part`. The text between the two is one
    /// level of nesting, which can be repeated or removed.
    pub fn recursion(&self, part: &Part, random: &mut Random) -> Option<&Part> {
        let nearest: Vec<_> = self.ancestors_with_same_label(part).take(NEAREST_RECURSIONS).collect();
        random.pick(&nearest).copied()
    }

    /// Returns candidates for minimising `input`. Each lacks one item of a list or one level of nesting.
    pub fn reductions<'a>(&'a self, input: &'a [u8]) -> impl Iterator<Item = Vec<u8>> {
        self.parts.iter().flat_map(move |part| {
            let mut reductions = Vec::new();
            if part.list != List::No {
                let mut shorter = [&input[..part.bytes.start], &input[part.bytes.end..]].concat();
                if let List::Counted(at) = part.list {
                    shorter[at] = shorter[at].saturating_sub(1);
                }
                reductions.push(shorter);
            }
            if let Some(outer) = self.ancestors_with_same_label(part).next() {
                let inner = &input[part.bytes.clone()];
                reductions.push([&input[..outer.bytes.start], inner, &input[outer.bytes.end..]].concat());
            }
            reductions
        })
    }

    /// Makes a pattern from `input` in which a random part nests deeper, or its list gets longer.
    /// Returns `None` if the part that was picked can do neither.
    pub fn pattern(&self, input: &[u8], random: &mut Random) -> Option<Pattern> {
        let inner = self.pick(random)?;
        let Range { start, end } = inner.bytes;
        let borders = match self.recursion(inner, random) {
            Some(outer) if inner.list != List::Open || random.one_in(2) => {
                [0, outer.bytes.start, start, end, outer.bytes.end, input.len()]
            }
            _ if inner.list == List::Open => [0, start, end, end, end, input.len()],
            _ => return None,
        };
        Some(Pattern::new(borders.windows(2).map(|part| part_of(&input[part[0]..part[1]]))))
    }
}

/// A sample of the parts of earlier parents, for splicing into other inputs.
#[derive(Default)]
pub struct Pool {
    by_label: FxHashMap<u32, Vec<Box<[u8]>>>,
}

impl Pool {
    /// Adds one random part of each label in `input`. If a label is full, the new part takes the place
    /// of a random one.
    pub fn add(&mut self, input: &[u8], outline: &Outline, random: &mut Random) {
        for group in &outline.by_label {
            let Some(&index) = random.pick(group) else { continue };
            let part = &outline.parts[index];
            if part.bytes.len() > MAX_POOLED_BYTES {
                continue;
            }
            let bytes = &input[part.bytes.clone()];
            let pooled = self.by_label.entry(part.label).or_default();
            if pooled.iter().any(|known| **known == *bytes) {
                continue;
            }
            if pooled.len() == MAX_POOLED_PER_LABEL {
                pooled.swap_remove(random.below(MAX_POOLED_PER_LABEL));
            }
            pooled.push(bytes.into());
        }
    }

    /// Picks the bytes of a random part with this label.
    pub fn pick(&self, label: u32, random: &mut Random) -> Option<&[u8]> {
        random.pick(self.by_label.get(&label)?).map(AsRef::as_ref)
    }
}
