//! The runtime's signal handlers. They stay in front of any that the target sets, and call those.

use crate::channel::{channel, progress};
use crate::death::{self, Fault};
use crate::port::Port;
use crate::shared::{Bytes, field};
use crate::stack::{self, Interrupted};
use crate::support::{exit, process_id, zeroed_pages};
use crate::{fork_role, probes, run_state, survival};
use core::ffi::{c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use libc::{SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sigaction, siginfo_t};
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::{FEWEST_HANG_SAMPLES, SAMPLE_SIGNAL};

const FATAL_SIGNALS: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
/// The other signals that a process may bring on itself, and that end it if it has no handler.
const ENDING_SIGNALS: [c_int; 9] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGPIPE,
    libc::SIGALRM,
    libc::SIGTERM,
    libc::SIGXFSZ,
];
/// The standard signals have numbers below this.
const SIGNAL_COUNT: usize = 32;
/// The size of the stack that handlers run on, so that they work after a stack overflow.
/// ASan clears its shadow at each `longjmp` and `throw`. From 512 kB on, it would do so with three system calls.
const SIGNAL_STACK_BYTES: usize = 384 << 10;
/// How often, and how many times, a handler looks whether the engine has read its sample.
const READ_POLL_MICROSECONDS: u32 = 200;
const READ_POLLS: usize = 5000;

/// A signal handler of the kind that `SA_SIGINFO` asks for.
type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// What would be done with a signal if our handler were not in front.
struct Action {
    /// The address of a handler, or else `SIG_DFL` or `SIG_IGN`.
    handler: AtomicUsize,
    flags: AtomicI32,
    /// Whether the target set it. Any other handler is a sanitizer's.
    is_the_targets: AtomicBool,
}

static ACTIONS: [Action; SIGNAL_COUNT] = [const {
    Action {
        handler: AtomicUsize::new(SIG_DFL),
        flags: AtomicI32::new(0),
        is_the_targets: AtomicBool::new(false),
    }
}; _];
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
/// The thread that last waited for the engine to read its sample.
static LAST_SLEEPER: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    safe fn wayfuzz_on_sanitizer_death(callback: extern "C" fn());
    safe fn wayfuzz_prepare_threads();
    fn wayfuzz_leave_risky_call();
    fn wayfuzz_real_sigaction(signal: c_int, action: *const sigaction, old: *mut sigaction) -> c_int;
}

/// Installs the handlers for deadly signals, for the engine's sample signal, and for a sanitizer's report.
pub fn install_handlers() {
    // The handlers need the path, and must not allocate.
    stack::program_path();
    death::read_environment();
    let pages = zeroed_pages(SIGNAL_STACK_BYTES, libc::MAP_PRIVATE);
    let stack = libc::stack_t { ss_sp: pages.start().cast(), ss_flags: 0, ss_size: pages.len() };
    // SAFETY: the pages are used for nothing else, and are never unmapped.
    unsafe { libc::sigaltstack(&stack, null_mut()) };
    wayfuzz_prepare_threads();
    for signal in FATAL_SIGNALS.into_iter().chain(ENDING_SIGNALS) {
        let mut action = plain_action(SIG_DFL, 0);
        // SAFETY: the first call fills in the action, and the second sets it again, or ours in its place.
        unsafe {
            wayfuzz_real_sigaction(signal, null(), &mut action);
            if action.sa_sigaction != our_handler() {
                wayfuzz_real_sigaction(signal, &put_ours_in_front(signal, action), null_mut());
            }
        }
    }
    IS_INSTALLED.store(true, Relaxed);
    set_handler(SAMPLE_SIGNAL, on_sample_signal);
    wayfuzz_on_sanitizer_death(on_sanitizer_death);
}

/// Installs a handler of the runtime's own, in place of any other.
pub fn set_handler(signal: c_int, handler: Handler) {
    let action = plain_action(handler as usize, SA_SIGINFO | SA_ONSTACK | SA_RESTART);
    // SAFETY: the handler has the type that `SA_SIGINFO` asks for.
    unsafe { wayfuzz_real_sigaction(signal, &action, null_mut()) };
}

/// Gives SIGCHLD its default action, since the program's own could take a child's status from us. Returns the program's.
pub fn take_over_sigchld() -> sigaction {
    let mut programs = plain_action(SIG_DFL, 0);
    // SAFETY: the default action has no handler, and the call fills in the other.
    unsafe { wayfuzz_real_sigaction(libc::SIGCHLD, &plain_action(SIG_DFL, 0), &mut programs) };
    programs
}

