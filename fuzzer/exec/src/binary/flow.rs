//! Finds the instructions of each function by following its jumps.
//!
//! A probe in data would change what the program does. So a byte counts as code only if control is seen to reach it,
//! and a function that gives any reason for doubt is left out whole.

use super::image::Image;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A call may never return. What follows it is taken for data if an instruction names an address this near.
const DATA_REACH: u64 = 64;
/// The most instructions of the program's entry, which passes `main` on to libc.
const ENTRY_INSTRUCTIONS: usize = 24;

/// A function's instructions, as far as they are certain.
pub struct Function {
    pub start: u64,
    /// They are in the order of their addresses.
    pub instructions: Vec<Instruction>,
    /// The targets of its jump tables.
    pub cases: BTreeSet<u64>,
}

/// What decoding all the code in a line shows. It takes any data for instructions, so it only ever gives reasons for doubt.
struct Survey {
    /// For each byte of code, whether an instruction starts there.
    starts: Vec<bool>,
    /// Every address that an instruction names as data, and those among them that it reads or writes.
    named: BTreeSet<u64>,
    accessed: BTreeSet<u64>,
}

/// Calls `each` with every function that has no doubt about it.
pub fn for_each_function(image: &Image, mut each: impl FnMut(Function)) {
    let survey = Survey::of(image);
    let code = image.code_range();
    let mut extents: BTreeMap<u64, u64> =
        image.functions.0.range(code.clone()).map(|(&start, &end)| (start, end.min(code.end))).collect();
    let mut waiting = Vec::from_iter(extents.iter().map(|(&start, &end)| start..end).rev());
    let mut called = entry_points(image);
    // The code that has been followed so far, of functions whose ends are not known.
    let mut followed = Vec::from_iter(std::iter::repeat_n(false, image.code.len()));
    loop {
        // Without a table for unwinding, a function is known by a call of it, and ends before the next known one.
        for start in called.drain(..).filter(|start| code.contains(start)) {
            if image.functions.start_of(start).is_none() && !extents.contains_key(&start) {
                let end =
                    image.functions.0.range(start..).next().map_or(code.end, |(&next, _)| next.min(code.end));
                extents.insert(start, end);
                waiting.push(start..end);
            }
        }
        let Some(extent) = waiting.pop() else { return };
        let Some(mut function) = Walk::new(image, &survey, extent).run(&mut called) else { continue };
        // Two functions may share code, which then has its probes in the first.
        function.instructions.retain(|instruction| {
            let bytes = &mut followed[image.offset_of(instruction.ip()) as usize..][..instruction.len()];
            let is_new = !bytes.contains(&true);
            bytes.fill(true);
            is_new
        });
        each(function);
    }
}

/// The program's entry, and the address that this passes to its first call.
fn entry_points(image: &Image) -> Vec<u64> {
    let first =
        Decoder::with_ip(64, image.bytes_at(image.entry), image.entry, DecoderOptions::NONE).into_iter();
    let before_call = first.take(ENTRY_INSTRUCTIONS).take_while(|it| it.flow_control() == FlowControl::Next);
    let main = before_call.filter(|it| matches!(it.op0_register(), Register::RDI | Register::EDI));
    main.filter_map(|it| address_named_by(&it, image)).chain([image.entry]).collect()
}

/// The address that an instruction has as an operand, other than that of a jump or a call.
fn address_named_by(instruction: &Instruction, image: &Image) -> Option<u64> {
    if instruction.is_ip_rel_memory_operand() {
        return Some(instruction.ip_rel_memory_address());
    }
    let plain_number = |operand| match instruction.op_kind(operand) {
        OpKind::Memory if instruction.mnemonic() != Mnemonic::Nop => {
            Some(instruction.memory_displacement64())
        }
        _ if instruction.mnemonic() == Mnemonic::Mov => instruction.try_immediate(operand).ok(),
        _ => None,
    };
    let is_in_the_file = |&address: &u64| image.is_fixed && !image.bytes_at(address).is_empty();
    (0..instruction.op_count()).filter_map(plain_number).find(is_in_the_file)
}

