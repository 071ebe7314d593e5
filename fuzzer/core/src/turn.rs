//! One turn of mutation.

use crate::mutate::{MutationSources, Tokens};
use crate::records::EntryId;
use crate::schedule::Cost;
use std::sync::Arc;
use wayfuzz_protocol::channel::ParentRecord;

/// One batch's worth of mutation on one parent, as the scheduler planned it.
pub struct Turn {
    /// The input to mutate. It is empty while the corpus is.
    pub parent: Arc<[u8]>,
    /// Other inputs of the corpus, drawn at random, to splice from.
    pub donors: Vec<Arc<[u8]>>,
    /// How many turns the parent has had before this one.
    pub number: u32,
    /// The domain lane that pays for the turn. There is none while no entry holds a record that repeats.
    #[doc(hidden)]
    pub lane: Option<usize>,
    #[doc(hidden)]
    pub tokens: Arc<Tokens>,
    /// The parent's records in that lane. A shorter mutant that matches them all takes the parent's place.
    #[doc(hidden)]
    pub records: Vec<ParentRecord>,
    #[doc(hidden)]
    pub runs: usize,
    /// The expected cost of running one mutant.
    #[doc(hidden)]
    pub cost_per_run: Cost,
    /// Whether the turn serves a goal. Those get long mutants sooner, while coverage gains by trying short ones first.
    #[doc(hidden)]
    pub is_for_goal: bool,
    /// Set if a stage replaced the scheduler's parent: the sites of the comparisons that it wants passed.
    #[doc(hidden)]
    pub blocking_sites: Option<Arc<[u32]>>,
    /// The entry that the scheduler chose, and charges.
    pub(crate) entry: Option<EntryId>,
}

impl Turn {
    /// What havoc quotes from in this turn.
    #[doc(hidden)]
    pub fn sources(&self) -> MutationSources<'_> {
        MutationSources { donors: &self.donors, tokens: &self.tokens }
    }

    pub(crate) fn expected_cost(&self) -> Cost {
        self.cost_per_run * self.runs as f64
    }
}
