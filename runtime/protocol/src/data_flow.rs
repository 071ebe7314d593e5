//! The data flow of one traced run: how its values derive from the input's bytes, and which conditions they met.

use core::sync::atomic::AtomicU32;

/// The most nodes of a run. The rest of it is not traced.
pub const MAX_NODES: usize = 1 << 18;
/// The room for the entries of all tables that a run looks into.
pub const MAX_TABLE_ENTRIES: usize = 1 << 16;

/// What a traced run leaves in the channel.
#[repr(C)]
pub struct FlowLog {
    pub node_count: AtomicU32,
    pub entry_count: AtomicU32,
    /// A node comes after its operands. The first is unused, so that the label zero can mean "not from the input".
    pub nodes: [Node; MAX_NODES],
    pub entries: [u64; MAX_TABLE_ENTRIES],
}

/// One value of a run, or one condition. Its index is its label.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Node {
    /// The number of an [`Operation`].
    pub kind: u16,
    /// The width of the value, from 1 to 64.
    pub bits: u16,
    /// The labels of its operands, and then the numbers that its operation names.
    pub operands: [u32; 3],
    /// What it was in this run.
    pub value: u64,
}

/// What a node does. Arithmetic is that of bit vectors, and a comparison gives one bit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    /// The byte of the input at the offset `operands[0]`.
    Input,
    /// A value that does not derive from the input.
    Constant,
    Add,
    Subtract,
    Multiply,
    Divide,
    SignedDivide,
    Remainder,
    SignedRemainder,
    ShiftLeft,
    ShiftRight,
    SignedShiftRight,
    And,
    Or,
    Xor,
    Equal,
    Below,
    SignedBelow,
    ZeroExtend,
    SignExtend,
    /// The bits of its operand from the one with the number `operands[1]`.
    Extract,
    /// The first operand as the high bits, and the second as the low ones.
    Join,
    /// The second operand if the first is 1, and else the third.
    Select,
    /// The entry that its operand chooses from the `operands[2]` that start at `operands[1]`.
    LookUp,
    /// The run's path depends on its operand being 1.
    Fact,
    /// If its operand were 1, the run would take the edge with the key `operands[1]`, which no kept input takes.
    Untaken,
}

impl Operation {
    /// The operation with a number.
    pub fn numbered(kind: u16) -> Option<Operation> {
        use Operation::*;
        #[rustfmt::skip]
        const ALL: [Operation; Untaken as usize + 1] = [
            Input, Constant, Add, Subtract, Multiply, Divide, SignedDivide, Remainder, SignedRemainder, ShiftLeft,
            ShiftRight, SignedShiftRight, And, Or, Xor, Equal, Below, SignedBelow, ZeroExtend, SignExtend, Extract,
            Join, Select, LookUp, Fact, Untaken,
        ];
        ALL.get(usize::from(kind)).copied()
    }

    /// How many of a node's `operands` are labels.
    pub fn arity(self) -> usize {
        use Operation::*;
        match self {
            Input | Constant => 0,
            ZeroExtend | SignExtend | Extract | LookUp | Fact | Untaken => 1,
            Select => 3,
            _ => 2,
        }
    }
}

impl Node {
    /// What it does.
    pub fn operation(&self) -> Operation {
        Operation::numbered(self.kind).unwrap_or(Operation::Constant)
    }

    /// The labels of its operands.
    pub fn labels(&self) -> &[u32] {
        &self.operands[..self.operation().arity()]
    }
}
