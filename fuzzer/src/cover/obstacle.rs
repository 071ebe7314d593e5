//! Explains why a branch has never gone one way, and what to do about it. Blockers and aims share this.

use super::coverage::Coverage;
use super::operands::OperandWatcher;
use super::origin::{Assignments, Origin, Surroundings};
use super::paths::Edge;
use super::program::{FunctionId, LineId};
use super::replay::Input;
use super::requirement::{Requirement, Requirements};
use super::unreached::Unreached;
use super::values::{self, Miss};
use crate::text::quoted;
use anyhow::Result;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;
use wayfuzz_core::location::Location;
use wayfuzz_engine::is_in_the_entry;
use wayfuzz_exec::Launcher;
use wayfuzz_exec::sources::Sources;
use wayfuzz_protocol::branch_table::{OperandKind, Position, Relation};

/// The most functions that are named as ones to call.
const NAMED_SETTERS: usize = 3;
/// A case's label is looked for in so many lines before its first code.
const LINES_BEFORE_A_CASE: usize = 12;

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
    /// The source text of that case's label, which may give its number a name.
    pub label: Option<String>,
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
        details.extend(self.label.iter().map(|label| ("label", label.clone())));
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

/// The text of the last label before a case's first code. A line that ends another case means that it was not found.
fn case_label(switch: &Location, first_code: &Location, sources: &mut Sources) -> Option<String> {
    let first = if first_code.file == switch.file { switch.line as usize } else { 0 };
    let lines = sources.lines_of(first_code).get(first..first_code.line as usize)?;
    let mut lines = lines.iter().rev().take(LINES_BEFORE_A_CASE).map(|text| text.trim());
    let label =
        lines.find(|text| ["case ", "default:", "break;"].iter().any(|word| text.starts_with(word)))?;
    label.starts_with("case ").then(|| format!("{label:.200}"))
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
    unreached: &Unreached,
    inputs: &[Input],
    launcher: &Launcher,
    budget: Budget,
) -> Result<Vec<Option<Explained>>> {
    let coverage = unreached.coverage;
    let needs = Vec::from_iter(edges.iter().map(|&edge| Requirements::of(edge, &coverage.program)));
    let sites = needs.iter().flatten().flat_map(Requirements::sites).collect();
    let watcher = OperandWatcher::new(sites, launcher)?;
    let mut explainer = Explainer {
        coverage,
        unreached,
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
    // A line that is itself behind an option is no way to change a value. So each edge is taken to need another
    // harness until that has been refuted, which may bring more lines in reach.
    let mut sources = Sources::default();
    let mut closed = Vec::from_iter(edges.iter().map(|edge| edge.to));
    loop {
        let in_reach = unreached.lines_not_needing(&closed);
        let explain = |(&edge, needs): (_, &Option<_>)| {
            explainer.explain(edge, needs.as_ref()?, &in_reach, &mut sources)
        };
        let explained = Vec::from_iter(edges.iter().zip(&needs).map(explain));
        let needs_harness =
            |found: &Option<Explained>| found.as_ref().is_some_and(|it| it.obstacle.cause == Cause::Harness);
        let before = closed.len();
        closed.retain(|&block| {
            edges.iter().zip(&explained).any(|(edge, found)| edge.to == block && needs_harness(found))
        });
        if closed.len() == before {
            return Ok(explained);
        }
    }
}

/// All that is known of the edges' comparisons.
struct Explainer<'a> {
    coverage: &'a Coverage,
    unreached: &'a Unreached<'a>,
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

    fn explain(
        &self,
        edge: Edge,
        needs: &Requirements,
        in_reach: &FxHashSet<LineId>,
        sources: &mut Sources,
    ) -> Option<Explained> {
        let program = &self.coverage.program;
        let mut behind = Vec::new();
        let mut walked = FxHashSet::default();
        self.unreached.walk(edge.to, |node, lines| {
            behind.extend(lines);
            walked.insert(node)
        });
        let lines = Surroundings { behind: behind.iter().copied().collect(), in_reach };

        // What has never been met is in the way for certain, and what has no known operands may be.
        let suspicion = |requirement: &Requirement| {
            self.was_met(requirement).map_or(1, |was_met| if was_met { 0 } else { 2 })
        };
        let most = needs.list.iter().map(suspicion).max()?;
        let suspects = needs.list.iter().filter(|requirement| suspicion(requirement) == most);
        let diagnoses = suspects.map(|requirement| self.diagnose(edge, needs, requirement, &lines));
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
        let location = program.location(function, file, line);
        let has_cases = needs.switch.as_ref().is_some_and(|switch| !switch.cases.is_empty());
        let first_code = own_line.filter(|_| has_cases).map(|&line| program.location_of(line));
        let obstacle = Obstacle {
            wanted: values::wanted(needs, found.requirement, found.miss.as_ref()),
            label: first_code.and_then(|first_code| case_label(&location, &first_code, sources)),
            seen: values::given(found.requirement, found.miss.as_ref()),
            closest_input: self.inputs.get(input).map(|input| input.path.to_string_lossy().into_owned()),
            cause: found.cause,
            next_step: self.next_step(&found, own_line.or(behind.first()).copied()),
        };
        Some(Explained { obstacle, location, function, input })
    }

    fn diagnose<'r>(
        &self,
        edge: Edge,
        needs: &Requirements,
        requirement: &'r Requirement,
        lines: &Surroundings,
    ) -> Diagnosis<'r> {
        let miss = self.miss(requirement);
        let unit = self.coverage.program.unit_of(edge.to);
        let wanted_key = unit.coverage_keys().nth((edge.to - unit.first_block) as usize);
        if self.varies(requirement) || wanted_key.is_some_and(|key| self.mutants_keys.contains(&key)) {
            return Diagnosis { requirement, miss, origin: Origin::default(), cause: Cause::Input };
        }
        let conditions =
            self.coverage.program.conditions_at(edge.from, &requirement.comparison, needs.position);
        let origin = self.assignments.origin_of(&requirement.comparison, &conditions, lines);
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

    fn next_step(&self, found: &Diagnosis, line_behind: Option<LineId>) -> String {
        let program = &self.coverage.program;
        let aim_at = |at: &Location| {
            format!("--aim {}", quoted(format!("{}:{}", program.short_name(&at.file), at.line)))
        };
        let aim = line_behind.map_or("give it more time".into(), |line| {
            format!("run with {}", aim_at(&program.location_of(line)))
        });
        let Origin { unreached, setters, constant, .. } = &found.origin;
        let mut names = FxHashSet::default();
        let named = setters
            .iter()
            .filter(|at| names.insert(&at.function))
            .take(NAMED_SETTERS)
            .map(|at| format!("{} ({}:{})", at.function, at.file_name(), at.line));
        let calls = Vec::from_iter(named).join(" or ");
        match (found.cause, unreached, constant) {
            (Cause::Input, _, _) => {
                self.dictionary_word(found).map_or(aim, |word| format!("add {word} to a dictionary"))
            }
            (_, Some(line), _) => format!("run with {}", aim_at(line)),
            (Cause::Harness, _, Some(line)) if calls.is_empty() || is_in_the_entry(line) => {
                format!("have the harness change the value that is set at {line}")
            }
            (Cause::Harness, _, _) if !calls.is_empty() => format!("have the harness call {calls}"),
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
