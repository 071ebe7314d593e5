//! Takes a pattern through the steps of a survey, and follows up what they show.

use super::examiner::Examiner;
use super::size_sweep::Effort;
use super::state::Sighting;
use super::survey::{EXTRA_TIME, FIRST_BYTES, LONGEST_AMPLIFIED, STEPS, Step, shrunk};
use anyhow::Result;
use std::time::Duration;
use wayfuzz_core::growth::{Amplification, Resource};
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use wayfuzz_engine::{Context, EvaluateOptions};
use wayfuzz_exec::{Batch, Failure};

/// Runs a pattern at sizes far apart, and follows up what that shows. Returns whether it shows any growth.
pub fn survey(examiner: &mut Examiner, pattern: &Pattern, context: &mut Context) -> Result<bool> {
    let read = |examiner: &Examiner, context: &mut Context, grown: usize| {
        let mut runner = examiner.runner(context);
        let rounds = pattern.rounds_in(pattern.bytes_at(0) + grown);
        let extra_time = if grown == FIRST_BYTES { Duration::ZERO } else { EXTRA_TIME };
        runner.read(pattern, rounds, runner.probe_timeout() + extra_time, false)
    };
    let (mut low, mut failure) = read(examiner, context, FIRST_BYTES)?;
    if failure.is_some() {
        return survey_few_rounds(examiner, pattern, context);
    }
    for (index, (grown, efforts)) in STEPS.into_iter().enumerate() {
        let high;
        (high, failure) = read(examiner, context, grown)?;
        let step = Step { low: &low, high: &high };
        if context.is_stopped()
            || failure
                .as_ref()
                .is_some_and(|it| matches!(it, Failure::Crash { .. }) && !it.is_stack_overflow())
        {
            break;
        }
        if step.outgrows() || failure.as_ref().is_some_and(Failure::is_stack_overflow) {
            for &effort in efforts {
                if !examiner.probe(effort, pattern, context)?.suspects.is_empty() {
                    return Ok(true);
                }
            }
        }
        if step.outgrows_unseen(examiner.short_run) && examiner.prove_by_time(pattern, &low, context)? {
            return Ok(true);
        }
        if failure.is_some() || step.is_enough() || index + 1 == STEPS.len() {
            try_amplification(examiner, pattern, &step, context)?;
            break;
        }
        low = high;
    }
    Ok(false)
}

/// The same for a pattern that fails at the survey's first size.
fn survey_few_rounds(examiner: &mut Examiner, pattern: &Pattern, context: &mut Context) -> Result<bool> {
    let probe = examiner.probe(Effort::NEAR, pattern, context)?;
    if let (true, [.., low, high]) = (probe.suspects.is_empty(), probe.readings()) {
        try_amplification(examiner, pattern, &Step { low, high }, context)?;
    }
    Ok(!probe.suspects.is_empty())
}

/// Runs a long expansion under the user's limits, if its linear cost is expected to pass one.
fn try_amplification(
    examiner: &mut Examiner,
    pattern: &Pattern,
    step: &Step,
    context: &mut Context,
) -> Result<()> {
    let Some((mut amplification, bytes)) =
        step.amplification(pattern, context.launcher().limits(), examiner.counts_time())
    else {
        return Ok(());
    };
    let Amplification { amplifies, .. } = amplification;
    let counter = if amplifies == Resource::Memory { Counter::Requested } else { Counter::Edges };
    if !examiner.state.is_due(Sighting::Amplification(amplifies, step.high.hottest(counter))) {
        return Ok(());
    }
    // Two times are too few to call a cost linear.
    if amplifies == Resource::Time
        && step.high.is_mostly_unseen()
        && examiner.prove_by_time(pattern, step.high, context)?
    {
        return Ok(());
    }
    let began = context.clock();
    amplification.pattern = shrunk(&mut examiner.runner(context), &amplification)?;
    let input = amplification.pattern.expand_to(bytes);
    if input.len() <= LONGEST_AMPLIFIED {
        context.evaluate(&mut Batch::of(&input), EvaluateOptions::for_expansion(amplification))?;
    }
    if context.options().is_repeatable {
        context.refund_since(began);
    }
    Ok(())
}
