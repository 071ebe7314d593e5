//! Follows a value that never changed back through the source's assignments, to see what could change it.
//!
//! A field is one variable in all structures of its type, and the order of the statements is ignored.

use super::coverage::{Coverage, Status};
use super::program::{FunctionId, LineId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use wayfuzz_core::location::Location;
use wayfuzz_engine::is_in_the_entry;
use wayfuzz_protocol::branch_table::{Comparison, Relation};
use wayfuzz_protocol::source_table::{Assignment, Condition, Expression, Form, Read, Variable};

/// The most variables that are followed for one value. One that depends on more may depend on anything.
const MOST_VARIABLES: usize = 256;

/// What could give a comparison another value.
#[derive(Default)]
pub struct Origin {
    /// The nearest assignment that could, and that the harness has a path to, but that has not run.
    pub unreached: Option<Location>,
    /// The functions with one that could, and that the harness has no path to. The likeliest is first.
    pub setters: Vec<Location>,
    /// The assignment of a constant that has run, and is in the harness or else furthest back.
    pub constant: Option<Location>,
    /// Whether the value may come from the input.
    pub may_be_input: bool,
    /// Whether some assignment could have an effect that was not worked out.
    pub is_in_doubt: bool,
}

/// Where the unreached lines lie, as seen from a blocked edge.
pub struct Surroundings<'a> {
    /// Those that the edge leads to.
    pub behind: FxHashSet<LineId>,
    /// Those that need no change of the harness, as far as that is known.
    pub in_reach: &'a FxHashSet<LineId>,
}

/// The assignments of a program, by their variables.
pub struct Assignments<'a> {
    coverage: &'a Coverage,
    to: FxHashMap<Variable, Vec<(FunctionId, &'a Assignment)>>,
}

/// A variable that the value depends on.
#[derive(Clone, Copy)]
struct Source {
    read: Read,
    /// Whether the comparison gets its value as it is, with no arithmetic between.
    is_copied: bool,
    /// How many assignments lie between.
    depth: usize,
}

impl<'a> Assignments<'a> {
    pub fn of(coverage: &'a Coverage) -> Assignments<'a> {
        let mut to = FxHashMap::<_, Vec<_>>::default();
        for (id, function) in coverage.program.functions.iter().enumerate() {
            for assignment in function.bodies.iter().flat_map(|body| &body.assignments) {
                to.entry(assignment.variable).or_default().push((id, assignment));
            }
        }
        Assignments { coverage, to }
    }

    /// Where the value of a comparison comes from. `conditions` are what the source has in its place.
    pub fn origin_of(
        &self,
        comparison: &Comparison,
        conditions: &[&Condition],
        lines: &Surroundings,
    ) -> Origin {
        let mask = conditions.iter().fold(0, |bits, condition| bits | condition.mask.unwrap_or(u64::MAX));
        let mut search = Search {
            coverage: self.coverage,
            comparison,
            mask,
            lines,
            origin: Origin { may_be_input: conditions.is_empty(), ..Origin::default() },
            waiting: VecDeque::new(),
            followed: FxHashSet::default(),
            setters: Vec::new(),
            unreached: Vec::new(),
        };
        for Condition { value, .. } in conditions {
            search.follow(&value.reads, value.form != Form::Computed, 0);
        }
        while let Some(source) = search.waiting.pop_front() {
            let assignments = self.to.get(&source.read.variable).into_iter().flatten();
            let runs =
                assignments.filter(|&&(function, assignment)| search.consider(function, assignment, source));
            search.origin.may_be_input |= runs.count() == 0 && source.read.may_be_input;
        }
        search.finish()
    }
}

/// The state for following one value.
struct Search<'a> {
    coverage: &'a Coverage,
    comparison: &'a Comparison,
    mask: u64,
    lines: &'a Surroundings<'a>,
    origin: Origin,
    waiting: VecDeque<Source>,
    followed: FxHashSet<Variable>,
    /// The functions with no path that could change the value, each with the depth of its variable.
    setters: Vec<(usize, FunctionId)>,
    /// The assignments that could change it and have not run yet, the nearest first.
    unreached: Vec<(FunctionId, &'a Assignment)>,
}

impl<'a> Search<'a> {
    fn follow(&mut self, reads: &[Read], is_copied: bool, depth: usize) {
        for &read in reads {
            if self.followed.len() >= MOST_VARIABLES {
                self.origin.may_be_input = true;
            } else if self.followed.insert(read.variable) {
                self.waiting.push_back(Source { read, is_copied, depth });
            }
        }
    }

