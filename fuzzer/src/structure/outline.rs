//! Where an input's parts are. A part may take the place of any other with its label.

use crate::mutate::Random;
use crate::pattern::{Pattern, part_of};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

const PARTS_PER_LABEL: usize = 256;
const LONGEST_KEPT: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum List {
    No,
    /// The part may be repeated or left out.
    Open,
    /// So it may, if the count at this offset is changed too.
    Counted(usize),
}

#[derive(Clone, Debug)]
pub struct Part {
    pub label: u32,
    pub bytes: Range<usize>,
    /// It comes earlier in the list.
    pub parent: Option<usize>,
    pub list: List,
}

#[derive(Default)]
pub struct Outline {
    pub parts: Vec<Part>,
    /// For a generator: each choice's offset, the parts open there, and where the innermost ends.
    pub choices: Vec<(usize, u32, usize)>,
    by_label: Vec<Vec<usize>>,
}

impl Outline {
    pub fn new(parts: Vec<Part>, choices: Vec<(usize, u32, usize)>) -> Outline {
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        parts
            .iter()
            .enumerate()
            .for_each(|(index, part)| by_label.entry(part.label).or_default().push(index));
        Outline { parts, choices, by_label: by_label.into_values().collect() }
    }

    /// By label first, or letters and digits would get all the attention.
    pub fn pick(&self, random: &mut Random) -> Option<&Part> {
        let alike = random.pick(&self.by_label)?;
        random.pick(alike).map(|&index| &self.parts[index])
    }

    /// The larger parts with the same label that this one is in.
    fn alike_around(&self, part: &Part) -> impl Iterator<Item = &Part> {
        let around = std::iter::successors(part.parent, |&index| self.parts[index].parent).take(64);
        around
            .map(|index| &self.parts[index])
            .filter(|outer| outer.label == part.label && outer.bytes != part.bytes)
    }

    pub fn recursion(&self, part: &Part, random: &mut Random) -> Option<&Part> {
        random.pick(&Vec::from_iter(self.alike_around(part).take(3))).copied()
    }

    /// The input without one item of a list, or without one level of nesting, in each way.
    pub fn reductions<'a>(&'a self, input: &'a [u8]) -> impl Iterator<Item = Vec<u8>> {
        self.parts.iter().flat_map(move |part| {
            let mut without = [&input[..part.bytes.start], &input[part.bytes.end..]].concat();
            if let List::Counted(at) = part.list {
                without[at] = without[at].saturating_sub(1);
            }
            let outer = self.alike_around(part).next().map(|outer| &outer.bytes);
            let unnested = outer.map(|outer| {
                [&input[..outer.start], &input[part.bytes.clone()], &input[outer.end..]].concat()
            });
            (part.list != List::No).then_some(without).into_iter().chain(unnested)
        })
    }

    /// One in which a list gets longer, or a part nests deeper.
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
        Some(Pattern(std::array::from_fn(|place| part_of(&input[borders[place]..borders[place + 1]]))))
    }
}

/// Parts of earlier parents.
#[derive(Default)]
pub struct Pool(FxHashMap<u32, Vec<Box<[u8]>>>);

impl Pool {
    pub fn add(&mut self, input: &[u8], outline: &Outline, random: &mut Random) {
        for alike in &outline.by_label {
            let Some(part) = random
                .pick(alike)
                .map(|&index| &outline.parts[index])
                .filter(|part| part.bytes.len() <= LONGEST_KEPT)
            else {
                continue;
            };
            let (kept, bytes) = (self.0.entry(part.label).or_default(), &input[part.bytes.clone()]);
            if kept.iter().any(|known| **known == *bytes) {
                continue;
            }
            if kept.len() == PARTS_PER_LABEL {
                kept.swap_remove(random.below(PARTS_PER_LABEL));
            }
            kept.push(bytes.into());
        }
    }

    pub fn pick(&self, label: u32, random: &mut Random) -> Option<&[u8]> {
        random.pick(self.0.get(&label)?).map(AsRef::as_ref)
    }
}
