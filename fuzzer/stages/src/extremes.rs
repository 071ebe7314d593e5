//! The stage that cuts inputs short and stretches them, for the sake of memory errors and not of coverage.

use anyhow::Result;
use wayfuzz_core::lengths::LARGE;
use wayfuzz_core::mutate::{
    FEWEST_STRETCHED_BYTES, MOST_STRETCHED_BYTES, Mutant, Random, fill_to_round_size, stretch,
};
use wayfuzz_core::schedule::{Lane, SHORTEST_TURN};
use wayfuzz_core::technique::Technique;
use wayfuzz_engine::{Context, EvaluateOptions, Stage};
use wayfuzz_exec::Batch;

/// A stage starts on its share after this many seconds of its own.
const DELAY_SECONDS: f64 = 0.0005;
/// The parents of a turn.
const PARENTS: usize = 8;

fn cut(mutant: &mut Mutant, random: &mut Random) {
    mutant.truncate(random.below(mutant.len()));
}

/// The stage that ends inputs in the middle, and makes one part of them fill a buffer, or far longer.
///
/// A read past the input's end, and an overflow of a fixed buffer, need such inputs. They seldom take a new edge on
/// the way. Havoc makes few of the first, and keeps its mutants too short for the second.
///
/// Each kind of mutation is a stage of its own, since one stretched input can use up a minute's share.
pub struct Extremes {
    mutate: fn(&mut Mutant, &mut Random),
    mutants_per_parent: usize,
    /// Its share of the time.
    share: f64,
}

impl Extremes {
    pub const CUT: Extremes = Extremes { mutate: cut, mutants_per_parent: 4, share: 0.01 };
    pub const FILL: Extremes = Extremes { mutate: fill_to_round_size, mutants_per_parent: 4, share: 0.03 };
    pub const STRETCH: Extremes = Extremes { mutate: stretch, mutants_per_parent: 1, share: 0.01 };

    fn run_batch(&self, context: &mut Context) -> Result<()> {
        let random = &mut Random::new(context.random().bits());
        let parents: Vec<_> =
            context.read_corpus(|corpus| (0..PARENTS).filter_map(|_| corpus.draw_by_edge(random)).collect());
        let mut batch = Batch::default();
        for parent in parents.iter().filter(|parent| (1..=LARGE).contains(&parent.len())) {
            for _ in 0..self.mutants_per_parent {
                batch.push_with(context.max_len().min(parent.len() + MOST_STRETCHED_BYTES), |room| {
                    let mut mutant = Mutant::new(room, parent);
                    (self.mutate)(&mut mutant, random);
                    mutant.len()
                });
            }
        }
        // Nearly every long input raises some count, and would then make its parent's turns slow.
        context.evaluate(&mut batch, EvaluateOptions::keeping_only_new_edges()).map(drop)
    }
}

impl Stage for Extremes {
    fn lane(&self, _: &Context) -> Lane {
        Lane::new(self.share).with_head_start(-DELAY_SECONDS)
    }

    fn has_work(&self, context: &Context) -> bool {
        context.may_make_any_bytes()
            && context.max_len() > FEWEST_STRETCHED_BYTES
            && Technique::Extremes.is_used()
    }

    /// A batch is small, for the sake of slow targets. A fast one runs several in the least that a turn is charged.
    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        let began = context.clock();
        while context.clock() - began < SHORTEST_TURN && !context.is_stopped() {
            self.run_batch(context)?;
        }
        Ok(())
    }
}
