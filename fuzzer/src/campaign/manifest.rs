//! `campaign.json`: what a campaign fuzzes, and with which limits.

use crate::files::input_name;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use wayfuzz_core::keys::GivenLimits;
use wayfuzz_engine::Options;
use wayfuzz_exec::{Limits, Target};

/// The version of the campaign's format, and of the sync store's.
pub const FORMAT: u32 = 2;
/// How many of the target's functions a manifest lists.
const LISTED_FUNCTIONS: usize = 32;

/// The contents of `campaign.json`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub target: Target,
    /// The builds of `--sanitized`, as the last session that had any gave them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sanitized: Vec<PathBuf>,
    pub options: Settings,
    /// The limits of `--limit`, from all sessions.
    #[serde(default, skip_serializing_if = "GivenLimits::is_empty")]
    pub limits: GivenLimits,
    /// Some of the target's functions, by which it is known again after a move or a rebuild.
    pub functions: Vec<String>,
}

impl Manifest {
    pub fn new(target: &Target, options: Settings, functions: &FxHashSet<String>) -> Manifest {
        let mut functions = Vec::from_iter(functions.iter().cloned());
        // The order of their hashes gives a sample from all over the program, and the same one every time.
        functions.sort_by_cached_key(|function| input_name(function.as_bytes()));
        functions.truncate(LISTED_FUNCTIONS);
        Manifest {
            format: FORMAT,
            target: target.clone(),
            sanitized: Vec::new(),
            options,
            limits: GivenLimits::new(),
            functions,
        }
    }

    /// Whether the target is a build of this campaign's program: it has its path, or most of its functions.
    pub fn is_of(&self, target: &Target, functions: &FxHashSet<String>) -> bool {
        let shared = self.functions.iter().filter(|function| functions.contains(*function)).count();
        let has_its_path =
            self.target.program() == target.program() && self.target.script() == target.script();
        has_its_path || 2 * shared > self.functions.len()
    }
}

/// The options that a resumed campaign keeps unless it is given others.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settings {
    pub max_len: usize,
    pub timeout_ms: u64,
    pub memory_limit_mb: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            max_len: Options::DEFAULT_MAX_LEN,
            timeout_ms: Limits::DEFAULT_TIMEOUT_MS,
            memory_limit_mb: Limits::DEFAULT_MEMORY_MB,
        }
    }
}

impl Settings {
    /// The defaults of a new campaign whose seeds have these lengths. A long seed gets room to grow, since an
    /// insertion would otherwise push its end out. One that no limit would keep whole does not count.
    pub fn for_seeds(lengths: impl Iterator<Item = u64>) -> Settings {
        let usual = Options::DEFAULT_MAX_LEN;
        let longest =
            lengths.filter(|&length| length <= Options::LONGEST_MUTANT as u64).max().unwrap_or(0) as usize;
        let max_len = if longest > usual { (longest + usual).min(Options::LONGEST_MUTANT) } else { usual };
        Settings { max_len, ..Settings::default() }
    }

    pub fn limits(&self) -> Limits {
        Limits::new(self.timeout_ms, self.memory_limit_mb)
    }
}
