//! How the values of one run derive from its input.

pub use wayfuzz_protocol::data_flow::{Node, Operation};

/// The data flow of one run: a node for each value that derives from the input, and for each condition on such a value.
#[derive(Clone, Debug, Default)]
pub struct DataFlow {
    nodes: Vec<Node>,
    entries: Vec<u64>,
}

impl DataFlow {
    /// Takes what a target has logged. That may have written over its log, so the nodes end before the first that is unsound.
    #[doc(hidden)]
    pub fn new(mut nodes: Vec<Node>, entries: Vec<u64>) -> DataFlow {
        if let Some(unused) = nodes.first_mut() {
            *unused = Node { kind: Operation::Constant as u16, bits: 1, ..Node::default() };
        }
        let is_sound = |(label, node): (usize, &Node)| {
            let [_, first, count] = node.operands.map(|number| number as usize);
            Operation::numbered(node.kind).is_some()
                && (1..=64).contains(&node.bits)
                && node.labels().iter().all(|&operand| (operand as usize) < label)
                && (node.operation() != Operation::LookUp || (count > 0 && first + count <= entries.len()))
        };
        nodes.truncate(nodes.iter().enumerate().take_while(|&it| is_sound(it)).count());
        DataFlow { nodes, entries }
    }

    /// The nodes in the order of the run. A node's operands are indexes of earlier ones.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The table of a node whose operation is `LookUp`. It is empty for any other.
    pub fn table(&self, node: &Node) -> &[u64] {
        let [_, first, count] = node.operands.map(|number| number as usize);
        if node.operation() == Operation::LookUp { &self.entries[first..][..count] } else { &[] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Random;

    #[test]
    fn whatever_a_target_logs_can_be_followed() {
        let random = &mut Random::new(1);
        let mut kept = 0;
        for _ in 0..2000 {
            let mut node = || Node {
                kind: random.below(28) as u16,
                bits: random.below(66) as u16,
                operands: [(); 3].map(|()| random.below(3) as u32),
                value: random.bits(),
            };
            let flow = DataFlow::new(Vec::from_iter((0..8).map(|_| node())), vec![7; 3]);
            kept += flow.nodes().len();
            for (label, node) in flow.nodes().iter().enumerate() {
                assert!(node.labels().iter().all(|&operand| (operand as usize) < label));
                assert_eq!(flow.table(node).is_empty(), node.operation() != Operation::LookUp);
            }
        }
        assert!((2500..16_000).contains(&kept), "{kept}");
    }
}
