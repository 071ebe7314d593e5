//! The forms in which an input may hold a floating-point operand.

use rustc_hash::FxHashMap;
use std::ops::Range;

/// The longest decimal number that is looked for or written.
const MAX_DECIMAL_BYTES: usize = 32;
/// The most decimal numbers that are taken from one input.
const MAX_DECIMALS: usize = 4096;
/// A number just beside a bound differs from it in this many more decimal places than the bound has.
const MORE_PLACES: [usize; 2] = [1, 4];
/// What a target may have divided an integer by: decimal units, and fixed-point numbers of 8 or 16 bits of fraction.
const SCALES: [f64; 8] = [1.0, 10.0, 100.0, 1e3, 1e4, 1e6, 256.0, 65536.0];

/// Returns pairs of an integer that `old` may have been made from, and the one that comes nearest to `new` in the same way.
pub fn integer_forms(old: f64, new: f64) -> impl Iterator<Item = (i64, i64)> {
    // Zero would fit every scale.
    let scales = SCALES.into_iter().filter(move |&scale| old != 0.0 || scale == 1.0);
    scales.filter_map(move |scale| {
        let [before, after] = [old, new].map(|number| (number * scale).round() as i64);
        let exact = before as f64 / scale;
        if exact == old || f64::from(exact as f32) == old { Some((before, after)) } else { None }
    })
}

/// Returns pairs of `old` and a value to put in its place, as little-endian doubles and floats. To flip a comparison
/// that is no equality, the neighbours of `new` are among them.
pub fn binary_forms(old: f64, new: f64, is_equality: bool) -> Vec<(Vec<u8>, Vec<u8>)> {
    let count = if is_equality { 1 } else { 3 };
    let doubles =
        [new, new.next_up(), new.next_down()].map(|new| (old.to_le_bytes().into(), new.to_le_bytes().into()));
    let mut forms = Vec::from_iter(doubles.into_iter().take(count));
    if is_single(old) {
        let (old, new) = (old as f32, new as f32);
        let floats = [new, new.next_up(), new.next_down()]
            .map(|new| (old.to_le_bytes().into(), new.to_le_bytes().into()));
        forms.extend(floats.into_iter().take(count));
    }
    forms
}

/// Returns texts for a number. To flip a comparison that is no equality, short numbers just beside it are among them.
pub fn decimal_forms(number: f64, is_equality: bool) -> Vec<String> {
    let shortest = if is_single(number) { (number as f32).to_string() } else { number.to_string() };
    let places = shortest.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let mut texts = vec![shortest, number.to_string()];
    if !is_equality {
        for places in MORE_PLACES.map(|more| places + more) {
            let step = 10f64.powi(-(places as i32));
            texts.extend([number + step, number - step].map(|beside| format!("{beside:.places$}")));
        }
    }
    texts.retain(|text| text.len() <= MAX_DECIMAL_BYTES);
    texts.dedup();
    if texts.is_empty() {
        texts.extend([number, number.next_up(), number.next_down()].map(|number| format!("{number:e}")));
    }
    texts
}

/// Whether a double is one that a float converts to.
fn is_single(number: f64) -> bool {
    f64::from(number as f32).to_bits() == number.to_bits()
}

/// The places of an input's decimal numbers, by the bits of their values as doubles.
pub struct DecimalNumbers(FxHashMap<u64, Vec<Range<usize>>>);

impl DecimalNumbers {
    /// Finds the longest number that starts at each offset, since a field may start in the middle of some digits.
    pub fn find(input: &[u8]) -> DecimalNumbers {
        let mut places = FxHashMap::<_, Vec<_>>::default();
        let numbers = (0..input.len()).filter_map(|start| Some((start, number_at(&input[start..])?)));
        for (start, (length, value)) in numbers.take(MAX_DECIMALS) {
            places.entry(value.to_bits()).or_default().push(start..start + length);
            if !is_single(value) {
                places.entry(f64::from(value as f32).to_bits()).or_default().push(start..start + length);
            }
        }
        DecimalNumbers(places)
    }

    /// The places of the numbers that have a value, as doubles or as floats.
    pub fn places_of(&self, value: f64) -> &[Range<usize>] {
        self.0.get(&value.to_bits()).map_or(&[], Vec::as_slice)
    }
}

/// Returns the length and the value of the longest decimal number with which some bytes start.
fn number_at(bytes: &[u8]) -> Option<(usize, f64)> {
    let is_part = |byte: &&u8| byte.is_ascii_digit() || b"+-.eE".contains(byte);
    let length = bytes.iter().take(MAX_DECIMAL_BYTES).take_while(is_part).count();
    let text = str::from_utf8(&bytes[..length]).ok()?;
    (1..=length).rev().find_map(|length| Some((length, text[..length].parse().ok()?)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_number_has_short_texts_and_is_found_again(number in proptest::num::f64::NORMAL, is_equality: bool) {
            let texts = decimal_forms(number, is_equality);
            prop_assert!(texts.iter().all(|text| text.len() <= MAX_DECIMAL_BYTES));
            let found = DecimalNumbers::find(format!("x={};", texts[0]).as_bytes());
            prop_assert!(found.places_of(number).contains(&(2..2 + texts[0].len())));
        }

        #[test]
        fn a_scaled_integer_is_found_again(old in 1..i32::MAX, new: i32, scale in proptest::sample::select(&SCALES[..])) {
            let mut forms = integer_forms(f64::from(old) / scale, f64::from(new) / scale);
            prop_assert!(forms.any(|form| form == (old.into(), new.into())));
        }

        #[test]
        fn a_bound_gets_a_short_number_on_each_side(hundredths in -99_999..99_999i32) {
            let bound = f64::from(hundredths) / 100.0;
            let beside = decimal_forms(bound, false).into_iter().filter(|text| text.len() <= 8);
            let gaps = Vec::from_iter(beside.map(|text| text.parse::<f64>().unwrap() - bound));
            prop_assert!(gaps.iter().any(|&gap| gap > 0.0 && gap < 0.11) && gaps.iter().any(|&gap| gap < 0.0 && gap > -0.11));
        }
    }
}
