//! Learns how one comparison depends on a parent's bytes, by flipping bits and observing its operands.

use anyhow::Result;
use std::ops::Range;
use wayfuzz_core::mutate::solve::{self, Flip};
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, EvaluateOptions, Purpose};
use wayfuzz_exec::{Batch, RunOptions};
use wayfuzz_protocol::channel::IntegerOperands;

/// Up to this many bytes are flipped one by one, to see which reach a comparison.
pub const MOST_PROBES: usize = 256;
/// More bytes are first flipped in this many blocks.
const BLOCKS: usize = 64;

/// One variant of the parent: the same bit is flipped in each of some bytes.
struct Probe {
    bytes: Range<usize>,
    bit: u8,
}

/// An experiment on one comparison of a turn's parent.
pub struct Experiment<'a> {
    pub turn: &'a Turn,
    pub site: u32,
    /// The checksums that are repaired in each variant, so that it still reaches the site.
    pub checksums: Vec<u32>,
    pub context: &'a mut Context,
}

impl Experiment<'_> {
    /// Returns inputs that may pass the comparison, which the parent fails with these operands.
    pub fn solve(&mut self, failed: &IntegerOperands) -> Result<Vec<Vec<u8>>> {
        let places = self.bytes_that_reach(failed)?;
        let mut flips = self.flip_bits(places.iter().flat_map(|&at| (0..8).map(move |bit| (at, bit))))?;
        flips.retain(|flip| is_changed(&flip.result, failed));
        Ok(solve::solutions(&self.turn.parent, failed, &flips))
    }

    /// Finds some of the bytes that change what the site compares.
    fn bytes_that_reach(&mut self, failed: &IntegerOperands) -> Result<Vec<usize>> {
        let whole = 0..self.turn.parent.len();
        let mut spans = vec![whole];
        loop {
            let bytes: usize = spans.iter().map(Range::len).sum();
            let step = if bytes <= MOST_PROBES { 1 } else { bytes.div_ceil(BLOCKS) };
            let split = |span: Range<usize>| {
                span.clone().step_by(step).map(move |at| Probe { bytes: at..span.end.min(at + step), bit: 0 })
            };
            let probes: Vec<_> = spans.into_iter().flat_map(split).collect();
            let results = self.observe(&probes)?;
            let spans_where = |is_wanted: &dyn Fn(&IntegerOperands) -> bool| -> Vec<Range<usize>> {
                let chosen = probes.iter().zip(&results).filter(|(_, result)| is_wanted(result));
                chosen.map(|(probe, _)| probe.bytes.clone()).collect()
            };
            spans = spans_where(&|result| is_changed(result, failed));
            self.context.random().sample(&mut spans, solve::MOST_BYTES);
            if step == 1 {
                return Ok(spans.into_iter().map(|span| span.start).collect());
            }
            // A block that turns the run away from the site may hold its bytes too.
            let mut diverting = spans_where(&|result| !has_reached_site(result));
            self.context.random().sample(&mut diverting, solve::MOST_BYTES - spans.len());
            spans.extend(diverting);
        }
    }

    /// Flips each bit alone, given as its byte's offset and its number, and returns what the site then compared.
    pub fn flip_bits(&mut self, bits: impl Iterator<Item = (usize, u8)>) -> Result<Vec<Flip>> {
        let probes: Vec<_> = bits.map(|(at, bit)| Probe { bytes: at..at + 1, bit }).collect();
        let results = self.observe(&probes)?;
        let flip = |(probe, result): (Probe, _)| Flip { at: probe.bytes.start, bit: probe.bit, result };
        Ok(probes.into_iter().zip(results).map(flip).collect())
    }

    /// Returns what the site compares in each probe, up to the first that fails.
    fn observe(&mut self, probes: &[Probe]) -> Result<Vec<IntegerOperands>> {
        let mut options = RunOptions::default();
        options.checksums = self.checksums.clone();
        options.observed_site = Some(self.site);
        // A stage that chose the parent pays for the experiment itself, out of its share of the time.
        let purpose = Purpose::Experiment { is_charged: self.turn.blocking_sites.is_none() };
        let parent = &self.turn.parent;
        let mut batch = Batch::default();
        let mut results = Vec::new();
        while results.len() < probes.len() {
            batch.clear();
            for probe in &probes[results.len()..] {
                if batch.is_full() {
                    break;
                }
                batch.push_with(parent.len(), |room| {
                    room.copy_from_slice(parent);
                    room[probe.bytes.clone()].iter_mut().for_each(|byte| *byte ^= 1 << probe.bit);
                    room.len()
                });
            }
            let evaluation =
                self.context.evaluate(&mut batch, EvaluateOptions::new(purpose, options.clone()))?;
            results.extend(evaluation.operands.integers);
            if evaluation.runs < batch.len() || !evaluation.failures.is_empty() {
                break;
            }
        }
        Ok(results)
    }
}

fn has_reached_site(result: &IntegerOperands) -> bool {
    result.length > 0
}

fn is_changed(result: &IntegerOperands, before: &IntegerOperands) -> bool {
    has_reached_site(result) && (result.a, result.b) != (before.a, before.b)
}
