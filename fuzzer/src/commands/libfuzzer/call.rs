//! One call of a harness with libFuzzer's command line.

use std::path::PathBuf;
use wayfuzz_exec::{Limits, Target};
use wayfuzz_protocol::flags::CommandLine;

/// What each of libFuzzer's tasks is given.
pub struct Call<'a> {
    pub target: Target,
    pub flags: CommandLine<'a>,
    /// The arguments that are not flags.
    pub paths: Vec<PathBuf>,
    pub limits: Limits,
    /// The names of the target's domains.
    pub domains: Vec<String>,
}
