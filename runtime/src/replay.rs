//! Implements `./target FILE...`, which runs files in this process, where a debugger can follow them.
//! After a failure it starts the embedded engine, which prints the stack and exits with libFuzzer's code.

use crate::channel::{channel, progress};
use crate::harness::Harness;
use crate::shared::{self, Bytes, Shared, field};
use crate::support::{exit, print_error, print_to, read_file, resident_mb};
use crate::sync::{AtomicRef, leak};
use crate::{death, heap, run_state, signals, stack};
use alloc::{ffi::CString, format, vec::Vec};
use core::ffi::{CStr, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use libc::{STDERR_FILENO, STDOUT_FILENO};
use wayfuzz_protocol::channel::{Stack, cause};
use wayfuzz_protocol::flags::{CommandLine, INTERRUPTED_EXIT};
use wayfuzz_protocol::message::{Checks, EXPLAIN_FLAG};

/// How often a run's time and memory are checked.
const CHECK_INTERVAL_SECONDS: i64 = 1;

/// The state of a replay, which the signal handlers need too.
struct Replay {
    harness: &'static Harness,
    arguments: Vec<&'static CStr>,
    timeout_seconds: Option<u64>,
    memory_limit: u64,
    /// When the current run started, by `now_ms`.
    run_start_ms: AtomicU64,
    /// Where our own lines go, even after `-close_fd_mask` has silenced the target.
    standard_error: c_int,
}

static REPLAY: AtomicRef<Replay> = AtomicRef::empty();

unsafe extern "C" {
    safe fn wayfuzz_send_reports_to(fd: c_int);
}

fn state() -> &'static Replay {
    REPLAY.get().expect("it is set before any handler is installed")
}

fn command_line<'a>(arguments: &[&'a CStr]) -> CommandLine<'a> {
    CommandLine::parse(arguments.iter().map(|word| word.to_bytes()))
}

fn c_string(bytes: &[u8]) -> CString {
    CString::new(bytes).unwrap_or_default()
}

/// Whether the arguments ask for a replay: they name some files, and no folder or other task.
pub fn is_wanted(arguments: &[&CStr]) -> bool {
    let line = command_line(arguments);
    line.has_no_task() && !line.paths.is_empty() && line.paths.iter().all(|path| is_file(&c_string(path)))
}

/// Whether the arguments ask for coverage, which only the engine can print.
pub fn prints_coverage(arguments: &[&CStr]) -> bool {
    command_line(arguments).is_set("print_coverage")
}

/// Whether the path exists, and is not a folder.
fn is_file(path: &CStr) -> bool {
    // SAFETY: the path is a C string, and all zeros is a valid `stat` for the call to fill in.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        libc::stat(path.as_ptr(), &mut status) == 0 && status.st_mode & libc::S_IFMT != libc::S_IFDIR
    }
}

/// Runs the files that the arguments name, and returns the exit code. It does not return if a run fails.
pub fn replay(harness: &'static Harness, arguments: Vec<&'static CStr>) -> c_int {
    let line = command_line(&arguments);
    match line.check() {
        Ok(warnings) => warnings.iter().for_each(|warning| print_error(&format!("{warning}\n"))),
        Err(error) => {
            print_error(&format!("wayfuzz: {error}\n"));
            return 1;
        }
    }
    let (memory, request) = line.memory_limits();
    let checks = Checks { memory, request, leaks: line.is_set("detect_leaks"), acts_as_libfuzzer: true };
    heap::set_limits(&checks);
    REPLAY.set(leak(Replay {
        harness,
        arguments,
        timeout_seconds: line.positive("timeout"),
        memory_limit: memory,
        run_start_ms: AtomicU64::new(0),
        standard_error: silence_target(line.number("close_fd_mask")),
    }));
    death::ON_DEATH.set(&(explain_death as fn() -> !));
    signals::set_handler(libc::SIGALRM, on_timer);
    signals::set_handler(libc::SIGINT, on_interrupt);
    signals::set_handler(libc::SIGTERM, on_interrupt);
    set_timer(CHECK_INTERVAL_SECONDS);

    let runs = line.number("runs").max(1);
    let program = stack::program_path().to_string_lossy();
    print_line(&format!(
        "{}: Running {} inputs {runs} time(s) each.",
        program.escape_debug(),
        line.paths.len()
    ));
    for path in line.paths.iter().copied().map(c_string) {
        let name = format!("{}", path.to_string_lossy().escape_debug());
        let Some(mut input) = read_file(&path) else {
            print_line(&format!("wayfuzz: cannot read \"{name}\": check its permissions"));
            return 1;
        };
        input.truncate(line.positive("max_len").map_or(usize::MAX, |bytes| bytes as usize));
        print_line(&format!("Running: {name}"));
        let start_ms = now_ms();
        for _ in 0..runs {
            state().run_start_ms.store(now_ms(), Relaxed);
            harness.run_exact_copy(shared::from_mut(&mut input), &checks);
        }
        print_line(&format!("Executed {name} in {} ms", now_ms() - start_ms));
    }
    set_timer(0);
    print_line("***\n*** NOTE: fuzzing was not performed; these files were only replayed.\n***");
    0
}

