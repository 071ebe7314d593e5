//! The stage that mutates a server's input message by message.

use crate::growth::GrowthState;
use anyhow::Result;
use std::sync::Arc;
use wayfuzz_core::messages::MessageMutator;
use wayfuzz_core::pattern::{Pattern, part_of};
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, Mutants, Stage};
use wayfuzz_protocol::messages::{ENDING, join, split};

/// One mutant in this many is left to havoc, which also joins messages and changes several alike.
const HAVOC_ONE_IN: usize = 8;

/// It is idle unless the target is a server.
pub struct Messages {
    mutator: MessageMutator,
    growth: Arc<GrowthState>,
}

impl Messages {
    pub fn new(growth: Arc<GrowthState>) -> Messages {
        Messages { mutator: MessageMutator::default(), growth }
    }
}

impl Stage for Messages {
    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        if context.target_info().transport.is_none() {
            return Ok(());
        }
        let max_len = context.max_len();
        for _ in 0..mutants.room() {
            if !context.random().one_in(HAVOC_ONE_IN) {
                mutants.push(&self.mutator.mutant(&turn.parent, max_len, context.random(), &turn.sources()));
            }
        }
        if context.cost_launcher().is_some() {
            let messages = Vec::from_iter(split(&turn.parent));
            let at = context.random().below(messages.len());
            self.growth.offer(messages.get(at).map(|_| repeating(&messages, at)).into_iter());
        }
        Ok(())
    }
}

/// The pattern that repeats one of some messages.
fn repeating(messages: &[&[u8]], at: usize) -> Pattern {
    let ended =
        |messages: &[&[u8]]| Vec::from_iter(messages.iter().flat_map(|message| [*message, ENDING].concat()));
    Pattern::new(
        [ended(&messages[..at]), ended(&messages[at..=at]), join(&messages[at + 1..])]
            .iter()
            .map(|part| part_of(part)),
    )
}