pub fn give_back_sigchld(programs: &sigaction) {
    // SAFETY: the program has set this action before.
    unsafe { wayfuzz_real_sigaction(libc::SIGCHLD, programs, null_mut()) };
}

fn plain_action(handler: usize, flags: c_int) -> sigaction {
    // SAFETY: all zeros is a valid `sigaction`.
    sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { core::mem::zeroed() } }
}

fn our_handler() -> usize {
    on_deadly_signal as Handler as usize
}

/// Returns the action to give the kernel in place of `action`, which is remembered if that is ours.
fn put_ours_in_front(signal: c_int, action: sigaction) -> sigaction {
    let is_deadly = FATAL_SIGNALS.contains(&signal)
        || (action.sa_sigaction == SIG_DFL && ENDING_SIGNALS.contains(&signal));
    if !is_deadly {
        return action;
    }
    ACTIONS[signal as usize].handler.store(action.sa_sigaction, Relaxed);
    ACTIONS[signal as usize].flags.store(action.sa_flags, Relaxed);
    let flags = (action.sa_flags | SA_SIGINFO | SA_ONSTACK) & !SA_RESETHAND;
    sigaction { sa_sigaction: our_handler(), sa_flags: flags, ..action }
}

/// Implements the target's `sigaction`, which behaves as if our handlers were not there.
///
/// # Safety
/// The arguments must be fit for `sigaction`.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_sigaction(signal: c_int, new: *const sigaction, old: *mut sigaction) -> c_int {
    // SAFETY: the caller passes an action or null.
    let mut new = unsafe { new.as_ref() }.copied();
    let known = ACTIONS.get(signal as usize);
    let hidden = known.map(|action| (action.handler.load(Relaxed), action.flags.load(Relaxed)));
    if let (Some(known), Some(new)) = (known, &mut new) {
        if FATAL_SIGNALS.contains(&signal) {
            known.is_the_targets.store(true, Relaxed);
        }
        // A target that got our handler's address by some other call may be putting it back.
        if IS_INSTALLED.load(Relaxed) && new.sa_sigaction != our_handler() {
            *new = put_ours_in_front(signal, *new);
        }
    }
    // SAFETY: the action is the caller's or ours, and `old` is the caller's.
    let result = unsafe { wayfuzz_real_sigaction(signal, new.as_ref().map_or(null(), |new| new), old) };
    // SAFETY: the caller passes room for an action or null.
    if let (0, Some(old), Some((handler, flags))) = (result, unsafe { old.as_mut() }, hidden)
        && old.sa_sigaction == our_handler()
    {
        old.sa_sigaction = handler;
        old.sa_flags = flags;
    }
    result
}

extern "C" fn on_sanitizer_death() {
    death::record(cause::SANITIZER);
}

/// One sample of a hang is unwound up to this depth, for the caller of a library's recursion. That may take longer
/// than the engine waits, so it is the last one that the engine needs.
const DEEPEST_SAMPLE: usize = 1 << 17;

/// Records where the run is, unless it is dying. Returns whether it did.
pub fn take_sample(interrupted: Interrupted) -> bool {
    // The signal goes to the whole process group, but a fork server's stack is of no use.
    let is_wanted =
        run_state::is_running() && !fork_role::is_server() && progress().cause.load(Relaxed) == cause::NONE;
    if is_wanted {
        static SAMPLES: AtomicUsize = AtomicUsize::new(0);
        let is_last_of_a_series = SAMPLES.fetch_add(1, Relaxed) + 1 == FEWEST_HANG_SAMPLES;
        let max_depth = if is_last_of_a_series { DEEPEST_SAMPLE } else { 0 };
        stack::capture_up_to(field!(channel(), stack), Some(interrupted), max_depth);
    }
    is_wanted
}

/// Answers the engine, which asks for the stack when a run takes too much time or memory. A server's client sends the
/// same signal to end a run, since no target blocks it.
///
/// # Safety
/// The arguments must be those that the kernel gives to a signal handler.
unsafe extern "C" fn on_sample_signal(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    if Port::get().is_some_and(Port::is_run_over) && !fork_role::is_server() {
        death::ON_PLAIN_EXIT.get().inspect(|end_run| end_run());
        exit(0);
    }
    // SAFETY: the context is the kernel's, and is not used once this handler returns.
    let interrupted = unsafe { Interrupted::new(context) };
    // SAFETY: the kernel passes a whole `siginfo_t`, and `pthread_self` cannot fail.
    let (sender, thread) = unsafe { (sender_of(&*info), libc::pthread_self() as usize) };
    let is_from_engine = sender.is_some_and(|sender| sender != process_id());
    // The signal has cut a sleep short, so the run may now end, and the next one write over the sample.
    if take_sample(interrupted)
        && is_from_engine
        && interrupted.has_ended_a_wait()
        && LAST_SLEEPER.swap(thread, Relaxed) != thread
    {
        let length = field!(field!(channel(), stack), length).atomic();
        for _ in (0..READ_POLLS).take_while(|_| length.load(Relaxed) > 0) {
            // SAFETY: `usleep` takes only an integer.
            unsafe { libc::usleep(READ_POLL_MICROSECONDS) };
        }
    }
}