impl Survey {
    fn of(image: &Image) -> Survey {
        let mut survey = Survey {
            starts: vec![false; image.code.len()],
            named: BTreeSet::new(),
            accessed: BTreeSet::new(),
        };
        let code = image.code_range();
        let borders = image.functions.0.range(code.clone()).map(|(&start, _)| start);
        let borders = Vec::from_iter([code.start].into_iter().chain(borders).chain([code.end]));
        for &[start, end] in borders.array_windows() {
            let bytes = &image.code[image.offset_of(start) as usize..image.offset_of(end) as usize];
            for instruction in Decoder::with_ip(64, bytes, start, DecoderOptions::NONE) {
                survey.starts[image.offset_of(instruction.ip()) as usize] = true;
                let Some(address) = address_named_by(&instruction, image) else { continue };
                survey.named.insert(address);
                let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
                if has_memory
                    && instruction.mnemonic() != Mnemonic::Lea
                    && instruction.memory_displacement64() == address
                {
                    survey.accessed.insert(address);
                }
            }
        }
        survey.named.extend(image.pointers.values().filter(|address| code.contains(address)));
        survey
    }
}

/// The search for one function's instructions.
struct Walk<'a> {
    image: &'a Image<'a>,
    survey: &'a Survey,
    extent: Range<u64>,
    found: BTreeMap<u64, Instruction>,
    cases: BTreeSet<u64>,
    waiting: Vec<u64>,
    has_indirect_jump: bool,
    /// The addresses that its instructions name, and that have yet to be tried as jump tables.
    tables: Vec<u64>,
}

