//! An Earley parser, which gives the parse tree of any sentence of a grammar.
//!
//! Trees are never stored. So a seed, an entry of a resumed campaign and an input from another node
//! can all be mutated like a sentence that was just generated.

use super::grammar::{Grammar, START, Symbol};
use super::outline::{List, Outline, Part};
use rustc_hash::{FxHashMap, FxHashSet};

/// The work, counted in items, that any parse may take. There is a limit because an ambiguous grammar
/// may need work that is cubic in the input's length.
const BASE_WORK_LIMIT: usize = 200_000;
/// The work that each byte of the input adds to the limit.
const WORK_LIMIT_PER_BYTE: usize = 64;
/// The index that stands for no item.
const NONE: u32 = u32::MAX;

/// An Earley item: an alternative that has been matched up to some symbol. Items refer to each other
/// by their index in the list of all items.
#[derive(Clone, Copy)]
struct Item {
    /// The index of the next symbol to match, in the grammar's list of symbols.
    dot: u32,
    /// The offset in the input at which the alternative began.
    origin: u32,
    /// The item that this one was before its latest symbol was matched.
    previous: u32,
    /// The completed item that matched the latest symbol, if that was a rule and its text is not empty.
    child: u32,
    /// The next in a linked list of the items that wait for the same rule at the same offset.
    next_waiting: u32,
}

impl Item {
    /// Returns this item, whose own index is `index`, with one more symbol matched.
    fn advanced(self, index: usize, child: u32) -> Item {
        Item { dot: self.dot + 1, previous: index as u32, child, ..self }
    }
}

impl Grammar {
    /// Parses `input`, and returns `None` if it is not a sentence of the grammar. An input that takes
    /// too much work to parse gets a tree of a single part.
    pub fn outline(&self, input: &[u8]) -> Option<Outline> {
        let root = Part { label: START, bytes: 0..input.len(), parent: None, list: List::No };
        if input.is_empty() {
            let is_sentence = self.rules[START as usize].summary.may_be_empty();
            return if is_sentence { Some(Outline::new(vec![root], Vec::new())) } else { None };
        }
        let predict = |rule: u32, at: usize| {
            let next_byte = input.get(at);
            self.rules[rule as usize]
                .alternatives
                .iter()
                .filter(move |alternative| {
                    next_byte.is_some_and(|&byte| alternative.summary.may_start_with(byte))
                })
                .map(move |alternative| Item {
                    dot: alternative.start,
                    origin: at as u32,
                    previous: NONE,
                    child: NONE,
                    next_waiting: NONE,
                })
        };
        let mut items: Vec<Item> = Vec::new();
        // The items to add at the next offset, and those to add at this one.
        let mut scanned: Vec<Item> = predict(START, 0).collect();
        let mut new_items = Vec::new();
        // For each offset and rule, the head of the list of items that wait for that rule there.
        let mut waiting = FxHashMap::<(u32, u32), u32>::default();
        let mut seen = FxHashSet::default();
        let mut index = 0;
        let mut work = 0;
        for at in 0..=input.len() {
            seen.clear();
            items.extend(scanned.drain(..).filter(|item| seen.insert((item.dot, item.origin))));
            while let Some(&item) = items.get(index) {
                match self.symbols[item.dot as usize] {
                    Symbol::Byte(byte) => {
                        if input.get(at) == Some(&byte) {
                            scanned.push(item.advanced(index, NONE));
                        }
                    }
                    Symbol::Rule(rule) => {
                        let old_head = waiting.insert((at as u32, rule), index as u32);
                        items[index].next_waiting = old_head.unwrap_or(NONE);
                        if old_head.is_none() {
                            new_items.extend(predict(rule, at));
                        }
                        if self.rules[rule as usize].summary.may_be_empty() {
                            new_items.push(item.advanced(index, NONE));
                        }
                    }
                    Symbol::End(START) if item.origin == 0 && at == input.len() => {
                        return Some(self.build_tree(&items, index, root));
                    }
                    // The items that wait for an empty match were advanced when the rule was predicted.
                    Symbol::End(_) if item.origin as usize == at => {}
                    Symbol::End(rule) => {
                        let mut waiter = waiting.get(&(item.origin, rule)).copied().unwrap_or(NONE);
                        while waiter != NONE {
                            new_items.push(items[waiter as usize].advanced(waiter as usize, index as u32));
                            waiter = items[waiter as usize].next_waiting;
                        }
                    }
                }
                index += 1;
                work += 1 + new_items.len();
                items.extend(new_items.drain(..).filter(|item| seen.insert((item.dot, item.origin))));
                if work > BASE_WORK_LIMIT + WORK_LIMIT_PER_BYTE * input.len() {
                    return Some(Outline::new(vec![root], Vec::new()));
                }
            }
        }
        None
    }

    /// Builds the parse tree by following the links back from the item that completed the start rule.
    fn build_tree(&self, items: &[Item], root_item: usize, root: Part) -> Outline {
        let mut parts = vec![root];
        // The completed items whose children are still to be added, each with the index of its part.
        let mut stack = vec![(root_item as u32, 0)];
        while let Some((completed, parent)) = stack.pop() {
            let mut item = items[completed as usize];
            let mut end = parts[parent].bytes.end;
            while item.previous != NONE {
                if let Symbol::Rule(label) = self.symbols[item.dot as usize - 1] {
                    let mut start = end;
                    if item.child != NONE {
                        start = items[item.child as usize].origin as usize;
                        stack.push((item.child, parts.len()));
                    }
                    parts.push(Part { label, bytes: start..end, parent: Some(parent), list: List::No });
                    end = start;
                } else {
                    end -= 1;
                }
                item = items[item.previous as usize];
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
        #![proptest_config(crate::testing::seeded())]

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
