//! The options that say how a target is run: without instrumentation, or as a server.

use anyhow::{Result, ensure};
use std::ffi::OsString;
use wayfuzz_exec::{Binary, Port, Target, linked};

#[derive(clap::Args, Default)]
pub struct TargetOptions {
    /// The target was not built with wayfuzz-cc: probe it as it is
    #[arg(long)]
    binary: bool,
    /// With --binary, probe this shared library too, by its path or name; may be repeated
    #[arg(long = "module", value_name = "LIBRARY", requires = "binary")]
    modules: Vec<String>,
    /// The target is a server, and each input is messages to this port; /tcp or /udp may follow the number
    #[arg(long, value_name = "PORT")]
    socket: Option<Port>,
}

impl TargetOptions {
    /// The target with this program and these arguments.
    pub fn target(self, words: Vec<OsString>) -> Result<Target> {
        self.applied_to(Target::new(words)?)
    }

    /// What is not given stays as the target has it.
    pub fn applied_to(self, target: Target) -> Result<Target> {
        ensure!(
            !self.binary || !linked::has_runtime(target.program()),
            "{:?} was built with wayfuzz-cc, which finds more than probes do: drop --binary",
            target.program()
        );
        ensure!(
            self.socket.is_none() || !target.takes_file(),
            "a server gets its input at its port, and not in a file: drop the @@, or --socket"
        );
        // A name that is not a file's is looked for among the program's libraries.
        let absolute_if_file = |module: String| match std::path::absolute(&module) {
            Ok(path) if module.contains('/') || path.is_file() => path.to_string_lossy().into_owned(),
            _ => module,
        };
        let binary =
            self.binary.then(|| Binary { modules: self.modules.into_iter().map(absolute_if_file).collect() });
        Ok(Target { binary, socket: self.socket, ..target.clone() }.run_as(&target))
    }
}
