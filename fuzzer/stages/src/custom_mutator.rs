//! The stage that calls a harness's `LLVMFuzzerCustomMutator` and `LLVMFuzzerCustomCrossOver`.

use crate::growth::GrowthState;
use crate::operand_log::{self, learn_tokens, log_operands};
use anyhow::Result;
use std::sync::Arc;
use wayfuzz_core::mutate::{HavocMutator, Mutant, replace};
use wayfuzz_core::pattern;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, Mutants, Stage};
use wayfuzz_protocol::message::MutateRequest;

/// One mutant in this many comes from the crossover.
const RUNS_PER_CROSSOVER: usize = 8;
/// Bytes that are given to `LLVMFuzzerMutate` may double, and grow by this much more. The room that a mutator
/// offers may be far more than a mutant should take.
const HEADROOM: usize = 64;
/// The most operands that are tried in the same bytes.
const MOST_REPLACEMENTS: usize = 32;
/// So many of a turn's mutants offer what they added to the search for growth.
const OFFERS_PER_TURN: usize = 4;

/// Makes mutants with the harness's own functions. If it has a mutator, no other stage changes bytes.
#[derive(Default)]
pub struct CustomMutator {
    /// The changes with which `LLVMFuzzerMutate` is answered.
    mutator: HavocMutator,
    growth: Arc<GrowthState>,
}

impl CustomMutator {
    pub(crate) fn new(growth: Arc<GrowthState>) -> CustomMutator {
        CustomMutator { growth, ..CustomMutator::default() }
    }
}

impl Stage for CustomMutator {
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        let info = context.target_info();
        mutants.is_complete = info.has_custom_mutator;
        let crossovers = if info.has_custom_crossover { mutants.room() / RUNS_PER_CROSSOVER } else { 0 };
        let mutations = if info.has_custom_mutator { mutants.room() - crossovers } else { 0 };
        if crossovers + mutations == 0 {
            return Ok(());
        }
        // The parent's operands are looked for in whatever the mutator passes to `LLVMFuzzerMutate`.
        let mut operands = None;
        if mutations > 0 && operand_log::is_due(turn) {
            learn_tokens(&turn.parent, turn, operands.insert(log_operands(turn, context)?), context);
        }
        let request = MutateRequest {
            parent: turn.parent.to_vec(),
            donor: context.random().pick(&turn.donors).unwrap_or(&turn.parent).to_vec(),
            crossovers: crossovers as u32,
            mutations: mutations as u32,
            room: context.max_len() as u32,
            seed: context.random().bits() as u32,
        };
        let mut last_searched = None;
        let mut replacements = Vec::new();
        let made = context.custom_mutants(request, |bytes, room, random| {
            if let Some(operands) = &operands
                && last_searched.as_deref() != Some(bytes)
            {
                replacements = replace::propose(bytes, operands.clone(), MOST_REPLACEMENTS, random);
                replacements.reverse();
                last_searched = Some(bytes.to_vec());
            }
            let mut buffer = vec![0; room.min(2 * bytes.len() + HEADROOM)];
            let mut mutant = Mutant::new(&mut buffer, bytes);
            match replacements.pop() {
                Some(replacement) if bytes.len() <= room => replacement.apply(&mut mutant),
                _ => self.mutator.mutate(&mut mutant, random, &turn.sources()),
            }
            // libFuzzer never returns nothing, and mutators count on that.
            let length = mutant.len().max(1);
            buffer.truncate(length);
            buffer
        })?;
        made.iter().for_each(|mutant| mutants.push(mutant));
        if context.cost_launcher().is_some() {
            let additions = made.iter().filter_map(|mutant| pattern::repeat_addition(&turn.parent, mutant));
            self.growth.offer(additions.take(OFFERS_PER_TURN));
        }
        Ok(())
    }
}
