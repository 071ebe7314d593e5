//! The libraries that are loaded into a target before its own: for a program with no source, and for a server.

use crate::binary::{self, Probing};
use crate::memory::memory_file;
use crate::target::Target;
use anyhow::Result;
use std::ffi::{CStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::RawFd;
use wayfuzz_protocol::message::{BINARY_LIBRARY_FD, NETWORK_LIBRARY_FD, PLAN_FD};

/// The contents of the two shared libraries, which the commands carry.
#[derive(Clone, Copy)]
pub struct Libraries {
    /// The runtime, for `--binary`.
    pub binary: &'static [u8],
    /// The sockets for `--socket`.
    pub network: &'static [u8],
}

/// What one target gets of them.
#[derive(Default)]
pub struct Preload {
    /// Files in memory, each with the descriptor at which the target finds it.
    pub files: Vec<(File, RawFd)>,
    /// It is set if the program has no source.
    pub probing: Option<Probing>,
}

impl Preload {
    pub fn new(target: &Target, libraries: Libraries) -> Result<Preload> {
        let mut preload = Preload::default();
        if let Some(binary) = &target.binary {
            let (plan, probing) = binary::plan(target, &binary.modules)?;
            anyhow::ensure!(
                target.socket.is_none() || probing.blind_because.is_none(),
                "{:?} {}, so its sockets cannot be replaced: give --socket a server that is linked with glibc's shared library",
                target.program(),
                probing.blind_because.unwrap_or_default()
            );
            preload.add(c"wayfuzz-runtime", libraries.binary, BINARY_LIBRARY_FD)?;
            preload.add(c"wayfuzz-probes", &postcard::to_allocvec(&plan)?, PLAN_FD)?;
            preload.probing = Some(probing);
        }
        if target.socket.is_some() {
            preload.add(c"wayfuzz-network", libraries.network, NETWORK_LIBRARY_FD)?;
        }
        Ok(preload)
    }

    fn add(&mut self, name: &CStr, bytes: &[u8], fd: RawFd) -> Result<()> {
        let mut file = memory_file(name)?;
        file.write_all(bytes)?;
        self.files.push((file, fd));
        Ok(())
    }

    /// The value of `LD_PRELOAD`, if the target needs another than ours. The user's libraries come last.
    pub fn variable(&self) -> Option<OsString> {
        let libraries = self.files.iter().filter(|&&(_, fd)| fd != PLAN_FD);
        let ours = libraries.map(|(_, fd)| OsString::from(format!("/proc/self/fd/{fd}")));
        let all = Vec::from_iter(ours.chain(std::env::var_os("LD_PRELOAD")));
        if self.files.is_empty() { None } else { Some(all.join(":".as_ref())) }
    }

    /// Whether runs execute a program that cannot be probed.
    pub fn is_blind(&self) -> bool {
        self.probing.as_ref().is_some_and(|probing| probing.blind_because.is_some())
    }
}
