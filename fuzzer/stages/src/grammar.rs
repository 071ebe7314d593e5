//! The stage that makes the sentences of a grammar.

use crate::growth::GrowthState;
use crate::operand_log::{self, log_operands};
use crate::outlines::Outlines;
use anyhow::Result;
use std::sync::Arc;
use wayfuzz_core::mutate::{Mutant, replace};
use wayfuzz_core::structure::Grammar;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, Mutants, Stage};

/// One turn in this many ignores its parent, and makes new sentences.
const FRESH_ONE_IN: usize = 32;
/// The most operands that are tried in a turn. Each result has to be parsed, to see that it is still a sentence.
const MOST_REPLACEMENTS: usize = 8;
/// How much longer than its parent an operand may make a mutant.
const REPLACEMENT_HEADROOM: usize = 64;
/// A new sentence may be up to this much longer than the shortest one.
const MOST_SLACK: usize = 400;
/// A sentence may come out too long. It is tried this many times for each one that is wanted.
const TRIES_PER_SENTENCE: usize = 100;

/// Edits a parent by its parse tree, so that every mutant of a sentence is a sentence. A seed that does not
/// parse leaves half of its turn to the stages that mutate bytes.
pub struct GrammarStage {
    grammar: Arc<Grammar>,
    outlines: Outlines,
}

impl Stage for GrammarStage {
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        let mut count = mutants.wanted;
        match self.outlines.get(&turn.parent, context, |_| Ok(self.grammar.outline(&turn.parent)))? {
            Some(_) if context.random().one_in(FRESH_ONE_IN) => {}
            Some(outline) => {
                if operand_log::is_due(turn) {
                    self.add_replacements(turn, count / 2, mutants, context)?;
                }
                self.outlines.add_edits(&turn.parent, &outline, Some(&self.grammar), count, mutants, context);
            }
            None if turn.parent.is_empty() => {}
            None => count /= 2,
        }
        self.add_new_sentences(count, mutants, context);
        // Beside a custom mutator no stage changes bytes, and the mutator is only for a turn that has no sentence.
        let stands_in_for_mutator = context.target_info().has_custom_mutator && !mutants.batch.is_empty();
        mutants.is_complete = mutants.room() == 0 || stands_in_for_mutator;
        Ok(())
    }
}

impl GrammarStage {
    pub fn new(grammar: Arc<Grammar>, growth: Arc<GrowthState>) -> GrammarStage {
        GrammarStage { grammar, outlines: Outlines::new(growth) }
    }

    /// Puts one operand of a comparison where the parent holds the other, if that leaves a sentence.
    fn add_replacements(
        &self,
        turn: &Turn,
        most: usize,
        mutants: &mut Mutants,
        context: &mut Context,
    ) -> Result<()> {
        let operands = log_operands(turn, context)?;
        let mut room = vec![0; context.max_len().min(turn.parent.len() + REPLACEMENT_HEADROOM)];
        for replacement in
            replace::propose(&turn.parent, operands, most.min(MOST_REPLACEMENTS), context.random())
        {
            let mut mutant = Mutant::new(&mut room, &turn.parent);
            replacement.apply(&mut mutant);
            if self.grammar.outline(mutant.bytes()).is_some_and(|outline| outline.parts.len() > 1) {
                mutants.push(mutant.bytes());
            }
        }
        Ok(())
    }

    /// Brings the batch up to `count` mutants.
    fn add_new_sentences(&self, count: usize, mutants: &mut Mutants, context: &mut Context) {
        let max_len = context.max_len();
        let random = context.random();
        let mut sentence = Vec::new();
        for _ in 0..=TRIES_PER_SENTENCE * count {
            if mutants.batch.len() >= count || mutants.room() == 0 {
                break;
            }
            sentence.clear();
            let slack = random.length(MOST_SLACK) - 1;
            if self.grammar.generate(0, slack, max_len, random, &mut sentence, |_, _| None) {
                mutants.push(&sentence);
            }
        }
    }
}
