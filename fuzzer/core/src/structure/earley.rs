//! An Earley parser, which gives the parse tree of any sentence of a grammar.
//!
//! Trees are never stored. So a seed, an entry of a resumed campaign and an input from another node
//! can all be mutated like a sentence that was just generated.

use super::grammar::{Grammar, START};
use super::outline::{List, Outline, Part};
use super::rules::Symbol;
use super::trie::{Action, Edge};
use rustc_hash::{FxHashMap, FxHashSet};

/// The work, counted in items and their actions, that any parse may take. There is a limit because an ambiguous grammar
/// may need work that is cubic in the input's length.
const BASE_WORK_LIMIT: usize = 200_000;
/// The work that each byte of the input adds to the limit.
const WORK_LIMIT_PER_BYTE: usize = 64;
/// The index that stands for no item.
const NONE: u32 = u32::MAX;

/// An Earley item: the alternatives that have been matched as far as some node of a trie. Items refer to each other
/// by their index in the list of all items.
#[derive(Clone, Copy)]
struct Item {
    /// The index of that node.
    node: u32,
    /// The offset in the input at which the alternatives began.
    origin: u32,
    /// The latest symbol that was matched. It means nothing at the root of a trie.
    symbol: Symbol,
    /// The item that this one was before that symbol was matched.
    previous: u32,
    /// The completed item that matched that symbol, if it was a rule and its text is not empty.
    child: u32,
}

impl Item {
    /// Returns the item at the root of a trie, for alternatives that begin at the offset `at`.
    fn at_root(root: u32, at: u32) -> Item {
        Item { node: root, origin: at, symbol: Symbol::End(START), previous: NONE, child: NONE }
    }

    /// Returns this item, whose own index is `index`, with the symbol of an edge matched.
    fn advanced(self, index: u32, edge: Edge, child: u32) -> Item {
        Item { node: edge.to, origin: self.origin, symbol: edge.symbol, previous: index, child }
    }
}

/// An entry in a linked list of the items that wait for the same group of rules at the same offset.
struct Waiter {
    item: u32,
    next: u32,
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
        let tries = &self.tries;
        let mut items: Vec<Item> = Vec::new();
        // The items to add at the next offset, and those to add at this one.
        let mut scanned = vec![Item::at_root(tries.group(tries.group_of(START)).root, 0)];
        let mut new_items = Vec::new();
        let mut waiters = Vec::new();
        // For each offset and group, the head of the list of items that wait for that group there.
        let mut waiting = FxHashMap::<(u32, u32), u32>::default();
        let mut seen = FxHashSet::default();
        let mut index = 0;
        let mut work = 0;
        for at in 0..=input.len() as u32 {
            if scanned.is_empty() {
                break;
            }
            let next_byte = input.get(at as usize).copied();
            seen.clear();
            items.extend(scanned.drain(..).filter(|item| seen.insert((item.node, item.origin))));
            while let Some(&item) = items.get(index as usize) {
                if let Some(edge) = next_byte.and_then(|byte| tries.edge(item.node, Symbol::Byte(byte))) {
                    scanned.push(item.advanced(index, edge, NONE));
                }
                for &action in tries.actions(item.node) {
                    match action {
                        Action::Predict(number) => {
                            let group = tries.group(number);
                            if next_byte.is_some_and(|byte| group.summary.may_start_with(byte)) {
                                let old_head = waiting.insert((at, number), waiters.len() as u32);
                                waiters.push(Waiter { item: index, next: old_head.unwrap_or(NONE) });
                                new_items.push(Item::at_root(group.root, at));
                            }
                        }
                        Action::SkipEmpty(edge) => new_items.push(item.advanced(index, edge, NONE)),
                        Action::Complete(START) if item.origin == 0 && next_byte.is_none() => {
                            return Some(build_tree(&items, index, root));
                        }
                        // The items that wait for an empty match have skipped the rule already.
                        Action::Complete(_) if item.origin == at => {}
                        Action::Complete(rule) => {
                            let head = waiting.get(&(item.origin, tries.group_of(rule)));
                            let mut next = head.copied().unwrap_or(NONE);
                            while let Some(waiter) = waiters.get(next as usize) {
                                let waiting_item = items[waiter.item as usize];
                                if let Some(edge) = tries.edge(waiting_item.node, Symbol::Rule(rule)) {
                                    new_items.push(waiting_item.advanced(waiter.item, edge, index));
                                }
                                next = waiter.next;
                                work += 1;
                            }
                        }
                    }
                    work += 1;
                    if work > BASE_WORK_LIMIT + WORK_LIMIT_PER_BYTE * input.len() {
                        return Some(Outline::new(vec![root], Vec::new()));
                    }
                }
                index += 1;
                work += 1;
                items.extend(new_items.drain(..).filter(|item| seen.insert((item.node, item.origin))));
            }
        }
        None
    }
}

