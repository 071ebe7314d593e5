//! The executor of programs that wayfuzz-cc built. Each runs in a process of its own, and gets batches in shared memory.

mod channel;
mod custom_mutator;
mod executor;
mod overtime;
mod process;
mod program_file;
mod samples;
mod spawn;
mod threads;
mod watchdog;

pub use executor::NativeExecutor;
pub use program_file::{DELETED, ProgramFile};
pub use samples::FEWEST_HANG_SAMPLES;
pub use spawn::SECRET_VARIABLES;
