//! Many machines, with no coordinator: each node leaves its discoveries in a store, and runs what the others left.
//!
//! A `store` is a folder or a bucket. An `exchange` moves `pack`s through it, for a `node` that serves one search.
//! `ensemble` does the same for other fuzzers' folders, and `view` adds up each node's `status`.

mod backend;
mod ensemble;
mod exchange;
mod folder;
mod node;
mod observer;
pub mod pack;
mod s3;
mod status;
mod store;
pub mod view;

pub use node::Node;
pub use observer::Syncer;
pub use store::Store;
#[cfg(any(fuzzing, test))]
pub use {s3::is_temporary, status::Status, store::reason};
