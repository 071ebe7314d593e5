//! Finds the part of a trace that one branch depends on.

use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use wayfuzz_core::data_flow::{DataFlow, Operation};

/// A query has at most so many nodes, so many bytes, and so many of the path's last conditions.
const MOST_NODES: usize = 4000;
const MOST_BYTES: usize = 128;
const MOST_FACTS: usize = 256;

/// What a branch's own condition derives from.
pub struct Cone {
    /// The label of the branch's node.
    pub goal: usize,
    /// The offsets in the input.
    pub bytes: BTreeSet<u32>,
    /// The number of nodes.
    pub size: usize,
    pub has_table: bool,
    pub is_nonlinear: bool,
}

/// The label of each untaken branch's node, with the key of its edge.
pub fn untaken_in(flow: &DataFlow) -> impl Iterator<Item = (usize, u32)> {
    let nodes = flow.nodes().iter().enumerate();
    nodes.filter(|(_, it)| it.operation() == Operation::Untaken).map(|(label, it)| (label, it.operands[1]))
}

/// The labels that some nodes derive from, with their own, in order. It stops at those that `enters` refuses, and once there are too many.
fn reached(flow: &DataFlow, mut waiting: Vec<usize>, enters: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut seen = FxHashSet::default();
    while let Some(label) = waiting.pop().filter(|_| seen.len() <= MOST_NODES) {
        if enters(label) && seen.insert(label) {
            waiting.extend(flow.nodes()[label].labels().iter().map(|&operand| operand as usize));
        }
    }
    let mut labels = Vec::from_iter(seen);
    labels.sort_unstable();
    labels
}

fn bytes_among(flow: &DataFlow, labels: &[usize]) -> BTreeSet<u32> {
    let nodes = labels.iter().map(|&label| &flow.nodes()[label]);
    nodes.filter(|node| node.operation() == Operation::Input).map(|node| node.operands[0]).collect()
}

impl Cone {
    /// That of the first branch in a trace that could have taken an edge.
    pub fn of_edge(flow: &DataFlow, edge: u32) -> Option<Cone> {
        Cone::of(flow, untaken_in(flow).find(|&(_, other)| other == edge)?.0)
    }

    /// Returns `None` if it is too large to solve.
    pub fn of(flow: &DataFlow, goal: usize) -> Option<Cone> {
        use Operation::*;
        let labels = reached(flow, vec![goal], |_| true);
        let has =
            |wanted: &[Operation]| labels.iter().any(|&it| wanted.contains(&flow.nodes()[it].operation()));
        let cone = Cone {
            goal,
            bytes: bytes_among(flow, &labels),
            size: labels.len(),
            has_table: has(&[LookUp]),
            is_nonlinear: has(&[Multiply, Divide, SignedDivide, Remainder, SignedRemainder]),
        };
        (cone.size <= MOST_NODES && (1..=MOST_BYTES).contains(&cone.bytes.len())).then_some(cone)
    }
}

/// One query: the bytes that may change, and the conditions that they have to meet. All other values stay as they were.
#[derive(Clone)]
pub struct Slice {
    pub bytes: BTreeSet<u32>,
    /// The nodes of the branch, and of the conditions before it that those bytes reach.
    pub conditions: Vec<usize>,
    /// The nodes between the bytes and the conditions, in order.
    pub labels: Vec<usize>,
}

impl Slice {
    pub fn of(flow: &DataFlow, goal: usize, bytes: &BTreeSet<u32>) -> Slice {
        let mut may_change = Vec::with_capacity(goal + 1);
        for node in &flow.nodes()[..=goal] {
            let is_free = node.operation() == Operation::Input && bytes.contains(&node.operands[0]);
            may_change.push(is_free || node.labels().iter().any(|&operand| may_change[operand as usize]));
        }
        let is_fact =
            |&label: &usize| may_change[label] && flow.nodes()[label].operation() == Operation::Fact;
        let conditions =
            Vec::from_iter([goal].into_iter().chain((0..goal).rev().filter(is_fact).take(MOST_FACTS)));
        let labels = reached(flow, conditions.clone(), |label| may_change[label]);
        Slice { bytes: bytes_among(flow, &labels), conditions, labels }
    }

    pub fn is_small(&self) -> bool {
        self.labels.len() <= MOST_NODES && self.bytes.len() <= MOST_BYTES
    }

    /// The slice in which all bytes of these conditions may change, if that is another.
    pub fn widened(&self, flow: &DataFlow) -> Option<Slice> {
        let mut bytes = bytes_among(flow, &reached(flow, self.conditions.clone(), |_| true));
        bytes.extend(&self.bytes);
        (bytes.len() > self.bytes.len() && bytes.len() <= MOST_BYTES)
            .then(|| Slice::of(flow, self.conditions[0], &bytes))
    }

    /// The slice that has only the branch's own condition, if that is another.
    pub fn without_facts(&self, flow: &DataFlow) -> Option<Slice> {
        let conditions = vec![self.conditions[0]];
        let labels = reached(flow, conditions.clone(), |_| true);
        (self.conditions.len() > 1).then(|| Slice { bytes: bytes_among(flow, &labels), conditions, labels })
    }
}
