//! The stage that mutates the inputs that crash.

use crate::bold_mutants::bold_mutants;
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::Arc;
use wayfuzz_core::lengths::LARGE;
use wayfuzz_core::mutate::{HavocMutator, Random};
use wayfuzz_core::schedule::{Cost, Lane};
use wayfuzz_core::technique::Technique;
use wayfuzz_engine::{Context, EvaluateOptions, Kind, Notice, Stage};

/// Its share of the time, while some crash has time left.
const SHARE: f64 = 0.5;
/// The time that each finding adds to what the crashes of its function get.
const TIME_PER_FINDING: Cost = 1e9;
const MUTANTS_PER_TURN: usize = 16;
/// In one turn of so many, the crashes are the donors and not the parents.
const AS_DONORS_ONE_IN: usize = 3;

/// The findings that crash in one function.
#[derive(Default)]
struct Group {
    /// For each finding's id, its first input and its shortest.
    inputs: Vec<(String, [Arc<[u8]>; 2])>,
    spent: Cost,
}

/// The stage that mutates the inputs of crashes, and puts pieces of them into corpus entries.
///
/// Such an input is never a parent. Yet its mutants may get past the crash, or carry its cause to another place, where
/// a harmless read becomes a write.
#[derive(Default)]
pub struct CrashVariants {
    /// They are kept by the names of their functions.
    groups: BTreeMap<String, Group>,
    havoc: HavocMutator,
}

impl Stage for CrashVariants {
    fn on_notice(&mut self, notice: &Notice, context: &mut Context) {
        let (Notice::Finding(finding) | Notice::EarlierFinding(finding) | Notice::BetterInput(finding)) =
            notice
        else {
            return;
        };
        if finding.problem.kind() != Kind::Crash || finding.input().len() > context.max_len().min(LARGE) {
            return;
        }
        let (function, input) = (&finding.location.function, Arc::from(finding.input()));
        let inputs = &mut self.groups.entry(function.clone()).or_default().inputs;
        match inputs.iter_mut().find(|(id, _)| *id == finding.id) {
            Some((_, [_, shortest])) => *shortest = input,
            None => inputs.push((finding.id.clone(), [input.clone(), input])),
        }
    }

    fn lane(&self, _: &Context) -> Lane {
        Lane::new(SHARE)
    }

    fn has_work(&self, context: &Context) -> bool {
        self.groups.values().any(Group::has_time_left)
            && context.may_make_any_bytes()
            && Technique::CrashVariants.is_used()
    }

    /// The function that has had the least time goes first, so a new one is explored at once.
    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        let waiting = self.groups.values_mut().filter(|group| group.has_time_left());
        let Some(group) = waiting.min_by(|a, b| a.spent.total_cmp(&b.spent)) else { return Ok(()) };
        let began = context.clock();
        let random = &mut Random::new(context.random().bits());
        let crashes = Vec::from_iter(
            (0..MUTANTS_PER_TURN)
                .filter_map(|_| Some(random.pick(&group.inputs)?.1[random.below(2)].clone())),
        );
        let mut entries = context.read_corpus(|corpus| {
            Vec::from_iter((0..MUTANTS_PER_TURN).filter_map(|_| corpus.draw_by_edge(random)))
        });
        entries.retain(|entry| entry.len() <= LARGE);
        let (parents, donors) =
            if random.one_in(AS_DONORS_ONE_IN) { (entries, crashes) } else { (crashes, entries) };
        let mut batch = bold_mutants(&parents, &donors, &self.havoc, random, context);
        context.evaluate(&mut batch, EvaluateOptions::keeping_only_new_edges())?;
        group.spent += context.clock() - began;
        Ok(())
    }
}

impl Group {
    fn has_time_left(&self) -> bool {
        self.spent < TIME_PER_FINDING * self.inputs.len() as Cost
    }
}
