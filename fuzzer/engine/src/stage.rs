//! The seam between the engine and whatever makes inputs.

use crate::context::Context;
use crate::evaluation::Evaluation;
use crate::notice::Notice;
use anyhow::Result;
use std::sync::Arc;
use wayfuzz_core::corpus::Corpus;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::mutate::Random;
use wayfuzz_core::schedule::{Cost, Lane};
use wayfuzz_core::turn::Turn;
use wayfuzz_exec::{Batch, RunOptions};

/// A way of making inputs. Each worker has an instance of its own, so a stage needs no locks for its state.
///
/// A stage takes part in either of two ways, or in both. Every method has a default that does nothing.
///
/// - It **mutates** the parents that the scheduler chooses, with [`mutate`](Stage::mutate), as havoc does.
/// - It has **turns of its own**, with [`has_work`](Stage::has_work) and [`take_turn`](Stage::take_turn), in which
///   it chooses what to run. The scheduler gives it its share of the time, so it needs no budget.
#[allow(unused_variables)]
pub trait Stage {
    /// Is told of each input that enters the corpus, whichever worker or stage found it. That includes seeds, and
    /// shorter inputs that replace older ones. An input that has been replaced already may be left out.
    fn on_waypoint(&mut self, waypoint: &Waypoint) {}

    /// Adds mutants of `turn.parent`. Stages are asked in the order in which they were added to the fuzzer, and
    /// havoc fills all the room that is left.
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Sees a turn's mutants once all stages have added theirs, and may drop some with [`Mutants::retain`].
    fn review(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// The share of the time that its own turns get. It is asked once. The default is as much as mutation gets.
    fn lane(&self, context: &Context) -> Lane {
        Lane::new(1.0)
    }

    /// Whether it wants a turn of its own. It is asked before every turn, so it should be quick.
    fn has_work(&self, context: &Context) -> bool {
        false
    }

    /// Does a small piece of work, such as one batch, and runs its inputs with [`Context::evaluate`].
    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        Ok(())
    }

    /// Whether it has work from outside the search, which goes before all else.
    #[doc(hidden)]
    fn is_urgent(&self, context: &Context) -> bool {
        false
    }

    /// Whether it wants the notices that have all the writes of a run.
    #[doc(hidden)]
    fn follows_writes(&self) -> bool {
        false
    }

    #[doc(hidden)]
    fn on_notice(&mut self, notice: &Notice, context: &mut Context) {}

    /// May give a turn of mutation another parent than the scheduler's, before the turn is charged.
    #[doc(hidden)]
    fn choose_parent(&mut self, turn: &mut Turn, corpus: &mut Corpus, keys: &Keys, random: &mut Random) {}

    /// May add to the options with which a turn's mutants are about to run.
    #[doc(hidden)]
    fn set_run_options(&mut self, turn: &Turn, options: &mut RunOptions, context: &mut Context) {}

    /// Is told what came of a turn of mutation, and what it cost.
    #[doc(hidden)]
    fn end_turn(&mut self, turn: &Turn, evaluation: &Evaluation, cost: Cost, context: &mut Context) {}
}

/// An input that has entered the corpus.
#[non_exhaustive]
pub struct Waypoint {
    /// Its bytes.
    pub input: Arc<[u8]>,
    /// Whether it was the first to take some edge.
    pub has_new_edge: bool,
}

/// The mutants of one turn, which the stages gather and the engine then runs.
#[derive(Default)]
#[non_exhaustive]
pub struct Mutants {
    #[doc(hidden)]
    pub batch: Batch,
    /// How many the turn has runs for.
    #[doc(hidden)]
    pub wanted: usize,
    /// If this is set, no later stage is asked for more.
    #[doc(hidden)]
    pub is_complete: bool,
    /// If this is set, the mutants run with exactly these options.
    #[doc(hidden)]
    pub run_options: Option<RunOptions>,
    max_len: usize,
    spare: Batch,
}

impl Mutants {
    /// How many more the turn takes.
    #[inline]
    pub fn room(&self) -> usize {
        if self.batch.is_full() { 0 } else { self.wanted.saturating_sub(self.batch.len()) }
    }

    /// Adds a mutant, if there is room for it. One that is longer than [`Context::max_len`] is cut.
    pub fn push(&mut self, input: &[u8]) {
        if self.room() > 0 {
            self.batch.push(&input[..input.len().min(self.max_len)]);
        }
    }

    /// Keeps only the mutants that a function accepts. Those of a generator or an experiment are all kept.
    pub fn retain(&mut self, mut keeps: impl FnMut(&[u8]) -> bool) {
        if self.run_options.is_none() && self.batch.base().is_none() {
            std::mem::swap(&mut self.batch, &mut self.spare);
            self.batch.refill(self.spare.iter().filter(|mutant| keeps(mutant)));
        }
    }

    /// Starts a new turn, and keeps the batch's memory.
    pub(crate) fn reset(&mut self, wanted: usize, max_len: usize) {
        self.max_len = max_len;
        self.batch.clear();
        self.wanted = wanted;
        self.is_complete = false;
        self.run_options = None;
    }
}
