//! What is known of one large parent, and the runs that find that out.

use crate::operand_log::{learn_tokens, log_operands};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use wayfuzz_core::large::{ByteWeights, Effect, Survey};
use wayfuzz_core::mutate::replace;
use wayfuzz_core::schedule::Cost;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, EvaluateOptions, Purpose};
use wayfuzz_exec::{Batch, RunOptions};
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::message::Detail;

/// A mutant makes do with its parent's weights for this many turns of deltas, before it is surveyed itself.
const TURNS_ON_INHERITED_WEIGHTS: u32 = 8;
/// A split takes about this many runs.
const RUNS_PER_SPLIT: f64 = 8.0;
/// The time that a survey may take in one turn, beside its first split.
const SURVEY_TIME: Cost = 20e6;

/// An edit of a parent: some of its bytes, and what is to take their place.
pub type Edit = (Range<usize>, Vec<u8>);

/// The state of one large input of the corpus.
pub struct LargeParent {
    pub weights: ByteWeights,
    /// Whether the weights are still those of the input that it is a mutant of.
    has_inherited_weights: bool,
    /// It is absent once it is complete.
    survey: Option<Survey>,
    pub has_been_cut: bool,
    pub delta_turns: u32,
    pub ordinary_turns: u32,
    /// The expected cost of running one of its mutants as a delta, and as a whole input.
    pub delta_cost: Cost,
    pub whole_cost: Cost,
}

impl LargeParent {
    /// The state of an input of which nothing is known but the cost of a run.
    pub fn new(length: usize, whole_cost: Cost) -> LargeParent {
        LargeParent {
            weights: ByteWeights::new(length, []),
            has_inherited_weights: false,
            survey: Some(Survey::new(length)),
            has_been_cut: false,
            delta_turns: 0,
            ordinary_turns: 0,
            delta_cost: whole_cost,
            whole_cost,
        }
    }

    /// The state that a mutant of this input starts with.
    pub fn for_mutant(&self, parent: &[u8], mutant: &[u8]) -> LargeParent {
        LargeParent {
            weights: self.weights.for_mutant(parent, mutant),
            has_inherited_weights: true,
            has_been_cut: true,
            ..LargeParent::new(mutant.len(), self.whole_cost)
        }
    }

    /// Goes on with the survey for a while, if that is due.
    pub fn survey(&mut self, input: &Arc<[u8]>, context: &mut Context) -> Result<()> {
        let is_due = !self.has_inherited_weights || self.delta_turns >= TURNS_ON_INHERITED_WEIGHTS;
        let (Some(survey), true) = (&mut self.survey, is_due) else { return Ok(()) };
        let unchanged = writes_if_overwritten(input, &[Range::default()], context)?;
        let usual: FxHashMap<_, _> = unchanged.iter().map(|report| (report.key, report.value)).collect();
        for _ in 0..=(SURVEY_TIME / (RUNS_PER_SPLIT * self.delta_cost)) as usize {
            let Some(parts) = survey.next_parts() else {
                self.weights = survey.weights();
                self.survey = None;
                return Ok(());
            };
            let reports = writes_if_overwritten(input, &parts, context)?;
            for (index, part) in parts.into_iter().enumerate() {
                let writes = reports.iter().filter(|report| report.input as usize == index);
                survey.add(part, Effect::all(&usual, writes.map(|report| (report.key, report.value))));
            }
        }
        if !self.has_inherited_weights {
            self.weights = survey.weights();
        }
        Ok(())
    }

    /// Whether the weights are as sharp as they will be for some time.
    pub fn has_settled(&self) -> bool {
        self.survey.is_none() || self.has_inherited_weights
    }

    /// Logs the operands of the input's comparisons, and proposes at most `count` edits that put one in the place of
    /// the other. It searches only bytes that matter, since a large input has any short operand in many places.
    pub fn replacements(&self, turn: &Turn, count: usize, context: &mut Context) -> Result<Vec<Edit>> {
        let operands = log_operands(turn, context)?;
        let pieces = self.weights.excerpt(context.random());
        let offsets: Vec<_> = pieces.into_iter().flatten().collect();
        let excerpt: Vec<_> = offsets.iter().map(|&offset| turn.parent[offset]).collect();
        learn_tokens(&excerpt, turn, &operands, context);
        let proposed = replace::propose(&excerpt, operands, count, context.random());
        let edits = proposed.iter().map(|replacement| {
            let start = offsets[replacement.replaced().start];
            (start..start + replacement.replaced().len(), replacement.token().to_vec())
        });
        Ok(edits.collect())
    }
}

/// Runs the input once for each part, with every byte of that part changed, and returns all that the runs wrote.
fn writes_if_overwritten(
    input: &Arc<[u8]>,
    parts: &[Range<usize>],
    context: &mut Context,
) -> Result<Vec<Report>> {
    let mut batch = Batch::default();
    batch.start_deltas(input);
    for part in parts {
        batch.push_delta(part.clone(), |room| {
            for (new, old) in
                room.chunks_mut(size_of::<u64>()).zip(input[part.clone()].chunks(size_of::<u64>()))
            {
                let flips = context.random().bits().to_le_bytes();
                new.iter_mut()
                    .zip(old)
                    .zip(flips)
                    .for_each(|((new, old), flip)| *new = old ^ with_odd_parity(flip));
            }
            room.len()
        });
    }
    let options = EvaluateOptions::new(Purpose::Rerun, RunOptions::reporting(Detail::Writes));
    Ok(context.evaluate(&mut batch, options)?.reports)
}

/// An odd number of flips changes the number of bits in which a byte agrees with any other, which `cmp` sees.
fn with_odd_parity(flips: u8) -> u8 {
    flips ^ u8::from(flips.count_ones().is_multiple_of(2))
}
