//! Finds the bytes of an input that its failure depends on.

use super::hex::hex;
use anyhow::Result;
use serde::Serialize;
use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use wayfuzz_core::mutate::Random;

/// What is done to each byte of a block in one try.
#[derive(Clone, Copy)]
enum Change {
    Set(u8),
    Flip(u8),
    Scramble,
    OtherLetter,
}

impl Change {
    fn applied_to(self, byte: u8, random: &mut Random) -> u8 {
        match self {
            Change::Set(value) => value,
            Change::Flip(bits) => byte ^ bits,
            Change::Scramble => byte ^ (random.bits() as u8).max(1),
            Change::OtherLetter => {
                b'a' + ((u64::from(byte.wrapping_sub(b'a')) + 1 + random.bits() % 25) % 26) as u8
            }
        }
    }
}

/// A block is free if the failure survives all of these. The two extremes fail any test of a range.
const BLOCK_CHANGES: &[Change] = &[Change::Scramble, Change::Set(0), Change::Set(u8::MAX)];
/// The same for one byte. Its first change is the least, since that may give the nearest input that passes.
const BYTE_CHANGES: &[Change] = &[Change::Flip(1), Change::Set(0), Change::Set(u8::MAX), Change::Scramble];
/// The changes that leave text as text.
const TEXT_CHANGES: &[Change] = &[Change::Flip(1), Change::OtherLetter, Change::Set(b'!'), Change::Set(b'~')];
/// If this many bytes may be any text but nothing else, the target takes its input as text: a zero ends it, or
/// it has to be UTF-8. That says nothing of the failure.
const BYTES_TO_BE_TEXT: usize = 6;
/// Blocks are split no further after this many runs.
const MOST_RUNS: usize = 2000;

/// Adjacent bytes that matter.
#[derive(Debug, PartialEq, Serialize)]
pub struct ByteRange {
    pub offset: usize,
    pub length: usize,
    #[serde(serialize_with = "hex")]
    pub value: Vec<u8>,
    /// Whether each byte was tried alone. Otherwise the runs ran out, and only some of them may matter.
    pub exact: bool,
}

/// Changes ever smaller blocks of the input, and splits those whose change ends the failure.
///
/// `still_fails` runs an input, or returns `None` if no more may be run.
pub fn that_matter(
    input: &[u8],
    random: &mut Random,
    mut still_fails: impl FnMut(&[u8]) -> Result<Option<bool>>,
) -> Result<Vec<ByteRange>> {
    let mut blocks = VecDeque::from_iter(if input.is_empty() { None } else { Some(0..input.len()) });
    let mut found = Vec::new();
    let mut must_be_text = Vec::new();
    let runs = Cell::new(0);
    let mut survives = |block: &Range<usize>, changes: &[Change]| -> Result<Option<bool>> {
        for change in changes {
            let mut changed = input.to_vec();
            changed[block.clone()].iter_mut().for_each(|byte| *byte = change.applied_to(*byte, random));
            runs.set(runs.get() + 1);
            match still_fails(&changed)? {
                Some(true) => {}
                other => return Ok(other),
            }
        }
        Ok(Some(true))
    };
    while runs.get() < MOST_RUNS
        && let Some(block) = blocks.front().cloned()
    {
        let is_byte = block.len() == 1;
        let is_text = must_be_text.len() >= BYTES_TO_BE_TEXT;
        let changes = match (is_text && input[block.clone()].iter().all(is_a_character), is_byte) {
            (true, _) => TEXT_CHANGES,
            (false, true) => BYTE_CHANGES,
            (false, false) => BLOCK_CHANGES,
        };
        let Some(is_free) = survives(&block, changes)? else { break };
        blocks.pop_front();
        if is_free {
            continue;
        }
        if !is_byte {
            let middle = block.start.midpoint(block.end);
            blocks.extend([block.start..middle, middle..block.end]);
        } else if !is_text
            && is_a_character(&input[block.start])
            && survives(&block, TEXT_CHANGES)? == Some(true)
        {
            must_be_text.push((block, true));
        } else {
            found.push((block, true));
        }
    }
    if must_be_text.len() < BYTES_TO_BE_TEXT {
        found.append(&mut must_be_text);
    }
    found.extend(blocks.into_iter().map(|block| (block, false)));
    Ok(join(input, found))
}

fn is_a_character(byte: &u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}

/// Joins adjacent blocks, each of which comes with whether it is exact.
fn join(input: &[u8], mut blocks: Vec<(Range<usize>, bool)>) -> Vec<ByteRange> {
    blocks.sort_by_key(|(block, _)| block.start);
    let mut ranges: Vec<ByteRange> = Vec::new();
    for (block, exact) in blocks {
        match ranges.last_mut() {
            Some(last) if last.offset + last.length == block.start && last.exact == exact => {
                last.length += block.len();
                last.value.extend(&input[block]);
            }
            _ => ranges.push(ByteRange {
                offset: block.start,
                length: block.len(),
                value: input[block].to_vec(),
                exact,
            }),
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn just_the_bytes_that_are_checked_matter(checked in proptest::collection::btree_set(0..5000usize, 0..20)) {
            let fails = |input: &[u8]| Ok(Some(checked.iter().all(|&offset| input[offset] == 7)));
            let ranges = that_matter(&[7; 5000], &mut Random::new(1), fails).unwrap();
            prop_assert!(ranges.iter().all(|range| range.exact));
            let offsets = ranges.iter().flat_map(|range| range.offset..range.offset + range.length);
            prop_assert!(offsets.eq(checked));
        }
    }

    #[test]
    fn a_byte_that_may_have_most_values_still_matters() {
        let ranges = that_matter(b"abcdefgh", &mut Random::new(1), |input| Ok(Some(input[5] > 0))).unwrap();
        assert_eq!(ranges, [ByteRange { offset: 5, length: 1, value: b"f".to_vec(), exact: true }]);
    }

    #[test]
    fn bytes_that_only_have_to_be_text_do_not_matter() {
        let input = b"some words of no weight, and then a BUG";
        let as_c_string = |input: &[u8]| input.split(|&byte| byte == 0).next().unwrap().ends_with(b"BUG");
        let as_utf_8 = |input: &[u8]| str::from_utf8(input).is_ok_and(|text| text.ends_with("BUG"));
        for fails in [as_c_string, as_utf_8] {
            let ranges = that_matter(input, &mut Random::new(1), |input| Ok(Some(fails(input)))).unwrap();
            assert_eq!(ranges, [ByteRange { offset: 36, length: 3, value: b"BUG".to_vec(), exact: true }]);
        }
    }

    #[test]
    fn blocks_that_were_not_tried_are_kept_and_not_called_exact() {
        let ranges = that_matter(b"abc", &mut Random::new(1), |_| Ok(None)).unwrap();
        assert_eq!(ranges, [ByteRange { offset: 0, length: 3, value: b"abc".to_vec(), exact: false }]);
    }
}
