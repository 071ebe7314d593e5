//! Sites at calls of libc's string functions. A call is observed, and never replaced.

use super::finder::Finder;
use super::hook_call::Argument::{self, Number, Unsigned};
use crate::shim::{self, Call};
use Parameter::{Pointer, Size};
use wayfuzz_protocol::unit::traits;

/// How a function's work follows from its arguments and result, as in `<wayfuzz/detail/libc.h>`.
#[derive(Clone, Copy, PartialEq)]
enum Scan {
    Size,
    Result,
    UntilFound,
    String,
    Both,
    BytesEqual,
    StringsEqual,
    Printed,
}

/// The positions among a function's arguments of its two pointers and its size.
type Positions = [Option<usize>; 3];

/// Returns how the libc function of this name scans memory, if it does.
fn scan_of(name: &str) -> Option<(Scan, Positions)> {
    let intrinsic = name.strip_prefix("llvm.").and_then(|rest| rest.split('.').next());
    Some(match intrinsic.unwrap_or(name.trim_start_matches("__").trim_end_matches("_chk")) {
        "memcpy" | "memmove" | "mempcpy" | "strncpy" | "stpncpy" | "memset" => {
            (Scan::Size, [None, None, Some(2)])
        }
        "bzero" | "explicit_bzero" => (Scan::Size, [None, None, Some(1)]),
        "printf" | "fprintf" | "dprintf" | "sprintf" | "snprintf" | "asprintf" | "vprintf" | "vfprintf"
        | "vdprintf" | "vsprintf" | "vsnprintf" | "vasprintf" => (Scan::Printed, [None; 3]),
        // The optimiser turns the printing of one string into these.
        "puts" | "fputs" | "fputs_unlocked" => (Scan::String, [Some(0), None, None]),
        "strlen" | "strnlen" | "strspn" | "strcspn" => (Scan::Result, [None; 3]),
        "strchr" | "strchrnul" | "strpbrk" | "strstr" | "strcasestr" | "rawmemchr" => {
            (Scan::UntilFound, [Some(0), None, None])
        }
        "memchr" => (Scan::UntilFound, [Some(0), None, Some(2)]),
        "memmem" => (Scan::UntilFound, [Some(0), None, Some(1)]),
        // glibc's sscanf measures its whole string first.
        "strrchr" | "strdup" | "sscanf" | "isoc99_sscanf" | "isoc23_sscanf" => {
            (Scan::String, [Some(0), None, None])
        }
        "strndup" => (Scan::String, [Some(0), None, Some(1)]),
        "strcpy" | "stpcpy" => (Scan::String, [Some(1), None, None]),
        "strcat" => (Scan::Both, [Some(0), Some(1), None]),
        "strncat" => (Scan::Both, [Some(0), Some(1), Some(2)]),
        "memcmp" | "bcmp" => (Scan::BytesEqual, [Some(0), Some(1), Some(2)]),
        "strcmp" | "strcasecmp" => (Scan::StringsEqual, [Some(0), Some(1), None]),
        "strncmp" | "strncasecmp" => (Scan::StringsEqual, [Some(0), Some(1), Some(2)]),
        _ => return None,
    })
}

/// A parameter of a hook, with its position among the call's arguments if the function takes it.
#[derive(Clone, Copy)]
enum Parameter {
    Pointer(Option<usize>),
    Size(Option<usize>),
}

/// Returns the event and the hook's parameters for the libc function of this name, if it compares.
fn comparison_of(name: &str) -> Option<(&'static str, &'static [Parameter])> {
    Some(match name {
        "memcmp" | "bcmp" => ("bytes", &[Pointer(Some(0)), Pointer(Some(1)), Size(Some(2))]),
        "strcmp" | "strcasecmp" => ("strings", &[Pointer(Some(0)), Pointer(Some(1)), Size(None)]),
        "strncmp" | "strncasecmp" => ("strings", &[Pointer(Some(0)), Pointer(Some(1)), Size(Some(2))]),
        "strstr" | "strcasestr" => ("search", &[Pointer(Some(0)), Size(None), Pointer(Some(1)), Size(None)]),
        "memmem" => ("search", &[Pointer(Some(0)), Size(Some(1)), Pointer(Some(2)), Size(Some(3))]),
        _ => return None,
    })
}

/// Returns whether a call is of one of libc's functions that compare or search.
pub fn is_comparison(call: Call) -> bool {
    comparison_of(&call.callee_name()).is_some()
}

/// Picks a hook's arguments from a call's. A pointer that the function does not take is null, and a size is
/// all ones. Returns `None` if the call has other types than libc's function, as a configure script's do.
fn hook_arguments<'c>(call: Call<'c>, parameters: &[Parameter]) -> Option<Vec<Argument<'c>>> {
    let arguments = call.arguments();
    let pick = |&parameter: &Parameter| match parameter {
        Pointer(None) => Some(Number(0)),
        Size(None) => Some(Number(u64::MAX)),
        Pointer(Some(at)) => {
            arguments.get(at).copied().filter(|value| value.is_pointer_value()).map(Unsigned)
        }
        Size(Some(at)) => arguments.get(at).copied().filter(|value| value.is_int_value()).map(Unsigned),
    };
    parameters.iter().map(pick).collect()
}

/// Returns the traits of a site at a call of the function `name`.
fn traits_of(name: &str) -> u32 {
    if name.contains("case") { traits::IGNORES_CASE } else { 0 }
}

/// Adds a site at each call that compares strings or bytes, or searches for them.
pub fn comparisons(finder: &mut Finder) {
    for call in finder.instructions().into_iter().filter_map(Call::new) {
        let name = call.callee_name();
        let Some((event, parameters)) = comparison_of(&name) else { continue };
        let Some(arguments) = hook_arguments(call, parameters) else { continue };
        // The hook follows the call, so that a bad operand fails in the call and not in the hook.
        let Some(after) = call.after() else { continue };
        let site = finder.add_site(call.instruction(), traits_of(&name));
        finder.add_hook_call(event, site, after, arguments);
    }
}

/// The largest copy or fill of a constant size that gets no site. It is that of a structure, and the edges around
/// it account for its cost.
const SMALL_COPY: u64 = 256;

/// Adds a site at each call whose work grows with the memory that it scans, copies, fills or prints.
pub fn scans(finder: &mut Finder) {
    for call in finder.instructions().into_iter().filter_map(Call::new) {
        let name = call.callee_name();
        let Some((scan, [a, b, size])) = scan_of(&name) else { continue };
        let Some(operands) = hook_arguments(call, &[Pointer(a), Pointer(b), Size(size)]) else { continue };
        if let (Scan::Size, Unsigned(size)) = (scan, &operands[2])
            && size.into_int_value().get_zero_extended_constant().is_some_and(|size| size <= SMALL_COPY)
        {
            continue;
        }
        // Concatenation makes the first string longer, so its hook runs before the call, with no result.
        let runs_first = scan == Scan::Both;
        let before = if runs_first { Some(call.instruction()) } else { call.after() };
        let Some(before) = before else { continue };
        let result = if runs_first { None } else { shim::result(call.instruction()) };
        let result = result.filter(|value| value.is_int_value() || value.is_pointer_value());
        let site = finder.add_site(call.instruction(), traits_of(&name));
        let arguments =
            [vec![Number(scan as u64)], operands, vec![result.map_or(Number(0), Unsigned)]].concat();
        finder.add_hook_call("run", site, before, arguments);
    }
}
