//! Which blocks, lines and functions of a program have been reached, and which could be.

use super::paths::Node;
use super::program::{FunctionId, LineId, Program, Unit};
use super::replay::Replay;
use std::rc::Rc;

/// The inputs that reach some code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    /// How many do. For code in several blocks, it is the count of the block with the most.
    pub inputs: u32,
    /// The index of the first that does.
    pub first_input: usize,
}

/// How far the inputs are from some code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// No path leads to it from the harness.
    NoPath,
    NotReached,
    Reached(Reach),
}

impl Status {
    pub fn reach(self) -> Option<Reach> {
        if let Status::Reached(reach) = self { Some(reach) } else { None }
    }

    pub fn is_reached(self) -> bool {
        self.reach().is_some()
    }

    /// How many inputs reach it.
    pub fn inputs(self) -> u32 {
        self.reach().map_or(0, |reach| reach.inputs)
    }

    /// The status of code that is in two places.
    fn or(self, other: Status) -> Status {
        match (self, other) {
            (Status::Reached(a), Status::Reached(b)) => Status::Reached(Reach {
                inputs: a.inputs.max(b.inputs),
                first_input: a.first_input.min(b.first_input),
            }),
            (Status::Reached(_), _) | (_, Status::NoPath) => self,
            _ => other,
        }
    }
}

/// The status of each block, line and function of a program.
pub struct Coverage {
    pub program: Rc<Program>,
    pub blocks: Vec<Status>,
    pub lines: Vec<Status>,
    pub functions: Vec<Status>,
    /// For each node of the program's paths, whether the runs have got to it.
    visited: Vec<bool>,
}

impl Coverage {
    pub fn of_replay(program: Rc<Program>, replay: &Replay) -> Coverage {
        let reach = |key| {
            replay.keys.get(&key).map(|runs| Reach { inputs: runs.inputs, first_input: runs.first_input })
        };
        Coverage::new(program, reach)
    }

    /// `reach_of` says which inputs take the edge with a coverage key.
    pub fn new(program: Rc<Program>, reach_of: impl Fn(u32) -> Option<Reach>) -> Coverage {
        let reaches = Vec::from_iter(program.units.iter().flat_map(Unit::coverage_keys).map(reach_of));
        let has_run = |block: Node| reaches[block as usize].is_some();
        let status = |(reach, has_path): (&Option<Reach>, bool)| {
            reach.map_or(if has_path { Status::NotReached } else { Status::NoPath }, Status::Reached)
        };
        let blocks = Vec::from_iter(reaches.iter().zip(program.paths.reachable(has_run)).map(status));
        let mut lines = vec![Status::NoPath; program.lines.len()];
        for (own_lines, &status) in program.lines_of_block.iter().zip(&blocks) {
            own_lines.iter().for_each(|&line| lines[line] = lines[line].or(status));
        }
        let functions = program.functions.iter().map(|function| {
            function.blocks.iter().map(|&(block, _)| blocks[block as usize]).fold(Status::NoPath, Status::or)
        });
        let mut coverage = Coverage {
            functions: functions.collect(),
            visited: program.paths.visited(has_run),
            program,
            blocks,
            lines,
        };
        coverage.infer_functions_without_code();
        for (function, &status) in coverage.program.functions.iter().zip(&coverage.functions) {
            coverage.lines[function.body_line] = coverage.lines[function.body_line].or(status);
        }
        coverage
    }

    /// Gives each function of which the optimiser has left nothing on any path the status of its calls.
    fn infer_functions_without_code(&mut self) {
        let program = self.program.clone();
        let without_code =
            program.functions.iter().enumerate().filter(|&(id, _)| self.functions[id] == Status::NoPath);
        let without_code = Vec::from_iter(without_code);
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &(id, function) in &without_code {
                // If the call has no code either, it was dead, or else so simple that it was merged into other lines.
                let is_simple = function.bodies.iter().all(|body| !body.has_branches);
                let of_call = |&(caller, line): &(FunctionId, u32)| {
                    let otherwise = if is_simple { self.functions[caller] } else { Status::NoPath };
                    self.status_at(caller, line).unwrap_or(otherwise)
                };
                let status = function.callers.iter().map(of_call).fold(self.functions[id], Status::or);
                has_changed |= std::mem::replace(&mut self.functions[id], status) != status;
            }
        }
        // A copy that nothing calls may still have code, and what ran in its place cannot be told line by line.
        for (id, function) in without_code {
            let has_branches = function.bodies.iter().any(|body| body.has_branches);
            let status = match self.functions[id] {
                Status::Reached(_) if has_branches => Status::NotReached,
                status => status,
            };
            function.lines.iter().for_each(|&line| self.lines[line] = self.lines[line].or(status));
        }
    }

    /// The status of a line in a function. It is `None` if the function has run, and that line has no code.
    pub fn status_at(&self, function: FunctionId, line: u32) -> Option<Status> {
        let own = &self.program.functions[function];
        if !self.functions[function].is_reached() {
            return Some(self.functions[function]);
        }
        let line = self.program.find_line(own.file, line).filter(|line| own.lines.contains(line));
        line.map(|line| self.lines[line])
    }

    /// The call of a function that the most inputs reach.
    pub fn likely_caller(&self, callee: FunctionId) -> Option<(FunctionId, u32)> {
        let calls =
            self.program.functions[callee].callers.iter().copied().filter(|&(caller, _)| caller != callee);
        let inputs =
            |&(caller, line): &(FunctionId, u32)| self.status_at(caller, line).map_or(0, Status::inputs);
        calls.filter(|call| inputs(call) > 0).rev().max_by_key(inputs)
    }

    /// Whether the runs have got to a node of the program's paths.
    pub fn is_visited(&self, node: Node) -> bool {
        self.visited[node as usize]
    }

    /// Those lines of a node that no block has reached.
    pub fn unreached_lines_of(&self, node: Node) -> impl Iterator<Item = LineId> {
        let lines = self.program.lines_of_block.get(node as usize).into_iter().flatten().copied();
        lines.filter(|&line| !self.lines[line].is_reached())
    }
}
