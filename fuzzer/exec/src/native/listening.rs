//! Tells a server that waits for a client from a run that hangs.

use crate::port::Port;
use rustix::process::Pid;
use std::collections::HashSet;
use wayfuzz_protocol::message::Transport;
use wayfuzz_protocol::system_calls::INPUT_CALLS;

/// The tables in /proc/PID/net, each with the state that a server's socket has there.
const TABLES: [(&str, Transport, &str); 4] = [
    ("tcp", Transport::Tcp, "0A"),
    ("tcp6", Transport::Tcp, "0A"),
    ("udp", Transport::Udp, "07"),
    ("udp6", Transport::Udp, "07"),
];

/// The port at which a process waits for a client, if none of its threads is running.
pub fn awaited_port(process: Pid) -> Option<Port> {
    let tasks = std::fs::read_dir(format!("/proc/{process}/task")).ok()?;
    let calls = Vec::from_iter(
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("syscall")).ok()),
    );
    let waits = |call: &String| {
        call.split(' ').next().and_then(|word| word.parse().ok()).is_some_and(|it| INPUT_CALLS.contains(&it))
    };
    if calls.iter().any(|call| call.starts_with("running")) || !calls.iter().any(waits) {
        return None;
    }
    ports_of(process).into_iter().next()
}

/// The ports that a process listens on.
pub fn ports_of(process: Pid) -> Vec<Port> {
    let files = std::fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten();
    let files: HashSet<_> = files.filter_map(|file| std::fs::read_link(file.ok()?.path()).ok()).collect();
    let mut ports = Vec::new();
    for (name, transport, listening) in TABLES {
        let table = std::fs::read_to_string(format!("/proc/{process}/net/{name}")).unwrap_or_default();
        ports.extend(table.lines().filter_map(|line| {
            let [_, address, _, state, _, _, _, _, _, inode, ..] =
                Vec::from_iter(line.split_whitespace())[..]
            else {
                return None;
            };
            let number = u16::from_str_radix(address.rsplit(':').next()?, 16).ok()?;
            let is_its_own = files.contains(std::path::Path::new(&format!("socket:[{inode}]")));
            (state == listening && is_its_own).then_some(Port { number, transport: Some(transport) })
        }));
    }
    ports
}
