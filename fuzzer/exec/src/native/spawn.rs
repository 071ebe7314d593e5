//! Starts a target's process, so that neither it nor its children outlive the engine.

use super::preload::Preload;
use crate::launch::{Launch, Output};
use crate::target::Target;
use anyhow::{Context, Result};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use wayfuzz_protocol::channel::SHORT_QUARANTINE_MB;
use wayfuzz_protocol::message::*;
use wayfuzz_protocol::sanitizer_options::{HALT, VARIABLES, with_defaults, yield_to_user};

/// The variables that hold credentials. No target gets them, since what a target prints may be saved.
pub const SECRET_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// The numbers at which the target finds the descriptors that it inherits.
const INHERITED: [RawFd; 5] = [SOCKET_FD, CHANNEL_FD, CELLS_FD, AGGREGATES_FD, LIFELINE_FD];
/// The `fcntl` command that chooses the signal which a descriptor sends. The crate libc lacks it.
const F_SETSIG: i32 = 10;
/// ASan's own defaults for the frames of an allocation's stack and for its quarantine, and our brief form of the first.
const USUAL_STACK_FRAMES: u32 = 30;
const USUAL_QUARANTINE_MB: u32 = 256;
const BRIEF_STACK_FRAMES: u32 = 2;
/// How many times, and how often, we try again when the limit on processes is reached.
const SPAWN_RETRIES: usize = 300;
const SPAWN_RETRY_WAIT: Duration = Duration::from_millis(10);

/// Starts the command with the socket, the channel, the cells and the aggregates. When the pipe that is returned
/// closes, for whatever reason, the kernel kills the child's group.
pub fn spawn(
    mut command: Command,
    passed: [BorrowedFd; 4],
    preload: &Preload,
) -> Result<(Child, PipeWriter)> {
    let (their_end, lifeline) = std::io::pipe()?;
    // With many workers our own descriptors reach the numbers that the target expects, so copy them out of the way.
    let copy = |(fd, number)| fcntl_dupfd_cloexec(fd, FIRST_CLIENT_FD).map(|copy| (copy, number));
    let passed = passed.into_iter().chain([their_end.as_fd()]).zip(INHERITED);
    let preloaded = preload.files.iter().map(|(file, number)| (file.as_fd(), *number));
    let copies: Result<Vec<_>, _> = passed.chain(preloaded).map(copy).collect();
    command.envs(preload.variable().map(|list| ("LD_PRELOAD", list)));
    let copies = copies.context("cannot pass descriptors to the target; raise `ulimit -n`")?;
    // SAFETY: the closure makes only system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(move || prepare_child(&copies)) };
    let mut spawned = command.spawn();
    // The children of the last process may have used up the limit, and take a moment to go.
    for _ in 0..SPAWN_RETRIES {
        if spawned.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            std::thread::sleep(SPAWN_RETRY_WAIT);
            spawned = command.spawn();
        }
    }
    let child = spawned.with_context(|| {
        format!(
            "cannot start the target {:?}; check its path and `ulimit -u`, or rebuild it",
            command.get_program()
        )
    })?;
    // SAFETY: the descriptor is open, and both commands take an integer.
    unsafe {
        libc::fcntl(their_end.as_raw_fd(), libc::F_SETOWN, -(child.id() as i32));
        libc::fcntl(their_end.as_raw_fd(), F_SETSIG, libc::SIGKILL);
    }
    let _ = fcntl_setfl(&their_end, OFlags::ASYNC);
    Ok((child, lifeline))
}

