//! Starts a target's process, so that neither it nor its children outlive the engine.

use super::Target;
use anyhow::{Context, Result};
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{ErrorKind, PipeWriter};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use wayfuzz_protocol::message::*;

const F_SETSIG: i32 = 10;

/// Where the target's standard output and error go.
pub enum Output {
    /// Nowhere, unless the target is heard.
    Usual,
    /// Standard error alone.
    Capture(File),
    /// Both go to our standard error, and sanitizers name their frames.
    Show,
}

/// `passed` are the socket, the channel, the cells and the aggregates. When the pipe that is returned
/// closes, for whatever reason, the kernel kills the child's group.
pub fn launch(mut command: Command, passed: [RawFd; 4]) -> Result<(Child, PipeWriter)> {
    let (their_end, lifeline) = std::io::pipe()?;
    let ([socket, channel, cells, aggregates], pipe) = (passed, their_end.as_raw_fd());
    // SAFETY: the closure makes only system calls.
    unsafe { command.pre_exec(move || prepare_child([socket, channel, cells, aggregates, pipe])) };
    let mut spawned = command.spawn();
    // The children of the last process may have used up the limit, and take a moment to go.
    for _ in 0..300 {
        if spawned.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            std::thread::sleep(Duration::from_millis(10));
            spawned = command.spawn();
        }
    }
    let child = spawned.with_context(|| {
        format!(
            "cannot start the target {:?}; check its path and `ulimit -u`, or rebuild it",
            command.get_program()
        )
    })?;
    // SAFETY: the descriptor is open.
    unsafe {
        libc::fcntl(pipe, libc::F_SETOWN, -(child.id() as i32));
        libc::fcntl(pipe, F_SETSIG, libc::SIGKILL);
        libc::fcntl(pipe, libc::F_SETFL, libc::O_ASYNC);
    }
    Ok((child, lifeline))
}

pub fn command(target: &Target, input_file: Option<&Path>, output: &Output) -> Result<Command> {
    let name = |variable: &'static CStr| OsStr::from_bytes(variable.to_bytes());
    let mut command = Command::new(target.program());
    let file = input_file.map(Path::to_string_lossy).unwrap_or_default();
    command.args(target.command.iter().skip(1).map(|word| word.replace("@@", &file)));
    command.envs(input_file.map(|file| (name(INPUT_VARIABLE), file)));
    command.env(name(VERSION_VARIABLE), wayfuzz_protocol::VERSION.to_string());
    // Otherwise every forked run would bind its symbols again.
    command.env("LD_BIND_NOW", "1");
    // What a target prints may be saved.
    for secret in crate::sync::SECRET_VARIABLES {
        command.env_remove(secret);
    }
    if target.directory.is_dir() {
        command.current_dir(&target.directory);
    }
    let [shows_output, shows_errors] =
        target.is_heard.map(|is_heard| is_heard && matches!(output, Output::Usual));
    let symbolize = u8::from(shows_errors || matches!(output, Output::Show));
    for sanitizer in ["ASAN", "UBSAN", "MSAN", "TSAN", "LSAN"] {
        let variable = format!("{sanitizer}_OPTIONS");
        let users = std::env::var(&variable).unwrap_or_default();
        let ours = "halt_on_error=1:allocator_may_return_null=1:leak_check_at_exit=0";
        command.env(variable, format!("{ours}:symbolize={symbolize}:{users}"));
    }
    let shown_if = |is_shown| if is_shown { Stdio::inherit() } else { Stdio::null() };
    match output {
        Output::Usual => command.stdout(shown_if(shows_output)).stderr(shown_if(shows_errors)),
        Output::Capture(file) => command.stdout(Stdio::null()).stderr(file.try_clone()?),
        Output::Show => command.stdout(std::io::stderr()),
    };
    command.process_group(0);
    Ok(command)
}

/// Runs between fork and exec.
fn prepare_child(passed: [RawFd; 5]) -> std::io::Result<()> {
    // SAFETY: system calls on descriptors that the parent keeps open.
    unsafe {
        // With many workers our own descriptors reach the numbers that the target expects.
        let clear = passed.map(|fd| libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, LIFELINE_FD + 1));
        for (from, to) in clear.into_iter().zip([SOCKET_FD, CHANNEL_FD, CELLS_FD, AGGREGATES_FD, LIFELINE_FD])
        {
            if libc::dup2(from, to) < 0 {
                return Err(std::io::Error::last_os_error());
            }
        }
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // Addresses reach comparisons and hash tables, and would make equal runs differ.
        libc::personality(libc::ADDR_NO_RANDOMIZE as u64);
        // Its group is in the background, where writing to the terminal might stop it.
        libc::signal(libc::SIGTTOU, libc::SIG_IGN);
    }
    Ok(())
}
