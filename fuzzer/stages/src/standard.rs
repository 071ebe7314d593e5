//! The stages of `wayfuzz run`, in their order.

use crate::combinations::Combinations;
use crate::comparisons::Comparisons;
use crate::crash_variants::CrashVariants;
use crate::custom_mutator::CustomMutator;
use crate::directed::Directed;
use crate::extremes::Extremes;
use crate::generator::Generator;
use crate::grammar::GrammarStage;
use crate::growth::{GrowthStage, GrowthState};
use crate::havoc::Havoc;
use crate::import::Import;
use crate::inbox::Inbox;
use crate::large::LargeInputs;
use crate::messages::Messages;
use crate::past_crashes::PastCrashes;
use crate::solver::Solver;
use std::sync::Arc;
use wayfuzz_core::structure::Grammar;
use wayfuzz_engine::Fuzzer;

/// Adds the stages of `wayfuzz run` that need no option: the harness's custom mutator and generator, large
/// inputs, the code behind crashes, variants of crashes, combinations of inputs, extreme lengths, comparisons, the solver,
/// a server's messages, havoc, and the search for growth. Each is idle in a target that gives it nothing to do.
pub fn with_standard_stages(fuzzer: Fuzzer) -> Fuzzer {
    StandardStages::default().add_to(fuzzer)
}

/// The settings of the standard stages, and the state that they share over all workers.
#[derive(Clone, Default)]
pub struct StandardStages {
    /// If this is set, inputs are its sentences.
    pub grammar: Option<Arc<Grammar>>,
    /// If this is set, the search closes in on its aims.
    pub directed: Option<Directed>,
    /// Work from outside the search.
    pub inbox: Arc<Inbox>,
    /// The search for growth.
    pub growth: Arc<GrowthState>,
    /// Mutants may have any length from the start.
    pub allows_any_length: bool,
    /// The search for growth comes first, and gets most of the time.
    pub favours_growth: bool,
}

impl StandardStages {
    /// Adds the stages. Those that mutate go from the most particular to havoc, which fills whatever room is left.
    pub fn add_to(&self, mut fuzzer: Fuzzer) -> Fuzzer {
        let StandardStages { grammar, directed, inbox, growth, allows_any_length, favours_growth } =
            self.clone();
        // Growth goes before import, so that a parcel's patterns are proven before the next parcel is opened.
        fuzzer = fuzzer.stage({
            let growth = growth.clone();
            let inbox = inbox.clone();
            move || GrowthStage::new(growth.clone(), inbox.clone(), favours_growth)
        });
        fuzzer = fuzzer.stage(move || Import::new(inbox.clone()));
        if let Some(directed) = directed {
            fuzzer = fuzzer.stage(move || directed.stage());
        }
        let [offered_to, repeats_messages] = [growth.clone(), growth.clone()];
        fuzzer = match grammar {
            Some(grammar) => fuzzer.stage(move || GrammarStage::new(grammar.clone(), growth.clone())),
            None => fuzzer
                .stage(move || Generator::new(growth.clone()))
                .stage(LargeInputs::default)
                .stage(PastCrashes::default)
                .stage(CrashVariants::default)
                .stage(Combinations::default)
                .stage(|| Extremes::CUT)
                .stage(|| Extremes::FILL)
                .stage(|| Extremes::STRETCH),
        };
        fuzzer
            .stage(move || CustomMutator::new(offered_to.clone()))
            .stage(Comparisons::default)
            .stage(Solver::default)
            .stage(move || Messages::new(repeats_messages.clone()))
            .stage(move || Havoc::new(allows_any_length))
    }
}
