//! `./target FILE...`: runs files in this process, where a debugger can follow them. After a
//! failure the embedded engine prints the stack, and exits with libFuzzer's code.

use crate::harness::Harness;
use crate::link::channel;
use crate::support::{Global, exit, print_error, read_file, resident_mb};
use crate::{heap, run, stack};
use alloc::{ffi::CString, format, vec::Vec};
use core::ffi::{CStr, c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::Stack;
use wayfuzz_protocol::flags::{CommandLine, INTERRUPTED_EXIT};
use wayfuzz_protocol::message::{Checks, EXPLAIN_FLAG};

struct Replay {
    harness: &'static Harness,
    arguments: Vec<&'static CStr>,
    timeout_s: Option<u64>,
    memory_limit: u64,
    began_ms: u64,
    /// Where our own lines go, once `-close_fd_mask` has silenced the target.
    standard_error: c_int,
}

static REPLAY: Global<Option<Replay>> = Global::new(None);

unsafe extern "C" {
    safe fn wayfuzz_send_reports_to(fd: c_int);
}

fn command_line<'a>(arguments: &[&'a CStr]) -> CommandLine<'a> {
    CommandLine::parse(arguments.iter().map(|word| word.to_bytes()))
}

fn c_string(bytes: &[u8]) -> CString {
    CString::new(bytes).unwrap_or_default()
}

/// Whether the arguments name files, and nothing else.
pub fn is_wanted(arguments: &[&CStr]) -> bool {
    // SAFETY: all zeros is a valid `stat`.
    let is_file = |path: &&[u8]| unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        libc::stat(c_string(path).as_ptr(), &mut status) == 0
            && status.st_mode & libc::S_IFMT != libc::S_IFDIR
    };
    let line = command_line(arguments);
    line.has_no_task() && !line.paths.is_empty() && line.paths.iter().all(is_file)
}

pub fn replay(harness: &'static Harness, arguments: Vec<&'static CStr>) -> c_int {
    let line = command_line(&arguments);
    match line.check() {
        Ok(warnings) => warnings.iter().for_each(|warning| print_error(&format!("{warning}\n"))),
        Err(sentence) => {
            print_error(&format!("wayfuzz: {sentence}\n"));
            return 1;
        }
    }
    let (memory, request) = line.memory_limits();
    let checks = Checks { memory, request, leaks: line.is_set("detect_leaks"), changed_input: true };
    heap::set_limits(memory, request);
    let (timeout_s, standard_error) = (line.positive("timeout"), silence(line.number("close_fd_mask")));
    *REPLAY.get() =
        Some(Replay { harness, arguments, timeout_s, memory_limit: memory, began_ms: 0, standard_error });
    *stack::ON_DEATH.get() = Some(explain_death);
    stack::handle(libc::SIGALRM, on_each_second);
    [libc::SIGINT, libc::SIGTERM].into_iter().for_each(|signal| stack::handle(signal, on_interrupt));
    tick_every(1);

    let (runs, program) = (line.number("runs").max(1), stack::program().to_string_lossy());
    say(&format!("{}: Running {} inputs {runs} time(s) each.", program.escape_debug(), line.paths.len()));
    for path in line.paths.iter().copied().map(c_string) {
        let name = format!("{}", path.to_string_lossy().escape_debug());
        let Some(mut input) = read_file(&path) else {
            say(&format!("wayfuzz: cannot read \"{name}\": check its permissions"));
            return 1;
        };
        input.truncate(line.positive("max_len").map_or(usize::MAX, |bytes| bytes as usize));
        say(&format!("Running: {name}"));
        let began = now_ms();
        for _ in 0..runs {
            state().began_ms = now_ms();
            harness.run_exact_copy(&input, &checks);
            if channel().progress.refused_bytes.load(Relaxed) > 0 {
                explain_death();
            }
        }
        say(&format!("Executed {name} in {} ms", now_ms() - began));
    }
    tick_every(0);
    say("***\n*** NOTE: fuzzing was not performed; these files were only replayed.\n***");
    0
}

fn state() -> &'static mut Replay {
    REPLAY.get().as_mut().expect("set before any run")
}

fn say(line: &str) {
    let line = format!("{line}\n");
    // SAFETY: the pointer and length are a string's.
    unsafe { libc::write(state().standard_error, line.as_ptr().cast(), line.len()) };
}

/// Returns a descriptor that still leads to standard error.
fn silence(mask: i64) -> c_int {
    // SAFETY: calls on descriptors alone.
    unsafe {
        let kept = if mask & 2 == 0 { 2 } else { libc::dup(2) };
        for fd in [1, 2].into_iter().filter(|&fd| mask & i64::from(fd) != 0) {
            libc::dup2(libc::open(c"/dev/null".as_ptr(), libc::O_WRONLY), fd);
            wayfuzz_send_reports_to(kept);
        }
        kept
    }
}

fn now_ms() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    (now.tv_sec * 1000 + now.tv_nsec / 1_000_000) as u64
}

/// Zero stops the timer.
fn tick_every(seconds: i64) {
    let period = libc::timeval { tv_sec: seconds, tv_usec: 0 };
    // SAFETY: the pointer is to an `itimerval`.
    unsafe {
        libc::setitimer(
            libc::ITIMER_REAL,
            &libc::itimerval { it_interval: period, it_value: period },
            null_mut(),
        )
    };
}

extern "C" fn on_interrupt(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    exit(INTERRUPTED_EXIT.into())
}

extern "C" fn on_each_second(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let progress = &channel().progress;
    let (seconds, resident) = ((now_ms() - state().began_ms) / 1000, u64::from(resident_mb()) << 20);
    let (is_late, is_large) =
        (state().timeout_s.is_some_and(|limit| seconds >= limit), resident > state().memory_limit);
    // A sanitizer that is writing its report has set the cause.
    if !run::is_running() || progress.cause.load(Relaxed) != 0 || !(is_late || is_large) {
        return;
    }
    if progress.refused_bytes.load(Relaxed) > 0 {
        explain_death();
    }
    stack::on_sample_signal(signal, info, context);
    let (what, number) = if is_large { (c"memory", resident) } else { (c"hang", seconds) };
    explain(what, number, &channel().stack);
}

fn explain_death() -> ! {
    let channel = channel();
    match (channel.progress.refused_bytes.load(Relaxed), channel.progress.refused_in_sum.load(Relaxed)) {
        (0, _) => explain(c"crash", channel.progress.cause.load(Relaxed).into(), &channel.stack),
        (bytes, 0) => explain(c"request", bytes, &channel.refused_stack),
        (bytes, _) => explain(c"memory", bytes, &channel.refused_stack),
    }
}

fn explain(what: &CStr, number: u64, stack: &Stack) -> ! {
    let frames = stack.text.get(..stack.length.load(Relaxed) as usize).unwrap_or_default();
    let [number, frames] = [format!("{number}").as_bytes(), frames].map(c_string);
    // A timer would outlive the exec.
    tick_every(0);
    // SAFETY: a call on descriptors alone.
    unsafe { libc::dup2(state().standard_error, 2) };
    let words = [EXPLAIN_FLAG, what, &number, &frames];
    state().harness.start_engine(words.into_iter().chain(state().arguments.iter().copied()))
}
