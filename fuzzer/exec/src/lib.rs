//! Runs inputs: the `Executor` trait, the executor of native targets, and the stacks of their failures.
//!
//! This crate never decides what is kept, and trusts nothing that a target leaves in shared memory.
//! It is internal: programs use the crate `wayfuzz`.

mod batch;
mod binary;
mod blame;
mod costs;
mod declare;
mod elf;
mod executor;
mod failure;
#[cfg(feature = "fake")]
pub mod fake;
mod held_output;
mod history;
mod launch;
mod launcher;
mod limits;
pub mod linked;
mod memory;
mod native;
mod options;
mod outcome;
mod port;
mod restarts;
mod roles;
mod run_values;
mod scratch_folder;
mod shared_keys;
pub mod sources;
mod start_up;
mod stop;
pub mod symbols;
mod target;

pub use batch::Batch;
pub use binary::Probing;
pub use declare::MapHandle;
pub use executor::{Executor, MutateBytes};
pub use failure::{Failure, Stack};
pub use held_output::HeldOutput;
pub use history::History;
pub use launch::{Launch, Output};
pub use launcher::Launcher;
pub use limits::Limits;
pub use native::{Libraries, MutatorFailure, SECRET_VARIABLES, ports_of, state_of};
pub use options::RunOptions;
pub use outcome::Outcome;
pub use port::Port;
pub use run_values::RunValues;
pub use scratch_folder::ScratchFolder;
pub use shared_keys::SharedKeys;
pub use start_up::{StartUp, UncheckedLeaks};
pub use stop::{Stop, interrupt, is_interrupted};
pub use target::{AsLibFuzzer, Binary, Target, input_extension};
