//! Fills a batch through a harness's own mutator and crossover.

use super::corpus::Turn;
use super::worker::Worker;
use crate::mutate::{Material, Mutant, replace};
use crate::target::Batch;
use anyhow::Result;
use wayfuzz_protocol::message::{Detail, MutateRequest};

const RUNS_PER_CROSSING: usize = 8;
/// The room that a mutator offers may be far more than a mutant should take.
const HEADROOM: usize = 64;
const MOST_PROPOSALS: usize = 32;

impl Worker<'_> {
    /// If it `compares`, the parent's operands are looked for in whatever the mutator passes to `LLVMFuzzerMutate`.
    pub(super) fn fill_from_harness(
        &mut self,
        batch: &mut Batch,
        turn: &Turn,
        runs: usize,
        compares: bool,
    ) -> Result<()> {
        let greeting = &self.executor.greeting;
        let crossovers = if greeting.has_custom_crossover { runs / RUNS_PER_CROSSING } else { 0 };
        let mutations = if greeting.has_custom_mutator { runs - crossovers } else { 0 };
        if crossovers + mutations == 0 {
            return Ok(());
        }
        let mut operands = None;
        if compares && mutations > 0 {
            let traced = self.executor.run_one(&turn.parent, Detail::Operands)?.operands;
            self.learn_tokens(turn, operands.insert(traced));
        }
        let Worker { executor, random, mixes, .. } = self;
        let order = MutateRequest {
            parent: turn.parent.to_vec(),
            donor: random.pick(&turn.donors).unwrap_or(&turn.parent).to_vec(),
            crossovers: crossovers as u32,
            mutations: mutations as u32,
            room: self.search.options.max_len as u32,
            seed: random.word() as u32,
        };
        let material = Material { donors: &turn.donors, tokens: &turn.tokens };
        let (mut searched, mut proposals) = (None, Vec::new());
        let mutants = executor.fill(order, |bytes, room| {
            if let Some(operands) = operands.as_ref().filter(|_| searched.as_deref() != Some(bytes)) {
                proposals = replace::propose(bytes, operands.clone(), MOST_PROPOSALS, random);
                proposals.reverse();
                searched = Some(bytes.to_vec());
            }
            let mut buffer = vec![0; room.min(2 * bytes.len() + HEADROOM)];
            let mut mutant = Mutant::new(&mut buffer, bytes);
            match proposals.pop().filter(|_| bytes.len() <= room) {
                Some(replacement) => replacement.apply(&mut mutant),
                None => _ = mixes[0].mutate(&mut mutant, random, &material),
            }
            // libFuzzer never returns nothing, and mutators count on that.
            let length = mutant.len().max(1);
            buffer.truncate(length);
            buffer
        })?;
        for mutant in mutants {
            if !batch.is_full() {
                batch.push(&mutant);
            }
        }
        Ok(())
    }
}
