//! Takes from a pattern all that it can do without.

use crate::findings::trim::trim;
use crate::pattern::{Pattern, Symbol, is_unit};
use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// Each rewriting is a copy, and a pattern may have as many as it has symbols.
const MOST_REWRITTEN: usize = 512;

/// The result passes `holds`, if the pattern did, and loses that with any one symbol, unless `holds`
/// ended the shrinking with `None`.
/// `rewrites` also tries plainer symbols and other borders, which takes many more tries.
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
        for place in [4, 2, 0, 3, 1] {
            let with = |part: &[Symbol]| {
                let mut shorter = pattern.clone();
                shorter.0[place] = part.to_vec();
                shorter
            };
            pattern.0[place] = trim(pattern.0[place].clone(), |part| holds(&with(part)))?;
        }
        pattern = tidy(pattern);
        let may_rewrite = rewrites && pattern.symbols() <= MOST_REWRITTEN;
        for simpler in may_rewrite.then(|| simplifications(&pattern)).into_iter().flatten().map(tidy) {
            if holds(&simpler)? == Some(true) {
                pattern = simpler;
                break;
            }
        }
        if pattern == before {
            return Ok(pattern);
        }
    }
}

/// The same family, with no empty unit before a full one.
fn tidy(Pattern([prefix, first, middle, second, suffix]): Pattern) -> Pattern {
    Pattern(match (first.is_empty(), second.is_empty()) {
        (true, _) => [[prefix, middle].concat(), second, suffix, Vec::new(), Vec::new()],
        (_, true) => [prefix, first, [middle, suffix].concat(), Vec::new(), Vec::new()],
        _ => [prefix, first, middle, second, suffix],
    })
}

fn is_plain(symbol: &Symbol) -> bool {
    matches!(symbol, Symbol::Byte(b' '..=b'~' | b'\n'))
}

/// Changes that lose no one symbol, but make the pattern shorter or plainer.
fn simplifications(pattern: &Pattern) -> Vec<Pattern> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Pattern)| change(all.push_mut(pattern.clone()));
    for unit in [1, 3].into_iter().filter(|&unit| !pattern.0[unit].is_empty()) {
        // A unit that is needed once.
        add(&|simpler| {
            let once = std::mem::take(&mut simpler.0[unit]);
            simpler.0[unit - 1].extend(once);
        });
        // `ab` + `cb`×n is `a` + `bc`×n + `b`, and the last may not matter.
        for count in (1..=pattern.0[unit].len().min(pattern.0[unit - 1].len())).rev() {
            add(&|simpler| {
                simpler.0[unit].rotate_right(count);
                simpler.0[unit - 1].truncate(pattern.0[unit - 1].len() - count);
            });
        }
        // The same for the symbol at either end of a unit.
        if pattern.0[unit].len() > 1 {
            add(&|simpler| {
                let once = simpler.0[unit].remove(0);
                simpler.0[unit - 1].push(once);
            });
            add(&|simpler| {
                let once = simpler.0[unit].pop();
                simpler.0[unit + 1].splice(0..0, once);
            });
        }
    }
    // A byte that only has to equal its copies.
    let symbols = pattern.0.concat();
    if let Some(letter) = (b'a'..=b'z').map(Symbol::Byte).find(|letter| !symbols.contains(letter)) {
        for odd in symbols.iter().filter(|symbol| matches!(symbol, Symbol::Byte(_)) && !is_plain(symbol)) {
            add(&|simpler| {
                simpler.0.iter_mut().flatten().filter(|copy| *copy == odd).for_each(|copy| *copy = letter)
            });
        }
    }
    for (place, part) in pattern.0.iter().enumerate().filter(|(_, part)| part.len() <= 64) {
        for (index, symbol) in part.iter().enumerate() {
            if !is_plain(symbol) {
                add(&|simpler| simpler.0[place][index] = Symbol::Byte(b'a'));
                add(&|simpler| {
                    simpler.0[place][index] = Symbol::Byte(if is_unit(place) { b' ' } else { b'\n' })
                });
            }
            // Two symbols that only go together, such as a pair of brackets.
            for other in (index + 2..part.len()).filter(|_| part.len() <= 12) {
                add(&|simpler| [other, index].into_iter().for_each(|at| _ = simpler.0[place].remove(at)));
            }
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pattern::part_of;

    #[test]
    fn noise_goes_from_every_part() {
        let noisy = Pattern([b"xx(y", b"\xff[z]", b"....", b"....", b"tail"].map(|bytes| part_of(bytes)));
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
