//! Input-to-state replacement, as in RedQueen and AFL++'s CmpLog: finds one operand of a comparison
//! in the input, and proposes the other in its place.

use super::floats::{self, DecimalNumbers};
use super::{Mutant, Random};
use crate::operands::Operands;
use wayfuzz_protocol::channel::{MAX_OPERAND_BYTES, StringOperands};
use wayfuzz_protocol::unit::traits;

/// The most occurrences of an operand that get a multi-byte replacement. An operand such as zero
/// occurs all over an input.
const MAX_MULTI_BYTE_MATCHES: usize = 8;
/// The most occurrences of an operand that get a single-byte replacement.
const MAX_SINGLE_BYTE_MATCHES: usize = 2;
/// The number of integer comparisons that are searched for, for each replacement that is wanted.
const INTEGERS_PER_REPLACEMENT: usize = 8;
/// The number of string comparisons that are searched for, for each replacement that is wanted.
const STRINGS_PER_REPLACEMENT: usize = 4;
/// The number of single-byte candidates that are collected, for each replacement that is wanted.
const SINGLE_BYTE_CANDIDATES_PER_REPLACEMENT: usize = 2;
/// The widths in bytes that are tried only for integers which fit no fewer.
const ODD_WIDTHS: std::ops::Range<usize> = 5..8;
/// A string operand of this many bytes may be an integer that the input has in the other byte order.
const WIDE_INTEGER_BYTES: usize = size_of::<u128>();

/// An edit that puts one operand of a comparison where the input has the other.
#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    at: usize,
    old_length: usize,
    new_length: usize,
    new_bytes: [u8; MAX_OPERAND_BYTES],
}

impl Replacement {
    fn new(old: std::ops::Range<usize>, new: &[u8]) -> Replacement {
        let mut new_bytes = [0; MAX_OPERAND_BYTES];
        new_bytes[..new.len()].copy_from_slice(new);
        Replacement { at: old.start, old_length: old.len(), new_length: new.len(), new_bytes }
    }

    /// Returns the bytes that the edit writes.
    pub fn token(&self) -> &[u8] {
        &self.new_bytes[..self.new_length]
    }

    /// Returns the bytes of the input that the edit replaces.
    pub fn replaced(&self) -> std::ops::Range<usize> {
        self.at..self.at + self.old_length
    }

    /// Applies the edit to a copy of the input that it was proposed for.
    pub fn apply(&self, mutant: &mut Mutant) {
        mutant.replace(self.at, self.old_length, self.token());
    }
}

/// Proposes at most `count` replacements from the operand log of `input`. Those that change several
/// bytes come first, because havoc is unlikely to find them by chance.
pub fn propose(input: &[u8], operands: Operands, count: usize, random: &mut Random) -> Vec<Replacement> {
    propose_at(input, operands, count, Places::Few, random)
}

/// Does the same for a log of few comparisons, and tries up to `count` of the places where an operand occurs.
pub fn propose_everywhere(
    input: &[u8],
    operands: Operands,
    count: usize,
    random: &mut Random,
) -> Vec<Replacement> {
    propose_at(input, operands, count, Places::UpTo(count), random)
}

/// How many occurrences of an operand are replaced.
#[derive(Clone, Copy)]
enum Places {
    Few,
    UpTo(usize),
}

