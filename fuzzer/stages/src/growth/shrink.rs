//! Minimises a pattern.

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use wayfuzz_core::pattern::{
    Blocks, Encoding, Mark, Number, Part, Pattern, Symbol, common_colliding_blocks, is_unit, part_of,
};
use wayfuzz_core::trim::trim;

/// The most symbols of a pattern that is rewritten. Each rewriting is a copy, and there may be one for each symbol.
const LONGEST_REWRITTEN: usize = 512;
/// The longest part whose symbols are replaced one by one, and the longest from which pairs are removed.
const LONGEST_REPLACED: usize = 64;
const LONGEST_PAIRED: usize = 12;

/// Removes all that the pattern can do without.
///
/// `holds` says whether a pattern is still good, or returns `None` to end the shrinking. Unless it does that, the
/// result stops being good with the loss of any one symbol. With `rewrites`, plainer symbols and other borders
/// between the parts are tried too, which takes many more tries.
pub fn shrink(
    mut pattern: Pattern,
    rewrites: bool,
    mut holds: impl FnMut(&Pattern) -> Result<Option<bool>>,
) -> Result<Pattern> {
    let mut verdicts = FxHashMap::default();
    let mut holds = |pattern: &Pattern| match verdicts.get(&FxBuildHasher.hash_one(pattern)) {
        Some(&verdict) => Ok(verdict),
        None => {
            let verdict = if pattern.grows() { holds(pattern)? } else { Some(false) };
            verdicts.insert(FxBuildHasher.hash_one(pattern), verdict);
            anyhow::Ok(verdict)
        }
    };
    loop {
        let before = pattern.clone();
        // The parts that come once are the likeliest to be needless, and the later ones more than the earlier.
        let mut places = Vec::from_iter((0..pattern.places().len()).rev());
        places.sort_by_key(|&place| is_unit(place));
        for place in places {
            let with =
                |part: &[Symbol]| changed(&pattern, |shorter| *shorter.part_mut(place) = part.to_vec());
            *pattern.part_mut(place) = trim(pattern.part(place).to_vec(), |part| holds(&with(part)))?;
        }
        pattern = pattern.tidy();
        if rewrites && pattern.symbols() <= LONGEST_REWRITTEN {
            let rewritings = [other_borders(&pattern), plainer_symbols(&pattern)].concat();
            for simpler in rewritings.into_iter().map(Pattern::tidy) {
                if holds(&simpler)? == Some(true) {
                    pattern = simpler;
                    break;
                }
            }
        }
        if pattern == before {
            return Ok(pattern);
        }
    }
}

fn changed(pattern: &Pattern, change: impl FnOnce(&mut Pattern)) -> Pattern {
    let mut copy = pattern.clone();
    change(&mut copy);
    copy
}

/// Rewritings that move symbols out of a unit, or turn it so that the part before it gets shorter.
fn other_borders(pattern: &Pattern) -> Vec<Pattern> {
    let mut all = Vec::new();
    for (unit, _) in pattern.units() {
        let before = unit - 1;
        let after = unit + 1;
        // The unit may be needed only once.
        all.push(changed(pattern, |simpler| {
            let once = std::mem::take(simpler.part_mut(unit));
            simpler.part_mut(before).extend(once);
        }));
        // `ab` + `cb`×n is `a` + `bc`×n + `b`, and the last may not matter.
        for count in (1..=pattern.part(unit).len().min(pattern.part(before).len())).rev() {
            all.push(changed(pattern, |simpler| {
                simpler.part_mut(unit).rotate_right(count);
                simpler.part_mut(before).truncate(pattern.part(before).len() - count);
            }));
        }
        // The symbol at either end of the unit may be needed only once.
        if pattern.part(unit).len() > 1 {
            all.push(changed(pattern, |simpler| {
                let once = simpler.part_mut(unit).remove(0);
                simpler.part_mut(before).push(once);
            }));
            all.push(changed(pattern, |simpler| {
                let once = simpler.part_mut(unit).pop();
                simpler.part_mut(after).splice(0..0, once);
            }));
        }
    }
    all
}

