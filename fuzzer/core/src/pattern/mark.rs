//! The marks of a pattern: the symbols whose bytes are worked out in each expansion.

use super::encoding::Encoding;
use serde::{Deserialize, Serialize};

/// A symbol that is no literal byte.
///
/// A mark may depend on `n`, and on the counter `i`. Inside a unit that is the number of the round, counted from 0.
/// Outside one it is `n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// A counter, a count, an offset or a length.
    Number(Number),
    /// `i` more copies of the preceding byte. It is empty if no byte precedes it.
    Lengthen,
    /// One block for each bit that `n` has: the first where `i` has a zero, and the second where it has a one. If
    /// the two have the same multiply-and-add hash, so have all the keys that are made of them.
    Bits(Blocks),
    /// A checksum of the bytes between the `Start` and the `End` of its span.
    Checksum(Checksum),
    /// The start of the span with this number. It has no bytes.
    Start(u8),
    /// The end of the span with this number. It has no bytes.
    End(u8),
}

/// The number `per_round × i + per_total × n + constant`, plus a length if it has a span. Below zero it wraps in a
/// fixed width, and is zero in any other encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Number {
    /// How it is written.
    pub encoding: Encoding,
    /// The factor of `i`.
    pub per_round: i32,
    /// The factor of `n`.
    pub per_total: i32,
    /// What is added in every round.
    pub constant: i32,
    /// If this is set, the number of bytes from this mark to the span's `End` is added, or to the end of the input
    /// if it has none. Where a unit has the `End`, lengths and ends pair up as brackets do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span: Option<u8>,
}

impl Number {
    /// The counter `i`.
    pub const fn counter(encoding: Encoding) -> Number {
        Number { encoding, per_round: 1, per_total: 0, constant: 0, span: None }
    }

    /// The number of rounds that are left, `n - i`.
    pub const fn countdown(encoding: Encoding) -> Number {
        Number { per_round: -1, per_total: 1, ..Number::counter(encoding) }
    }

    /// The number of bytes from the mark to the end of a span.
    pub const fn length(encoding: Encoding, span: u8) -> Number {
        Number { per_round: 0, span: Some(span), ..Number::counter(encoding) }
    }

    /// The same number with a constant added.
    pub const fn plus(self, constant: i32) -> Number {
        Number { constant: self.constant.saturating_add(constant), ..self }
    }

    /// The same number, with `i` and `n` multiplied by a step.
    pub const fn times(self, step: i32) -> Number {
        Number {
            per_round: self.per_round.saturating_mul(step),
            per_total: self.per_total.saturating_mul(step),
            ..self
        }
    }

    /// Its value without any length, which may be negative.
    pub(super) fn at(self, counter: usize, rounds: usize) -> i128 {
        i128::from(self.per_round) * counter as i128
            + i128::from(self.per_total) * rounds as i128
            + i128::from(self.constant)
    }
}

/// Two strings of the same length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blocks {
    bytes: [[u8; Blocks::LONGEST]; 2],
    length: u8,
}

impl Blocks {
    /// The most bytes of a block.
    pub const LONGEST: usize = 7;

    /// Returns `None` unless both have the same length, from 1 to `LONGEST`.
    pub fn new(zero: &[u8], one: &[u8]) -> Option<Blocks> {
        if zero.len() != one.len() || !(1..=Blocks::LONGEST).contains(&zero.len()) {
            return None;
        }
        let padded = |block: &[u8]| std::array::from_fn(|at| block.get(at).copied().unwrap_or(0));
        Some(Blocks { bytes: [zero, one].map(padded), length: zero.len() as u8 })
    }

    /// The block for a zero, and the one for a one.
    pub fn both(&self) -> [&[u8]; 2] {
        self.bytes.each_ref().map(|block| &block[..self.length.into()])
    }
}

