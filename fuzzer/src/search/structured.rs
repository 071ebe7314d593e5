//! Fills a batch by a parent's parts, where a grammar or a generator gives it some.

use super::corpus::Turn;
use super::worker::Worker;
use crate::mutate::{Mutant, replace};
use crate::structure::edit::Editor;
use crate::structure::{Grammar, Outline, Pool, choices};
use crate::target::{Batch, Watching};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::choices::mode;
use wayfuzz_protocol::message::Detail;
use xxhash_rust::xxh3::xxh3_64;

const MOST_KEPT_PARTS: usize = 1 << 21;
const FRESH_ONE_IN: usize = 32;
/// Each has to be parsed, to see that it is still a sentence.
const MOST_REPLACEMENTS: usize = 8;
/// After this many runs with no waypoint, new valid values are a better hope than mutants of old ones.
const DRY_SPELL: usize = 2000;
const PATTERNS_PER_PARENT: usize = 8;

#[derive(Default)]
pub struct Structures {
    /// By the input's hash. `None` if it has none.
    outlines: FxHashMap<u64, Option<Rc<Outline>>>,
    kept_parts: usize,
    pool: Pool,
    /// Since the last waypoint.
    pub dry_runs: usize,
}

impl Worker<'_> {
    /// Returns what the runner is to do, if the batch has holes. What is left of the runs is for byte mutation.
    pub(super) fn fill_by_structure(
        &mut self,
        batch: &mut Batch,
        turn: &Turn,
        runs: usize,
        compares: bool,
    ) -> Result<Option<Watching>> {
        if let Some(grammar) = &self.search.grammar {
            self.fill_from_grammar(grammar, batch, turn, runs, compares)?;
            return Ok(None);
        }
        let is_wanted = self.search.target.has_generator.load(Relaxed)
            && self.may_make_any_bytes()
            && !(compares && self.search.keys.lock().unwrap().is_on(wayfuzz_domains::DEFAULT));
        let Some(outline) = is_wanted.then(|| self.outline_of(&turn.parent)).transpose()?.flatten() else {
            return Ok(None);
        };
        let learns = self.search.keys.lock().unwrap().is_on(wayfuzz_domains::VALID);
        self.structures.dry_runs += runs;
        let is_dry = learns && self.structures.dry_runs > DRY_SPELL && !self.random.one_in(4);
        if !is_dry && self.random.one_in(4) {
            self.fill_with_edits(batch, turn, &outline, runs / 2);
            return Ok(None);
        }
        let whole = if is_dry { 1 } else { 4 };
        let mut watching =
            Watching { choices: mode::DRAW | if learns { mode::LEARN } else { 0 }, ..Watching::default() };
        let mut room = 0;
        while batch.len() < runs && !batch.is_full() && room < MAX_INPUT / 2 {
            let hole = choices::hole(
                &outline,
                turn.parent.len(),
                self.search.options.max_len,
                whole,
                &mut self.random,
            );
            room += hole.room as usize;
            watching.redraws.push(hole);
            batch.push(&turn.parent);
        }
        Ok(Some(watching))
    }

    fn outline_of(&mut self, input: &[u8]) -> Result<Option<Rc<Outline>>> {
        if let Some(known) = self.structures.outlines.get(&xxh3_64(input)) {
            return Ok(known.clone());
        }
        let outline = match &self.search.grammar {
            Some(grammar) => grammar.outline(input),
            None => {
                Some(choices::outline(&self.executor.follow_generator(input, mode::MARK)?.marks, input.len()))
            }
        };
        let (structures, outline) = (&mut self.structures, outline.map(Rc::new));
        if structures.kept_parts > MOST_KEPT_PARTS {
            (structures.outlines, structures.kept_parts) = Default::default();
        }
        structures.kept_parts += 1;
        if let Some(outline) = &outline {
            structures.kept_parts += outline.parts.len() + outline.choices.len();
            structures.pool.add(input, outline, &mut self.random);
            if let Some(growing) = &self.search.growing {
                growing
                    .offer((0..PATTERNS_PER_PARENT).filter_map(|_| outline.pattern(input, &mut self.random)));
            }
        }
        structures.outlines.insert(xxh3_64(input), outline.clone());
        Ok(outline)
    }

    fn fill_with_edits(&mut self, batch: &mut Batch, turn: &Turn, outline: &Outline, runs: usize) {
        let (grammar, max_len) = (self.search.grammar.as_ref(), self.search.options.max_len);
        let editor = Editor { input: &turn.parent, outline, pool: &self.structures.pool, grammar, max_len };
        for _ in batch.len()..runs {
            if let Some(mutant) = editor.mutant(&mut self.random).filter(|_| !batch.is_full()) {
                batch.push(&mutant);
            }
        }
    }

    /// Every mutant of a sentence is one. A seed that is none has its bytes mutated too.
    fn fill_from_grammar(
        &mut self,
        grammar: &Grammar,
        batch: &mut Batch,
        turn: &Turn,
        mut runs: usize,
        compares: bool,
    ) -> Result<()> {
        let max_len = self.search.options.max_len;
        match self.outline_of(&turn.parent)? {
            Some(_) if self.random.one_in(FRESH_ONE_IN) => {}
            Some(outline) => {
                if compares {
                    self.fill_with_operands(grammar, batch, turn, runs / 2)?;
                }
                self.fill_with_edits(batch, turn, &outline, runs);
            }
            None if turn.parent.is_empty() => {}
            None => runs /= 2,
        }
        let mut sentence = Vec::new();
        for tries in 0.. {
            if batch.len() >= runs || batch.is_full() || tries > 100 * runs {
                break;
            }
            sentence.clear();
            let slack = self.random.length(400) - 1;
            if grammar.generate(0, slack, max_len, &mut self.random, &mut sentence, |_, _| None) {
                batch.push(&sentence);
            }
        }
        Ok(())
    }

    fn fill_with_operands(
        &mut self,
        grammar: &Grammar,
        batch: &mut Batch,
        turn: &Turn,
        most: usize,
    ) -> Result<()> {
        let operands = self.executor.run_one(&turn.parent, Detail::Operands)?.operands;
        let mut room = vec![0; self.search.options.max_len.min(turn.parent.len() + 64)];
        for replacement in
            replace::propose(&turn.parent, operands, most.min(MOST_REPLACEMENTS), &mut self.random)
        {
            let mut mutant = Mutant::new(&mut room, &turn.parent);
            replacement.apply(&mut mutant);
            let length = mutant.len();
            if grammar.outline(&room[..length]).is_some_and(|outline| outline.parts.len() > 1) {
                batch.push(&room[..length]);
            }
        }
        Ok(())
    }
}
