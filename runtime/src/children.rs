//! Limits how many processes a target starts, and keeps them from outliving it.

use crate::channel::{channel, progress};
use crate::shared::field;
use crate::support::{exit, process_id};
use crate::{port, stack, sync};
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};
use wayfuzz_protocol::channel::{MAX_FORKS, cause};

/// The runner asks to be replaced after this many forks.
const FORKS_BEFORE_RESTART: u32 = MAX_FORKS / 4;
/// How long the first process to pass `MAX_FORKS` is given to record its stack.
const STACK_GRACE_SECONDS: u32 = 5;

/// The process that last called `fork`.
static PARENT: AtomicI32 = AtomicI32::new(0);

/// Starts counting forks. It is only for a target under the engine, which has a process group of its own.
pub fn install_fork_handlers() {
    // SAFETY: both handlers are functions of the program itself, which is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), None, Some(in_child)) };
}

/// Whether the target has forked so often that the runner should be replaced, which ends any
/// children that are still running.
#[inline(always)]
pub fn are_many() -> bool {
    progress().forks.load(Relaxed) > FORKS_BEFORE_RESTART
}

/// Counts a fork, and kills the target's process group if it is one too many.
extern "C" fn before_fork() {
    PARENT.store(process_id(), Relaxed);
    let progress = progress();
    if progress.forks.fetch_add(1, Relaxed) < MAX_FORKS {
        return;
    }
    let is_first = progress.cause.compare_exchange(cause::NONE, cause::FORKS, Relaxed, Relaxed).is_ok();
    if is_first {
        stack::capture(field!(channel(), stack), None);
    } else {
        // SAFETY: `sleep` takes only an integer.
        unsafe { libc::sleep(STACK_GRACE_SECONDS) };
    }
    // SAFETY: `kill` takes only integers, and the process group is the target's own.
    unsafe { libc::kill(0, libc::SIGKILL) };
}

extern "C" fn in_child() {
    sync::note_fork();
    port::note_child();
    die_with_parent();
    // The parent may have died before that request was made.
    // SAFETY: `getppid` takes no arguments, and cannot fail.
    if unsafe { libc::getppid() } != PARENT.load(Relaxed) {
        exit(0);
    }
}

/// Asks the kernel to kill this process when its parent dies. It makes the system call itself, since
/// libc's `prctl` is in a page that would cost each forked run a fault.
#[inline(always)]
pub fn die_with_parent() {
    // SAFETY: `PR_SET_PDEATHSIG` reads no memory, and a system call changes only the registers named here.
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
