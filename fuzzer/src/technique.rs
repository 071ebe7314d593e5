//! The techniques of the search that bench/ablation.py leaves out one by one. Users' builds have them all.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug)]
pub enum Technique {
    Replacement,
    Checksums,
    Solving,
    Literals,
    Words,
    Completion,
    Adapting,
    Rarity,
    Lengths,
    Trimming,
}

impl Technique {
    #[inline(always)]
    pub fn is_used(self) -> bool {
        static LEFT_OUT: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("WAYFUZZ_WITHOUT").ok());
        !cfg!(feature = "ablation") || LEFT_OUT.as_ref().is_none_or(|name| *name != format!("{self:?}"))
    }
}
