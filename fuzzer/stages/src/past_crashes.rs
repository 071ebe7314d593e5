//! The stage that looks for the code behind a crash.

use crate::operand_log::{log_operands_of, push_replaced};
use anyhow::Result;
use std::collections::VecDeque;
use wayfuzz_core::mutate::{HavocMutator, Mutant, MutationSources, Random, replace};
use wayfuzz_core::operands::Operands;
use wayfuzz_core::schedule::Lane;
use wayfuzz_core::technique::Technique;
use wayfuzz_engine::{Context, EvaluateOptions, Kind, Notice, Stage};
use wayfuzz_exec::Batch;

/// Its share of the time. Most of its runs crash again, which may take a new process.
const SHARE: f64 = 0.05;
/// How many of the last comparisons of integers before a crash are flipped, and how many of strings.
const LAST_INTEGERS: usize = 8;
const LAST_STRINGS: usize = 2;
/// The most mutants for one comparison.
const MUTANTS_PER_COMPARISON: usize = 16;
/// After that, an input gets so many turns of havoc, each with so many mutants that may be so much longer.
const HAVOC_TURNS: u32 = 64;
const MUTANTS_PER_TURN: usize = 16;
const HEADROOM: usize = 32;

/// An input that crashes, with its comparisons that are still to be flipped.
struct Crash {
    input: Vec<u8>,
    /// Each element has one comparison, and the latest is last. It is `None` until the operands have been logged.
    comparisons: Option<Vec<Operands>>,
    havoc_turns: u32,
}

/// The stage that flips the last comparisons of each finding's input, and then gives that input some havoc.
///
/// An input that crashes is never a parent. So if the only way to some code is through a check whose other side
/// crashes, no other stage ever sees that check's operands.
#[derive(Default)]
pub struct PastCrashes {
    waiting: VecDeque<Crash>,
    mutator: HavocMutator,
}

impl Stage for PastCrashes {
    fn on_notice(&mut self, notice: &Notice, context: &mut Context) {
        if let Notice::Finding(finding) = notice
            && finding.problem.kind() == Kind::Crash
            && finding.reproducible
            && finding.input().len() <= context.max_len()
            && context.may_make_any_bytes()
            && Technique::PastCrashes.is_used()
        {
            self.waiting.push_back(Crash {
                input: finding.input().to_vec(),
                comparisons: None,
                havoc_turns: 0,
            });
        }
    }

    fn lane(&self, _: &Context) -> Lane {
        Lane::new(SHARE)
    }

    fn has_work(&self, _: &Context) -> bool {
        !self.waiting.is_empty()
    }

    /// Each crash gets a turn for its last comparison before any gets one for an earlier comparison.
    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        let Some(mut crash) = self.waiting.pop_front() else { return Ok(()) };
        let comparisons = match &mut crash.comparisons {
            Some(comparisons) => comparisons,
            none => none.insert(last_comparisons(log_operands_of(&crash.input, context)?)),
        };
        let mut batch = Batch::default();
        if let Some(comparison) = comparisons.pop() {
            for replacement in replace::propose_everywhere(
                &crash.input,
                comparison,
                MUTANTS_PER_COMPARISON,
                context.random(),
            ) {
                push_replaced(&mut batch, &crash.input, &replacement, context.max_len());
            }
        } else {
            crash.havoc_turns += 1;
            self.push_havoc(&mut batch, &crash.input, context);
        }
        context.evaluate(&mut batch, EvaluateOptions::default())?;
        if crash.havoc_turns < HAVOC_TURNS {
            self.waiting.push_back(crash);
        }
        Ok(())
    }
}

impl PastCrashes {
    fn push_havoc(&self, batch: &mut Batch, input: &[u8], context: &mut Context) {
        let random = &mut Random::new(context.random().bits());
        let (donors, tokens) =
            context.read_corpus(|corpus| (corpus.draw_donors(random), corpus.tokens.clone()));
        let sources = MutationSources { donors: &donors, tokens: &tokens };
        for _ in 0..MUTANTS_PER_TURN {
            batch.push_with(context.max_len().min(input.len() + HEADROOM), |room| {
                let mut mutant = Mutant::new(room, input);
                self.mutator.mutate(&mut mutant, random, &sources);
                mutant.len()
            });
        }
    }
}

/// Splits the end of a log into its comparisons. The log does not say how integers and strings were interleaved, so
/// the last of each kind come last.
fn last_comparisons(Operands { integers, strings }: Operands) -> Vec<Operands> {
    let integers = integers.into_iter().rev().filter(|pair| pair.differs()).take(LAST_INTEGERS);
    let mut strings = strings.into_iter().rev().filter(|pair| pair.differs()).take(LAST_STRINGS);
    let mut comparisons = Vec::new();
    let of_strings = |pair| Operands { strings: vec![pair], ..Operands::default() };
    for pair in integers {
        comparisons.push(Operands { integers: vec![pair], ..Operands::default() });
        comparisons.extend(strings.next().map(of_strings));
    }
    comparisons.extend(strings.map(of_strings));
    comparisons.reverse();
    comparisons
}