/// The process that sent a signal, or whose write raised it. A fault or a timer has none.
fn sender_of(info: &siginfo_t) -> Option<libc::pid_t> {
    // SAFETY: the kernel fills in the sender for these two codes.
    if matches!(info.si_code, libc::SI_USER | libc::SI_TKILL) { Some(unsafe { info.si_pid() }) } else { None }
}

/// Lets a signal take the course that it would have without us, and records it if that is death.
///
/// # Safety
/// The arguments must be those that the kernel gives to a signal handler.
unsafe extern "C" fn on_deadly_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    if matches!(signal, libc::SIGSEGV | libc::SIGBUS) {
        // SAFETY: no frame between here and a risky call has anything to drop.
        unsafe { wayfuzz_leave_risky_call() };
    }
    // SAFETY: the context is the kernel's, and is not used once this handler returns.
    let interrupted = unsafe { Interrupted::new(context) };
    // SAFETY: the kernel passes a whole `siginfo_t`. The address in it is only used as a number.
    let (sender, address) = unsafe { (sender_of(&*info), (*info).si_addr().addr()) };
    if probes::handle_trap(signal, sender.is_none(), interrupted) {
        return;
    }
    let is_bad_access = signal == libc::SIGSEGV && sender.is_none();
    let cause = if is_bad_access { interrupted.cause_of_fault_at(address) } else { cause::SIGNAL };
    let fault = Fault { cause, signal, interrupted };

    let action = &ACTIONS[signal as usize];
    let handler = action.handler.load(Relaxed);
    let is_own_crash = FATAL_SIGNALS.contains(&signal) && sender.is_none_or(|sender| sender == process_id());
    if is_own_crash
        && handler != SIG_IGN
        && !action.is_the_targets.load(Relaxed)
        && survival::survive_signal(fault)
    {
        return;
    }
    // The kernel lets no process ignore a fault.
    if handler == SIG_DFL || (handler == SIG_IGN && sender.is_none()) {
        return die(signal, fault, sender);
    }
    if action.flags.load(Relaxed) & SA_RESETHAND != 0 {
        action.handler.store(SIG_DFL, Relaxed);
    }
    // SAFETY: `sigaction` was given this address as a handler. One that takes only the signal's number
    // ignores the other two registers.
    let call_handler = || unsafe { core::mem::transmute::<usize, Handler>(handler)(signal, info, context) };
    let has_handler = handler != SIG_IGN;
    if has_handler {
        probes::remove_all();
    }
    if has_handler && !action.is_the_targets.load(Relaxed) {
        // A sanitizer's report may take long, and the engine waits for a run that is known to be dying.
        fault.record();
        call_handler();
        return progress().cause.store(cause::NONE, Relaxed);
    }
    if has_handler {
        fault.while_handled(call_handler);
    }
    if action.handler.load(Relaxed) == SIG_DFL && is_pending(signal) {
        // The handler has raised it again.
        fault.record();
    } else if signal == libc::SIGABRT {
        // `abort` now ends the process by a way that passes us by.
        take_sample(interrupted);
    }
}

/// Takes a signal's default action.
fn die(signal: c_int, fault: Fault, sender: Option<libc::pid_t>) {
    if FATAL_SIGNALS.contains(&signal) {
        fault.record();
        if let Some(on_death) = death::ON_DEATH.get() {
            on_death();
        }
    } else if sender == Some(process_id()) && death::is_the_runner() {
        // A signal from elsewhere has nothing to do with the line that it interrupts.
        fault.record();
    }
    // SAFETY: the default action has no handler, and both calls are allowed in one.
    unsafe {
        wayfuzz_real_sigaction(signal, &plain_action(SIG_DFL, 0), null_mut());
        libc::raise(signal);
    }
}

fn is_pending(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid set, which the first call fills in.
    unsafe {
        let mut pending = core::mem::zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1
    }
}
