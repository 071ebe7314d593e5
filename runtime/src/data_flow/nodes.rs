//! Adds nodes to the channel's log of data flow. Equal nodes get one label, so a loop that repeats its work adds none.

use crate::channel::channel;
use crate::shared::{Shared, field};
use alloc::{collections::BTreeMap, vec, vec::Vec};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::data_flow::{FlowLog, MAX_NODES, Node, Operation, Operation::*};

/// The index of a node, or zero for a value that does not derive from the input.
pub type Label = u32;

const RECENT_BITS: u32 = 14;

pub struct Nodes {
    log: &'static Shared<FlowLog>,
    count: u32,
    /// The last label that had each hash.
    recent: Vec<Label>,
    /// Where the entries start of each table that has been added, by its address and shape.
    tables: BTreeMap<[u64; 3], (u32, u32)>,
    /// How often the run has passed each edge by.
    pub passes: BTreeMap<u32, u32>,
}

pub fn mask(bits: u32) -> u64 {
    u64::MAX >> (u64::BITS - bits.clamp(1, u64::BITS))
}

fn signed(value: u64, bits: u32) -> i64 {
    let unused = u64::BITS - bits.clamp(1, u64::BITS);
    (value << unused) as i64 >> unused
}

impl Nodes {
    pub fn new() -> Nodes {
        let log = field!(channel(), data_flow);
        field!(log, node_count).atomic().store(1, Relaxed);
        field!(log, entry_count).atomic().store(0, Relaxed);
        Nodes {
            log,
            count: 1,
            recent: vec![0; 1 << RECENT_BITS],
            tables: BTreeMap::new(),
            passes: BTreeMap::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.count as usize == MAX_NODES
    }

    /// A function that was entered in an earlier run may have a label from then, which stands for nothing.
    pub fn get(&self, label: Label) -> Node {
        let nodes = field!(self.log, nodes).elements();
        if (1..self.count).contains(&label) { nodes[label as usize].get() } else { Node::default() }
    }

    pub fn bits(&self, label: Label) -> u32 {
        self.get(label).bits.into()
    }

    /// Returns zero if the log is full, or an operand is missing.
    pub fn add(&mut self, operation: Operation, bits: u32, operands: [u32; 3], value: u64) -> Label {
        let node = Node { kind: operation as u16, bits: bits as u16, operands, value: value & mask(bits) };
        if self.is_full() || node.labels().iter().any(|label| !(1..self.count).contains(label)) {
            return 0;
        }
        let words =
            operands.map(u64::from).into_iter().chain([node.value, u64::from(node.kind << 8 | node.bits)]);
        let hash =
            words.fold(0u64, |hash, word| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let slot = (hash >> (u64::BITS - RECENT_BITS)) as usize;
        if self.get(self.recent[slot]) != node {
            field!(self.log, nodes).elements()[self.count as usize].set(node);
            self.recent[slot] = self.count;
            self.count += 1;
            field!(self.log, node_count).atomic().store(self.count, Relaxed);
        }
        self.recent[slot]
    }

    /// The label, or that of a constant if it is zero.
    pub fn or_constant(&mut self, label: Label, bits: u32, value: u64) -> Label {
        if label == 0 { self.add(Constant, bits, [0; 3], value) } else { label }
    }

    /// Adds an operation on two values of one width.
    pub fn binary(&mut self, operation: Operation, a: Label, b: Label) -> Label {
        let bits = self.bits(a);
        let (x, y) = (self.get(a).value, self.get(b).value);
        let (signed_x, signed_y, shift) = (signed(x, bits), signed(y, bits), y.min(64) as u32);
        let value = match operation {
            Add => x.wrapping_add(y),
            Subtract => x.wrapping_sub(y),
            Multiply => x.wrapping_mul(y),
            Divide => x.checked_div(y).unwrap_or(0),
            SignedDivide => signed_x.checked_div(signed_y).unwrap_or(0) as u64,
            Remainder => x.checked_rem(y).unwrap_or(0),
            SignedRemainder => signed_x.checked_rem(signed_y).unwrap_or(0) as u64,
            ShiftLeft => x.unbounded_shl(shift),
            ShiftRight => x.unbounded_shr(shift),
            SignedShiftRight => signed_x.unbounded_shr(shift) as u64,
            And => x & y,
            Or => x | y,
            Xor => x ^ y,
            Equal => (x == y).into(),
            Below => (x < y).into(),
            _ => (signed_x < signed_y).into(),
        };
        let bits = if matches!(operation, Equal | Below | SignedBelow) { 1 } else { bits };
        self.add(operation, bits, [a, b, 0], value)
    }

    /// The same with a constant as the second value.
    pub fn with_constant(&mut self, operation: Operation, mut a: Label, mut number: u64) -> Label {
        // A pointer that steps through a buffer would otherwise make a chain as long as that.
        let node = self.get(a);
        if operation == Add && node.operation() == Add && self.get(node.operands[1]).operation() == Constant {
            (a, number) = (node.operands[0], number.wrapping_add(self.get(node.operands[1]).value));
        }
        if a == 0 || (number == 0 && matches!(operation, Add | Or | Xor | ShiftLeft | ShiftRight)) {
            return a;
        }
        let b = self.or_constant(0, self.bits(a), number);
        self.binary(operation, a, b)
    }

    pub fn not(&mut self, condition: Label) -> Label {
        self.with_constant(Xor, condition, 1)
    }

    pub fn select(&mut self, condition: Label, a: Label, b: Label) -> Label {
        let chosen = self.get(if self.get(condition).value != 0 { a } else { b });
        self.add(Select, chosen.bits.into(), [condition, a, b], chosen.value)
    }

    pub fn extract(&mut self, label: Label, low: u32, bits: u32) -> Label {
        let node = self.get(label);
        let is_within_operand =
            matches!(node.operation(), ZeroExtend | SignExtend) && low + bits <= self.bits(node.operands[0]);
        match () {
            () if low + bits > node.bits.into() => 0,
            () if bits == node.bits.into() => label,
            () if is_within_operand => self.extract(node.operands[0], low, bits),
            () => self.add(Extract, bits, [label, low, 0], node.value >> low),
        }
    }

    pub fn join(&mut self, high: Label, low: Label) -> Label {
        let value = self.get(high).value.unbounded_shl(self.bits(low)) | self.get(low).value;
        self.add(Join, self.bits(high) + self.bits(low), [high, low, 0], value)
    }

    pub fn resize(&mut self, label: Label, bits: u32, is_signed: bool) -> Label {
        let node = self.get(label);
        match (bits <= node.bits.into(), is_signed) {
            (true, _) => self.extract(label, 0, bits),
            (false, true) => {
                self.add(SignExtend, bits, [label, 0, 0], signed(node.value, node.bits.into()) as u64)
            }
            (false, false) => self.add(ZeroExtend, bits, [label, 0, 0], node.value),
        }
    }

    /// Notes that the path depends on a condition having the value that it has.
    pub fn add_fact(&mut self, condition: Label) {
        let holds = if self.get(condition).value == 0 { self.not(condition) } else { condition };
        self.add(Fact, 1, [holds, 0, 0], 1);
    }

    /// Adds a look-up in the table that `shape` identifies. `read` is asked for its entries if it is new, or has changed.
    pub fn look_up(
        &mut self,
        shape: [u64; 3],
        index: Label,
        bits: u32,
        value: u64,
        read: impl FnOnce() -> Vec<u64>,
    ) -> Label {
        let (room, used) = (field!(self.log, entries).elements(), field!(self.log, entry_count).atomic());
        let at = self.get(index).value;
        let has_value = |&(first, count): &(u32, u32)| {
            at < count.into() && room[first as usize + at as usize].get() == value
        };
        let table = self.tables.get(&shape).copied().filter(has_value).or_else(|| {
            let (first, entries) = (used.load(Relaxed), read());
            let free = room.get(first as usize..)?.get(..entries.len())?;
            free.iter().zip(&entries).for_each(|(slot, &entry)| slot.set(entry));
            used.store(first + entries.len() as u32, Relaxed);
            Some((first, entries.len() as u32)).filter(has_value)
        });
        let Some((first, count)) = table else { return 0 };
        self.tables.insert(shape, (first, count));
        if u64::from(count) <= mask(self.bits(index)) {
            let is_inside = self.with_constant(Below, index, count.into());
            self.add_fact(is_inside);
        }
        self.add(LookUp, bits, [index, first, count], value)
    }
}