fn propose_at(
    input: &[u8],
    mut operands: Operands,
    count: usize,
    places: Places,
    random: &mut Random,
) -> Vec<Replacement> {
    random.sample(&mut operands.integers, INTEGERS_PER_REPLACEMENT * count);
    random.sample(&mut operands.strings, STRINGS_PER_REPLACEMENT * count);
    let mut candidates = Candidates {
        input,
        random,
        places,
        decimals: None,
        multi_byte: Vec::new(),
        single_byte: Vec::new(),
        max_single_byte: SINGLE_BYTE_CANDIDATES_PER_REPLACEMENT * count,
    };
    for pair in operands.integers.iter().filter(|pair| pair.differs()) {
        let length = usize::from(pair.length).min(size_of::<u64>());
        let directions = if pair.has(traits::CONSTANT) { 1 } else { 2 };
        for (old, new) in [(pair.a, pair.b), (pair.b, pair.a)].into_iter().take(directions) {
            if pair.has(traits::DOUBLES) {
                candidates.add_float(f64::from_bits(old), f64::from_bits(new), pair.is_equality());
            } else {
                candidates.add_integer(old, new, length, pair.is_equality());
            }
        }
    }
    for [a, b] in operands.strings.iter().filter(|pair| pair.differs()).map(StringOperands::sides) {
        candidates.add_string(a, b);
        candidates.add_string(b, a);
    }
    // Each kind may fill half of the result, and whatever the other kind leaves.
    let Candidates { mut multi_byte, mut single_byte, .. } = candidates;
    random.sample(&mut multi_byte, count - single_byte.len().min(count / 2));
    random.sample(&mut single_byte, count - multi_byte.len());
    multi_byte.append(&mut single_byte);
    multi_byte
}

/// Returns the strings that the target compared the input with. These are the string operands that
/// do not occur in the input itself.
pub fn constants<'a>(input: &'a [u8], operands: &'a Operands) -> impl Iterator<Item = &'a [u8]> {
    let strings = operands.strings.iter().flat_map(StringOperands::sides).map(without_padding);
    strings.filter(|string| memchr::memmem::find(input, string).is_none())
}

/// Strips trailing zero bytes.
fn without_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// The replacements found so far for one input.
struct Candidates<'a> {
    input: &'a [u8],
    random: &'a mut Random,
    places: Places,
    /// They are looked for only once an operand is a float.
    decimals: Option<DecimalNumbers>,
    /// Replacements of strings and floats, and of integers that differ above their lowest byte.
    multi_byte: Vec<Replacement>,
    /// Replacements of integers that differ in their lowest byte alone.
    single_byte: Vec<Replacement>,
    max_single_byte: usize,
}

