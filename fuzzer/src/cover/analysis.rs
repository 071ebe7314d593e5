//! Runs all the steps: for `wayfuzz cover` and the report, and for the aims of a search.

use super::coverage::{Coverage, Reach};
use super::obstacle::{Budget, Explained, Obstacle, explain, source_text};
use super::paths::Edge;
use super::program::{FileId, LineId, Program};
use super::ranking::largest_parts;
use super::replay::{Input, Replay};
use super::unreached::Unreached;
use crate::text::count;
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;
use wayfuzz_core::keys::{KeyName, Keys, rank};
use wayfuzz_core::location::Location;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_exec::Launcher;
use wayfuzz_exec::sources::Sources;
use wayfuzz_protocol::reducer::Reducer;
use wayfuzz_stages::directed::UntakenEdge;

/// The most blockers that are listed.
const MOST_BLOCKERS: usize = 50;
const FOR_BLOCKERS: Budget = Budget { inputs: Duration::MAX, mutants: Duration::from_secs(5) };
/// A search that has come to its end should not be kept waiting.
const FOR_AIMS: Budget = Budget { inputs: Duration::from_secs(1), mutants: Duration::from_millis(500) };

/// A branch that has run, and has never gone the way that leads to some unreached lines.
#[derive(Serialize)]
pub struct Blocker {
    pub location: Location,
    pub lines_behind: usize,
    /// The call of its function that the most inputs reach.
    pub caller: Option<Location>,
    /// The text of its line.
    pub comparison: Option<String>,
    #[serde(flatten)]
    pub obstacle: Obstacle,
    /// The index of the closest input.
    #[serde(skip)]
    pub input: usize,
}

impl Blocker {
    pub fn headline(&self) -> String {
        format!("{} behind {}", count(self.lines_behind, "line"), self.location.abbreviated())
    }

    /// The name and the text of each line that follows its headline.
    pub fn details(&self) -> Vec<(&'static str, String)> {
        let caller = self.caller.iter().map(|caller| ("caller", caller.abbreviated().to_string()));
        let comparison = self.comparison.iter().map(|text| ("blocked by", text.clone()));
        caller.chain(comparison).chain(self.obstacle.details(Path::new(""))).collect()
    }
}

/// The most extreme value of a map at one line.
pub struct LineRecord {
    pub value: u64,
    /// The index of the input that wrote it.
    pub input: usize,
}

/// What some inputs reach, and what is in the way of the rest.
pub struct Analysis {
    pub inputs: Vec<Input>,
    pub replay: Replay,
    pub coverage: Coverage,
    /// The coverage of the inputs that these are compared with, if there are any.
    pub other: Option<Coverage>,
    pub blockers: Vec<Blocker>,
    /// The source files that have changed since they were compiled.
    pub changed_files: Vec<FileId>,
}

impl Analysis {
    pub fn of(inputs: Vec<Input>, others: Option<&[Input]>, launcher: &Launcher) -> Result<Analysis> {
        let replay = Replay::of(&inputs, launcher)?;
        let other_replay = others.map(|others| Replay::of(others, launcher)).transpose()?;
        // A run may load more code, so this comes last.
        let program = Rc::new(Program::of(&launcher.keys().lock())?);
        let coverage = Coverage::of_replay(program.clone(), &replay);
        let other = other_replay.map(|replay| Coverage::of_replay(program, &replay));
        let blockers = blockers(&coverage, &inputs, launcher)?;
        let changed_files = coverage.program.changed_files(&launcher.keys().lock());
        Ok(Analysis { inputs, replay, coverage, other, blockers, changed_files })
    }

    /// A sentence for each way in which the result is incomplete, or may mislead.
    pub fn warnings(&self) -> Vec<String> {
        let program = &self.coverage.program;
        let mut warnings = Vec::new();
        if program.old_units > 0 {
            let files = count(program.old_units, "object file");
            warnings
                .push(format!("{files} of an older wayfuzz-cc had to be left out: rebuild the whole target"));
        }
        if let [first, others @ ..] = &self.changed_files[..] {
            let others = if others.is_empty() {
                String::new()
            } else {
                format!(" and {}", count(others.len(), "other file"))
            };
            warnings.push(format!(
                "{:?}{others} changed after the target was built, so the source text that is shown may be of other lines: rebuild it",
                program.files[*first]
            ));
        }
        warnings
    }

