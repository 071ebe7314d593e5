//! Asks LeakSanitizer for leaks after a run that kept some memory, and takes the stack from its report.

use crate::channel::{channel, progress};
use crate::shared::field;
use crate::sync::Exclusive;
use crate::{heap, stack};
use alloc::{string::String, vec::Vec};
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use wayfuzz_protocol::channel::cause;

/// A process stops checking after this many checks that found no leak. Each takes milliseconds, and
/// a target that fills a cache would cause one in every run.
const MAX_CLEAN_CHECKS: u32 = 1000;

static CLEAN_CHECKS: AtomicU32 = AtomicU32::new(0);
/// What the sanitizer has printed during the current check, or `None` between checks.
static REPORT: Exclusive<Option<Vec<u8>>> = Exclusive::new(None);

unsafe extern "C" {
    pub safe fn wayfuzz_has_leaked() -> bool;
    safe fn wayfuzz_wipe_stack();
}

/// Returns whether the last run leaked. If it did, the channel has the cause and the stack, and the
/// process must end, since every later check would report the same block.
#[inline(always)]
pub fn has_leaked() -> bool {
    if !heap::has_kept_memory() || CLEAN_CHECKS.load(Relaxed) >= MAX_CLEAN_CHECKS {
        return false;
    }
    // The check's frames take the place of the run's, and an unused slot in them could keep a pointer of the run's.
    wayfuzz_wipe_stack();
    check()
}

#[inline(never)]
fn check() -> bool {
    // Setting the cause first also tells the engine not to count the check against the run's timeout.
    progress().cause.store(cause::LEAK, Relaxed);
    REPORT.with(|report| *report = Some(Vec::new()));
    let has_leaked = wayfuzz_has_leaked();
    let report = REPORT.with(Option::take).flatten().unwrap_or_default();
    if has_leaked {
        stack::write(field!(channel(), stack), first_stack(&String::from_utf8_lossy(&report)));
    } else {
        progress().cause.store(cause::NONE, Relaxed);
        CLEAN_CHECKS.fetch_add(1, Relaxed);
    }
    has_leaked
}

/// Returns the addresses of a report's first stack, which is that of the largest direct leak.
/// A frame is a line such as `#2 0x55d0 in parse`.
fn first_stack(report: &str) -> impl Iterator<Item = usize> {
    let address = |line: &str| {
        let digits = line.trim_start().strip_prefix('#')?.split(' ').nth(1)?.strip_prefix("0x")?;
        usize::from_str_radix(digits, 16).ok()
    };
    let mut addresses: Vec<_> =
        report.lines().map(address).skip_while(Option::is_none).map_while(|address| address).collect();
    // Each inlined call has a line of its own, with the same address.
    addresses.dedup();
    addresses.into_iter()
}

/// Receives all that a sanitizer prints, from sanitizers.c.
///
/// # Safety
/// `text` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_read_report(text: *const c_char) {
    REPORT.with(|report| {
        if let Some(report) = report {
            // SAFETY: the sanitizer passes a C string, which lives until this call returns.
            report.extend(unsafe { CStr::from_ptr(text) }.to_bytes());
        }
    });
}
