//! Settles the sanitizers' options as a target starts. They have been read by then, so a change takes an exec.

use crate::fake_stack;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use wayfuzz_protocol::sanitizer_options::{
    HALT, SUPPRESSIONS, VARIABLES, has_defaults, with_defaults, yield_to_user,
};

/// Starts the program again, if one of the engine's defaults overrides the program's own options, or if it is a
/// harness that a user has started. A replay must stop at the reports that fuzzing stops at.
///
/// # Safety
/// `argv` and `environment` must be those of the process. Each of `compiled` must be null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_settle_sanitizer_options(
    argv: *const *const c_char,
    environment: *const *const c_char,
    compiled: &[*const c_char; VARIABLES.len()],
    has_suppressions: bool,
    is_harness: bool,
) {
    // SAFETY: the caller vouches for each string that this is called with.
    let text = |start: *const c_char| unsafe { start.as_ref().map(|start| CStr::from_ptr(start)) };
    // SAFETY: the list is read only as far as the null that ends it.
    let entries: Vec<_> = (0..).map_while(|index| text(unsafe { *environment.add(index) })).collect();
    let value_of = |name| entries.iter().find_map(|entry| value_in(entry, name)).unwrap_or_default().to_vec();
    let given = VARIABLES.map(value_of);
    // Suppressions that are compiled in count as a file of them would.
    let suppressions = if has_suppressions { SUPPRESSIONS } else { b"" };
    let compiled =
        compiled.map(|options| [text(options).unwrap_or_default().to_bytes(), suppressions].join(&b':'));
    given.iter().chain(&compiled).for_each(|options| fake_stack::read_options(options));
    let lacks_defaults = is_harness && !given.iter().any(|value| has_defaults(value));
    let settled =
        yield_to_user(&if lacks_defaults { with_defaults(&given, HALT) } else { given.clone() }, &compiled);
    if settled == given {
        return;
    }
    let changed =
        VARIABLES.iter().zip(settled).map(|(name, value)| [name.as_bytes(), b"=", &value, b"\0"].concat());
    let changed: Vec<_> = changed.collect();
    let others = entries.iter().filter(|entry| VARIABLES.iter().all(|name| value_in(entry, name).is_none()));
    let pointers =
        others.map(|entry| entry.as_ptr()).chain(changed.iter().map(|entry| entry.as_ptr().cast()));
    let pointers: Vec<_> = pointers.chain([core::ptr::null()]).collect();
    // SAFETY: the kernel's path is a C string, and both lists are C strings that end with null.
    unsafe { libc::execve(libc::getauxval(libc::AT_EXECFN) as *const c_char, argv, pointers.as_ptr()) };
}

/// The value in an entry of the environment, if it is that of the named variable.
fn value_in<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}
