//! Collects the sites and hook calls that the other files of this folder find in a function.

use super::hook_call::{Argument, HookCall, SiteRef};
use crate::ir;
use crate::shim::{self, Frame};
use crate::string_table::StringTable;
use inkwell::module::Module;
use inkwell::values::{FunctionValue, InstructionValue};
use wayfuzz_protocol::unit::Row;

/// How many instructions are searched for a source line when a site's own instruction has none.
const LINE_SEARCH_LIMIT: usize = 16;

/// The state for collecting the sites of one kind in one function.
pub struct Finder<'a, 'c> {
    pub module: &'a Module<'c>,
    pub function: FunctionValue<'c>,
    pub strings: &'a mut StringTable,
    pub rows: &'a mut Vec<Row>,
    pub hook_calls: &'a mut Vec<HookCall<'c>>,
}

impl<'c> Finder<'_, 'c> {
    /// Returns the function's instructions, except those that a sanitizer or this pass added.
    pub fn instructions(&self) -> Vec<InstructionValue<'c>> {
        let mut instructions = ir::instructions(self.function);
        instructions.retain(|&instruction| !ir::is_nosanitize(self.module, instruction));
        instructions
    }

    /// Adds a site at the instruction's line, or else at the nearest line in its block. Where the standard
    /// library was inlined, that is the line of its caller.
    pub fn add_site(&mut self, at: InstructionValue<'c>, traits: u32) -> SiteRef {
        let later = std::iter::successors(Some(at), |instruction| instruction.get_next_instruction());
        let frame = later.take(LINE_SEARCH_LIMIT).find_map(shim::own_frame);
        self.add_site_at_frame(frame, traits)
    }

    /// Adds a site at a frame, or else at the function's definition.
    pub fn add_site_at_frame(&mut self, frame: Option<Frame>, traits: u32) -> SiteRef {
        let frame = frame.or_else(|| shim::frames(self.function).pop()).unwrap_or_else(|| Frame {
            file: self.module.get_source_file_name().to_string_lossy().into_owned(),
            line: 0,
            column: 0,
            function: self.function.get_name().to_string_lossy().into_owned(),
        });
        self.rows.push(self.strings.row(frame));
        SiteRef::Own { index: self.rows.len() as u32 - 1, traits }
    }

    /// Adds more sites at the line of the last one.
    pub fn repeat_last_site(&mut self, count: usize) {
        let row = self.rows[self.rows.len() - 1];
        self.rows.extend(std::iter::repeat_n(row, count));
    }

    pub fn add_hook_call(
        &mut self,
        event: &'static str,
        site: SiteRef,
        before: InstructionValue<'c>,
        arguments: Vec<Argument<'c>>,
    ) {
        self.hook_calls.push(HookCall { event, site, before, arguments });
    }
}