fn print_line(line: &str) {
    print_to(state().standard_error, &format!("{line}\n"));
}

/// Applies `-close_fd_mask`, and returns a descriptor that still leads to standard error.
fn silence_target(mask: i64) -> c_int {
    // The mask's bits for standard output and standard error equal their descriptors' numbers.
    let is_silenced = |fd: c_int| mask & i64::from(fd) != 0;
    let mut standard_error = STDERR_FILENO;
    if is_silenced(STDERR_FILENO) {
        // SAFETY: `dup` takes only an integer.
        standard_error = unsafe { libc::dup(STDERR_FILENO) };
    }
    for fd in [STDOUT_FILENO, STDERR_FILENO] {
        if is_silenced(fd) {
            // SAFETY: the path is a C string, and the descriptor that is replaced stays open.
            unsafe { libc::dup2(libc::open(c"/dev/null".as_ptr(), libc::O_WRONLY), fd) };
            wayfuzz_send_reports_to(standard_error);
        }
    }
    standard_error
}

/// Reads the monotonic clock, in milliseconds.
fn now_ms() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a `timespec` that the call may write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    (now.tv_sec * 1000 + now.tv_nsec / 1_000_000) as u64
}

/// Has `SIGALRM` sent at this interval. Zero stops the timer.
fn set_timer(seconds: i64) {
    let interval = libc::timeval { tv_sec: seconds, tv_usec: 0 };
    let timer = libc::itimerval { it_interval: interval, it_value: interval };
    // SAFETY: the call only reads `timer`, and the pointer for the old value may be null.
    unsafe { libc::setitimer(libc::ITIMER_REAL, &timer, null_mut()) };
}

extern "C" fn on_interrupt(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    exit(INTERRUPTED_EXIT.into())
}

/// Ends the replay if the run has taken too much time or memory.
///
/// # Safety
/// The arguments must be those that the kernel gives to a signal handler.
unsafe extern "C" fn on_timer(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let seconds = now_ms().saturating_sub(state().run_start_ms.load(Relaxed)) / 1000;
    let resident_bytes = u64::from(resident_mb()) << 20;
    let is_too_slow = state().timeout_seconds.is_some_and(|limit| seconds >= limit);
    let is_too_large = resident_bytes > state().memory_limit;
    // A sanitizer that is writing its report has set the cause, and must be left to finish.
    let is_dying =
        progress().cause.load(Relaxed) != cause::NONE || progress().refused_bytes.load(Relaxed) > 0;
    if !run_state::is_running() || is_dying || !(is_too_slow || is_too_large) {
        return;
    }
    // SAFETY: the context is the kernel's, and this handler does not return.
    signals::take_sample(unsafe { stack::Interrupted::new(context) });
    let stack = field!(channel(), stack);
    if is_too_large { explain(c"memory", resident_bytes, stack) } else { explain(c"hang", seconds, stack) }
}

/// Reports the failure that the channel describes.
fn explain_death() -> ! {
    let refused_bytes = progress().refused_bytes.load(Relaxed);
    if refused_bytes == 0 {
        explain(c"crash", progress().cause.load(Relaxed).into(), field!(channel(), stack));
    }
    let failure = if progress().refused_in_sum.load(Relaxed) == 0 { c"request" } else { c"memory" };
    explain(failure, refused_bytes, field!(channel(), refused_stack))
}

/// Replaces this process with the engine, to report a failure. `EXPLAIN_FLAG` describes the arguments.
fn explain(failure: &CStr, number: u64, stack: &Shared<Stack>) -> ! {
    let length = field!(stack, length).atomic().load(Relaxed) as usize;
    let frames = c_string(&field!(stack, text).elements().get(..length).unwrap_or_default().read());
    let number = c_string(format!("{number}").as_bytes());
    // A timer would outlive the exec.
    set_timer(0);
    // SAFETY: `dup2` takes only integers, and standard error stays open.
    unsafe { libc::dup2(state().standard_error, STDERR_FILENO) };
    let words = [EXPLAIN_FLAG, failure, &number, &frames];
    state().harness.start_engine(words.into_iter().chain(state().arguments.iter().copied()))
}