/// Rewritings that make a symbol printable, make a mark simpler, or remove two that only go together.
fn plainer_symbols(pattern: &Pattern) -> Vec<Pattern> {
    // Among binary numbers a byte may be a length, which a letter in its place would make long.
    let is_binary = pattern.all_symbols().filter_map(Symbol::number).any(|number| !number.encoding.is_text());
    let is_plain = |symbol: &Symbol| match symbol {
        Symbol::Byte(byte) => is_binary || matches!(byte, b' '..=b'~' | b'\n'),
        Symbol::Mark(_) => false,
    };
    let mut all = Vec::new();
    // A byte may only have to equal its copies, and then an unused letter will do for them all.
    let symbols: Vec<_> = pattern.all_symbols().copied().collect();
    if let Some(letter) = (b'a'..=b'z').map(Symbol::Byte).find(|letter| !symbols.contains(letter)) {
        for odd in symbols.iter().filter(|symbol| matches!(symbol, Symbol::Byte(_)) && !is_plain(symbol)) {
            all.push(pattern.map(|_, copy| if copy == *odd { letter } else { copy }));
        }
    }
    for (place, part) in pattern.parts().filter(|(_, part)| part.len() <= LONGEST_REPLACED) {
        for (index, symbol) in part.iter().enumerate() {
            for plainer in plainer_marks(symbol, is_unit(place) && part.len() <= 2) {
                all.push(changed(pattern, |simpler| {
                    _ = simpler.part_mut(place).splice(index..=index, plainer)
                }));
            }
            if !is_plain(symbol) {
                for byte in [b'a', if is_unit(place) { b' ' } else { b'\n' }] {
                    all.push(changed(pattern, |simpler| simpler.part_mut(place)[index] = Symbol::Byte(byte)));
                }
            }
            if part.len() <= LONGEST_PAIRED {
                // Two symbols may only go together, as a pair of brackets does.
                for other in index + 2..part.len() {
                    all.push(changed(pattern, |simpler| {
                        simpler.part_mut(place).remove(other);
                        simpler.part_mut(place).remove(index);
                    }));
                }
            }
        }
    }
    all
}

/// What may do in the place of a mark: a simpler one, or some of the bytes that it makes. A binary number
/// makes any byte, which is worth the tries only if little else is in its unit.
fn plainer_marks(symbol: &Symbol, is_nearly_alone: bool) -> Vec<Part> {
    match *symbol {
        Symbol::Mark(Mark::Bits(blocks)) => {
            let counter = vec![Number::counter(Encoding::Letters).into()];
            let is_shorter = |other: &&Blocks| other.both()[0].len() < blocks.both()[0].len();
            let shorter = common_colliding_blocks()
                .iter()
                .filter(is_shorter)
                .map(|&other| vec![Symbol::Mark(Mark::Bits(other))]);
            blocks.both().map(part_of).into_iter().chain([counter]).chain(shorter).collect()
        }
        Symbol::Mark(Mark::Number(number)) => {
            let by_one = Number {
                per_round: number.per_round.signum(),
                per_total: number.per_total.signum(),
                ..number
            };
            let simpler =
                [Number { constant: 0, ..number }, by_one].into_iter().filter(|other| *other != number);
            let digits = match number.encoding {
                Encoding::Decimal => Some(b'0'..=b'9'),
                Encoding::Letters => Some(b'b'..=b'z'),
                _ if is_nearly_alone => Some(b'!'..=b'~'),
                _ => None,
            };
            simpler
                .map(|other| vec![other.into()])
                .chain(digits.into_iter().flatten().map(|digit| part_of(&[digit])))
                .collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_goes_from_every_part() {
        let noisy =
            Pattern::new([b"xx(y", b"\xff[z]", b"....", b"....", b"tail"].map(|bytes| part_of(bytes)));
        let count = |input: &[u8], byte| input.iter().filter(|&&other| other == byte).count();
        let holds = |pattern: &Pattern| {
            Ok(Some(
                [(b'(', 1), (b'[', 9), (b']', 9)]
                    .iter()
                    .all(|&(byte, least)| count(&pattern.expand(9), byte) >= least),
            ))
        };
        assert_eq!(shrink(noisy, true, holds).unwrap().to_string(), r#""(" + "[]" × n"#);
    }
}
