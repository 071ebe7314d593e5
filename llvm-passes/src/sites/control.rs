//! Sites in the flow of control: edges, a function's entry and exits, and calls by name.

use super::finder::Finder;
use super::hook_call::Argument;
use crate::shim::{self, Call, Frame};
use inkwell::basic_block::BasicBlock;
use inkwell::values::InstructionOpcode;
use wayfuzz_protocol::unit::{Loop, Row, is_standard_library, traits};

/// Adds a site for each edge, and returns the blocks that got one. It also adds the function's loops to
/// `loops`, and each site's source lines to `lines`.
///
/// Once no edge is critical, each one is the only way into or out of some block, so a site is a block.
pub fn edges<'c>(
    finder: &mut Finder<'_, 'c>,
    lines: &mut Vec<(u32, Row)>,
    loops: &mut Vec<Loop>,
) -> Vec<BasicBlock<'c>> {
    let mut blocks = Vec::new();
    shim::split_critical_edges(finder.function);
    let mut headers = shim::loops(finder.function);
    let mut block_lines = shim::lines_of_blocks(finder.function);
    for (index, block) in finder.function.get_basic_blocks().into_iter().enumerate() {
        let Some(start) = shim::block_start(block) else { continue };
        if start.get_opcode() == InstructionOpcode::Unreachable {
            continue;
        }
        let traits = if index == 0 { traits::ENTRY } else { 0 };
        let header = headers.remove(&block.as_mut_ptr());
        let site = match &header {
            Some(shim::Loop { statement: None, shared_frames, .. }) => {
                finder.add_site_at_frame(line_of_loop(block, *shared_frames), traits)
            }
            _ => finder.add_site(start, traits),
        };
        finder.add_hook_call("take", site, start, Vec::new());
        blocks.push(block);
        if let Some(shim::Loop { depth, statement, .. }) = header {
            let statement = statement.map(|frame| finder.strings.row(frame));
            loops.push(Loop { site: finder.rows.len() as u32 - 1, depth, statement });
        }
        let frames =
            block_lines.remove(&block.as_mut_ptr()).into_iter().flatten().filter(|frame| frame.line > 0);
        let mut rows: Vec<Row> = frames.map(|frame| finder.strings.row(frame)).collect();
        rows.sort_by_key(|row| (row.file, row.line));
        rows.dedup();
        lines.extend(rows.into_iter().map(|row| (finder.rows.len() as u32 - 1, row)));
    }
    blocks
}

/// Returns the line of a loop that has no statement, as with `goto` or in Rust. Its header may start with a
/// call that was inlined, so only the frames that the whole loop shares are considered.
fn line_of_loop(header: BasicBlock, shared_frames: usize) -> Option<Frame> {
    let backwards = std::iter::successors(header.get_terminator(), |later| later.get_previous_instruction());
    backwards.map(shim::frames).find_map(|mut frames| {
        frames.drain(..frames.len().saturating_sub(shared_frames));
        frames.into_iter().filter(|frame| frame.line > 0).min_by_key(|frame| is_standard_library(&frame.file))
    })
}

/// Adds one site for the function, with a hook call at its entry and at each exit.
pub fn entry_and_exits(finder: &mut Finder) {
    let exits = shim::exits(finder.function);
    let Some(start) = finder.function.get_first_basic_block().and_then(shim::block_start) else { return };
    let site = finder.add_site_at_frame(None, 0);
    finder.add_hook_call("enter", site, start, Vec::new());
    exits.into_iter().for_each(|exit| finder.add_hook_call("exit", site, exit, Vec::new()));
}

/// Adds a site at each call of the function `name`, with a hook call before it and one after it.
pub fn calls_of(finder: &mut Finder, name: &str) {
    for call in finder.instructions().into_iter().filter_map(Call::new) {
        let Some(arguments) = arguments_if_named(call, name) else { continue };
        let site = finder.add_site(call.instruction(), 0);
        finder.add_hook_call("before", site, call.instruction(), arguments);
        if let Some(after) = call.after() {
            let result = shim::result(call.instruction()).map(Argument::Exact);
            finder.add_hook_call("after", site, after, Vec::from_iter(result));
        }
    }
}

/// Returns a call's arguments if it calls the function `name`.
fn arguments_if_named<'c>(call: Call<'c>, name: &str) -> Option<Vec<Argument<'c>>> {
    let arguments = call.arguments().into_iter();
    // Clang turns memcpy, memmove and memset into intrinsics, which take a flag after libc's three arguments.
    if name.starts_with("mem") && call.callee_name().starts_with(&format!("llvm.{name}.")) {
        return Some(arguments.take(3).map(Argument::Unsigned).collect());
    }
    if shim::has_source_name(call.callee()?, name) {
        Some(arguments.map(Argument::Exact).collect())
    } else {
        None
    }
}
