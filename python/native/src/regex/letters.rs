//! The sets of characters in a regular expression.

use crate::cpython::*;
use serde::Deserialize;

/// `\d`, `\s` or `\w`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Digit,
    Space,
    Word,
}

impl Category {
    pub fn has(self, letter: u32, is_unicode: bool) -> bool {
        match (self, u8::try_from(letter)) {
            (Category::Digit, _) if is_unicode => _PyUnicode_IsDecimalDigit(letter) != 0,
            (Category::Space, _) if is_unicode => _PyUnicode_IsWhitespace(letter) != 0,
            (Category::Word, Ok(byte @ ..128)) => byte.is_ascii_alphanumeric() || byte == b'_',
            (Category::Word, _) => {
                is_unicode && _PyUnicode_IsAlpha(letter) | _PyUnicode_IsNumeric(letter) != 0
            }
            (Category::Digit, byte) => matches!(byte, Ok(b'0'..=b'9')),
            (Category::Space, byte) => matches!(byte, Ok(b' ' | b'\t'..=b'\r')),
        }
    }
}

/// A character in its lower case, and in its upper.
pub fn cases_of(letter: u32, is_unicode: bool) -> [u32; 2] {
    if is_unicode || letter < 128 {
        let upper = _PyUnicode_ToUppercase(letter);
        // `re` takes a character such as the long s for the lower case of its upper case.
        [_PyUnicode_ToLowercase(upper), upper]
    } else {
        [letter; 2]
    }
}

/// A set as the package describes it.
#[derive(Deserialize)]
struct Definition {
    /// The first and the last character of each range.
    ranges: Vec<(u32, u32)>,
    /// Each category, and whether the set has the characters that are in it or those that are not.
    categories: Vec<(Category, bool)>,
    is_negated: bool,
    ignores_case: bool,
    is_unicode: bool,
}

impl Definition {
    fn has(&self, letter: u32) -> bool {
        let is_listed =
            |letter: u32| self.ranges.iter().any(|&(first, last)| (first..=last).contains(&letter));
        let is_member = is_listed(letter)
            || self
                .categories
                .iter()
                .any(|&(category, is_in)| category.has(letter, self.is_unicode) == is_in)
            || (self.ignores_case && cases_of(letter, self.is_unicode).into_iter().any(is_listed));
        is_member != self.is_negated
    }
}

/// A set of characters.
#[derive(Deserialize)]
#[serde(from = "Definition")]
pub struct Letters {
    has_byte: Box<[bool; 256]>,
    definition: Definition,
}

impl From<Definition> for Letters {
    fn from(definition: Definition) -> Letters {
        Letters { has_byte: Box::new(std::array::from_fn(|byte| definition.has(byte as u32))), definition }
    }
}

impl Letters {
    #[inline]
    pub fn has(&self, letter: u32) -> bool {
        self.has_byte.get(letter as usize).copied().unwrap_or_else(|| self.definition.has(letter))
    }

    /// Whether it is `.` with `re.DOTALL`, of which `re` takes any number in one step.
    pub fn has_all(&self) -> bool {
        self.definition.is_negated
            && self.definition.ranges.is_empty()
            && self.definition.categories.is_empty()
    }
}
