//! Lists the near relatives of a bomb's pattern. A parser often has the same fault behind several characters, or in the
//! code for quoted text too, and shared code shows no new edge for the others.

use super::parts::{Pattern, Symbol, part_of};

/// The pairs of characters that set a stretch of text apart in most formats.
const DELIMITERS: [[u8; 2]; 7] = [*b"\"\"", *b"''", *b"``", *b"()", *b"[]", *b"{}", *b"<>"];

/// The pattern with each printable character that `is_wanted` in all the places of the byte `old`.
pub fn with_other_bytes(pattern: &Pattern, old: u8, is_wanted: impl Fn(&u8) -> bool) -> Vec<Pattern> {
    let with =
        |new| pattern.map(|_, symbol| if symbol.byte() == Some(old) { Symbol::Byte(new) } else { symbol });
    (b' '..=b'~').filter(is_wanted).map(with).collect()
}

/// The pattern with all rounds of one unit in quotes or brackets: in their old place, or as a further word after it.
pub fn with_a_unit_enclosed(pattern: &Pattern) -> Vec<Pattern> {
    let mut all = Vec::new();
    for (place, unit) in pattern.units() {
        for lead in [Vec::new(), [unit.to_vec(), part_of(b" ")].concat()] {
            all.extend(DELIMITERS.map(|[open, close]| {
                let mut enclosed = pattern.clone();
                enclosed.part_mut(place - 1).extend(lead.iter().copied().chain([Symbol::Byte(open)]));
                enclosed.part_mut(place + 1).insert(0, Symbol::Byte(close));
                enclosed
            }));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_is_enclosed_in_its_place_and_after_it() {
        let pattern = Pattern::new([&b"k="[..], b"v", b";", b"u", b""].map(part_of));
        let expansions = Vec::from_iter(with_a_unit_enclosed(&pattern).iter().map(|it| it.expand(2)));
        for wanted in [&b"k=\"vv\";uu"[..], b"k=v (vv);uu", b"k=vv;[uu]"] {
            assert!(expansions.iter().any(|it| it == wanted), "{expansions:?}");
        }
    }
}
