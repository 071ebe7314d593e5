//! Sites at the calls that may reach the heap. Each records its site for the runtime's heap hooks, but an
//! allocation wrapper records its caller's, so that one `xmalloc` does not merge all requests into one key.

use super::finder::Finder;
use super::hook_call::SiteRef;
use crate::forwarding::ForwardingLines;
use crate::ir;
use crate::shim::{self, Call};
use inkwell::values::FunctionValue;
use std::collections::HashMap;

/// Returns whether a call passes on its caller's request at every level of inlining.
fn forwards(call: Call, forwarding: &ForwardingLines) -> bool {
    let frames = shim::frames(call.instruction());
    !frames.is_empty() && frames.iter().all(|frame| forwarding.contains(frame))
}

/// Returns, for each instrumented function, whether it is an allocation wrapper and so needs
/// its caller's site.
pub fn wrappers<'c>(
    functions: &[FunctionValue<'c>],
    forwarding: &ForwardingLines,
) -> HashMap<FunctionValue<'c>, bool> {
    let wraps = |function| ir::calls(function).any(|call| call.may_allocate() && forwards(call, forwarding));
    functions.iter().map(|&function| (function, wraps(function))).collect()
}

/// Adds a hook call before each call that may allocate, unless the callee records sites of its own.
pub fn calls<'c>(
    finder: &mut Finder<'_, 'c>,
    forwarding: &ForwardingLines,
    wrappers: &HashMap<FunctionValue<'c>, bool>,
) {
    for call in finder.instructions().into_iter().filter_map(Call::new).filter(|call| call.may_allocate()) {
        let records_its_own = call.callee().is_some_and(|callee| wrappers.get(&callee) == Some(&false));
        if records_its_own {
            continue;
        }
        let site = if forwards(call, forwarding) {
            SiteRef::Caller
        } else {
            let mut frames = shim::frames(call.instruction()).into_iter();
            finder.add_site_at_frame(frames.find(|frame| frame.line > 0 && !forwarding.contains(frame)), 0)
        };
        finder.add_hook_call("note", site, call.instruction(), Vec::new());
    }
}
