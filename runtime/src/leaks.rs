//! Asks LeakSanitizer after a run that kept some memory, and takes the stack from its report.

use crate::link::channel;
use crate::support::Global;
use crate::{heap, stack};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::cause;

/// A check takes milliseconds, and a target that fills a cache would earn one with every run.
static FRUITLESS_CHECKS_LEFT: Global<u32> = Global::new(1000);
static REPORT: Global<Option<Vec<u8>>> = Global::new(None);

unsafe extern "C" {
    pub safe fn wayfuzz_has_leaked() -> bool;
}

/// If so, the channel has the cause and the stack, and the process is to end: it would report the block again.
pub fn has_leaked() -> bool {
    if !heap::has_kept_memory() || *FRUITLESS_CHECKS_LEFT.get() == 0 {
        return false;
    }
    // The cause also tells the engine that this time is not the run's.
    channel().progress.cause.store(cause::LEAK, Relaxed);
    *REPORT.get() = Some(Vec::new());
    let has_leaked = wayfuzz_has_leaked();
    let report = REPORT.get().take().unwrap_or_default();
    if has_leaked {
        stack::write(&mut channel().stack, first_stack(&alloc::string::String::from_utf8_lossy(&report)));
    } else {
        channel().progress.cause.store(cause::NONE, Relaxed);
        *FRUITLESS_CHECKS_LEFT.get() -= 1;
    }
    has_leaked
}

/// The largest direct leak comes first, with lines such as `#2 0x55d0 in parse`.
fn first_stack(report: &str) -> impl Iterator<Item = usize> {
    let address = |line: &str| {
        let digits = line.trim_start().strip_prefix('#')?.split(' ').nth(1)?.strip_prefix("0x")?;
        usize::from_str_radix(digits, 16).ok()
    };
    let mut addresses: Vec<_> =
        report.lines().map(address).skip_while(Option::is_none).map_while(|at| at).collect();
    // Each inlined call has a line, with the same address.
    addresses.dedup();
    addresses.into_iter()
}

/// Sanitizers call this with all that they print.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_on_print(text: *const c_char) {
    if let Some(report) = REPORT.get() {
        // SAFETY: it is a C string.
        report.extend(unsafe { CStr::from_ptr(text) }.to_bytes());
    }
}
