//! What a place that keeps the objects of a store has to do, and how it can fail.

use anyhow::Result;
use std::time::Duration;

/// The subfolder of a store that holds all its objects. It is hidden, because AFL++ and libFuzzer may
/// share the store's folder, and they skip hidden folders.
pub const ROOT: &str = ".wayfuzz";
/// The size in bytes above which an object cannot be one that wayfuzz wrote, and is not read.
pub const MAX_OBJECT_BYTES: u64 = 256 << 20;
/// The time between checks of the deadline, while a request waits for its answer.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The error for a store that cannot be reached at the moment, and may come back.
#[derive(Debug)]
pub struct Unreachable(pub &'static str);

impl std::fmt::Display for Unreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

/// The context of every error that comes from the file system or from the S3 client.
#[derive(Debug)]
pub struct RequestFailed;

impl std::fmt::Display for RequestFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a request to the store failed")
    }
}

/// A function that fails once a request should be abandoned. A backend calls it while it waits.
pub type DeadlineCheck<'a> = &'a dyn Fn() -> Result<()>;

/// The place where a store keeps its objects. Each method does what its namesake in [`Store`] does.
pub trait Backend: Send {
    fn put(&self, name: &str, bytes: Vec<u8>, check: DeadlineCheck) -> Result<()>;
    fn get(&self, name: &str, check: DeadlineCheck) -> Result<Option<Vec<u8>>>;
    fn delete(&self, name: &str, check: DeadlineCheck) -> Result<()>;
    fn list(&self, folder: &str, check: DeadlineCheck) -> Result<Vec<String>>;
}
