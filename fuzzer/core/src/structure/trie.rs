//! A grammar's alternatives as tries, so that the parser's work does not grow with their number.
//!
//! Alternatives that start with the same symbols share a path, and the parser follows that path once. Where a node
//! has edges for very many rules, those rules become a **group** with one trie, which the parser enters once.
//! It may then match a rule of the group that nothing is waiting for, which does no harm.

use super::rules::{Rule, Summary, Symbol};
use std::ops::Range;

/// The most groups that one node may predict before they are joined into one.
const MAX_PREDICTED_GROUPS: usize = 64;
/// The most times that the tries are built. Joining groups may give their trie another wide node.
const MAX_ROUNDS: usize = 8;

/// A step from a node, over a byte or a rule.
#[derive(Clone, Copy)]
pub struct Edge {
    pub symbol: Symbol,
    pub to: u32,
}

/// What the parser does at a node, apart from following the edge of the next byte.
#[derive(Clone, Copy)]
pub enum Action {
    /// Starts the group with this index, and waits for its rules.
    Predict(u32),
    /// Follows an edge whose rule may match the empty text.
    SkipEmpty(Edge),
    /// Notes that an alternative of this rule ends here.
    Complete(u32),
}

/// The start that some alternatives have in common, as ranges of the lists of edges and actions.
#[derive(Clone, Default)]
struct Node {
    /// They are sorted by their symbols.
    edges: Range<u32>,
    actions: Range<u32>,
}

/// Rules that share a trie.
#[derive(Clone, Copy)]
pub struct Group {
    /// The index of the trie's first node.
    pub root: u32,
    /// What any of the rules can derive.
    pub summary: Summary,
}

/// The tries of all of a grammar's rules.
#[derive(Default)]
pub struct Tries {
    /// The first are one for each rule, and end all of its alternatives that nothing else ends or continues at.
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    actions: Vec<Action>,
    /// A group has the index of one of its rules. The other entries are not used.
    groups: Vec<Group>,
    group_of_rule: Vec<u32>,
}

impl Tries {
    /// Builds the tries of `rules`, whose alternatives are ranges of `symbols`.
    pub fn new(rules: &[Rule], symbols: &[Symbol]) -> Tries {
        let mut group_of_rule: Vec<u32> = (0..rules.len() as u32).collect();
        for _ in 1..MAX_ROUNDS {
            let tries = Tries::with_groups(rules, symbols, group_of_rule);
            match tries.with_wide_nodes_joined() {
                Some(joined) => group_of_rule = joined,
                None => return tries,
            }
        }
        Tries::with_groups(rules, symbols, group_of_rule)
    }

    fn with_groups(rules: &[Rule], symbols: &[Symbol], group_of_rule: Vec<u32>) -> Tries {
        let count = rules.len() as u32;
        let mut tries = Tries {
            nodes: (0..count).map(|rule| Node { edges: 0..0, actions: rule..rule + 1 }).collect(),
            edges: Vec::new(),
            actions: (0..count).map(Action::Complete).collect(),
            groups: vec![Group { root: 0, summary: Summary::NO_TEXT }; rules.len()],
            group_of_rule,
        };
        // Each alternative with its group, and with the marker at its end.
        let mut all = Vec::new();
        for (rule, &group) in rules.iter().zip(&tries.group_of_rule) {
            let summary = &mut tries.groups[group as usize].summary;
            *summary = summary.or(rule.summary);
            all.extend(
                rule.alternatives
                    .iter()
                    .map(|each| (group, &symbols[each.start as usize..=each.end as usize])),
            );
        }
        all.sort_unstable();
        all.dedup();
        for members in all.chunk_by(|a, b| a.0 == b.0) {
            let alternatives: Vec<_> = members.iter().map(|(_, alternative)| *alternative).collect();
            tries.groups[members[0].0 as usize].root = tries.add_trie(&alternatives, rules);
        }
        tries
    }

