//! Explains why a branch has never gone one way, and what to do about it. Blockers and aims share this.

use super::coverage::Coverage;
use super::operands::OperandWatcher;
use super::origin::{Assignments, Origin};
use super::paths::Edge;
use super::program::{FunctionId, LineId};
use super::replay::Input;
use super::requirement::{Requirement, Requirements};
use super::values::{self, Miss};
use crate::text::quoted;
use anyhow::Result;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;
use wayfuzz_core::location::Location;
use wayfuzz_exec::Launcher;
use wayfuzz_exec::sources::Sources;
use wayfuzz_protocol::branch_table::{OperandKind, Position, Relation};
use wayfuzz_protocol::source_table::Condition;

/// The most functions that are named as ones to call.
const NAMED_SETTERS: usize = 3;

/// What decides the value that a branch tests. The later a cause, the less more fuzzing can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The input moves it.
    Input,
    /// No input has moved it, though it is made from memory that the input may fill.
    Unknown,
    /// A line that has not run yet would change it.
    UnreachedCode,
    /// Only another harness can change it.
    Harness,
}

/// Why a branch has never gone one way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Obstacle {
    /// The value or the case that it needs.
    pub wanted: String,
    /// The nearest value that it has been given, if that is known.
    pub seen: Option<String>,
    /// The path of the input that gave it that value, or else of one that runs it.
    pub closest_input: Option<String>,
    pub cause: Cause,
    /// What the user can do about it.
    pub next_step: String,
}

impl Obstacle {
    /// The name and the text of each line that describes it. The input's path is relative to `folder`.
    pub fn details(&self, folder: &Path) -> Vec<(&'static str, String)> {
        let cause = match self.cause {
            Cause::Input => "the input moves it",
            Cause::Unknown => "no input byte moves it in the inputs and mutants that were tried",
            Cause::UnreachedCode => "it is set by code that has not run yet",
            Cause::Harness => "no input byte moves it, so the harness has to change",
        };
        let mut details = vec![("wanted", self.wanted.clone())];
        details.extend(self.seen.iter().map(|seen| ("seen", seen.clone())));
        details.extend(self.closest_input.iter().map(|input| ("closest", quoted(folder.join(input)))));
        details.extend([("cause", cause.into()), ("next", self.next_step.clone())]);
        details
    }
}

/// The start of a source line's text, if its file is still there.
pub fn source_text(at: &Location, sources: &mut Sources) -> Option<String> {
    let line = sources.lines_of(at).get((at.line as usize).wrapping_sub(1));
    line.map(|text| format!("{:.200}", text.trim()))
}

/// An obstacle, and the comparison that it is about.
pub struct Explained {
    pub obstacle: Obstacle,
    pub location: Location,
    pub function: FunctionId,
    /// The index of the closest input.
    pub input: usize,
}

/// How long the inputs may be run for their operands, and how long mutants of them may be.
pub struct Budget {
    pub inputs: Duration,
    pub mutants: Duration,
}

/// Explains each edge. One that no comparison in the user's code decides has no explanation.
pub fn explain(
    edges: &[Edge],
    coverage: &Coverage,
    inputs: &[Input],
    launcher: &Launcher,
    budget: Budget,
) -> Result<Vec<Option<Explained>>> {
    let needs = Vec::from_iter(edges.iter().map(|&edge| Requirements::of(edge, &coverage.program)));
    let sites = needs.iter().flatten().flat_map(Requirements::sites).collect();
    let watcher = OperandWatcher::new(sites, launcher)?;
    let mut explainer = Explainer {
        coverage,
        inputs,
        watcher,
        assignments: Assignments::of(coverage),
        mutants_keys: FxHashSet::default(),
    };
    explainer.watcher.run_inputs(inputs, budget.inputs)?;

    let mut parents = BTreeSet::new();
    for (&edge, needs) in edges.iter().zip(&needs) {
        let unmoved =
            needs.iter().flat_map(|needs| &needs.list).filter(|requirement| !explainer.varies(requirement));
        parents.extend(
            unmoved.map(|requirement| explainer.closest_input(edge, explainer.miss(requirement).as_ref())),
        );
    }
    for bytes in parents.iter().filter_map(|&index| inputs.get(index)?.read()) {
        let time = budget.mutants / parents.len() as u32;
        explainer.watcher.run_mutants(&bytes, time, |key| _ = explainer.mutants_keys.insert(key))?;
    }
    Ok(edges.iter().zip(&needs).map(|(&edge, needs)| explainer.explain(edge, needs.as_ref()?)).collect())
}

