//! The stage that looks for the code behind a crash.

use crate::operand_log::{log_operands_of, push_replaced};
use anyhow::Result;
use std::collections::VecDeque;
use wayfuzz_core::mutate::replace;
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

/// An input that crashes, with its comparisons that are still to be flipped.
struct Crash {
    input: Vec<u8>,
    /// Each element has one comparison, and the latest is last. It is `None` until the operands have been logged.
    comparisons: Option<Vec<Operands>>,
}

/// The stage that flips the last comparisons of each finding's input.
///
/// An input that crashes is never a parent. So if the only way to some code is through a check whose other side
/// crashes, no other stage ever sees that check's operands.
#[derive(Default)]
pub struct PastCrashes {
    waiting: VecDeque<Crash>,
}

impl Stage for PastCrashes {
    fn on_notice(&mut self, notice: &Notice, context: &mut Context) {
        if let Notice::Finding(finding) | Notice::EarlierFinding(finding) = notice
            && finding.problem.kind() == Kind::Crash
            && finding.reproducible
            && finding.input().len() <= context.max_len()
            && context.may_make_any_bytes()
            && Technique::PastCrashes.is_used()
        {
            self.waiting.push_back(Crash { input: finding.input().to_vec(), comparisons: None });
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
        let Some(comparison) = comparisons.pop() else { return Ok(()) };
        let mut batch = Batch::default();
        for replacement in
            replace::propose_everywhere(&crash.input, comparison, MUTANTS_PER_COMPARISON, context.random())
        {
            push_replaced(&mut batch, &crash.input, &replacement, context.max_len());
        }
        self.waiting.push_back(crash);
        context.evaluate(&mut batch, EvaluateOptions::default()).map(drop)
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