    /// For each line, the record of each map that seeks a maximum or a minimum, under the map's full name.
    pub fn records(&self, keys: &Keys) -> BTreeMap<LineId, BTreeMap<String, LineRecord>> {
        let program = &self.coverage.program;
        let mut records = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (&key, runs) in BTreeMap::from_iter(&self.replay.keys) {
            let spec = &keys.maps[runs.map].spec;
            let (Reducer::Max | Reducer::Min, KeyName::Location(at)) = (spec.reducer, keys.name_of(key))
            else {
                continue;
            };
            let Some(line) = program.find_file(&at.file).and_then(|file| program.find_line(file, at.line))
            else {
                continue;
            };
            let record = || LineRecord { value: runs.best, input: runs.best_input };
            let best = records.entry(line).or_default().entry(spec.full_name()).or_insert_with(record);
            if rank(spec.reducer, runs.best) > rank(spec.reducer, best.value) {
                *best = record();
            }
        }
        records
    }
}

fn blockers(coverage: &Coverage, inputs: &[Input], launcher: &Launcher) -> Result<Vec<Blocker>> {
    let unreached = Unreached::of(coverage);
    let parts = largest_parts(&unreached, MOST_BLOCKERS);
    let edges = Vec::from_iter(parts.iter().flatten().map(|&(edge, _)| edge));
    let mut explained = explain(&edges, &unreached, inputs, launcher, FOR_BLOCKERS)?.into_iter();
    let mut sources = Sources::default();
    let mut blockers = Vec::<Blocker>::new();
    for ways in parts {
        // The harness need not change for one way in if the input can open another.
        let ways = ways.into_iter().filter_map(|(_, lines)| Some((explained.next()??, lines)));
        let Some((easiest, lines_behind)) = ways.min_by_key(|(way, _)| way.obstacle.cause) else { continue };
        let Explained { obstacle, location, function, input } = easiest;
        // The optimiser makes copies of a branch, and each may have other lines behind it.
        let is_a_copy = |known: &&mut Blocker| {
            known.location == location
                && known.obstacle.wanted == obstacle.wanted
                && known.obstacle.cause == obstacle.cause
        };
        if let Some(known) = blockers.iter_mut().find(is_a_copy) {
            known.lines_behind += lines_behind;
            continue;
        }
        let caller =
            coverage.likely_caller(function).map(|(caller, line)| coverage.program.location_in(caller, line));
        let comparison = source_text(&location, &mut sources);
        blockers.push(Blocker { location, lines_behind, caller, comparison, obstacle, input });
    }
    blockers.sort_by_key(|blocker| Reverse(blocker.lines_behind));
    Ok(blockers)
}

/// Explains some edges that a search has not taken. Each comes with the index of one of `inputs` that gets to it.
pub fn obstacles_in_search(
    edges: &[(UntakenEdge, usize)],
    inputs: &[Input],
    launcher: &Launcher,
) -> Result<Vec<Option<Obstacle>>> {
    let keys = launcher.keys().lock();
    let coverage_map = keys.maps.iter().position(|map| map.role == DomainRole::Coverage);
    // A target that an older compiler built still has its aims, and only lacks this.
    let (Ok(program), Some(coverage_map)) = (Program::of(&keys), coverage_map) else { return Ok(Vec::new()) };
    let mut first_inputs = BTreeMap::new();
    let in_program = |&(edge, input): &(UntakenEdge, usize)| {
        let unit = program.units.iter().find(|unit| unit.arrays.unit == edge.unit)?;
        first_inputs.insert(unit.coverage_keys().nth(edge.from as usize)?, input);
        Some(Edge { from: unit.first_block + edge.from, to: unit.first_block + edge.to })
    };
    let edges = Vec::from_iter(edges.iter().map(in_program));
    let coverage = Coverage::new(Rc::new(program), |key| {
        let first_input = first_inputs.get(&key).copied().unwrap_or(0);
        (keys.aggregate(key, coverage_map) != 0).then_some(Reach { inputs: 1, first_input })
    });
    drop(keys);
    let known = Vec::from_iter(edges.iter().flatten().copied());
    let mut explained = explain(&known, &Unreached::of(&coverage), inputs, launcher, FOR_AIMS)?.into_iter();
    Ok(edges.iter().map(|edge| Some(edge.and_then(|_| explained.next())??.obstacle)).collect())
}
