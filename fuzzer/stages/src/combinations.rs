//! The stage that combines what several inputs were kept for.

use crate::bold_mutants::bold_mutants;
use anyhow::Result;
use std::collections::VecDeque;
use std::sync::Arc;
use wayfuzz_core::lengths::LARGE;
use wayfuzz_core::mutate::{HavocMutator, Random};
use wayfuzz_core::schedule::{Cost, Lane};
use wayfuzz_core::technique::Technique;
use wayfuzz_core::turn::Turn;
use wayfuzz_engine::{Context, EvaluateOptions, Evaluation, Stage, Waypoint};

/// It gets as much time as the parents that have had this many turns. Newer ones find more than it does.
const SHARE: f64 = 1.0;
const TURNS_OF_AN_OLD_PARENT: u32 = 4;
/// How many of the inputs that last took a new edge count as recent.
const RECENT: usize = 64;
/// How many of a turn's parents are any entries, the shortest for some edge, and recent ones.
const RANDOM_PARENTS: usize = 8;
const PARENTS_BY_EDGE: usize = 16;
const RECENT_PARENTS: usize = 16;

/// The stage that joins corpus entries, and mutates them more than havoc does.
///
/// Many an error needs two features of a format together, and takes no edge that they do not take alone. Havoc's small
/// steps are best for new edges, but seldom bring two features together. The inputs of a server and of a generator
/// are joined by their own stages, which know their parts.
#[derive(Default)]
pub struct Combinations {
    recent: VecDeque<Arc<[u8]>>,
    was_last_parent_old: bool,
    /// Whether the search has a goal or an aim, whose time this stage must not take.
    has_other_work: bool,
    havoc: HavocMutator,
}

impl Stage for Combinations {
    fn on_waypoint(&mut self, waypoint: &Waypoint) {
        if waypoint.has_new_edge && waypoint.input.len() <= LARGE {
            self.recent.push_front(waypoint.input.clone());
            self.recent.truncate(RECENT);
        }
    }

    fn end_turn(&mut self, turn: &Turn, _: &Evaluation, _: Cost, _: &mut Context) {
        self.was_last_parent_old = turn.number >= TURNS_OF_AN_OLD_PARENT;
        self.has_other_work |= turn.is_for_goal || turn.blocking_sites.is_some();
    }

    fn lane(&self, _: &Context) -> Lane {
        Lane::new(SHARE)
    }

    fn has_work(&self, context: &Context) -> bool {
        self.was_last_parent_old
            && !self.has_other_work
            && self.recent.len() > 1
            && context.target_info().transport.is_none()
            && !context.launcher().has_generator()
            && context.may_make_any_bytes()
            && Technique::Combinations.is_used()
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        let random = &mut Random::new(context.random().bits());
        let mut parents = Vec::new();
        context.read_corpus(|corpus| {
            parents.extend(corpus.draw_donors(random).into_iter().take(RANDOM_PARENTS));
            parents.extend((0..PARENTS_BY_EDGE).filter_map(|_| corpus.draw_by_edge(random)));
        });
        parents.retain(|parent| parent.len() <= LARGE);
        parents.extend((0..RECENT_PARENTS).map(|_| self.recent[random.below(self.recent.len())].clone()));
        let mut batch = bold_mutants(&parents, &parents, &self.havoc, random, context);
        // Nearly every joined input raises some count, and would fill the corpus with long ones.
        context.evaluate(&mut batch, EvaluateOptions::keeping_only_new_edges()).map(drop)
    }
}