impl Candidates<'_> {
    /// Adds replacements of `old` by `new`, and returns whether `old` occurs in the input. The search
    /// starts at a random offset, so that each call tries other occurrences.
    fn add(&mut self, old: &[u8], new: &[u8], is_multi_byte: bool) -> bool {
        let Some(&first) = old.first() else { return false };
        let input = self.input;
        let start = self.random.below(input.len());
        let offsets = memchr::memchr_iter(first, &input[start..])
            .map(|at| start + at)
            .chain(memchr::memchr_iter(first, &input[..start]));
        let list = if is_multi_byte { &mut self.multi_byte } else { &mut self.single_byte };
        let max_matches = match self.places {
            Places::UpTo(count) => count,
            Places::Few if is_multi_byte => MAX_MULTI_BYTE_MATCHES,
            Places::Few => MAX_SINGLE_BYTE_MATCHES,
        };
        let before = list.len();
        for at in offsets.filter(|&at| input[at..].starts_with(old)).take(max_matches) {
            list.push(Replacement::new(at..at + old.len(), new));
        }
        list.len() > before
    }

    /// Adds replacements of a string operand, both with and without its trailing zeros.
    fn add_string(&mut self, old: &[u8], new: &[u8]) {
        let old_text = without_padding(old);
        let new_text = without_padding(new);
        if !self.add(old, new, true) && old.len() == WIDE_INTEGER_BYTES {
            self.add_reversed(old, new);
        }
        if old_text.len() < old.len() || new_text.len() < new.len() {
            self.add(old_text, new_text, true);
        }
    }

    /// Adds replacements for an operand that the input has in the other byte order.
    fn add_reversed(&mut self, old: &[u8], new: &[u8]) {
        let [old, new] = [old, new].map(|bytes| Vec::from_iter(bytes.iter().rev().copied()));
        self.add(&old, &new, true);
    }

    /// Adds replacements of a floating-point operand. The input may hold it as a double or a float in either byte
    /// order, in decimal digits, or as an integer that the target converted and scaled.
    fn add_float(&mut self, old: f64, new: f64, is_equality: bool) {
        for (old, new) in floats::binary_forms(old, new, is_equality) {
            self.add(&old, &new, true);
            self.add_reversed(&old, &new);
        }
        let decimals = self.decimals.get_or_insert_with(|| DecimalNumbers::find(self.input));
        for place in decimals.places_of(old).iter().take(MAX_MULTI_BYTE_MATCHES) {
            let texts = floats::decimal_forms(new, is_equality);
            self.multi_byte.extend(texts.iter().map(|text| Replacement::new(place.clone(), text.as_bytes())));
        }
        for (old, new) in floats::integer_forms(old, new) {
            self.add_integer(old as u64, new as u64, size_of::<i64>(), is_equality);
        }
    }

    /// Adds replacements of an integer operand of `length` bytes. The input may hold it in either byte
    /// order, in decimal digits, or as a narrower integer that the target extended.
    fn add_integer(&mut self, old: u64, new: u64, length: usize, is_equality: bool) {
        let is_multi_byte = (old ^ new) > 0xff;
        if length == 0 || (!is_multi_byte && self.single_byte.len() >= self.max_single_byte) {
            return;
        }
        // Flipping a comparison such as `<` may take the bound itself, one more or one less.
        let offset = if is_equality { 0 } else { [0, 1, -1][self.random.below(3)] };
        let new = new.wrapping_add_signed(offset);
        let old_bytes = old.to_le_bytes();
        let new_bytes = new.to_le_bytes();
        let is_extension =
            |high: &[u8]| high.iter().all(|&byte| byte == 0) || high.iter().all(|&byte| byte == 0xff);
        let fits =
            |width: usize| is_extension(&old_bytes[width..length]) && is_extension(&new_bytes[width..length]);
        for width in 1..=length {
            if !fits(width) || (ODD_WIDTHS.contains(&width) && fits(width - 1)) {
                continue;
            }
            let mut occurs = self.add(&old_bytes[..width], &new_bytes[..width], is_multi_byte);
            if width > 1 {
                occurs |=
                    self.add(&old.to_be_bytes()[8 - width..], &new.to_be_bytes()[8 - width..], is_multi_byte);
            }
            // A wider form contains this one, so it can only occur where this one does.
            if !occurs || !is_multi_byte {
                break;
            }
        }
        if is_multi_byte {
            self.add(
                itoa::Buffer::new().format(old).as_bytes(),
                itoa::Buffer::new().format(new).as_bytes(),
                true,
            );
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
            let mut buffer = [0; 200];
            let mut mutant = Mutant::new(&mut buffer, input);
            replacement.apply(&mut mutant);
            mutant.bytes().to_vec()
        };
        proposals.iter().map(apply).collect()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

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
        fn an_integer_of_five_to_seven_bytes_is_replaced(found: u64, wanted: u64, width in ODD_WIDTHS) {
            let [a, b] = [found, wanted].map(|number| (number >> 1 | 1 << 62) >> (64 - 8 * width));
            let pair = IntegerOperands { a, b, length: 8, ..IntegerOperands::default() };
            let [input, expected] = [a, b].map(|number| [&number.to_le_bytes()[..width], b">>"].concat());
            prop_assert!(results(&input, &[pair], &[]).contains(&expected));
        }

        #[test]
        fn a_float_is_replaced_in_each_encoding(found in -1e6..1e6f32, wanted in -1e6..1e6f32) {
            let [a, b] = [found, wanted].map(|number| f64::from(number).to_bits());
            let pair = IntegerOperands { a, b, length: 8, traits: traits::DOUBLES as u8, ..IntegerOperands::default() };
            let encodings: [fn(f32) -> Vec<u8>; 4] = [
                |n| n.to_le_bytes().into(),
                |n| n.to_be_bytes().into(),
                |n| f64::from(n).to_le_bytes().into(),
                |n| n.to_string().into(),
            ];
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
