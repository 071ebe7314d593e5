//! The havoc stage.

use anyhow::Result;
use wayfuzz_core::lengths::{CUT_LENGTH, LARGE};
use wayfuzz_core::mutate::{HavocMutator, Mutant};
use wayfuzz_core::schedule::Cost;
use wayfuzz_core::technique::Technique;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, Evaluation, Mutants, Notice, Stage};

/// The limit on the length of mutants at the start.
const FIRST_LENGTH_LIMIT: usize = 8;
/// The limit grows by a byte for each so many runs that find no coverage.
const RUNS_PER_BYTE: usize = 200;
/// A goal has this many times the limit, and at least this many bytes. More would make every run slow before the
/// code is explored.
const GOAL_LENGTH_FACTOR: usize = 2;
const GOAL_LENGTH: usize = 256;
/// A mutant may always outgrow its parent by this much.
const HEADROOM: usize = 8;

/// The stage that stacks random changes to bytes, integers, blocks and words, as AFL's havoc and splicing do.
///
/// It fills all the room that earlier stages have left in a turn. Mutants start short, and may get longer while
/// nothing new is found.
pub struct Havoc {
    mutator: HavocMutator,
    /// Mutants for coverage are no longer than this, unless their parent nearly is.
    length_limit: usize,
    /// The runs since coverage was last found, or the limit last grew.
    fruitless_runs: usize,
    coverage_finds: u64,
}

impl Default for Havoc {
    fn default() -> Havoc {
        Havoc::new(false)
    }
}

impl Havoc {
    pub(crate) fn new(allows_any_length: bool) -> Havoc {
        let starts_short = Technique::Lengths.is_used() && !allows_any_length;
        Havoc {
            mutator: HavocMutator::default(),
            length_limit: if starts_short {
                FIRST_LENGTH_LIMIT
            } else {
                wayfuzz_engine::Options::LONGEST_MUTANT
            },
            fruitless_runs: 0,
            coverage_finds: 0,
        }
    }

    fn lengthen_if_fruitless(&mut self, runs: usize, context: &Context) {
        if self.coverage_finds != context.coverage_finds() {
            self.coverage_finds = context.coverage_finds();
            self.fruitless_runs = 0;
        }
        self.fruitless_runs += runs;
        if self.fruitless_runs > RUNS_PER_BYTE * self.length_limit.ilog2() as usize {
            let longest = context.max_len().max(FIRST_LENGTH_LIMIT);
            self.length_limit = (self.length_limit + self.fruitless_runs / RUNS_PER_BYTE).min(longest);
            self.fruitless_runs = 0;
        }
    }
}

impl Stage for Havoc {
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        let limit = if turn.is_for_goal {
            (GOAL_LENGTH_FACTOR * self.length_limit).max(GOAL_LENGTH)
        } else {
            self.length_limit
        };
        let room = limit.max(turn.parent.len() + HEADROOM).min(context.max_len());
        let sources = turn.sources();
        let random = context.random();
        while mutants.room() > 0 {
            mutants.batch.push_with(room, |room| {
                let mut mutant = Mutant::new(room, &turn.parent);
                self.mutator.mutate(&mut mutant, random, &sources);
                mutant.len()
            });
        }
        Ok(())
    }

    fn on_notice(&mut self, notice: &Notice, context: &mut Context) {
        if let Notice::Seed(seed) = notice {
            // The mutants of short inputs gain nothing by being as long as a large seed.
            let length = if seed.len() > LARGE { CUT_LENGTH } else { seed.len() };
            self.length_limit = self.length_limit.max(length.min(context.max_len()));
        }
    }

    fn end_turn(&mut self, _: &Turn, evaluation: &Evaluation, _: Cost, context: &mut Context) {
        self.lengthen_if_fruitless(evaluation.runs, context);
    }
}
