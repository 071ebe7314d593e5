//! How near the operands of a comparison are, for a batch that finds the nearest at some sites.
//!
//! The engine fills the operand log with empty pairs for those sites, in the order of their keys. Each site has
//! `INTEGER_SLOTS` pairs of integers and one of strings. The runtime replaces a pair whenever it sees a nearer one.

use crate::channel::{IntegerOperands, StringOperands};
use crate::unit::traits;
use core::cmp::Ordering;

/// A site has a pair for each order of its operands: less, equal and greater.
pub const INTEGER_SLOTS: usize = 3;

impl IntegerOperands {
    /// Both operands as integers that are in the order of the numbers that they stand for.
    fn ordered(&self) -> [i128; 2] {
        let unused_bits = u64::BITS - u8::BITS * u32::from(self.length.clamp(1, 8));
        let number = |bits: u64| {
            if self.has(traits::DOUBLES) {
                let magnitude = i128::from(bits & (u64::MAX >> 1));
                if (bits as i64) < 0 { -magnitude } else { magnitude }
            } else if self.has(traits::SIGNED) {
                i128::from((bits << unused_bits) as i64 >> unused_bits)
            } else {
                i128::from(bits)
            }
        };
        [number(self.a), number(self.b)]
    }

    /// How the first operand compares with the second.
    pub fn order(&self) -> Ordering {
        let [a, b] = self.ordered();
        a.cmp(&b)
    }

    /// How far apart the operands are. For doubles, it is the number of doubles between them.
    pub fn gap(&self) -> u128 {
        let [a, b] = self.ordered();
        a.abs_diff(b)
    }
}

impl StringOperands {
    /// How far apart the operands are: zero if they are equal, and less the more bytes they have in common.
    pub fn gap(&self) -> u128 {
        if !self.differs() {
            return 0;
        }
        let [a, b] = self.sides();
        u128::MAX - a.iter().zip(b).filter(|(a, b)| a == b && **a != 0).count() as u128
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn pair(a: u64, b: u64, length: u8, traits: u32) -> IntegerOperands {
        IntegerOperands { a, b, length, traits: traits as u8, ..IntegerOperands::default() }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn operands_are_ordered_as_their_numbers_are(a: i16, b: i16, x in -1e9..1e9f64, y in -1e9..1e9f64) {
            let [low, high] = [a, b].map(|number| u64::from(number as u16));
            let signed = pair(low, high, 2, traits::SIGNED);
            prop_assert_eq!((signed.order(), signed.gap()), (a.cmp(&b), a.abs_diff(b).into()));
            prop_assert_eq!(pair(low, high, 2, 0).order(), low.cmp(&high));
            prop_assert_eq!(pair(x.to_bits(), y.to_bits(), 8, traits::DOUBLES).order(), x.total_cmp(&y));
        }
    }
}
