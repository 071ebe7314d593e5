//! Lets a harness in an interpreted language fail a run with an exception.

use crate::channel::{channel, progress};
use crate::shared::field;
use crate::{death, stack, survival};
use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::cause;

/// The wait status of an interpreter that an exception has ended.
const EXCEPTION_STATUS: c_int = 1 << 8;

/// Ends the run as failed by an exception. The process goes on, since its state is sound.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_end_by_exception(is_stack_overflow: bool) {
    progress().cause.store(if is_stack_overflow { cause::STACK_OVERFLOW } else { cause::EXCEPTION }, Relaxed);
    survival::abandon_run(EXCEPTION_STATUS);
}

/// Takes the frames and the note of that exception. A replay ends here.
///
/// # Safety
/// `length` bytes must be readable at `text`.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_describe_exception(text: *const u8, length: usize) {
    // SAFETY: the caller vouches for the bytes.
    stack::write_text(field!(channel(), stack), unsafe { core::slice::from_raw_parts(text, length) });
    if death::ON_DEATH.get().is_some() {
        death::fail();
    }
}
