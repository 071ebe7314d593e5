//! Lists other readings of a pattern's binary numbers.
//!
//! A small number has the same bytes in many encodings. Which one the target means shows only once it passes 127 or 255.

use super::encoding::Encoding::{self, *};
use super::fields::STYLES;
use super::mark::Number;
use super::parts::{Part, Pattern, Symbol};

/// Returns patterns that have the same bytes while their numbers are small, and differ when those are large.
pub fn widenings(pattern: &Pattern) -> Vec<Pattern> {
    let mut all = vec![pattern.clone()];
    for style in STYLES.into_iter().filter(|style| !style[0].is_text()) {
        let other = Pattern::new(pattern.places().iter().map(|part| in_style(part, style)));
        if !all.contains(&other) {
            all.push(other);
        }
    }
    all.split_off(1)
}

/// The part with each binary number in the first encoding of the style for which it has the zeros.
fn in_style(part: &[Symbol], style: &[Encoding]) -> Part {
    let zeros = |count: usize| vec![Symbol::Byte(0); count];
    // First each number is cut down to its low byte.
    let mut narrow = Part::new();
    for &symbol in part {
        narrow.extend(match symbol.number().map(|number| (number, number.encoding)) {
            Some((number, BigEndian(width))) => [zeros(usize::from(width) - 1), vec![number.into()]].concat(),
            Some((number, LittleEndian(width))) => {
                [vec![number.into()], zeros(usize::from(width) - 1)].concat()
            }
            _ => vec![symbol],
        });
    }
    let mut widened = Part::new();
    let mut rest = &narrow[..];
    while let Some((&symbol, after)) = rest.split_first() {
        rest = after;
        let Some(number) = symbol.number().filter(|number| !number.encoding.is_text()) else {
            widened.push(symbol);
            continue;
        };
        let fits = |encoding: &&Encoding| match **encoding {
            BigEndian(width) => widened.ends_with(&zeros(usize::from(width) - 1)),
            LittleEndian(width) => rest.starts_with(&zeros(usize::from(width) - 1)),
            _ => true,
        };
        let encoding = *style.iter().find(fits).unwrap_or(&number.encoding);
        match encoding {
            BigEndian(width) => widened.truncate(widened.len() + 1 - usize::from(width)),
            LittleEndian(width) => rest = &rest[usize::from(width) - 1..],
            _ => {}
        }
        widened.push(Number { encoding, ..number }.into());
    }
    widened
}

#[cfg(test)]
mod tests {
    use super::super::parts::part_of;
    use super::*;

    #[test]
    fn a_byte_among_zeros_may_be_the_low_one_of_either_order_or_a_varint() {
        let unit =
            [part_of(b"a\0"), vec![Number::counter(BigEndian(1)).into()], part_of(b"\0\0\0b")].concat();
        let pattern = Pattern::new([Vec::new(), unit]);
        let all = widenings(&pattern);
        assert!(all.iter().all(|other| other.expand(100) == pattern.expand(100)));
        let encodings =
            all.iter().map(|other| other.all_symbols().find_map(Symbol::number).unwrap().encoding);
        assert_eq!(Vec::from_iter(encodings), [BigEndian(2), LittleEndian(4), Leb128, Vlq, Ber]);
    }
}
