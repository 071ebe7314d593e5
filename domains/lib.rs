//! The built-in domains, as the C++ sources that the wrapper compiles like any user's.

/// Built into every target.
pub const COVERAGE: &str = "coverage";
/// The domain of the maps that a target declares itself.
pub const ANNOTATIONS: &str = "annotations";
/// Built in beside coverage unless the user lists others.
pub const DEFAULT: &str = "cmp";

pub const PERF: &str = "perf";
pub const SLOW: &str = "slow";
pub const MEM: &str = "mem";
pub const VALID: &str = "valid";
pub const DIFF: &str = "diff";
pub const NEAR: &str = "near";

pub struct Domain {
    pub name: &'static str,
    pub source: &'static str,
}

impl Domain {
    /// The comment on the source's first line.
    pub fn summary(&self) -> &'static str {
        self.source.lines().next().unwrap_or_default().trim_start_matches("// ")
    }
}

macro_rules! domains {
    ($($name:literal),*) => { &[$(Domain { name: $name, source: include_str!(concat!($name, ".cpp")) }),*] };
}

pub const BUILT_IN: &[Domain] = domains!("coverage", "cmp", "mem", "perf", "slow", "valid", "diff", "near");

/// What `wayfuzz new-domain` writes.
pub const STARTER: &str = include_str!("starter.cpp");
