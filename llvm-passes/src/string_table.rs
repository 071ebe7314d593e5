//! The names of files and functions in one of a unit's tables.

use crate::shim::Frame;
use std::collections::HashMap;
use wayfuzz_protocol::unit::Row;

/// A list of names, each stored once.
#[derive(Default)]
pub struct StringTable {
    pub strings: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl StringTable {
    /// Returns the index of a string, which is added if it is new.
    fn number(&mut self, text: String) -> u32 {
        *self.numbers.entry(text).or_insert_with_key(|text| {
            self.strings.push(text.clone());
            self.strings.len() as u32 - 1
        })
    }

    pub fn row(&mut self, frame: Frame) -> Row {
        Row { file: self.number(frame.file), line: frame.line, function: self.number(frame.function) }
    }
}
