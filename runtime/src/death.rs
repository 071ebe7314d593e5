//! Records why and where a run dies. A fault that the target handles counts only if the handler ends the process.

use crate::channel::{channel, progress};
use crate::shared::field;
use crate::stack::{self, Interrupted};
use crate::support::{exit, process_id};
use crate::sync::AtomicRef;
use crate::{death_note, fork_role, port, run_state};
use core::ffi::{CStr, c_int};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::OUTER_FRAMES_VARIABLE;

/// A function that reports a failed run and ends the process, in place of a fatal signal's default action.
pub static ON_DEATH: AtomicRef<fn() -> !> = AtomicRef::empty();
/// A function that ends the run, in a process for which `_exit` is no failure though it was not forked, and in a
/// server, which is told when its run is over.
pub static ON_PLAIN_EXIT: AtomicRef<fn()> = AtomicRef::empty();
/// The latest fault for which a handler of the target's was called, and has not returned. It may have jumped out.
static HANDLED: AtomicPtr<Fault> = AtomicPtr::new(null_mut());
static WANTS_OUTER_FRAMES: AtomicBool = AtomicBool::new(false);

/// Reads what the engine wants of a stack. A dying run could not, since it may have written over the environment.
pub fn read_environment() {
    // SAFETY: the name is a C string, and so is the value if there is one.
    let is_set = unsafe { libc::getenv(OUTER_FRAMES_VARIABLE.as_ptr()).cast::<u8>().as_ref() } == Some(&b'1');
    WANTS_OUTER_FRAMES.store(is_set, Relaxed);
}

/// Ends the process after a failure whose cause is already in the channel.
#[cold]
pub fn fail() -> ! {
    match ON_DEATH.get() {
        Some(on_death) => on_death(),
        None => exit(1),
    }
}

/// A deadly signal that a handler of ours has received.
#[derive(Clone, Copy)]
pub struct Fault {
    /// One of the protocol's causes.
    pub cause: u32,
    pub signal: c_int,
    pub interrupted: Interrupted,
}

impl Fault {
    /// Calls the target's handler. If that ends the process, the death is recorded as this fault.
    pub fn while_handled(mut self, handler: impl FnOnce()) {
        let outer = handled_fault(self.interrupted.stack_pointer());
        if outer.is_none() {
            HANDLED.store(&raw mut self, Relaxed);
        }
        handler();
        if outer.is_none() {
            HANDLED.store(null_mut(), Relaxed);
        }
    }

    /// Records it as the run's death, unless it happened in the handler of an earlier fault, which is then to blame.
    pub fn record(self) {
        let fault = handled_fault(self.interrupted.stack_pointer()).unwrap_or(self);
        record_first(fault.cause, Some(fault));
    }
}

/// The fault in whose handler this thread was when it had that stack pointer. Handlers run on the signal stack,
/// so one that has jumped out is no longer there.
fn handled_fault(stack_pointer: usize) -> Option<Fault> {
    let fault = HANDLED.load(Relaxed);
    if fault.is_null() {
        return None;
    }
    let mut signal_stack = libc::stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the call only writes to `signal_stack`.
    unsafe { libc::sigaltstack(null_mut(), &mut signal_stack) };
    let start = signal_stack.ss_sp.addr();
    let is_in_handler =
        (start..fault.addr()).contains(&stack_pointer) && fault.addr() < start + signal_stack.ss_size;
    if !is_in_handler {
        return None;
    }
    // SAFETY: it is on this thread's signal stack, and any bytes are a valid `Fault`.
    let fault_now = unsafe { fault.read_volatile() };
    // The handler of another signal may have reused that memory since.
    let is_intact = (fault.addr()..start + signal_stack.ss_size).contains(&fault_now.interrupted.address())
        && matches!(fault_now.cause, cause::SIGNAL | cause::STACK_OVERFLOW | cause::SMASHED_STACK);
    if is_intact { Some(fault_now) } else { None }
}

/// If the caller is in the target's handler of a fault, records that fault as the run's death. Returns whether it is.
pub fn record_if_in_handler() -> bool {
    let on_this_stack = 0u8;
    let Some(fault) = handled_fault((&raw const on_this_stack).addr()) else { return false };
    record_first(fault.cause, Some(fault));
    true
}

/// Records that the run is dying at the caller, for one of the protocol's causes.
pub fn record(cause: u32) {
    if !record_if_in_handler() {
        record_first(cause, None);
    }
}

/// Records an access that ASan would report, with its names for the error and the access.
pub fn record_bad_access(error: &CStr, access: Option<&CStr>) {
    progress().cause.store(cause::SANITIZER, Relaxed);
    stack::capture(field!(channel(), stack), None);
    stack::add_note(field!(channel(), stack), |note| death_note::of_asan(note, Some(error), access));
}

/// Records a death unless a cause is already known. The first cause is the real one: a sanitizer, for
/// example, goes on to abort.
fn record_first(cause: u32, fault: Option<Fault>) {
    if run_state::has_input()
        && progress().cause.compare_exchange(cause::NONE, cause, Relaxed, Relaxed).is_ok()
    {
        fault.inspect(|fault| port::note_death(fault.signal));
        let is_whole = stack::capture(field!(channel(), stack), fault.map(|fault| fault.interrupted));
        stack::add_note(field!(channel(), stack), |note| match fault {
            Some(fault) => death_note::of_signal(note, fault.signal, fault.interrupted),
            None => death_note::of_sanitizer(note),
        });
        if !is_whole && fault.is_some() {
            progress().cause.store(cause::SMASHED_STACK, Relaxed);
        } else if cause == cause::STACK_OVERFLOW && WANTS_OUTER_FRAMES.load(Relaxed) {
            stack::add_outer_frames(field!(channel(), stack));
        }
    }
}

/// Records a call of `_exit`, which is a failure unless the run was forked.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_before_exit() {
    if fork_role::has_server() {
        record_if_in_handler();
    } else if is_the_runner() {
        match ON_PLAIN_EXIT.get() {
            Some(end_run) => end_run(),
            None => record(cause::EXIT),
        }
    }
}

/// Records that the process is about to send itself SIGKILL.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_before_kill() {
    if is_the_runner() {
        record(cause::SIGNAL);
    }
}

/// Whether this process runs the input, and is not one that the target has started.
pub fn is_the_runner() -> bool {
    if fork_role::has_server() {
        fork_role::is_child_of_server()
    } else {
        run_state::has_input() && progress().pid.load(Relaxed) == process_id() as u32
    }
}
