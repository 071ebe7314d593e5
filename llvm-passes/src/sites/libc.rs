//! Sites at calls of libc's string functions. A call is observed, and never replaced.

use super::Argument::{self, Number, Unsigned};
use super::{Finder, traits};
use crate::shim::{self, Call};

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
}

/// Where a function takes its two pointers and its size.
type Positions = [Option<usize>; 3];

fn scan_of(name: &str) -> Option<(Scan, Positions)> {
    let intrinsic = name.strip_prefix("llvm.").and_then(|rest| rest.split('.').next());
    Some(match intrinsic.unwrap_or(name.trim_start_matches("__").trim_end_matches("_chk")) {
        "memcpy" | "memmove" | "mempcpy" | "strncpy" | "stpncpy" => (Scan::Size, [None, None, Some(2)]),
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

/// Whether a hook's parameter is a pointer, and where the call has it.
type Parameter = (bool, Option<usize>);

/// The event, and its parameters.
fn comparison_of(name: &str) -> Option<(&'static str, &'static [Parameter])> {
    Some(match name {
        "memcmp" | "bcmp" => ("bytes", &[(true, Some(0)), (true, Some(1)), (false, Some(2))]),
        "strcmp" | "strcasecmp" => ("strings", &[(true, Some(0)), (true, Some(1)), (false, None)]),
        "strncmp" | "strncasecmp" => ("strings", &[(true, Some(0)), (true, Some(1)), (false, Some(2))]),
        "strstr" | "strcasestr" => {
            ("search", &[(true, Some(0)), (false, None), (true, Some(1)), (false, None)])
        }
        "memmem" => ("search", &[(true, Some(0)), (false, Some(1)), (true, Some(2)), (false, Some(3))]),
        _ => return None,
    })
}

pub fn compares(call: Call) -> bool {
    comparison_of(&call.callee_name()).is_some()
}

/// `None` if the call has other types than libc's function, as a configure script's probes do.
/// A size that the function does not take is all ones.
fn pick<'c>(call: Call<'c>, parameters: &[Parameter]) -> Option<Vec<Argument<'c>>> {
    let arguments = call.arguments();
    let pick_one = |&(pointer, position): &Parameter| {
        let Some(position) = position else { return Some(Number(if pointer { 0 } else { u64::MAX })) };
        let argument = *arguments.get(position)?;
        (if pointer { argument.is_pointer_value() } else { argument.is_int_value() })
            .then_some(Unsigned(argument))
    };
    parameters.iter().map(pick_one).collect()
}

fn traits_of(name: &str) -> u32 {
    if name.contains("case") { traits::IGNORES_CASE } else { 0 }
}

pub fn comparisons(finder: &mut Finder) {
    for call in finder.instructions().into_iter().filter_map(Call::new) {
        let name = call.callee_name();
        let Some((event, parameters)) = comparison_of(&name) else { continue };
        // The hook follows the call, so that a bad operand fails in the call and not in the hook.
        let Some((arguments, after)) = pick(call, parameters).and_then(|found| Some((found, call.after()?)))
        else {
            continue;
        };
        let site = finder.site(call.instruction(), traits_of(&name));
        finder.probe(event, site, after, arguments);
    }
}

/// A constant size up to this is a copied structure, whose cost the edges around it account for.
const SMALL_COPY: u64 = 256;

pub fn scans(finder: &mut Finder) {
    for call in finder.instructions().into_iter().filter_map(Call::new) {
        let name = call.callee_name();
        let Some((scan, [a, b, size])) = scan_of(&name) else { continue };
        let Some(operands) = pick(call, &[(true, a), (true, b), (false, size)]) else { continue };
        if let (Scan::Size, Unsigned(size)) = (scan, &operands[2])
            && size.into_int_value().get_zero_extended_constant().is_some_and(|size| size <= SMALL_COPY)
        {
            continue;
        }
        let (before, result) = if scan == Scan::Both {
            // Afterwards the first string is longer than it was.
            (Some(call.instruction()), None)
        } else {
            (
                call.after(),
                shim::result(call.instruction()).filter(|r| r.is_int_value() || r.is_pointer_value()),
            )
        };
        let Some(before) = before else { continue };
        let site = finder.site(call.instruction(), traits_of(&name));
        let arguments =
            [vec![Number(scan as u64)], operands, vec![result.map_or(Number(0), Unsigned)]].concat();
        finder.probe("run", site, before, arguments);
    }
}
