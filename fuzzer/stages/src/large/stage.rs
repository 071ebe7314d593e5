//! Decides what each turn of a large parent does, and makes its mutants.

use super::parent::{Edit, LargeParent};
use crate::operand_log;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};
use wayfuzz_core::corpus::Corpus;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::large::{cut_count, cuts};
use wayfuzz_core::lengths::LARGE;
use wayfuzz_core::mutate::{HavocMutator, Mutant, Random};
use wayfuzz_core::schedule::Cost;
use wayfuzz_core::technique::Technique;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{COUNTED_RUN, Context, Evaluation, Mutants, Stage, Waypoint};
use wayfuzz_exec::{Batch, RunOptions};
use wayfuzz_protocol::channel::MAX_BATCH;

/// The shares of the time on large parents that each kind of turn gets. A goal often needs all the bytes.
const SHARES: [(TurnKind, f64); 3] =
    [(TurnKind::Deltas, 0.75), (TurnKind::Resizing, 0.15), (TurnKind::Ordinary, 0.1)];
const SHARES_FOR_A_GOAL: [(TurnKind, f64); 3] =
    [(TurnKind::Deltas, 0.3), (TurnKind::Resizing, 0.2), (TurnKind::Ordinary, 0.5)];
/// A turn of deltas lasts at least this long for each byte of its parent, to repay copying that once.
const DELTA_TURN_PER_BYTE: Cost = 2.0;
/// The most replacements of operands in one turn.
const MOST_REPLACEMENTS: usize = 1024;
/// A window may grow by this many bytes.
const WINDOW_HEADROOM: usize = 512;
/// A mutant takes its parent's place only if it is shorter by one part in this many. Each step costs a calibration.
const LEAST_TRIM_ONE_IN: usize = 16;

/// What a turn does with a large parent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TurnKind {
    /// Tries shorter cuts of it. This is its first turn.
    Cutting,
    /// Mutates windows of bytes that matter, and keeps the length. Only those bytes are sent to the target.
    Deltas,
    /// The same, but a window may grow or shrink, which moves all bytes after it.
    Resizing,
    /// Leaves the parent to the other stages, which also find checksums and solve comparisons.
    Ordinary,
}

/// The stage that mutates a large parent where that matters, at a cost that does not grow with its length.
///
/// It first tries shorter cuts of the parent, which take over whatever records they match.
#[derive(Default)]
pub struct LargeInputs {
    /// The state of each large input by its address, which the weak reference keeps from being used again.
    parents: FxHashMap<*const u8, (Weak<[u8]>, LargeParent)>,
    /// The kind of the current turn, if its parent is large.
    kind: Option<TurnKind>,
    /// The time that each kind of turn has had, for coverage and for goals.
    spent: FxHashMap<TurnKind, Cost>,
    spent_for_goals: FxHashMap<TurnKind, Cost>,
    /// The parent of the last turn, if it was large, from which new waypoints inherit.
    last_parent: Option<Arc<[u8]>>,
    mutator: HavocMutator,
    /// The time that this turn took before its mutants were made.
    preparing: Cost,
    /// It is set if the harness counts on its own mutator or generator, or on printable bytes.
    is_off: bool,
    is_repeatable: bool,
}

impl Stage for LargeInputs {
    fn choose_parent(&mut self, turn: &mut Turn, _: &mut Corpus, _: &Keys, _: &mut Random) {
        self.kind = None;
        self.last_parent = None;
        if turn.parent.len() <= LARGE || self.is_off || !Technique::Large.is_used() {
            return;
        }
        let (spent, shares) =
            if turn.is_for_goal { (&self.spent_for_goals, SHARES_FOR_A_GOAL) } else { (&self.spent, SHARES) };
        let lead = |(kind, share): &(TurnKind, f64)| spent.get(kind).unwrap_or(&0.0) / share;
        let (due, _) =
            shares.into_iter().min_by(|a, b| lead(a).total_cmp(&lead(b))).expect("there are kinds");
        let is_repeatable = self.is_repeatable;
        let length = turn.parent.len() as Cost;
        let parent = self.state_of(&turn.parent, || LargeParent::new(turn.parent.len(), turn.cost_per_run));
        if is_repeatable {
            // A counted cost has one unit for each byte.
            parent.whole_cost = turn.cost_per_run;
            parent.delta_cost = (turn.cost_per_run - length).max(COUNTED_RUN);
        }
        let kind = if parent.has_been_cut { due } else { TurnKind::Cutting };
        let mut time = turn.runs as Cost * turn.cost_per_run;
        turn.cost_per_run = parent.whole_cost;
        match kind {
            TurnKind::Deltas => {
                time = time.max(DELTA_TURN_PER_BYTE * length);
                turn.cost_per_run = parent.delta_cost;
            }
            TurnKind::Cutting => time = parent.whole_cost * cut_count(turn.parent.len()) as Cost,
            TurnKind::Resizing => {}
            TurnKind::Ordinary => turn.number = parent.ordinary_turns,
        }
        turn.runs = ((time / turn.cost_per_run).round() as usize).clamp(1, MAX_BATCH);
        self.kind = Some(kind);
    }

