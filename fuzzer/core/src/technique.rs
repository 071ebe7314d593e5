//! The techniques of the search that bench/ablation.py leaves out one by one. Users' builds have them all.

use std::sync::LazyLock;

/// A technique that a build with the feature `ablation` leaves out when `WAYFUZZ_WITHOUT` names it.
#[derive(Clone, Copy, Debug)]
pub enum Technique {
    /// Putting one operand of a comparison where the input holds the other.
    Replacement,
    /// Finding checksums, and repairing them in mutants.
    Checksums,
    /// Solving a comparison from the effects of flipped bits.
    Solving,
    /// Using the target's constant strings as tokens.
    Literals,
    /// The mutations that keep words whole.
    Words,
    /// Finishing a literal that the input has begun.
    Completion,
    /// Giving more time to the holders of rare records.
    Rarity,
    /// Starting with short mutants, and raising their limit while nothing is found.
    Lengths,
    /// Replacing a parent with a shorter mutant that matches all its records.
    Trimming,
    /// Cutting a large input, and mutating the bytes of it that matter.
    Large,
    /// Flipping the last comparisons of the inputs that crash, to reach the code behind their crashes.
    PastCrashes,
    /// Mutating the inputs that crash, and putting pieces of them into others.
    CrashVariants,
    /// Joining corpus entries, and mutating them more than havoc does.
    Combinations,
    /// Cutting inputs short, and stretching them far past havoc's lengths.
    Extremes,
    /// Letting a process survive a known crash.
    Survival,
    /// Running most mutants without ASan's fake stack.
    RealStack,
    /// Turning off the comparisons in loops, in the turns of coverage.
    BusySites,
    /// Learning which input and branch to give to Z3 next. Without it the choice is random.
    LearnedChoice,
}

impl Technique {
    /// Whether the technique is on. Without the feature `ablation` this is the constant `true`.
    #[inline(always)]
    pub fn is_used(self) -> bool {
        static LEFT_OUT: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("WAYFUZZ_WITHOUT").ok());
        !cfg!(feature = "ablation") || LEFT_OUT.as_ref().is_none_or(|name| *name != format!("{self:?}"))
    }
}
