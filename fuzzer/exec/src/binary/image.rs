//! The code and the constants of an x86-64 ELF file, by their addresses.

use crate::elf::Functions;
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionKind,
};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The fewest characters of a string that mutators get, and the most.
const SHORTEST_STRING: usize = 2;
const LONGEST_STRING: usize = 4096;

#[derive(Default)]
pub struct Image<'a> {
    /// The section `.text`, and its address.
    pub code: &'a [u8],
    pub code_start: u64,
    pub entry: u64,
    pub functions: Functions,
    /// Whether it is loaded at a fixed address, so that its instructions may have addresses as plain numbers.
    pub is_fixed: bool,
    /// The sections that have contents, each with its address.
    pub sections: Vec<(u64, &'a [u8])>,
    /// The address in the file that the loader stores at each of these places.
    pub pointers: FxHashMap<u64, u64>,
    /// The name of the function whose address it stores at each of these.
    pub imports: FxHashMap<u64, &'a str>,
    /// The C strings among its constants.
    pub strings: Vec<&'a [u8]>,
}

impl<'a> Image<'a> {
    /// Returns `None` if the file has no section of code.
    pub fn of(file: &object::File<'a>) -> Option<Image<'a>> {
        let text = file.section_by_name(".text")?;
        let loaded = file.sections().filter(|section| section.address() != 0);
        let mut image = Image {
            code: text.data().ok().filter(|code| u32::try_from(code.len()).is_ok())?,
            code_start: text.address(),
            entry: file.entry(),
            functions: Functions::of(file),
            is_fixed: file.kind() == ObjectKind::Executable,
            sections: loaded.filter_map(|section| Some((section.address(), section.data().ok()?))).collect(),
            ..Image::default()
        };
        let symbols = file.dynamic_symbol_table();
        for (place, relocation) in file.dynamic_relocations().into_iter().flatten() {
            match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    let name =
                        symbols.as_ref().and_then(|table| table.symbol_by_index(index).ok()?.name().ok());
                    image.imports.extend(name.map(|name| (place, name)));
                }
                _ => _ = image.pointers.insert(place, relocation.addend() as u64),
            }
        }
        let is_constants = |section: &object::Section| {
            matches!(section.kind(), SectionKind::ReadOnlyData | SectionKind::ReadOnlyString)
                && section.name().is_ok_and(|name| name.starts_with(".rodata"))
        };
        let constants = file.sections().filter(is_constants).filter_map(|section| section.data().ok());
        image.strings = constants.flat_map(strings_in).collect();
        Some(image)
    }

    pub fn code_range(&self) -> Range<u64> {
        self.code_start..self.code_start.saturating_add(self.code.len() as u64)
    }

    /// The bytes from an address to the end of its section.
    pub fn bytes_at(&self, address: u64) -> &'a [u8] {
        let in_section = |&(start, bytes): &(u64, &'a [u8])| {
            bytes.get(address.checked_sub(start)? as usize..).filter(|rest| !rest.is_empty())
        };
        self.sections.iter().find_map(in_section).unwrap_or_default()
    }

    /// The address that is stored at a place, once the file is loaded.
    pub fn pointer_at(&self, place: u64) -> Option<u64> {
        let stored = || self.bytes_at(place).first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        self.pointers.get(&place).copied().or_else(stored)
    }

    /// The offset in the code of an address that is in it.
    pub fn offset_of(&self, address: u64) -> u32 {
        (address - self.code_start) as u32
    }

    pub fn code_byte(&self, address: u64) -> u8 {
        self.code[self.offset_of(address) as usize]
    }
}

/// The text before each zero byte.
fn strings_in(section: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_text = |byte: &u8| matches!(byte, b'\t' | b'\n' | b'\r' | b' '..=b'~');
    let pieces = section.split(|&byte| byte == 0).filter(move |piece| piece.iter().all(is_text));
    pieces.filter(|text| (SHORTEST_STRING..=LONGEST_STRING).contains(&text.len()))
}