/// All that is known of the edges' comparisons.
struct Explainer<'a> {
    coverage: &'a Coverage,
    inputs: &'a [Input],
    watcher: OperandWatcher,
    assignments: Assignments<'a>,
    /// The keys that some mutant wrote.
    mutants_keys: FxHashSet<u32>,
}

/// What is known of one of an edge's comparisons.
struct Diagnosis<'a> {
    requirement: &'a Requirement,
    miss: Option<Miss>,
    origin: Origin,
    cause: Cause,
}

impl Explainer<'_> {
    fn varies(&self, requirement: &Requirement) -> bool {
        requirement
            .site
            .and_then(|site| self.watcher.seen.get(&site))
            .is_some_and(|seen| seen.varies.contains(&true))
    }

    fn miss(&self, requirement: &Requirement) -> Option<Miss> {
        Miss::nearest(requirement, self.watcher.seen.get(&requirement.site?)?)
    }

    /// Whether some input has met a requirement, if its operands are known.
    fn was_met(&self, requirement: &Requirement) -> Option<bool> {
        let seen = self.watcher.seen.get(&requirement.site?)?;
        Some(seen.nearest.iter().any(|(pair, _)| requirement.comparison.relation.holds(pair.order())))
    }

    fn closest_input(&self, edge: Edge, miss: Option<&Miss>) -> usize {
        let first = self.coverage.blocks[edge.from as usize].reach().map_or(0, |reach| reach.first_input);
        miss.map_or(first, |miss| miss.input)
    }

    fn explain(&self, edge: Edge, needs: &Requirements) -> Option<Explained> {
        let program = &self.coverage.program;
        let mut behind = Vec::new();
        let mut walked = FxHashSet::default();
        self.coverage.walk_unreached(edge.to, |node, lines| {
            behind.extend(lines);
            walked.insert(node)
        });
        let behind_set = FxHashSet::from_iter(behind.iter().copied());

        // What has never been met is in the way for certain, and what has no known operands may be.
        let suspicion = |requirement: &Requirement| {
            self.was_met(requirement).map_or(1, |was_met| if was_met { 0 } else { 2 })
        };
        let most = needs.list.iter().map(suspicion).max()?;
        let suspects = needs.list.iter().filter(|requirement| suspicion(requirement) == most);
        let diagnoses = suspects.map(|requirement| self.diagnose(edge, needs, requirement, &behind_set));
        let difficulty = |found: &Diagnosis| (found.cause, found.miss.as_ref().map(|miss| miss.gap));
        let found = if needs.needs_all {
            diagnoses.max_by_key(difficulty)
        } else {
            diagnoses.min_by_key(difficulty)
        }?;

        let resolve = |at: Position| Some((program.resolve(edge.from, at.row)?, at.row.line));
        let at_position =
            [found.requirement.comparison.position, needs.position].into_iter().flatten().find_map(resolve);
        let at_last_line = || {
            let line = &program.lines[*program.lines_of_block[edge.from as usize].last()?];
            Some(((line.function, line.file), line.number))
        };
        let ((function, file), line) = at_position.or_else(at_last_line)?;
        let input = self.closest_input(edge, found.miss.as_ref());
        // Code that was inlined there may be reached from elsewhere too, so the branch's own function is preferred.
        let own_line = behind.iter().find(|&&line| program.lines[line].function == function);
        let obstacle = Obstacle {
            wanted: values::wanted(needs, found.requirement, found.miss.as_ref()),
            seen: values::given(found.requirement, found.miss.as_ref()),
            closest_input: self.inputs.get(input).map(|input| input.path.to_string_lossy().into_owned()),
            cause: found.cause,
            next_step: self.next_step(&found, own_line.or(behind.first()).copied()),
        };
        Some(Explained { obstacle, location: program.location(function, file, line), function, input })
    }

    fn diagnose<'r>(
        &self,
        edge: Edge,
        needs: &Requirements,
        requirement: &'r Requirement,
        behind: &FxHashSet<LineId>,
    ) -> Diagnosis<'r> {
        let miss = self.miss(requirement);
        let unit = self.coverage.program.unit_of(edge.to);
        let wanted_key = unit.coverage_keys().nth((edge.to - unit.first_block) as usize);
        if self.varies(requirement) || wanted_key.is_some_and(|key| self.mutants_keys.contains(&key)) {
            return Diagnosis { requirement, miss, origin: Origin::default(), cause: Cause::Input };
        }
        let conditions = self.conditions(edge, [requirement.comparison.position, needs.position]);
        let origin = self.assignments.origin_of(&requirement.comparison, &conditions, behind);
        // An integer may be one bit of the input, or the verdict on it. Whole strings that never differ are not the input's.
        let is_fixed_string =
            miss.is_some() && matches!(requirement.comparison.operands, OperandKind::Bytes { .. });
        let cause = if origin.unreached.is_some() {
            Cause::UnreachedCode
        } else if (origin.may_be_input && !is_fixed_string)
            || (origin.is_in_doubt && origin.setters.is_empty())
        {
            Cause::Unknown
        } else {
            Cause::Harness
        };
        Diagnosis { requirement, miss, origin, cause }
    }

    /// What the source tests at the first of some positions that has a test, or else anywhere in their lines.
    fn conditions(&self, edge: Edge, positions: [Option<Position>; 2]) -> Vec<&Condition> {
        let program = &self.coverage.program;
        let tests_at = |at: Position, column: Option<u32>| {
            let (function, _) = program.resolve(edge.from, at.row)?;
            let all = program.functions[function].bodies.iter().flat_map(|body| &body.conditions);
            let is_there = |test: &&Condition| {
                test.line == at.row.line && column.is_none_or(|column| test.column == column)
            };
            Some(Vec::from_iter(all.filter(is_there))).filter(|found| !found.is_empty())
        };
        let exact = positions.into_iter().flatten().find_map(|at| tests_at(at, Some(at.column)));
        exact
            .or_else(|| positions.into_iter().flatten().find_map(|at| tests_at(at, None)))
            .unwrap_or_default()
    }

    fn next_step(&self, found: &Diagnosis, line_behind: Option<LineId>) -> String {
        let program = &self.coverage.program;
        let aim_at = |at: &Location| {
            format!("--aim {}", quoted(format!("{}:{}", program.short_name(&at.file), at.line)))
        };
        let aim = line_behind.map_or("give it more time".into(), |line| {
            format!("run with {}", aim_at(&program.location_of(line)))
        });
        let Origin { unreached, setters, constant, .. } = &found.origin;
        let named = setters
            .iter()
            .take(NAMED_SETTERS)
            .map(|at| format!("{} ({}:{})", at.function, at.file_name(), at.line));
        let calls = Vec::from_iter(named).join(" or ");
        match (found.cause, unreached, constant) {
            (Cause::Input, _, _) => {
                self.dictionary_word(found).map_or(aim, |word| format!("add {word} to a dictionary"))
            }
            (_, Some(line), _) => format!("run with {}", aim_at(line)),
            (Cause::Harness, _, _) if !calls.is_empty() => format!("have the harness call {calls}"),
            (Cause::Harness, _, Some(line)) => {
                format!("have the harness change the value that is set at {line}")
            }
            (Cause::Harness, _, None) => "have the harness set what this line tests".into(),
            _ if !calls.is_empty() => format!("have the harness call {calls}, or else {aim}"),
            _ => format!("have the harness set it if it is an option, or else {aim}"),
        }
    }

    /// The word that would pass a test for equality, if the input has the operand as it is compared.
    fn dictionary_word(&self, found: &Diagnosis) -> Option<String> {
        let miss = found.miss.as_ref().filter(|miss| miss.relation == Relation::EQUAL)?;
        if miss.other.iter().filter(|&&byte| byte != 0).count() < 2 {
            return None;
        }
        if matches!(found.requirement.comparison.operands, OperandKind::Bytes { .. }) {
            return Some(values::string(&miss.other));
        }
        let input = self.inputs[miss.input].read()?;
        let reversed = |bytes: &[u8]| Vec::from_iter(bytes.iter().rev().copied());
        let orders =
            [(miss.given.clone(), miss.other.clone()), (reversed(&miss.given), reversed(&miss.other))];
        let is_held = |given: &[u8]| input.windows(given.len()).any(|window| window == given);
        orders.into_iter().find(|(given, _)| is_held(given)).map(|(_, word)| values::string(&word))
    }
}