/// A checksum in a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checksum {
    /// How it is computed.
    pub algorithm: Algorithm,
    /// How many of its low bytes are written, from 1 to 4.
    pub width: u8,
    /// Whether the highest of those comes first.
    pub is_big_endian: bool,
    /// The span that it covers. Without that span's `Start` and `End`, it is zero.
    pub span: u8,
}

impl Checksum {
    /// How it is written.
    pub fn encoding(self) -> Encoding {
        if self.is_big_endian { Encoding::BigEndian(self.width) } else { Encoding::LittleEndian(self.width) }
    }
}

/// A way to compute a checksum of 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    /// The CRC of IEEE 802.3.
    Crc32,
    /// Castagnoli's CRC.
    Crc32c,
    /// Adler-32.
    Adler32,
    /// The sum of the bytes.
    Sum,
    /// Their exclusive-or.
    Xor,
    /// FNV-1a.
    Fnv1a,
    /// `hash × 31 + byte`, from 0.
    Times31,
    /// `hash × 33 + byte`, from 5381.
    Times33,
}

const ADLER_MODULUS: u32 = 65521;
const CRC32_TABLE: [u32; 256] = crc_table(0xedb8_8320);
const CRC32C_TABLE: [u32; 256] = crc_table(0x82f6_3b78);

/// What each byte adds to a reflected CRC.
const fn crc_table(polynomial: u32) -> [u32; 256] {
    let mut table = [0; 256];
    let mut step = 0;
    while step < 256 * 8 {
        let (byte, bit) = (step / 8, step % 8);
        let before = if bit == 0 { byte as u32 } else { table[byte] };
        table[byte] = (before >> 1) ^ ((before & 1) * polynomial);
        step += 1;
    }
    table
}

impl Algorithm {
    /// Every algorithm.
    pub const ALL: [Algorithm; 8] = {
        use Algorithm::*;
        [Crc32, Crc32c, Adler32, Sum, Xor, Fnv1a, Times31, Times33]
    };

    /// The checksum of no bytes.
    pub(super) fn of_nothing(self) -> u32 {
        match self {
            Algorithm::Adler32 => 1,
            Algorithm::Fnv1a => 0x811c_9dc5,
            Algorithm::Times33 => 5381,
            _ => 0,
        }
    }

    /// The checksum of some bytes and one more, from that of the former.
    #[inline]
    pub(super) fn add(self, sum: u32, byte: u8) -> u32 {
        let crc = |table: &[u32; 256]| !(table[usize::from(!sum as u8 ^ byte)] ^ !sum >> 8);
        let byte = u32::from(byte);
        match self {
            Algorithm::Crc32 => crc(&CRC32_TABLE),
            Algorithm::Crc32c => crc(&CRC32C_TABLE),
            Algorithm::Adler32 => {
                let low = ((sum & 0xffff) + byte) % ADLER_MODULUS;
                (((sum >> 16) + low) % ADLER_MODULUS) << 16 | low
            }
            Algorithm::Sum => sum.wrapping_add(byte),
            Algorithm::Xor => sum ^ byte,
            Algorithm::Fnv1a => (sum ^ byte).wrapping_mul(0x0100_0193),
            Algorithm::Times31 => sum.wrapping_mul(31).wrapping_add(byte),
            Algorithm::Times33 => sum.wrapping_mul(33).wrapping_add(byte),
        }
    }

    /// The checksum of some bytes.
    pub fn of<'a>(self, bytes: impl IntoIterator<Item = &'a u8>) -> u32 {
        bytes.into_iter().fold(self.of_nothing(), |sum, &byte| self.add(sum, byte))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_algorithm_gives_its_known_check_value() {
        let expected =
            [0xcbf4_3926, 0xe306_9283, 0x091e_01de, 477, 0x31, 0xbb86_b11c, 0x90b2_1035, 0x35cd_bb82];
        assert_eq!(Algorithm::ALL.map(|algorithm| algorithm.of(b"123456789")), expected);
    }
}
