//! A failure in the words that libFuzzer's callers parse, and its exit code.

use crate::text;
use anyhow::{Result, bail};
use rustix::process::Signal;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use wayfuzz_core::location::Location;
use wayfuzz_engine::{Finding, Kind};
use wayfuzz_exec::symbols::{Symbols, render_as_sanitizer};
use wayfuzz_exec::{Failure, Stack};
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::flags::{CommandLine, OOM_EXIT};

const CHANGED_INPUT: &str = "fuzz target overwrites its const input";

/// Reports a replay's failure, from the words that follow `EXPLAIN_FLAG`.
pub fn explain(words: &[OsString]) -> Result<u8> {
    let [what, number, stack, arguments @ ..] = words else {
        bail!("--explain is for the harness's own use")
    };
    let number: u64 = number.to_string_lossy().parse()?;
    let stack = Stack::Addresses(stack.to_string_lossy().into_owned());
    let failure = match what.as_bytes() {
        b"hang" => Failure::Hang { samples: vec![stack] },
        b"crash" if number == u64::from(cause::LEAK) => Failure::Leak { stack },
        b"crash" => Failure::Crash {
            status: Signal::ABORT.as_raw(),
            cause: number as u32,
            stack,
            message: None,
            note: None,
        },
        what => Failure::Oom { bytes: number, in_sum: what == b"memory", stack },
    };
    Ok(failure_of(&CommandLine::parse(arguments.iter().map(|word| word.as_bytes())), &failure))
}

/// The code with which a sanitizer ended the run, after a report of its own.
fn sanitizers_code(failure: &Failure) -> Option<u8> {
    match *failure {
        // Python's `RecursionError` is a stack overflow that ends with a code too.
        Failure::Crash { cause: cause::STACK_OVERFLOW, .. } if failure.noted("exception").is_some() => None,
        Failure::Crash {
            status,
            cause: cause::SANITIZER | cause::SIGNAL | cause::STACK_OVERFLOW | cause::SMASHED_STACK,
            ..
        } => ExitStatus::from_raw(status).code().filter(|&code| code != 0).map(|code| code as u8),
        _ => None,
    }
}

pub fn is_a_sanitizers(failure: &Failure) -> bool {
    sanitizers_code(failure).is_some()
        || matches!(failure, Failure::Leak { .. } | Failure::Crash { cause: cause::SANITIZER, .. })
}

fn exit_code(flags: &CommandLine, kind: Kind) -> u8 {
    match kind {
        Kind::Hang => flags.number("timeout_exitcode") as u8,
        Kind::Oom => OOM_EXIT,
        _ => flags.number("error_exitcode") as u8,
    }
}

fn print(error: &str, detail: &str, stack: &str) {
    let pid = std::process::id();
    let summary = if error == CHANGED_INPUT { "overwrites-const-input" } else { error };
    text::note(&format!(
        "=={pid}== ERROR: libFuzzer: {error}{detail}\n{stack}\n\nSUMMARY: libFuzzer: {summary}"
    ));
}

fn after_timeout(flags: &CommandLine) -> String {
    format!(" after {} seconds", flags.number("timeout"))
}

fn used(flags: &CommandLine, bytes: u64) -> String {
    format!(" (used: {}Mb; limit: {}Mb)", bytes >> 20, flags.number("rss_limit_mb"))
}

/// Prints a failure as libFuzzer would, unless a sanitizer has. Returns the exit code.
pub fn failure_of(flags: &CommandLine, failure: &Failure) -> u8 {
    let (error, detail) = match *failure {
        Failure::Hang { .. } => ("timeout", after_timeout(flags)),
        Failure::Oom { bytes, in_sum: false, .. } => ("out-of-memory", format!(" (malloc({bytes}))")),
        Failure::Oom { bytes, .. } => ("out-of-memory", used(flags, bytes)),
        Failure::Limit { ref passed, .. } => ("limit passed", format!(" ({passed})")),
        Failure::Crash { cause: cause::CHANGED_INPUT, .. } => (CHANGED_INPUT, String::new()),
        Failure::Crash { status, .. } if ExitStatus::from_raw(status).code().is_some() => {
            ("fuzz target exited", String::new())
        }
        Failure::Crash { cause: cause::EXIT | cause::EXCEPTION, .. } => ("fuzz target exited", String::new()),
        Failure::Crash { .. } | Failure::Leak { .. } => ("deadly signal", String::new()),
    };
    if !is_a_sanitizers(failure) {
        print(error, &detail, &render_as_sanitizer(&Symbols::default().frames(failure.stack())));
    }
    sanitizers_code(failure).unwrap_or(exit_code(flags, Kind::of(failure)))
}

/// A bomb is reported as the kind of failure that its artifact has, with its line for a stack. Returns the exit code.
pub fn bomb(flags: &CommandLine, finding: &Finding, kind: Kind) -> u8 {
    let Location { file, line, function } = &finding.location;
    let stack = format!("    #0 0x0 in {function} {file}:{line}:0");
    match kind {
        Kind::Hang => print("timeout", &after_timeout(flags), &stack),
        Kind::Oom => print("out-of-memory", &used(flags, flags.memory_limits().0), &stack),
        _ => print("deadly signal", "", &stack),
    }
    exit_code(flags, kind)
}
