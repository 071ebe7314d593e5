//! The names and C++ sources of the built-in domains. The wrapper compiles them as it does a user's.
#![deny(clippy::undocumented_unsafe_blocks)]

/// The domain of edge coverage, which is built into every target.
pub const COVERAGE: &str = "coverage";
/// The domain of the maps that a target declares itself.
pub const ANNOTATIONS: &str = "annotations";
/// The domain that is built in beside coverage, unless the user lists others.
pub const DEFAULT: &str = "cmp";

/// The domain that seeks the highest count for each edge, as PerfFuzz does.
pub const PERF: &str = "perf";
/// The domain that seeks large heap requests.
pub const MEM: &str = "mem";
/// The domain of the edges that valid inputs take, as in Zest.
pub const VALID: &str = "valid";
/// The domain of the edges that are taken after changed code.
pub const DIFF: &str = "diff";
/// The domain of distances to aims.
pub const NEAR: &str = "near";

/// The domain that has Z3 solve for untaken branches.
pub const SOLVE: &str = "solve";

/// The domain of the room that is left after each access.
pub const ROOM: &str = "room";
/// The domains that steer to memory errors.
pub const FOR_ERRORS: [&str; 4] = [ROOM, "arithmetic", "lifetimes", "tables"];

/// A built-in domain.
pub struct Domain {
    /// The name by which users choose it.
    pub name: &'static str,
    /// Its C++ source.
    pub source: &'static str,
}

impl Domain {
    /// Returns a sentence on what the domain keeps, which is the comment on its source's first line.
    pub fn summary(&self) -> &'static str {
        self.source.lines().next().unwrap_or_default().trim_start_matches("// ")
    }
}

macro_rules! domains {
    ($($name:literal),*) => { &[$(Domain { name: $name, source: include_str!(concat!($name, ".cpp")) }),*] };
}

/// All built-in domains, in the order in which `wayfuzz domains` lists them.
pub const BUILT_IN: &[Domain] = domains!(
    "coverage",
    "cmp",
    "mem",
    "perf",
    "slow",
    "valid",
    "diff",
    "near",
    "room",
    "arithmetic",
    "lifetimes",
    "tables",
    "solve"
);

/// The example domain that `wayfuzz new-domain` writes.
pub const STARTER: &str = include_str!("starter.cpp");