impl<'a> Walk<'a> {
    fn new(image: &'a Image, survey: &'a Survey, extent: Range<u64>) -> Walk<'a> {
        let waiting = vec![extent.start];
        let (found, cases, tables) = Default::default();
        Walk { image, survey, extent, found, cases, waiting, has_indirect_jump: false, tables }
    }

    /// Returns `None` if there is doubt. Otherwise it adds the functions that this one leads to.
    fn run(mut self, called: &mut Vec<u64>) -> Option<Function> {
        let mut outside = Vec::new();
        loop {
            while let Some(address) = self.waiting.pop() {
                if !self.extent.contains(&address) {
                    outside.push(address);
                } else if !self.found.contains_key(&address) {
                    self.decode(address, &mut outside)?;
                }
            }
            let Some(table) = self.tables.pop().filter(|_| self.has_indirect_jump) else { break };
            let cases = self.cases_in(table);
            self.cases.extend(&cases);
            self.waiting = cases;
        }
        let instructions = Vec::from_iter(self.found.values().copied());
        let overlaps = instructions.array_windows().any(|[first, second]| first.next_ip() > second.ip());
        let is_looked_into = |instruction: &Instruction| {
            self.survey.accessed.contains(&instruction.ip())
                || self.survey.named.range(instruction.ip() + 1..instruction.next_ip()).next().is_some()
        };
        if overlaps || instructions.iter().any(is_looked_into) {
            return None;
        }
        called.extend(outside);
        Some(Function { start: self.extent.start, instructions, cases: self.cases })
    }

    fn decode(&mut self, address: u64, called: &mut Vec<u64>) -> Option<()> {
        let bytes = &self.image.bytes_at(address).get(..(self.extent.end - address) as usize)?;
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        // Padding, and what a compiler puts where control never gets to.
        if matches!(instruction.mnemonic(), Mnemonic::Int3 | Mnemonic::Hlt) {
            return Some(());
        }
        if instruction.is_invalid() || instruction.is_privileged() || bytes.starts_with(&[0, 0]) {
            return None;
        }
        self.found.insert(address, instruction);
        self.tables.extend(address_named_by(&instruction, self.image));
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        let goes_on = match instruction.flow_control() {
            FlowControl::Return | FlowControl::Exception => false,
            FlowControl::IndirectBranch => {
                self.has_indirect_jump = true;
                false
            }
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                self.waiting.push(target);
                instruction.flow_control() == FlowControl::ConditionalBranch
            }
            // Such a call only pushes the address of the data that follows it.
            FlowControl::Call if self.is_inside(target) => {
                self.waiting.push(target);
                false
            }
            FlowControl::Call | FlowControl::IndirectCall | FlowControl::Interrupt => {
                called.push(target);
                !self.may_be_data(next)
            }
            _ => true,
        };
        if goes_on && next < self.extent.end {
            self.waiting.push(next);
        }
        Some(())
    }

    /// Whether an address is in the function, past its start. One with no known end is taken to be short.
    fn is_inside(&self, address: u64) -> bool {
        let has_known_end = self.image.functions.0.contains_key(&self.extent.start);
        has_known_end && address != self.extent.start && self.extent.contains(&address)
    }

    fn may_be_data(&self, address: u64) -> bool {
        let near = address..self.extent.end.min(address + DATA_REACH).max(address);
        self.survey.named.range(near).any(|named| !self.cases.contains(named))
    }

    /// The targets of the jump table at an address, if there is one. Its entries are addresses, or distances from the
    /// table. It ends at the first that leads to no instruction of this function, or where other data starts.
    fn cases_in(&self, table: u64) -> Vec<u64> {
        let end = self.survey.named.range(table + 1..).next().copied().unwrap_or(u64::MAX);
        let is_code = |&target: &u64| {
            self.image.code_range().contains(&target)
                && self.survey.starts[self.image.offset_of(target) as usize]
        };
        let distance_at =
            |place| self.image.bytes_at(place).first_chunk().map(|bytes| i32::from_le_bytes(*bytes));
        let relative =
            (table..end).step_by(4).map_while(|place| table.checked_add_signed(distance_at(place)?.into()));
        let absolute = (table..end).step_by(8).map_while(|place| self.image.pointer_at(place));
        let mut cases = Vec::from_iter(relative.take_while(is_code).chain(absolute.take_while(is_code)));
        // A case may be in a part of the function that the compiler has moved away, which is then found by itself.
        cases.retain(|&target| self.extent.contains(&target) && !(table..end).contains(&target));
        cases
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::elf::Functions;
    use proptest::prelude::*;

    pub const START: u64 = 0x1000;

    /// A file whose code is one function.
    pub fn image_of(code: &[u8]) -> Image<'_> {
        let functions = Functions([(START, START + code.len() as u64)].into());
        Image { code, code_start: START, functions, sections: vec![(START, code)], ..Image::default() }
    }

    fn offsets(code: &[u8]) -> Vec<u64> {
        let mut found = Vec::new();
        for_each_function(&image_of(code), |function| {
            found.extend(function.instructions.iter().map(|it| it.ip() - START))
        });
        found
    }

    #[test]
    fn data_that_is_jumped_over_is_not_code() {
        // jmp +2; two bytes that would be `je`; ret
        assert_eq!(offsets(b"\xeb\x02\x74\x00\xc3"), [0, 4]);
    }

    #[test]
    fn data_after_a_call_that_never_returns_is_not_code() {
        // lea rax, [data]; call far away; data
        assert_eq!(offsets(b"\x48\x8d\x05\x05\0\0\0\xe8\0\0\0\x10\x74\x00\xc3"), [0, 7]);
    }

    #[test]
    fn a_function_that_reads_its_own_instructions_is_left_out() {
        // mov al, [next]; ret
        assert!(offsets(b"\x8a\x05\0\0\0\0\xc3").is_empty());
    }

    #[test]
    fn the_cases_of_a_table_in_the_code_are_found_and_the_table_is_not() {
        // lea rdx, [table]; jmp rax; ret; nop; ret; a table with the two distances -3 and -2
        assert_eq!(
            offsets(b"\x48\x8d\x15\x05\0\0\0\xff\xe0\xc3\x90\xc3\xfd\xff\xff\xff\xfe\xff\xff\xff"),
            [0, 7, 9, 10, 11]
        );
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn the_instructions_of_any_bytes_are_in_order_and_inside_them(code in proptest::collection::vec(any::<u8>(), 1..64)) {
            let found = offsets(&code);
            prop_assert!(found.is_sorted_by(|a, b| a < b) && found.iter().all(|&offset| offset < code.len() as u64));
        }
    }
}