/// The target's command, with its environment and its output. `captured` is the file for `Output::Capture` or
/// the pipe for `Output::Show`, and `stand_in` a path to run in place of the program's. `input_stem` is what `@@`
/// stands for.
pub fn command(
    target: &Target,
    stand_in: Option<&str>,
    input_stem: Option<&Path>,
    launch: &Launch,
    captured: Option<&File>,
) -> Result<Command> {
    let output = launch.output;
    let name = |variable: &'static CStr| OsStr::from_bytes(variable.to_bytes());
    let mut command = Command::new(stand_in.map_or(target.program(), Path::new));
    command.arg0(target.libfuzzer.as_ref().map_or(target.program().as_os_str(), |call| &call.name));
    let stem = input_stem.map(Path::to_string_lossy).unwrap_or_default();
    command.args(target.command.iter().skip(1).map(|word| word.replace("@@", &stem)));
    command.envs(input_stem.map(|_| (name(INPUT_VARIABLE), format!("{stem}{}", target.input_extension()))));
    command.env(name(VERSION_VARIABLE), wayfuzz_protocol::VERSION.to_string());
    // It is set either way, so that the stack starts at the same address in a replay.
    command.env(
        name(OUTER_FRAMES_VARIABLE),
        if output == Output::Usual && !launch.is_for_costs { "0" } else { "1" },
    );
    command.envs(target.socket.map(|port| (name(PORT_VARIABLE), port.to_string())));
    // Otherwise every forked run would bind its symbols again.
    command.env("LD_BIND_NOW", "1");
    if !target.domains.is_empty() {
        command.env(name(DOMAINS_VARIABLE), Vec::from_iter(target.domains.iter().cloned()).join(","));
    }
    // The order of Python's sets would otherwise make equal runs differ.
    command.env("PYTHONHASHSEED", std::env::var_os("PYTHONHASHSEED").unwrap_or("0".into()));
    for secret in SECRET_VARIABLES {
        command.env_remove(secret);
    }
    if target.directory.is_dir() {
        command.current_dir(&target.directory);
    }
    let shown_if = |is_shown| if is_shown { Stdio::inherit() } else { Stdio::null() };
    match (captured, output) {
        (Some(pipe), Output::Show) => command.stdout(pipe.try_clone()?).stderr(pipe.try_clone()?),
        (Some(file), _) => command.stdout(Stdio::null()).stderr(file.try_clone()?),
        (None, _) => command.stdout(shown_if(target.shows_output)).stderr(shown_if(target.shows_errors)),
    };
    command.process_group(0);
    Ok(command)
}

/// The ways in which a process's sanitizer does less than usual. Each is given up once a run shows that it matters.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Savings {
    /// It records next to nothing of where each block was allocated and freed. That saves up to a quarter of a run.
    /// Only a leak's place needs it, apart from reports, which come from replays.
    pub has_brief_allocation_stacks: bool,
    /// Freed blocks are used again sooner, which saves new pages. Only a run that frees much needs the usual size.
    pub has_short_quarantine: bool,
}

/// The sanitizers' variables, with our defaults for whatever the user has not chosen.
pub fn sanitizer_variables(
    target: &Target,
    output: Output,
    savings: Savings,
) -> impl Iterator<Item = (&'static str, OsString)> {
    let symbolize = u8::from(output == Output::Show || (output == Output::Usual && target.shows_errors));
    let mut defaults = format!("{HALT}:leak_check_at_exit=0:report_error_type=1:symbolize={symbolize}");
    // Under libFuzzer a request that cannot be granted is the sanitizer's to report, as it is in a replay.
    if target.libfuzzer.is_none() {
        defaults += ":allocator_may_return_null=1";
        let frames =
            if savings.has_brief_allocation_stacks { BRIEF_STACK_FRAMES } else { USUAL_STACK_FRAMES };
        let megabytes = if savings.has_short_quarantine { SHORT_QUARANTINE_MB } else { USUAL_QUARANTINE_MB };
        // The length never changes, so that the stack starts at the same address in a replay.
        defaults += &format!(":malloc_context_size={frames:02}:quarantine_size_mb={megabytes:03}");
    }
    // A shared ASan wants to be the first library, though it works behind ours.
    if target.binary.is_some() || target.socket.is_some() {
        defaults += ":verify_asan_link_order=0";
    }
    let users = VARIABLES.map(|name| std::env::var_os(name).unwrap_or_default().into_vec());
    let values = yield_to_user(&with_defaults(&users, &defaults), &Default::default());
    VARIABLES.into_iter().zip(values.map(OsString::from_vec))
}

/// Runs between fork and exec.
fn prepare_child(passed: &[(OwnedFd, RawFd)]) -> std::io::Result<()> {
    for (from, to) in passed {
        // SAFETY: whatever has the number `to` is not used again, since this process is about to exec.
        if unsafe { libc::dup2(from.as_raw_fd(), *to) } < 0 {
            return Err(std::io::Error::last_os_error());
        }
    }
    // A sandbox may refuse any of the rest, and the target runs without them too.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // Addresses reach comparisons and hash tables, and would make equal runs differ.
    // SAFETY: the flag changes only how the next exec lays out memory.
    unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as u64) };
    // Its group is in the background, where writing to the terminal might stop it.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
    Ok(())
}
