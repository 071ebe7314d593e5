//! The ways in which an input may spell a number.

use serde::{Deserialize, Serialize};
use std::fmt;

/// The base of the numbers that [`Encoding::Letters`] writes.
const LETTERS: u64 = 26;
/// Each byte of a varint has seven bits of the number, and this bit if another byte follows.
const MORE: u8 = 0x80;
const VARINT_BASE: u64 = 128;

/// How a number is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Encoding {
    /// In decimal digits.
    Decimal,
    /// In hex digits, with letters in lower case.
    Hex,
    /// In base 26 with letters for digits: `a` to `z`, then `ba`, `bb` and so on.
    Letters,
    /// In so many bytes, from 1 to 8, the highest first. A number that is too large wraps.
    BigEndian(u8),
    /// The same with the lowest byte first.
    LittleEndian(u8),
    /// As a varint with the lowest bits first.
    Leb128,
    /// As a varint with the highest bits first.
    Vlq,
    /// As a length of ASN.1: one byte below 128, or else a byte with the count of the big-endian bytes that follow.
    Ber,
}

use Encoding::*;

impl Encoding {
    /// Every encoding.
    pub fn all() -> impl Iterator<Item = Encoding> {
        let fixed = (1..=8).flat_map(|bytes| [BigEndian(bytes), LittleEndian(bytes)]);
        [Decimal, Hex, Letters, Leb128, Vlq, Ber].into_iter().chain(fixed)
    }

    /// The number of bytes, if it is the same for every value.
    pub fn fixed_width(self) -> Option<usize> {
        if let BigEndian(bytes) | LittleEndian(bytes) = self { Some(bytes.into()) } else { None }
    }

    /// Whether it writes printable text.
    pub fn is_text(self) -> bool {
        matches!(self, Decimal | Hex | Letters)
    }

    fn base(self) -> u64 {
        match self {
            Decimal => 10,
            Hex => 16,
            Letters => LETTERS,
            Leb128 | Vlq => VARINT_BASE,
            BigEndian(_) | LittleEndian(_) | Ber => 256,
        }
    }

    /// The values at which an encoding with no fixed width takes one more byte, in order.
    pub(super) fn widens_at(self) -> impl Iterator<Item = u64> {
        let base = self.base();
        let long_form = if self == Ber { Some(VARINT_BASE) } else { None };
        long_form.into_iter().chain(std::iter::successors(Some(base), move |power| power.checked_mul(base)))
    }

    /// Appends the bytes of a value, the last one first.
    pub(super) fn write_reversed(self, value: u64, out: &mut Vec<u8>) {
        let start = out.len();
        // The lowest digit comes first.
        let mut digits = |base: u64, spell: fn(u8) -> u8| {
            let rests = std::iter::successors(Some(value), |rest| (*rest >= base).then(|| rest / base));
            out.extend(rests.map(|rest| spell((rest % base) as u8)));
        };
        match self {
            Decimal | Hex => digits(self.base(), |digit| b"0123456789abcdef"[usize::from(digit)]),
            Letters => digits(LETTERS, |digit| b'a' + digit),
            BigEndian(bytes) => out.extend(&value.to_le_bytes()[..bytes.into()]),
            LittleEndian(bytes) => out.extend(value.to_le_bytes()[..bytes.into()].iter().rev()),
            Leb128 | Vlq => {
                digits(VARINT_BASE, |digit| digit | MORE);
                if self == Leb128 {
                    out[start..].reverse();
                }
                out[start] &= !MORE;
            }
            Ber => {
                digits(self.base(), |digit| digit);
                if value >= VARINT_BASE {
                    out.push(MORE | (out.len() - start) as u8);
                }
            }
        }
    }

    /// The bytes of a value.
    pub fn bytes_of(self, value: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_reversed(value, &mut bytes);
        bytes.reverse();
        bytes
    }

    /// The number that some bytes start with, and how many of them it takes. It is `None` unless they are just
    /// what this encoding writes for that number.
    pub(super) fn read(self, bytes: &[u8]) -> Option<(u64, usize)> {
        let digits = |is_digit: fn(&u8) -> bool| bytes.iter().take_while(|byte| is_digit(byte)).count();
        let width = match self {
            Decimal => digits(u8::is_ascii_digit),
            Hex => digits(u8::is_ascii_hexdigit),
            Letters => digits(u8::is_ascii_lowercase),
            BigEndian(width) | LittleEndian(width) => width.into(),
            Leb128 | Vlq => 1 + digits(|byte| byte & MORE != 0),
            Ber => 1 + usize::from(bytes.first()?.saturating_sub(MORE)),
        };
        let spelled = bytes.get(..width)?;
        let digit = |byte: &u8| match self {
            Decimal | Hex => char::from(*byte).to_digit(16).unwrap_or(0).into(),
            Letters => u64::from(byte - b'a'),
            _ => u64::from(*byte) % self.base(),
        };
        let add = |value: u64, digit: u64| value.checked_mul(self.base())?.checked_add(digit);
        let mut digits = spelled.iter().skip(usize::from(self == Ber && width > 1)).map(digit);
        let value = match self {
            LittleEndian(_) | Leb128 => digits.rev().try_fold(0, add)?,
            _ => digits.try_fold(0, add)?,
        };
        (self.bytes_of(value) == spelled).then_some((value, width))
    }
}

/// Its name, in a pattern's notation and in JSON.
impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            BigEndian(bytes) => write!(f, "be{}", 8 * bytes),
            LittleEndian(bytes) => write!(f, "le{}", 8 * bytes),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

impl From<Encoding> for String {
    fn from(encoding: Encoding) -> String {
        encoding.to_string()
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(name: String) -> Result<Encoding, String> {
        Encoding::all()
            .find(|it| it.to_string() == name)
            .ok_or(format!("{name:?} is no encoding of a number"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn each_encoding_spells_300_as_its_definition_does() {
        let spelled = [Decimal, Hex, Letters, BigEndian(3), LittleEndian(4), BigEndian(1), Leb128, Vlq, Ber];
        let expected: [&[u8]; 9] = [
            b"300",
            b"12c",
            b"lo",
            b"\0\x01\x2c",
            b"\x2c\x01\0\0",
            b"\x2c",
            b"\xac\x02",
            b"\x82\x2c",
            b"\x82\x01\x2c",
        ];
        assert_eq!(spelled.map(|encoding| encoding.bytes_of(300)), expected);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_is_written_is_read_back(bits in any::<u64>(), shift in 0..64u32) {
            for encoding in Encoding::all() {
                let value = bits >> shift >> encoding.fixed_width().map_or(0, |bytes| 64 - 8 * bytes);
                let bytes = encoding.bytes_of(value);
                prop_assert_eq!(encoding.read(&[&bytes[..], b" "].concat()), Some((value, bytes.len())));
                let widened = encoding.widens_at().take_while(|&least| least <= value).count();
                prop_assert_eq!(bytes.len(), encoding.fixed_width().unwrap_or(1 + widened));
            }
        }

        #[test]
        fn any_bytes_can_be_read(bytes in proptest::collection::vec(any::<u8>(), 0..12)) {
            for encoding in Encoding::all() {
                prop_assert!(encoding.read(&bytes).is_none_or(|(value, width)| encoding.bytes_of(value) == bytes[..width]));
            }
        }
    }
}