    /// Whether the comparison might be passed with a constant.
    fn may_pass(&self, constant: u64) -> bool {
        match (self.comparison.relation, self.comparison.constant) {
            (Relation::EQUAL, Some(other)) => constant & self.mask == other,
            (Relation::NOT_EQUAL, Some(other)) => constant & self.mask != other,
            _ => constant & self.mask != 0,
        }
    }

    /// Takes in one assignment to a variable that the value depends on. Returns whether it may have run.
    fn consider(&mut self, function: FunctionId, assignment: &'a Assignment, source: Source) -> bool {
        let Assignment { line, value, .. } = assignment;
        let program = &self.coverage.program;
        let could_change = match value.form {
            Form::Constant(constant) if source.is_copied => self.may_pass(constant),
            Form::Constant(constant) => constant != 0,
            Form::Copy => value.reads.iter().any(|read| read.variable != assignment.variable),
            Form::Computed => true,
        };
        let own = &program.functions[function];
        let line_id = || program.find_line(own.file, *line).or_else(|| own.lines.iter().next().copied());
        let is_constant = matches!(value.form, Form::Constant(_));
        match self.coverage.status_at(function, *line) {
            Some(Status::NoPath) if could_change => self.setters.push((source.depth, function)),
            Some(Status::NotReached)
                if could_change && line_id().is_none_or(|line| self.lines.in_reach.contains(&line)) =>
            {
                // The other way to a line that is behind the edge may only be another form of the same test.
                let is_behind = line_id().is_some_and(|line| self.lines.behind.contains(&line));
                if !is_behind && (source.is_copied || !is_constant) {
                    self.unreached.push((function, assignment));
                } else {
                    self.origin.is_in_doubt = true;
                }
            }
            Some(Status::NoPath | Status::NotReached) => {}
            // The optimiser has left that line no code, so there is no telling whether it ran.
            None if is_constant && source.is_copied && could_change => self.origin.may_be_input = true,
            Some(Status::Reached(_)) | None => {
                if is_constant
                    && source.is_copied
                    && !self.origin.constant.as_ref().is_some_and(is_in_the_entry)
                {
                    self.origin.constant = Some(program.location_in(function, *line));
                }
                // A counter is made of constants alone, and yet the input decides how far it gets.
                let feeds_itself = value.reads.iter().any(|read| self.followed.contains(&read.variable));
                self.origin.is_in_doubt |= value.form == Form::Computed && feeds_itself;
                self.follow(&value.reads, source.is_copied && value.form != Form::Computed, source.depth + 1);
                return true;
            }
        }
        false
    }

    fn finish(mut self) -> Origin {
        let program = &self.coverage.program;
        let size =
            |id: FunctionId| program.functions[id].bodies.first().map_or(0, |body| body.assignments.len());
        // A function that does little else is the likeliest to be meant for setting the value.
        self.setters.sort_by_key(|&(depth, id)| (depth, size(id), id));
        let mut listed = FxHashSet::default();
        let callable = self.setters.iter().map(|&(_, id)| exported_caller(id, self.coverage));
        let setters = callable
            .filter(|&id| listed.insert(id))
            .map(|id| program.location_in(id, program.functions[id].line));
        // A copy of what the value is made from already would bring nothing new.
        let is_new = |value: &Expression| {
            let is_known = |read: &Read| *read != Read::UNKNOWN && self.followed.contains(&read.variable);
            value.form != Form::Copy || !value.reads.iter().all(is_known)
        };
        let unreached = self.unreached.iter().find(|(_, assignment)| is_new(&assignment.value));
        let unreached =
            unreached.map(|&(function, assignment)| program.location_in(function, assignment.line));
        Origin { unreached, setters: setters.collect(), ..self.origin }
    }
}

/// The function itself if other files can call it, or else the nearest of its callers that they can.
fn exported_caller(function: FunctionId, coverage: &Coverage) -> FunctionId {
    let functions = &coverage.program.functions;
    let mut seen = FxHashSet::from_iter([function]);
    let mut waiting = VecDeque::from([function]);
    while let Some(id) = waiting.pop_front() {
        if functions[id].bodies.iter().any(|body| body.is_exported) {
            return id;
        }
        waiting.extend(
            functions[id].callers.iter().map(|&(caller, _)| caller).filter(|&caller| seen.insert(caller)),
        );
    }
    function
}
