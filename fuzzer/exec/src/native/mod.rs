//! The executor of programs that wayfuzz-cc built. Each runs in a process of its own, and gets batches in shared memory.

mod channel;
mod custom_mutator;
mod executor;
mod first_use;
mod listening;
mod live_processes;
mod native_target;
mod overtime;
mod preload;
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
pub use listening::ports_of;
pub use native_target::NativeTarget;
pub use preload::{Libraries, Preload};
pub use spawn::SECRET_VARIABLES;
pub use threads::state_of;
