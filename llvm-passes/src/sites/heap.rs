//! Sites at the calls that may reach the heap. Each notes its site for the runtime's heap hooks,
//! but a wrapper notes its caller's, so that one `xmalloc` does not merge all requests into one key.

use super::{Finder, SiteOf};
use crate::forwarding::Forwarding;
use crate::ir;
use crate::shim::{self, Call};
use inkwell::values::FunctionValue;
use std::collections::HashMap;

fn forwards(call: Call, forwarding: &Forwarding) -> bool {
    let frames = shim::frames(call.instruction());
    !frames.is_empty() && frames.iter().all(|frame| forwarding.contains(frame))
}

/// For each instrumented function, whether it needs its caller's site.
pub fn wrappers<'c>(
    functions: &[FunctionValue<'c>],
    forwarding: &Forwarding,
) -> HashMap<FunctionValue<'c>, bool> {
    let wraps = |function| ir::calls(function).any(|call| call.may_allocate() && forwards(call, forwarding));
    functions.iter().map(|&function| (function, wraps(function))).collect()
}

pub fn calls<'c>(
    finder: &mut Finder<'_, 'c>,
    forwarding: &Forwarding,
    wrappers: &HashMap<FunctionValue<'c>, bool>,
) {
    for call in finder.instructions().into_iter().filter_map(Call::new).filter(|call| call.may_allocate()) {
        let notes_its_own = call.callee().is_some_and(|callee| wrappers.get(&callee) == Some(&false));
        if notes_its_own {
            continue;
        }
        let site = if forwards(call, forwarding) {
            SiteOf::Caller
        } else {
            let mut frames = shim::frames(call.instruction()).into_iter();
            finder.site_in(frames.find(|frame| frame.line > 0 && !forwarding.contains(frame)), 0)
        };
        finder.probe("note", site, call.instruction(), Vec::new());
    }
}
