//! Asks a target's generator to mark its choices, show its value, or draw afresh.

use super::{Batch, Executor, Outcome, Watching};
use anyhow::Result;
use wayfuzz_protocol::choices::{Choices, NOT_DRAWN, Redraw, mode};
use wayfuzz_protocol::message::Detail;

pub fn post(choices: &mut Choices, watching: &Watching) {
    (choices.mode, choices.marked, choices.shown_bytes, choices.drawn_bytes) = (watching.choices, 0, 0, 0);
    for (place, hole) in choices.redraws.iter_mut().zip(&watching.redraws) {
        *place = Redraw { drawn_end: NOT_DRAWN, ..*hole };
    }
}

/// A batch that had holes is left with the inputs that ran, each as it was drawn.
pub fn gather(choices: &Choices, watching: &Watching, batch: &mut Batch, outcome: Outcome) -> Outcome {
    if !watching.redraws.is_empty() {
        let mut drawn = Batch::default();
        for (index, (hole, asked)) in
            choices.redraws.iter().zip(&watching.redraws).take(outcome.ran).enumerate()
        {
            let bytes = choices.drawn.get(hole.drawn_start as usize..hole.drawn_end as usize);
            drawn
                .push(bytes.filter(|bytes| bytes.len() <= asked.room as usize).unwrap_or(batch.input(index)));
        }
        *batch = drawn;
    }
    Outcome {
        has_generator: choices.is_used != 0,
        marks: choices.marks.iter().take(choices.marked as usize).copied().collect(),
        value: choices.shown.iter().take(choices.shown_bytes as usize).copied().collect(),
        ..outcome
    }
}

impl Executor<'_> {
    pub fn follow_generator(&mut self, input: &[u8], choices: u32) -> Result<Outcome> {
        self.run(&mut Batch::of(input), Detail::Operands, &Watching { choices, ..Watching::default() })
    }

    /// What the target's generator makes of an input, in a fresh process, as one line of text.
    pub fn value_of(&self, input: &[u8]) -> Result<Option<String>> {
        let outcome = self.capturing()?.follow_generator(input, mode::SHOW)?;
        let escaped = |chunk: std::str::Utf8Chunk| {
            crate::text::printable(chunk.valid()).replace('\n', "\\n")
                + &chunk.invalid().escape_ascii().to_string()
        };
        Ok(outcome
            .has_generator
            .then(|| outcome.value.utf8_chunks().map(escaped).collect::<String>().trim_end().to_owned()))
    }
}
