//! Sites in the flow of control: edges, a function's entry and exits, and calls by name.

use super::{Argument, Finder, traits};
use crate::shim::{self, Call, Frame};
use inkwell::basic_block::BasicBlock;
use inkwell::values::InstructionOpcode;
use wayfuzz_protocol::unit::{Loop, Row, is_standard_library};

/// Once no edge is critical, each one is the only way into or out of some block. Returns the blocks that got a site.
pub fn edges<'c>(
    finder: &mut Finder<'_, 'c>,
    mut lines: Option<&mut Vec<(u32, Row)>>,
    loops: &mut Vec<Loop>,
) -> Vec<BasicBlock<'c>> {
    let mut blocks = Vec::new();
    shim::split_critical_edges(finder.function);
    let mut headers = shim::loops(finder.function);
    for (index, block) in finder.function.get_basic_blocks().into_iter().enumerate() {
        let Some(start) = shim::block_start(block) else { continue };
        if start.get_opcode() == InstructionOpcode::Unreachable {
            continue;
        }
        let (traits, header) =
            (if index == 0 { traits::ENTRY } else { 0 }, headers.remove(&block.as_mut_ptr()));
        let site = match &header {
            Some((_, None, frames)) => finder.site_in(line_of_loop(block, *frames), traits),
            _ => finder.site(start, traits),
        };
        finder.probe("take", site, start, Vec::new());
        blocks.push(block);
        if let Some((depth, statement, _)) = header {
            let statement = statement.map(|frame| finder.names.row(frame));
            loops.push(Loop { site: finder.rows.len() as u32 - 1, depth, statement });
        }
        if let Some(lines) = &mut lines {
            let frames = block.get_instructions().flat_map(shim::frames).filter(|frame| frame.line > 0);
            let mut rows: Vec<Row> = frames.map(|frame| finder.names.row(frame)).collect();
            rows.sort_by_key(|row| (row.file, row.line));
            rows.dedup();
            lines.extend(rows.into_iter().map(|row| (finder.rows.len() as u32 - 1, row)));
        }
    }
    blocks
}

/// A loop of `goto`, or of Rust, has no statement, and its header may start with a call that was inlined.
fn line_of_loop(header: BasicBlock, shared_frames: usize) -> Option<Frame> {
    let backwards = std::iter::successors(header.get_terminator(), |later| later.get_previous_instruction());
    backwards.map(shim::frames).find_map(|mut frames| {
        frames.drain(..frames.len().saturating_sub(shared_frames));
        frames.into_iter().filter(|frame| frame.line > 0).min_by_key(|frame| is_standard_library(&frame.file))
    })
}

pub fn entry_and_exits(finder: &mut Finder) {
    let exits = shim::exits(finder.function);
    let Some(start) = finder.function.get_first_basic_block().and_then(shim::block_start) else { return };
    let site = finder.site_in(None, 0);
    finder.probe("enter", site, start, Vec::new());
    exits.into_iter().for_each(|exit| finder.probe("exit", site, exit, Vec::new()));
}

pub fn calls_of(finder: &mut Finder, name: &str) {
    for call in finder.instructions().into_iter().filter_map(Call::new) {
        let Some(arguments) = arguments_if_named(call, name) else { continue };
        let site = finder.site(call.instruction(), 0);
        finder.probe("before", site, call.instruction(), arguments);
        if let Some(after) = call.after() {
            let result = shim::result(call.instruction()).map(Argument::Exact);
            finder.probe("after", site, after, Vec::from_iter(result));
        }
    }
}

fn arguments_if_named<'c>(call: Call<'c>, name: &str) -> Option<Vec<Argument<'c>>> {
    let mut arguments: Vec<_> = call.arguments().into_iter().map(Argument::Exact).collect();
    // Clang turns memcpy, memmove and memset into intrinsics, which take a flag more.
    if name.starts_with("mem") && call.callee_name().starts_with(&format!("llvm.{name}.")) {
        arguments = call.arguments().into_iter().take(3).map(Argument::Unsigned).collect();
        return Some(arguments);
    }
    shim::has_source_name(call.callee()?, name).then_some(arguments)
}
