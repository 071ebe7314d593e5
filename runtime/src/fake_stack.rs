//! Turns ASan's fake stack off in the batches for which the engine asks that.
//!
//! With it, ASan sees the use of a local variable after its function has returned. It can take half of a run's time.

use crate::channel::{has_engine_flag, set_runner_flag};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wayfuzz_protocol::channel::{engine_flag, runner_flag};

/// The option of ASan's by which a user chooses for all runs.
const OPTION: &[u8] = b"detect_stack_use_after_return";

static HAS_USER_CHOSEN: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    safe fn wayfuzz_has_fake_stack() -> bool;
    fn wayfuzz_use_fake_stack(is_used: bool);
}

/// Takes note of some of the user's options for a sanitizer.
pub fn read_options(options: &[u8]) {
    if options.windows(OPTION.len()).any(|window| window == OPTION) {
        HAS_USER_CHOSEN.store(true, Relaxed);
    }
}

/// The fake stack of a target in which it is ours to switch.
pub struct FakeStack(());

impl FakeStack {
    /// Tells the engine if there is one.
    pub fn find() -> Option<FakeStack> {
        if HAS_USER_CHOSEN.load(Relaxed) || !wayfuzz_has_fake_stack() {
            return None;
        }
        set_runner_flag(runner_flag::HAS_FAKE_STACK);
        Some(FakeStack(()))
    }

    pub fn set_for_batch(&self) {
        // SAFETY: `find` has seen that ASan is linked.
        unsafe { wayfuzz_use_fake_stack(!has_engine_flag(engine_flag::SKIPS_FAKE_STACK)) }
    }
}
