//! The stage for a target that makes its value from the input with a generator of `<wayfuzz/gen.h>`.

use crate::growth::GrowthState;
use crate::operand_log;
use crate::outlines::Outlines;
use anyhow::Result;
use std::sync::Arc;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_core::structure::{Outline, choices};
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, EvaluateOptions, Mutants, Purpose, Stage};
use wayfuzz_exec::{Batch, RunOptions};
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::choices::mode;

/// After this many runs with no new coverage the search has stalled, and new valid values are a better hope
/// than mutants of old ones.
const RUNS_TO_STALL: usize = 2000;
/// Even then, one turn in this many goes on as usual.
const USUAL_ONE_IN: usize = 4;
/// One usual turn in this many edits the parent's parts, and leaves half of its runs to havoc. The rest redraw parts.
const EDITS_ONE_IN: usize = 4;
/// In a usual turn, one redraw in this many is of the whole value.
const WHOLE_ONE_IN: usize = 4;

/// Has the generator draw one part of the parent afresh in each run, or edits the parent by its parts.
pub struct Generator {
    outlines: Outlines,
    /// This stage's runs since coverage was last found.
    fruitless_runs: usize,
    coverage_finds: u64,
}

impl Generator {
    pub fn new(growth: Arc<GrowthState>) -> Generator {
        Generator { outlines: Outlines::new(growth), fruitless_runs: 0, coverage_finds: 0 }
    }
}

impl Stage for Generator {
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        if mutants.room() == 0 || !context.launcher().has_generator() || !context.may_make_any_bytes() {
            return Ok(());
        }
        let has_role = |role| context.launcher().keys().lock().has_role(role);
        let learns_validity = has_role(DomainRole::Validity);
        // Such a turn is left to the stage for comparisons.
        if operand_log::is_due(turn) && has_role(DomainRole::Comparisons) {
            return Ok(());
        }
        let find = |context: &mut Context| outline_of(&turn.parent, context).map(Some);
        let Some(outline) = self.outlines.get(&turn.parent, context, find)? else { return Ok(()) };
        if self.coverage_finds != context.coverage_finds() {
            self.coverage_finds = context.coverage_finds();
            self.fruitless_runs = 0;
        }
        self.fruitless_runs += mutants.wanted;
        let starts_afresh =
            learns_validity && self.fruitless_runs > RUNS_TO_STALL && !context.random().one_in(USUAL_ONE_IN);
        if !starts_afresh && context.random().one_in(EDITS_ONE_IN) {
            self.outlines.add_edits(&turn.parent, &outline, None, mutants.wanted / 2, mutants, context);
            mutants.is_complete = mutants.room() == 0;
            return Ok(());
        }
        if !mutants.batch.is_empty() {
            // Every input of a batch with redraws gets one, so the mutants of earlier stages run by themselves.
            context.evaluate(&mut mutants.batch, EvaluateOptions::default())?;
            mutants.wanted = mutants.room();
            mutants.batch.clear();
        }
        let whole_one_in = if starts_afresh { 1 } else { WHOLE_ONE_IN };
        let mut options = RunOptions::default();
        options.generator_mode = mode::DRAW | if learns_validity { mode::LEARN } else { 0 };
        let mut drawn_bytes = 0;
        while mutants.room() > 0 && drawn_bytes < MAX_INPUT / 2 {
            let redraw = choices::pick_redraw(
                &outline,
                turn.parent.len(),
                context.max_len(),
                whole_one_in,
                context.random(),
            );
            drawn_bytes += redraw.room as usize;
            options.redraws.push(redraw);
            mutants.push(&turn.parent);
        }
        mutants.run_options = Some(options);
        mutants.is_complete = true;
        Ok(())
    }
}

/// Runs the input, and has the generator mark which bytes each choice and each part takes.
fn outline_of(input: &[u8], context: &mut Context) -> Result<Outline> {
    let options = EvaluateOptions::new(Purpose::Rerun, RunOptions::for_generator(mode::MARK));
    Ok(choices::outline(&context.evaluate(&mut Batch::of(input), options)?.marks, input.len()))
}