/// Builds the parse tree by following the links back from the item that completed the start rule.
fn build_tree(items: &[Item], root_item: u32, root: Part) -> Outline {
    let mut parts = vec![root];
    // The completed items whose children are still to be added, each with the index of its part.
    let mut stack = vec![(root_item, 0)];
    while let Some((completed, parent)) = stack.pop() {
        let mut item = items[completed as usize];
        let mut end = parts[parent].bytes.end;
        while item.previous != NONE {
            if let Symbol::Rule(label) = item.symbol {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Random;
    use proptest::prelude::*;

    type RulesOf = fn(u32) -> Vec<(String, String)>;

    /// A list of words, where `rules_of` gives the rules for each of so many words.
    fn list_of_words(count: u32, rules_of: RulesOf) -> Grammar {
        let fixed = [("LIST", "{WORD}"), ("LIST", "{LIST} {WORD}"), ("KEY", "key")];
        let fixed = fixed.map(|(name, body)| (name.to_owned(), body.to_owned()));
        let rules: Vec<_> = fixed.into_iter().chain((0..count).flat_map(rules_of)).collect();
        Grammar::parse(&serde_json::to_string(&rules).unwrap(), 9999).unwrap()
    }

    #[test]
    fn a_rule_with_thousands_of_alternatives_stays_within_the_work_limit() {
        fn named(number: u32, bodies: &[&str]) -> Vec<(String, String)> {
            let own =
                bodies.iter().map(|body| (format!("W{number}"), body.replace('#', &number.to_string())));
            own.chain([("WORD".into(), format!("{{W{number}}}"))]).collect()
        }
        let shapes: [RulesOf; _] = [
            |number| vec![("WORD".into(), format!("key{number}"))],
            |number| vec![("WORD".into(), format!("{{KEY}}{number}"))],
            |number| named(number, &["key#"]),
            |number| named(number, &["{KEY}#", "#other", ""]),
            |number| {
                [named(number, &["{V#}"]), vec![(format!("V{number}"), format!("key{number}"))]].concat()
            },
        ];
        let words: Vec<_> = (0..500).map(|number| format!("key{}", 7 * number)).collect();
        for shape in shapes {
            let grammar = list_of_words(5000, shape);
            let outline = grammar.outline(words.join(" ").as_bytes()).unwrap();
            assert_eq!(outline.parts.iter().filter(|part| part.label == START).count(), words.len());
            assert!(grammar.outline(b"key1 key5000").is_none());
        }
    }

    #[test]
    fn a_rule_is_not_taken_for_another_that_shares_its_trie() {
        let grammar = list_of_words(100, |number| {
            let own =
                [(format!("W{number}"), format!("w{number}")), ("WORD".into(), format!("{{W{number}}}"))];
            [&own[..], &[("WORD".into(), "({W7})".into())]].concat()
        });
        assert!(grammar.outline(b"w8 (w7)").is_some() && grammar.outline(b"w7 (w8)").is_none());
    }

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
