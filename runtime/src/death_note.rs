//! Says what a dying run knows of its error, so that the engine can tell errors at one place apart without a replay.

use crate::stack::Interrupted;
use core::ffi::{CStr, c_char, c_int};
use core::fmt::{Result, Write};

/// An access below this address came from a null pointer.
const NULL_PAGES_END: usize = 64 << 10;

unsafe extern "C" {
    safe fn wayfuzz_asan_error() -> *const c_char;
    safe fn wayfuzz_asan_access() -> *const c_char;
    safe fn wayfuzz_exception_type() -> *const c_char;
}

/// Describes a deadly signal.
pub fn of_signal(note: &mut dyn Write, signal: c_int, interrupted: Interrupted) -> Result {
    write!(note, " signal={signal}")?;
    if signal == libc::SIGABRT {
        return word(note, "exception", text(wayfuzz_exception_type()));
    }
    if signal != libc::SIGSEGV && signal != libc::SIGBUS {
        return Ok(());
    }
    let Some((access, address)) = interrupted.faulting_access() else { return Ok(()) };
    write!(note, " access={access} address={}", if address < NULL_PAGES_END { "null" } else { "wild" })
}

/// Describes the report that ASan has just made, if it has.
pub fn of_sanitizer(note: &mut dyn Write) -> Result {
    of_asan(note, text(wayfuzz_asan_error()), text(wayfuzz_asan_access()))
}

/// Describes an error by ASan's names for it and for its access.
pub fn of_asan(note: &mut dyn Write, error: Option<&CStr>, access: Option<&CStr>) -> Result {
    word(note, "asan", error)?;
    word(note, "access", access)
}

/// Reads the result of one of the C functions above.
fn text(start: *const c_char) -> Option<&'static CStr> {
    // SAFETY: they return null, or a C string that lasts as long as the process.
    unsafe { start.as_ref().map(|start| CStr::from_ptr(start)) }
}

/// Writes a name and its value, if there is one.
fn word(note: &mut dyn Write, name: &str, value: Option<&CStr>) -> Result {
    value.map_or(Ok(()), |value| write!(note, " {name}={}", value.to_str().unwrap_or_default()))
}