    fn mutate(&mut self, turn: &Turn, mutants: &mut Mutants, context: &mut Context) -> Result<()> {
        self.is_repeatable = context.options().is_repeatable;
        self.is_off = !context.may_make_any_bytes() || context.launcher().has_generator();
        // A batch of deltas has no room for the mutants of an earlier stage.
        if self.is_off || (self.kind == Some(TurnKind::Deltas) && !mutants.batch.is_empty()) {
            self.kind = if self.is_off { None } else { Some(TurnKind::Resizing) };
        }
        let Some(kind) = self.kind else { return Ok(()) };
        let Some((_, parent)) = self.parents.get_mut(&turn.parent.as_ptr()) else { return Ok(()) };
        self.last_parent = Some(turn.parent.clone());
        let began = context.clock();
        let mut edits = Vec::new();
        match kind {
            TurnKind::Ordinary => {
                parent.ordinary_turns += 1;
                return Ok(());
            }
            TurnKind::Cutting => {
                parent.has_been_cut = true;
                cuts(&turn.parent).take(mutants.wanted).for_each(|cut| mutants.batch.push(&cut));
                mutants.is_complete = true;
                self.last_parent = None;
                return Ok(());
            }
            TurnKind::Resizing => {}
            TurnKind::Deltas => {
                parent.survey(&turn.parent, context)?;
                if parent.has_settled() {
                    if operand_log::is_due_in_turn(parent.delta_turns) && Technique::Replacement.is_used() {
                        edits = parent.replacements(turn, mutants.wanted.min(MOST_REPLACEMENTS), context)?;
                    }
                    parent.delta_turns += 1;
                }
                mutants.batch.start_deltas(&turn.parent);
            }
        }
        self.preparing = context.clock() - began;
        let max_len = context.max_len();
        let (sources, random) = (turn.sources(), context.random());
        edits.into_iter().for_each(|edit| push_replacement(&mut mutants.batch, &turn.parent, edit));
        while mutants.room() > 0 {
            let window = parent.weights.window(random);
            let mutate = |room: &mut [u8]| {
                let mut mutant = Mutant::new(room, &turn.parent[window.clone()]);
                self.mutator.mutate(&mut mutant, random, &sources);
                mutant.len()
            };
            if kind == TurnKind::Deltas {
                mutants.batch.push_delta(window.clone(), mutate);
            } else {
                push_resized(&mut mutants.batch, &turn.parent, window.clone(), max_len, mutate);
            }
        }
        mutants.is_complete = true;
        Ok(())
    }

    fn set_run_options(&mut self, turn: &Turn, options: &mut RunOptions, _: &mut Context) {
        if self.kind.is_some() && !turn.is_for_goal {
            options.shorter_than =
                options.shorter_than.min(turn.parent.len() - turn.parent.len() / LEAST_TRIM_ONE_IN);
        }
    }

    fn end_turn(&mut self, turn: &Turn, evaluation: &Evaluation, cost: Cost, _: &mut Context) {
        let Some(kind) = self.kind else { return };
        let spent = if turn.is_for_goal { &mut self.spent_for_goals } else { &mut self.spent };
        *spent.entry(kind).or_default() += cost;
        let running = cost - std::mem::take(&mut self.preparing);
        let Some((_, parent)) = self.parents.get_mut(&turn.parent.as_ptr()) else { return };
        if evaluation.runs > 0 && running > 0.0 {
            let measured = running / evaluation.runs as Cost;
            match kind {
                TurnKind::Deltas => parent.delta_cost = measured,
                TurnKind::Resizing => parent.whole_cost = measured,
                // Cuts are shorter than the parent, and an ordinary turn may have had other work.
                TurnKind::Cutting | TurnKind::Ordinary => {}
            }
        }
    }

    fn on_waypoint(&mut self, waypoint: &Waypoint) {
        let Some(parent) = self.last_parent.as_ref().filter(|_| waypoint.input.len() > LARGE) else { return };
        let Some((_, state)) = self.parents.get(&parent.as_ptr()) else { return };
        let inherited = state.for_mutant(parent, &waypoint.input);
        self.state_of(&waypoint.input, || inherited);
    }
}

impl LargeInputs {
    fn state_of(&mut self, input: &Arc<[u8]>, new: impl FnOnce() -> LargeParent) -> &mut LargeParent {
        if !self.parents.contains_key(&input.as_ptr()) {
            // A weak reference holds on to all the memory of an input that has been retired.
            self.parents.retain(|_, (input, _)| input.strong_count() > 0);
        }
        &mut self.parents.entry(input.as_ptr()).or_insert_with(|| (Arc::downgrade(input), new())).1
    }
}

/// Adds a replacement to a batch of deltas. One of another length overwrites the bytes that follow.
fn push_replacement(batch: &mut Batch, parent: &[u8], (bytes, new): Edit) {
    batch.push_delta(bytes.start..parent.len().min(bytes.start + new.len()), |room| {
        room.copy_from_slice(&new[..room.len()]);
        room.len()
    });
}

/// Adds a whole mutant, in which `mutate` makes the bytes that take the place of a window.
fn push_resized(
    batch: &mut Batch,
    parent: &[u8],
    window: Range<usize>,
    max_len: usize,
    mutate: impl FnOnce(&mut [u8]) -> usize,
) {
    let headroom = WINDOW_HEADROOM.min(max_len.saturating_sub(parent.len()));
    let (head, tail) = (&parent[..window.start], &parent[window.end..]);
    batch.push_with(parent.len() + headroom, |room| {
        room[..head.len()].copy_from_slice(head);
        let end = head.len() + mutate(&mut room[head.len()..window.end + headroom]);
        room[end..][..tail.len()].copy_from_slice(tail);
        end + tail.len()
    });
}
