//! Finds one operand of a comparison in the input, and proposes the other in its place.

use super::{Mutant, Random};
use crate::target::Operands;
use wayfuzz_protocol::channel::{MAX_OPERAND_BYTES, StringOperands};
use wayfuzz_protocol::unit::traits;

/// An operand such as zero occurs all over an input.
const PLACES_PER_OPERAND: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    at: usize,
    removed: usize,
    length: usize,
    bytes: [u8; MAX_OPERAND_BYTES],
}

impl Replacement {
    pub fn token(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn apply(&self, mutant: &mut Mutant) {
        mutant.replace(self.at, self.removed, self.token());
    }
}

/// At most `count` replacements. Those of several bytes, which chance would not find, come first.
pub fn propose(input: &[u8], mut operands: Operands, count: usize, random: &mut Random) -> Vec<Replacement> {
    random.keep(&mut operands.integers, 8 * count);
    random.keep(&mut operands.strings, 4 * count);
    let mut search = Search { input, random, wide: Vec::new(), narrow: Vec::new(), enough: count };
    for pair in operands.integers.iter().filter(|pair| pair.differs()) {
        let length = usize::from(pair.length).min(8);
        search.integer(pair.a, pair.b, length, pair.is_equality());
        if !pair.has(traits::CONSTANT) {
            search.integer(pair.b, pair.a, length, pair.is_equality());
        }
    }
    for [a, b] in operands.strings.iter().filter(|pair| pair.differs()).map(StringOperands::sides) {
        search.bytes(a, b);
        search.bytes(b, a);
    }
    let Search { mut wide, mut narrow, .. } = search;
    random.keep(&mut wide, count - narrow.len().min(count / 2));
    random.keep(&mut narrow, count - wide.len());
    wide.append(&mut narrow);
    wide
}

/// The strings that the input was compared with: the operands that it does not hold itself.
pub fn constants<'a>(input: &'a [u8], operands: &'a Operands) -> impl Iterator<Item = &'a [u8]> {
    let strings = operands.strings.iter().flat_map(StringOperands::sides).map(without_padding);
    strings.filter(|string| memchr::memmem::find(input, string).is_none())
}

fn without_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

struct Search<'a> {
    input: &'a [u8],
    random: &'a mut Random,
    wide: Vec<Replacement>,
    narrow: Vec<Replacement>,
    enough: usize,
}

impl Search<'_> {
    /// Returns whether the input has `found`. Starts at a random place, so that each call tries others.
    fn swap(&mut self, found: &[u8], wanted: &[u8], is_wide: bool) -> bool {
        let Some(&first) = found.first() else { return false };
        let (input, start) = (self.input, self.random.below(self.input.len()));
        let starts = memchr::memchr_iter(first, &input[start..])
            .map(|at| start + at)
            .chain(memchr::memchr_iter(first, &input[..start]));
        let list = if is_wide { &mut self.wide } else { &mut self.narrow };
        let before = list.len();
        for at in starts.filter(|&at| input[at..].starts_with(found)).take(if is_wide {
            PLACES_PER_OPERAND
        } else {
            2
        }) {
            let mut bytes = [0; MAX_OPERAND_BYTES];
            bytes[..wanted.len()].copy_from_slice(wanted);
            list.push(Replacement { at, removed: found.len(), length: wanted.len(), bytes });
        }
        list.len() > before
    }

    fn bytes(&mut self, found: &[u8], wanted: &[u8]) {
        let (found_text, wanted_text) = (without_padding(found), without_padding(wanted));
        self.swap(found, wanted, true);
        if found_text.len() < found.len() || wanted_text.len() < wanted.len() {
            self.swap(found_text, wanted_text, true);
        }
    }

    /// The input may hold a narrower integer that the target widened, in either byte order, or digits.
    fn integer(&mut self, found: u64, wanted: u64, length: usize, is_equality: bool) {
        let is_wide = (found ^ wanted) > 0xff;
        if length == 0 || (!is_wide && self.narrow.len() >= 2 * self.enough) {
            return;
        }
        // An ordering is crossed by a neighbour of its bound.
        let wanted =
            wanted.wrapping_add(if is_equality { 0 } else { [0, 1, u64::MAX][self.random.below(3)] });
        let [found_bytes, wanted_bytes] = [found, wanted].map(u64::to_le_bytes);
        for width in [1, 2, 3, 4, 8].into_iter().filter(|&width| width <= length) {
            let [rest, wanted_rest] = [&found_bytes, &wanted_bytes].map(|bytes| &bytes[width..length]);
            let is_extension =
                |rest: &[u8]| rest.iter().all(|&byte| byte == 0) || rest.iter().all(|&byte| byte == 0xff);
            if !is_extension(rest) || !is_extension(wanted_rest) {
                continue;
            }
            let mut seen = self.swap(&found_bytes[..width], &wanted_bytes[..width], is_wide);
            if width > 1 {
                seen |=
                    self.swap(&found.to_be_bytes()[8 - width..], &wanted.to_be_bytes()[8 - width..], is_wide);
            }
            if !seen || !is_wide {
                break;
            }
        }
        if is_wide {
            let (mut found_digits, mut wanted_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
            self.swap(found_digits.format(found).as_bytes(), wanted_digits.format(wanted).as_bytes(), true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use wayfuzz_protocol::channel::IntegerOperands;

    fn strings(a: &[u8], b: &[u8]) -> StringOperands {
        let padded = |bytes: &[u8]| std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
        StringOperands { site: 0, length: a.len().max(b.len()) as u8, a: padded(a), b: padded(b) }
    }

    fn results(input: &[u8], integers: &[IntegerOperands], strings: &[StringOperands]) -> Vec<Vec<u8>> {
        let operands = Operands { integers: integers.into(), strings: strings.into() };
        let proposals = propose(input, operands, 1000, &mut Random::new(1));
        let apply = |replacement: &Replacement| {
            let mut room = [0; 200];
            let mut mutant = Mutant::new(&mut room, input);
            replacement.apply(&mut mutant);
            mutant.bytes().to_vec()
        };
        proposals.iter().map(apply).collect()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_widened_integer_is_replaced_in_each_encoding(found in 1u32 << 24.., wanted in 1u32 << 24..) {
            let pair = IntegerOperands { a: wanted.into(), b: found.into(), length: 8, ..IntegerOperands::default() };
            let encodings: [fn(u32) -> Vec<u8>; 3] = [|n| n.to_le_bytes().into(), |n| n.to_be_bytes().into(), |n| n.to_string().into()];
            for encode in encodings {
                let [input, expected] = [found, wanted].map(|number| [b"<<", &encode(number)[..], b">>"].concat());
                prop_assert!(results(&input, &[pair], &[]).contains(&expected));
            }
        }

        #[test]
        fn operands_that_a_target_garbled_yield_inputs_that_fit(length in any::<u8>(), traits in any::<u8>(), input in "[ab\0]{0,80}") {
            let integers = IntegerOperands { a: 97, b: 0x6262, length, traits, ..IntegerOperands::default() };
            let strings = StringOperands { length, ..strings(b"a", b"bb") };
            prop_assert!(results(input.as_bytes(), &[integers], &[strings]).iter().all(|result| result.len() <= input.len() + MAX_OPERAND_BYTES));
        }
    }

    #[test]
    fn a_string_is_replaced_by_one_of_another_length() {
        assert!(
            results(b"key: x", &[], &[strings(b"key", b"Content-Type")])
                .contains(&b"Content-Type: x".to_vec())
        );
    }
}
