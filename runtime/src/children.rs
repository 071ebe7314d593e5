//! Bounds the processes that a target starts, in number and in life.

use crate::link::channel;
use crate::stack;
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};
use wayfuzz_protocol::channel::{MAX_FORKS, cause};

static PARENT: AtomicI32 = AtomicI32::new(0);

/// Only under the engine, which gives the target a process group of its own.
pub fn watch() {
    // SAFETY: the handlers live for ever.
    unsafe { libc::pthread_atfork(Some(count_fork), None, Some(enter_child)) };
}

/// Some may still be running, and replacing the runner ends them.
#[inline(always)]
pub fn are_many() -> bool {
    channel().progress.forks.load(Relaxed) > MAX_FORKS / 4
}

extern "C" fn count_fork() {
    // SAFETY: always sound.
    PARENT.store(unsafe { libc::getpid() }, Relaxed);
    let progress = &channel().progress;
    if progress.forks.fetch_add(1, Relaxed) < MAX_FORKS {
        return;
    }
    let is_first = progress.cause.compare_exchange(cause::NONE, cause::FORKS, Relaxed, Relaxed).is_ok();
    // SAFETY: always sound.
    unsafe {
        if is_first {
            stack::capture(&mut channel().stack, None);
        } else {
            // The first needs a moment for its stack.
            libc::sleep(5);
        }
        libc::kill(0, libc::SIGKILL);
    }
}

extern "C" fn enter_child() {
    die_with_parent();
    // SAFETY: always sound.
    if unsafe { libc::getppid() } != PARENT.load(Relaxed) {
        crate::support::exit(0);
    }
}

/// `prctl`, without the page fault that a call into another part of libc would cost.
#[inline(always)]
pub fn die_with_parent() {
    // SAFETY: the system call reads no memory, and changes only these registers.
    unsafe {
        core::arch::asm!(
            "syscall",
            inout("rax") libc::SYS_prctl => _,
            in("rdi") i64::from(libc::PR_SET_PDEATHSIG),
            in("rsi") i64::from(libc::SIGKILL),
            out("rcx") _,
            out("r11") _,
        );
    }
}
