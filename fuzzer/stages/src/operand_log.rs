//! Logs the operands of a parent's comparisons, as AFL++'s CmpLog does, for the stages that use them.

use anyhow::Result;
use wayfuzz_core::mutate::Mutant;
use wayfuzz_core::mutate::replace::{self, Replacement};
use wayfuzz_core::operands::Operands;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, EvaluateOptions, Purpose};
use wayfuzz_exec::{Batch, RunOptions};
use wayfuzz_protocol::message::Detail;

/// The most tokens that are taken from one log.
const MOST_TOKENS: usize = 64;

/// Whether a turn starts from the parent's operands. Its 1st, 4th, 8th, 16th turn and so on do.
pub fn is_due(turn: &Turn) -> bool {
    is_due_in_turn(turn.number)
}

/// The same for the turn with some number, which counts from zero.
pub fn is_due_in_turn(number: u32) -> bool {
    let ordinal = number + 1;
    ordinal.is_power_of_two() && ordinal != 2
}

/// Runs the turn's parent, and returns its operand log.
pub fn log_operands(turn: &Turn, context: &mut Context) -> Result<Operands> {
    log_operands_of(&turn.parent, context)
}

/// The same for any input. If it crashes, the log ends there.
pub fn log_operands_of(input: &[u8], context: &mut Context) -> Result<Operands> {
    let options = EvaluateOptions::new(Purpose::Rerun, RunOptions::reporting(Detail::Operands));
    Ok(context.evaluate(&mut Batch::of(input), options)?.operands)
}

/// Adds the mutant that a replacement makes of an input.
pub fn push_replaced(batch: &mut Batch, input: &[u8], replacement: &Replacement, max_len: usize) {
    batch.push_with(max_len, |room| {
        let mut mutant = Mutant::new(room, input);
        replacement.apply(&mut mutant);
        mutant.len()
    });
}

/// Adds the strings that the parent was compared with to the tokens that havoc inserts. `own_bytes` is the
/// parent, or the part of it that matters.
pub fn learn_tokens(own_bytes: &[u8], turn: &Turn, operands: &Operands, context: &mut Context) {
    for token in replace::constants(own_bytes, operands).take(MOST_TOKENS) {
        if !turn.tokens.knows(token) {
            context.learn_token(token);
        }
    }
}
