//! The executor of programs that wayfuzz-cc built. Each runs in a process of its own, and gets batches in shared memory.

mod channel;
mod custom_mutator;
mod executor;
mod first_use;
mod live_processes;
mod native_target;
mod overtime;
mod process;
mod processor_time;
mod program_file;
mod relay;
mod runner;
mod samples;
mod spawn;
mod starter;
mod supervise;
mod threads;
mod watchdog;

pub use custom_mutator::MutatorFailure;
pub use executor::NativeExecutor;
pub use native_target::NativeTarget;
pub use program_file::DELETED;
pub use spawn::SECRET_VARIABLES;
