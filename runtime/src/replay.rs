//! `./target FILE...`: runs files in this process, where a debugger can follow them. After a
//! failure the embedded engine prints the stack, and exits with libFuzzer's code.

use crate::harness::Harness;
use crate::link::channel;
use crate::support::{Global, print_error};
use crate::{heap, stack};
use alloc::{ffi::CString, format, vec::Vec};
use core::ffi::{CStr, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{Stack, cause};
use wayfuzz_protocol::message::EXPLAIN_FLAG;

static HARNESS: Global<Option<&'static Harness>> = Global::new(None);

fn paths<'a>(arguments: &[&'a CStr]) -> impl Iterator<Item = &'a CStr> {
    arguments.iter().copied().filter(|argument| !argument.to_bytes().starts_with(b"-"))
}

pub fn names_only_files(arguments: &[&CStr]) -> bool {
    // SAFETY: all zeros is a valid `stat`.
    let is_file = |path: &CStr| unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        libc::stat(path.as_ptr(), &mut status) == 0 && status.st_mode & libc::S_IFMT != libc::S_IFDIR
    };
    paths(arguments).next().is_some() && paths(arguments).all(is_file)
}

/// The last `-name=number`.
fn flag(arguments: &[&CStr], name: &str) -> Option<u64> {
    let value = arguments.iter().rev().find_map(|argument| argument.to_str().ok()?.strip_prefix(name));
    value?.parse().ok()
}

pub fn replay(harness: &'static Harness, arguments: &[&CStr]) -> c_int {
    *HARNESS.get() = Some(harness);
    *stack::ON_DEATH.get() = Some(explain_death);
    stack::handle(libc::SIGALRM, on_timeout);
    let megabytes =
        flag(arguments, "-malloc_limit_mb=").filter(|&limit| limit > 0).or(flag(arguments, "-rss_limit_mb="));
    heap::set_limit(
        Some(megabytes.unwrap_or(2048)).filter(|&limit| limit > 0).map_or(u64::MAX, |limit| limit << 20),
    );

    for path in paths(arguments) {
        let name = path.to_string_lossy();
        let Some(input) = read(path) else {
            print_error(&format!("wayfuzz: cannot read {name:?}: check its permissions\n"));
            return 1;
        };
        print_error(&format!("Running: {}\n", name.escape_debug()));
        for _ in 0..flag(arguments, "-runs=").unwrap_or(1).max(1) {
            // SAFETY: always sound.
            unsafe { libc::alarm(flag(arguments, "-timeout=").unwrap_or(1200) as u32) };
            harness.run_exact_copy(&input);
            if channel().progress.refused_bytes.load(Relaxed) > 0 {
                explain_death();
            }
        }
        print_error(&format!("Executed {}\n", name.escape_debug()));
    }
    0
}

fn read(path: &CStr) -> Option<Vec<u8>> {
    let (mut input, mut chunk) = (Vec::new(), [0u8; 1 << 14]);
    // SAFETY: the path is a C string, and the pointer and length are an array's.
    unsafe {
        let fd = libc::open(path.as_ptr(), libc::O_RDONLY);
        loop {
            match usize::try_from(libc::read(fd, chunk.as_mut_ptr().cast(), chunk.len())).ok()? {
                0 => return (libc::close(fd) == 0).then_some(input),
                length => input.extend_from_slice(&chunk[..length]),
            }
        }
    }
}

extern "C" fn on_timeout(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    stack::on_sample_signal(signal, info, context);
    explain("hang", &channel().stack);
}

fn explain_death() -> ! {
    let channel = channel();
    match (channel.progress.refused_bytes.load(Relaxed), channel.progress.cause.load(Relaxed)) {
        (0, cause::EXIT) => explain("exit", &channel.stack),
        (0, _) => explain("signal", &channel.stack),
        (bytes, _) => explain(&format!("{bytes}"), &channel.refused_stack),
    }
}

fn explain(what: &str, stack: &Stack) -> ! {
    let frames = stack.text.get(..stack.length.load(Relaxed) as usize).unwrap_or_default();
    let [what, frames] = [what.as_bytes(), frames].map(|text| CString::new(text).unwrap_or_default());
    // SAFETY: always sound. A pending alarm would outlive the exec.
    unsafe { libc::alarm(0) };
    HARNESS.get().expect("set before any run").start_engine(&[EXPLAIN_FLAG, &what, &frames])
}
