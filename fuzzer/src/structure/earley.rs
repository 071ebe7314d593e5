//! Parses an input by Earley's method, so that any sentence has an outline: a seed, a saved input, another node's.

use super::grammar::{Grammar, Symbol};
use super::outline::{List, Outline, Part};
use rustc_hash::{FxHashMap, FxHashSet};

/// An ambiguous grammar may need the cube of the length.
const MOST_WORK: usize = 200_000;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Item {
    /// The next symbol, and the offset at which the alternative began.
    dot: u32,
    origin: u32,
    /// The item that it was a symbol ago, and the finished one that stood for that symbol if that was a rule, and not empty.
    before: u32,
    child: u32,
    /// The last item before it that waits for the same rule at the same offset.
    fellow: u32,
}

impl Item {
    fn advanced(self, index: usize, child: u32) -> Item {
        Item { dot: self.dot + 1, before: index as u32, child, ..self }
    }
}

impl Grammar {
    /// `None` if the input is no sentence. One that is too hard to parse is a single part.
    pub fn outline(&self, input: &[u8]) -> Option<Outline> {
        let whole = Part { label: 0, bytes: 0..input.len(), parent: None, list: List::No };
        if input.is_empty() {
            return self.rules[0].all.may_be_empty().then(|| Outline::new(vec![whole], Vec::new()));
        }
        let predict = |rule: u32, at: usize| {
            let fits = move |(_, all): &&(u32, super::grammar::Yield)| {
                input.get(at).is_some_and(|&byte| all.may_start_with(byte))
            };
            let alternatives = self.rules[rule as usize].alternatives.iter().filter(fits);
            alternatives.map(move |&(dot, _)| Item {
                dot,
                origin: at as u32,
                before: NONE,
                child: NONE,
                fellow: NONE,
            })
        };
        let (mut items, mut scanned): (Vec<Item>, Vec<Item>) = (Vec::new(), predict(0, 0).collect());
        let (mut waiting, mut seen) = (FxHashMap::<(u32, u32), u32>::default(), FxHashSet::default());
        let (mut next, mut work, mut fresh) = (0, 0, Vec::new());
        for at in 0..=input.len() {
            seen.clear();
            items.extend(scanned.drain(..).filter(|item| seen.insert((item.dot, item.origin))));
            while let Some(&item) = items.get(next) {
                match self.symbols[item.dot as usize] {
                    Symbol::Byte(byte) => {
                        scanned.extend((input.get(at) == Some(&byte)).then(|| item.advanced(next, NONE)))
                    }
                    Symbol::Rule(rule) => {
                        match waiting.insert((at as u32, rule), next as u32) {
                            Some(fellow) => items[next].fellow = fellow,
                            None => {
                                items[next].fellow = NONE;
                                fresh.extend(predict(rule, at));
                            }
                        }
                        fresh.extend(
                            self.rules[rule as usize].all.may_be_empty().then(|| item.advanced(next, NONE)),
                        );
                    }
                    Symbol::End(0) if item.origin == 0 && at == input.len() => {
                        return Some(self.parts(&items, next, whole));
                    }
                    Symbol::End(_) if item.origin as usize == at => {}
                    Symbol::End(rule) => {
                        let last = waiting.get(&(item.origin, rule)).copied();
                        let all = std::iter::successors(last, |&index| {
                            Some(items[index as usize].fellow).filter(|&fellow| fellow != NONE)
                        });
                        fresh.extend(
                            all.map(|index| items[index as usize].advanced(index as usize, next as u32)),
                        );
                    }
                }
                (next, work) = (next + 1, work + 1 + fresh.len());
                items.extend(fresh.drain(..).filter(|item| seen.insert((item.dot, item.origin))));
                if work > MOST_WORK + 64 * input.len() {
                    return Some(Outline::new(vec![whole], Vec::new()));
                }
            }
        }
        None
    }

    fn parts(&self, items: &[Item], last: usize, whole: Part) -> Outline {
        let (mut parts, mut waiting) = (vec![whole], vec![(last as u32, 0)]);
        while let Some((finished, parent)) = waiting.pop() {
            let (mut item, mut end) = (items[finished as usize], parts[parent].bytes.end);
            while item.before != NONE {
                if let Symbol::Rule(label) = self.symbols[item.dot as usize - 1] {
                    let start = items.get(item.child as usize).map_or(end, |child| child.origin as usize);
                    waiting.extend((item.child != NONE).then_some((item.child, parts.len())));
                    parts.push(Part { label, bytes: start..end, parent: Some(parent), list: List::No });
                    end = start;
                } else {
                    end -= 1;
                }
                item = items[item.before as usize];
            }
        }
        Outline::new(parts, Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Random;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_accepts_just_the_balanced_brackets(input in "[()]{0,12}") {
            let grammar = Grammar::parse(r#"[["S", "{S}{S}"], ["S", "({S})"], ["S", ""]]"#, 99).unwrap();
            let depth = input.bytes().try_fold(0u32, |depth, byte| if byte == b'(' { Some(depth + 1) } else { depth.checked_sub(1) });
            prop_assert_eq!(grammar.outline(input.as_bytes()).is_some(), depth == Some(0));
        }

        #[test]
        fn any_grammar_parses_what_it_makes(rules in proptest::collection::vec(("[A-C]", "([xy]|\\{[A-C]\\}){0,3}"), 1..9), seed: u64) {
            if let Ok(grammar) = Grammar::parse(&serde_json::to_string(&rules).unwrap(), 999) {
                let mut sentence = Vec::new();
                prop_assert!(grammar.generate(0, 12, 999, &mut Random::new(seed), &mut sentence, |_, _| None));
                for part in grammar.outline(&sentence).unwrap().parts.iter().filter(|part| part.label == 0) {
                    prop_assert!(grammar.outline(&sentence[part.bytes.clone()]).is_some());
                }
            }
        }
    }
}
