//! The stage that cuts inputs short and stretches them, for the sake of memory errors and not of coverage.

use anyhow::Result;
use wayfuzz_core::lengths::LARGE;
use wayfuzz_core::mutate::{
    FEWEST_STRETCHED_BYTES, MOST_STRETCHED_BYTES, Mutant, Random, fill_to_round_size, stretch,
};
use wayfuzz_core::schedule::Lane;
use wayfuzz_core::technique::Technique;
use wayfuzz_engine::{Context, EvaluateOptions, Stage};
use wayfuzz_exec::Batch;

/// Its share of the time, which it starts on after this many seconds of its own.
const SHARE: f64 = 0.05;
const DELAY_SECONDS: f64 = 0.002;
/// The parents of a turn.
const PARENTS: usize = 8;
/// A kind of mutation, and how many mutants a parent gets of it. Each is a task of the lane, with its weight.
type Task = (fn(&mut Mutant, &mut Random), usize);
const TASKS: [Task; 3] = [(cut, 4), (fill_to_round_size, 4), (stretch, 1)];
const TASK_WEIGHTS: [f64; TASKS.len()] = [1.0, 3.0, 1.0];

fn cut(mutant: &mut Mutant, random: &mut Random) {
    mutant.truncate(random.below(mutant.len()));
}

/// The stage that ends inputs in the middle, and makes one part of them fill a buffer, or far longer.
///
/// A read past the input's end, and an overflow of a fixed buffer, need such inputs. They seldom take a new edge on
/// the way. Havoc makes few of the first, and keeps its mutants too short for the second.
pub struct Extremes;

impl Stage for Extremes {
    fn lane(&self, _: &Context) -> Lane {
        Lane::new(SHARE).with_head_start(-DELAY_SECONDS).with_tasks(&TASK_WEIGHTS)
    }

    fn has_work(&self, context: &Context) -> bool {
        context.may_make_any_bytes()
            && context.max_len() > FEWEST_STRETCHED_BYTES
            && Technique::Extremes.is_used()
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        let random = &mut Random::new(context.random().bits());
        let parents: Vec<_> =
            context.read_corpus(|corpus| (0..PARENTS).filter_map(|_| corpus.draw_by_edge(random)).collect());
        let (mutate, mutants) = TASKS[context.task().unwrap_or(0)];
        let mut batch = Batch::default();
        for parent in parents.iter().filter(|parent| (1..=LARGE).contains(&parent.len())) {
            for _ in 0..mutants {
                batch.push_with(context.max_len().min(parent.len() + MOST_STRETCHED_BYTES), |room| {
                    let mut mutant = Mutant::new(room, parent);
                    mutate(&mut mutant, random);
                    mutant.len()
                });
            }
        }
        // Nearly every long input raises some count, and would then make its parent's turns slow.
        context.evaluate(&mut batch, EvaluateOptions::keeping_only_new_edges()).map(drop)
    }
}