    /// Adds the trie of some sorted alternatives, and returns its root.
    fn add_trie(&mut self, alternatives: &[&[Symbol]], rules: &[Rule]) -> u32 {
        let root = self.add_node();
        // The nodes still to fill, each with the alternatives that pass through it, and its depth.
        let mut stack = vec![(root, alternatives, 0)];
        let mut predicted = Vec::new();
        while let Some((node, alternatives, depth)) = stack.pop() {
            let (first_edge, first_action) = (self.edges.len() as u32, self.actions.len() as u32);
            let mut last_skipped_to = None;
            for same in alternatives.chunk_by(|a, b| a[depth] == b[depth]) {
                let symbol = same[0][depth];
                if let Symbol::End(rule) = symbol {
                    // An empty alternative is left to `SkipEmpty`, and a group may have thousands.
                    if depth > 0 {
                        self.actions.push(Action::Complete(rule));
                    }
                    continue;
                }
                let to = match (same.len(), same[0][depth + 1]) {
                    (1, Symbol::End(rule)) => rule,
                    _ => {
                        let child = self.add_node();
                        stack.push((child, same, depth + 1));
                        child
                    }
                };
                self.edges.push(Edge { symbol, to });
                if let Symbol::Rule(rule) = symbol {
                    predicted.push(self.group_of(rule));
                    if rules[rule as usize].summary.may_be_empty() && last_skipped_to != Some(to) {
                        last_skipped_to = Some(to);
                        self.actions.push(Action::SkipEmpty(Edge { symbol, to }));
                    }
                }
            }
            predicted.sort_unstable();
            predicted.dedup();
            self.actions.extend(predicted.drain(..).map(Action::Predict));
            self.nodes[node as usize] = Node {
                edges: first_edge..self.edges.len() as u32,
                actions: first_action..self.actions.len() as u32,
            };
        }
        root
    }

    fn add_node(&mut self) -> u32 {
        self.nodes.push(Node::default());
        self.nodes.len() as u32 - 1
    }

    /// Returns the group of each rule once the groups of each wide node are joined, or `None` if no node is wide.
    fn with_wide_nodes_joined(&self) -> Option<Vec<u32>> {
        // A forest in which the groups of one tree are joined.
        let mut parents: Vec<u32> = (0..self.groups.len() as u32).collect();
        let mut has_wide_node = false;
        for node in 0..self.nodes.len() as u32 {
            let predicted = self.actions(node).iter().filter_map(|action| match action {
                Action::Predict(group) => Some(*group),
                _ => None,
            });
            if predicted.clone().count() > MAX_PREDICTED_GROUPS {
                has_wide_node = true;
                predicted.reduce(|joined, next| {
                    let (joined, next) = (top_of(joined, &mut parents), top_of(next, &mut parents));
                    parents[next as usize] = joined;
                    joined
                });
            }
        }
        has_wide_node.then(|| self.group_of_rule.iter().map(|&group| top_of(group, &mut parents)).collect())
    }

    /// The index of a rule's group.
    pub fn group_of(&self, rule: u32) -> u32 {
        self.group_of_rule[rule as usize]
    }

    pub fn group(&self, index: u32) -> &Group {
        &self.groups[index as usize]
    }

    pub fn actions(&self, node: u32) -> &[Action] {
        let Range { start, end } = self.nodes[node as usize].actions;
        &self.actions[start as usize..end as usize]
    }

    /// The node's edge for a symbol, if it has one.
    pub fn edge(&self, node: u32, symbol: Symbol) -> Option<Edge> {
        let Range { start, end } = self.nodes[node as usize].edges;
        let edges = &self.edges[start as usize..end as usize];
        edges.binary_search_by_key(&symbol, |edge| edge.symbol).ok().map(|index| edges[index])
    }
}

/// Returns the root of a group's tree in a union-find forest, and halves the path to it.
fn top_of(mut group: u32, parents: &mut [u32]) -> u32 {
    while parents[group as usize] != group {
        parents[group as usize] = parents[parents[group as usize] as usize];
        group = parents[group as usize];
    }
    group
}
