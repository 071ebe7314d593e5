//! Chooses the probes of edges: one for each basic block, and one for each conditional jump to a block that has
//! another way in. The block's own probe could not tell those two ways apart.

use super::flow::Function;
use super::image::Image;
use iced_x86::{FlowControl, Instruction};
use rustc_hash::{FxHashMap, FxHashSet};
use wayfuzz_protocol::probes::{BREAKPOINT, EdgeProbe};

/// The opcodes that always fault in a 64-bit program: invalid ones, and then those for ports and interrupts.
const FAULTING_OPCODES: [u8; 32] = [
    0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f, 0x27, 0x2f, 0x37, 0x3f, 0x60, 0x61, 0xce, 0xd4, 0x9a, 0xea,
    0x6c, 0x6d, 0x6e, 0x6f, 0xe4, 0xe5, 0xe6, 0xe7, 0xec, 0xed, 0xee, 0xef, 0xf4, 0xfa, 0xfb,
];

/// An edge, by the instruction whose line names it.
pub struct Edge {
    pub address: u64,
    /// For a jump, its instruction. A block has none.
    jump: Option<Instruction>,
}

/// The edges of a module, and the bytes that a jump can be led to.
pub struct Edges {
    /// The edges of each function. The first is its entry.
    functions: Vec<Vec<Edge>>,
    /// For each byte of code, whether it faults, never starts an instruction, and is changed by no probe.
    is_free_trap: Vec<bool>,
}

impl Edges {
    pub fn new(image: &Image) -> Edges {
        Edges { functions: Vec::new(), is_free_trap: vec![false; image.code.len()] }
    }

    pub fn add(&mut self, function: &Function, image: &Image) {
        let mut ways_in = FxHashMap::<u64, u32>::default();
        let mut blocks = FxHashSet::default();
        for &address in function.cases.iter().chain([&function.start]) {
            *ways_in.entry(address).or_default() += 1;
            blocks.insert(address);
        }
        for instruction in &function.instructions {
            let flow = instruction.flow_control();
            if matches!(flow, FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) {
                *ways_in.entry(instruction.near_branch_target()).or_default() += 1;
                blocks.insert(instruction.near_branch_target());
            }
            if !matches!(
                flow,
                FlowControl::UnconditionalBranch | FlowControl::IndirectBranch | FlowControl::Return
            ) {
                *ways_in.entry(instruction.next_ip()).or_default() += 1;
            }
            if flow == FlowControl::ConditionalBranch {
                blocks.insert(instruction.next_ip());
            } else {
                for address in instruction.ip() + 1..instruction.next_ip() {
                    self.is_free_trap[image.offset_of(address) as usize] =
                        FAULTING_OPCODES.contains(&image.code_byte(address));
                }
            }
        }
        let mut edges = Vec::new();
        for instruction in &function.instructions {
            let address = instruction.ip();
            if blocks.contains(&address) {
                edges.push(Edge { address, jump: None });
            }
            if instruction.is_jcc_short_or_near() && ways_in[&instruction.near_branch_target()] > 1 {
                edges.push(Edge { address, jump: Some(*instruction) });
            }
        }
        if !edges.is_empty() {
            self.functions.push(edges);
        }
    }

    /// The probes of each function, with the addresses that name them. A jump with no trap in reach gets none.
    pub fn into_probes(mut self, image: &Image) -> Vec<Vec<(u64, EdgeProbe)>> {
        let functions = std::mem::take(&mut self.functions);
        let mut probe = |edge: &Edge| {
            let at = image.offset_of(edge.address);
            let of_block = EdgeProbe {
                at,
                original: image.code_byte(edge.address),
                armed: BREAKPOINT,
                trap: at,
                resume: at,
            };
            Some((edge.address, edge.jump.map_or(Some(of_block), |jump| self.lead_astray(&jump, image))?))
        };
        functions.iter().map(|edges| edges.iter().filter_map(&mut probe).collect()).collect()
    }

    /// Only the lowest byte of the jump's distance is changed, which another thread sees whole or not at all.
    fn lead_astray(&mut self, jump: &Instruction, image: &Image) -> Option<EdgeProbe> {
        let target = Some(jump.near_branch_target()).filter(|target| image.code_range().contains(target))?;
        let is_short = jump.is_jcc_short();
        let at = jump.next_ip() - if is_short { 1 } else { size_of::<i32>() as u64 };
        let original = image.code_byte(at);
        let value = |byte: u8| if is_short { i64::from(byte as i8) } else { i64::from(byte) };
        let resume = image.offset_of(target);
        (0..=u8::MAX).find_map(|armed| {
            let trap = u32::try_from(i64::from(resume) - value(original) + value(armed)).ok()?;
            let is_free = std::mem::take(self.is_free_trap.get_mut(trap as usize)?);
            is_free.then_some(EdgeProbe { at: image.offset_of(at), original, armed, trap, resume })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::flow::for_each_function;
    use super::super::flow::tests::image_of;
    use super::*;
    use proptest::prelude::*;

    fn probes_of(code: &[u8]) -> Vec<EdgeProbe> {
        let image = image_of(code);
        let mut edges = Edges::new(&image);
        for_each_function(&image, |function| edges.add(&function, &image));
        edges.into_probes(&image).into_iter().flatten().map(|(_, probe)| probe).collect()
    }

    #[test]
    fn a_jump_past_a_block_is_led_into_another_instruction() {
        // je +3; mov rdi, rbp, whose last byte is `out`; ret
        let probes = probes_of(b"\x74\x03\x48\x89\xef\xc3");
        assert_eq!(Vec::from_iter(probes.iter().map(|probe| probe.trap)), [0, 4, 2, 5]);
        assert_eq!(probes[1], EdgeProbe { at: 1, original: 3, armed: 2, trap: 4, resume: 5 });
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn no_two_probes_share_a_trap_or_change_one(parts in proptest::collection::vec((0..6u8, any::<bool>()), 1..40)) {
            let instruction = |&(skipped, jumps): &(u8, bool)| if jumps { [0x2e, 0x74, 3 * skipped] } else { [0x48, 0x89, 0xef] };
            let probes = probes_of(&[Vec::from_iter(parts.iter().flat_map(instruction)), vec![0x90; 20]].concat());
            prop_assert!(!probes.is_empty());
            for (index, probe) in probes.iter().enumerate() {
                prop_assert!(probes[..index].iter().all(|other| other.at != probe.at && other.trap != probe.trap));
                prop_assert!(probe.trap == probe.at || probes.iter().all(|other| other.at != probe.trap));
            }
        }
    }
}
