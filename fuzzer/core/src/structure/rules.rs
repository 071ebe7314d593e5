//! The rules of a grammar, and summaries of the texts that they derive.

/// The number of steps of a rule that derives no finite text.
pub const ENDLESS: u64 = u64::MAX;

/// One element of an alternative of a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symbol {
    /// A terminal.
    Byte(u8),
    /// A non-terminal, as the index of its rule.
    Rule(u32),
    /// The marker that ends each alternative of the rule with this index.
    End(u32),
}

/// A summary of all the texts that a rule or an alternative can derive.
#[derive(Clone, Copy, PartialEq)]
pub struct Summary {
    /// The fewest steps of any derivation.
    pub min_steps: u64,
    /// The length of the shortest text.
    pub min_bytes: u64,
    /// The FIRST set: one bit for each byte that a text can start with.
    first: [u64; 4],
}

impl Summary {
    /// The summary of what derives no text at all.
    pub const NO_TEXT: Summary = Summary { min_steps: ENDLESS, min_bytes: ENDLESS, first: [0; 4] };
    /// The summary of an alternative that has no symbols.
    pub const EMPTY_ALTERNATIVE: Summary = Summary { min_steps: 1, min_bytes: 0, first: [0; 4] };

    pub fn of_byte(byte: u8) -> Summary {
        let mut first = [0; 4];
        first[usize::from(byte / 64)] = 1 << (byte % 64);
        Summary { min_steps: 0, min_bytes: 1, first }
    }

    /// Returns whether the empty text can be derived.
    pub fn may_be_empty(&self) -> bool {
        self.min_bytes == 0
    }

    /// Returns whether a text that starts with `byte` can be derived.
    pub fn may_start_with(&self, byte: u8) -> bool {
        self.first[usize::from(byte / 64)] >> (byte % 64) & 1 != 0
    }

    /// Returns the summary of a choice between `self` and `other`.
    pub fn or(self, other: Summary) -> Summary {
        Summary {
            min_steps: self.min_steps.min(other.min_steps),
            min_bytes: self.min_bytes.min(other.min_bytes),
            first: std::array::from_fn(|word| self.first[word] | other.first[word]),
        }
    }

    /// Returns the summary of `self` followed by `next`. Both must derive some text.
    pub fn followed_by(self, next: Summary) -> Summary {
        let add = |a: u64, b: u64| a.saturating_add(b).min(ENDLESS - 1);
        Summary {
            min_steps: add(self.min_steps, next.min_steps),
            min_bytes: add(self.min_bytes, next.min_bytes),
            first: if self.may_be_empty() { self.or(next).first } else { self.first },
        }
    }
}

/// One right-hand side of a rule.
pub struct Alternative {
    /// The index of its first symbol in the grammar's list of symbols.
    pub start: u32,
    /// The index there of the marker after its last symbol.
    pub end: u32,
    /// What the alternative can derive.
    pub summary: Summary,
}

/// A non-terminal, with all its right-hand sides.
pub struct Rule {
    /// The right-hand sides, in the order of the grammar's file.
    pub alternatives: Vec<Alternative>,
    /// What any of the alternatives can derive.
    pub summary: Summary,
    /// The index of the alternative with the shortest derivation.
    pub simplest: usize,
    /// Whether any alternative uses another rule.
    pub uses_rules: bool,
}
