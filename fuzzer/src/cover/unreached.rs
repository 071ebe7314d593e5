//! The edges that the runs have not taken, and the unreached code that each one leads to.
//!
//! Unreached code often makes a test again that reached code has never passed, such as that of an option. What lies
//! behind that second test does not count for the edges that lead to it, since taking one of them would not be enough.

use super::coverage::Coverage;
use super::paths::{Edge, Node};
use super::program::{LineId, Program};
use super::requirement::Requirements;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use wayfuzz_protocol::source_table::{Form, Read, Variable};

/// Two hashes of what an edge needs: first by the place of its test in the source, and then by the variables that it
/// tests. Two edges that share either have the same test.
type Test = [u64; 2];

/// The unreached part of a program.
pub struct Unreached<'a> {
    pub coverage: &'a Coverage,
    /// Every edge by which a branch that has run has never gone.
    pub untaken_edges: Vec<Edge>,
    /// The blocks that are behind a test which has been made somewhere, and has been passed nowhere.
    closed: FxHashMap<Node, Test>,
}

impl<'a> Unreached<'a> {
    pub fn of(coverage: &'a Coverage) -> Unreached<'a> {
        let program = &coverage.program;
        let has_run = |block: Node| coverage.blocks[block as usize].is_reached();
        let mut edges = Vec::new();
        for unit in &program.units {
            for (branch, block) in unit.branches() {
                let from = unit.first_block + branch.block;
                edges.extend(block.next.iter().map(|next| Edge { from, to: unit.first_block + next }));
            }
        }
        let buffered = variables_from_buffers(program);
        let tests =
            Vec::from_iter(edges.iter().filter_map(|&edge| Some((edge, test_of(edge, program, &buffered)?))));
        let mut was_passed = FxHashMap::<u64, bool>::default();
        for (edge, test) in tests.iter().filter(|(edge, _)| has_run(edge.from)) {
            test.iter().for_each(|&hash| *was_passed.entry(hash).or_default() |= has_run(edge.to));
        }
        let is_stuck = |test: &Test| test.iter().any(|hash| was_passed.get(hash) == Some(&false));
        let closed = tests.into_iter().filter(|(_, test)| is_stuck(test)).map(|(edge, test)| (edge.to, test));
        edges.retain(|edge| has_run(edge.from) && !has_run(edge.to));
        Unreached { coverage, untaken_edges: edges, closed: closed.collect() }
    }

    /// Whether two blocks are behind the same test, which has been passed nowhere.
    fn share_a_test(&self, a: Node, b: Node) -> bool {
        self.closed.get(&a).zip(self.closed.get(&b)).is_some_and(|(a, b)| a[0] == b[0] || a[1] == b[1])
    }

    /// Visits the nodes that a block leads to without passing code that has run, the nearest first. `enter` is as in
    /// `Paths::walk`, and also gets the node's lines that have not been reached.
    pub fn walk(&self, start: Node, mut enter: impl FnMut(Node, &mut dyn Iterator<Item = LineId>) -> bool) {
        let coverage = self.coverage;
        coverage.program.paths.walk([start], |node| {
            let is_open = node == start || !self.closed.contains_key(&node) || self.share_a_test(node, start);
            is_open && !coverage.is_visited(node) && enter(node, &mut coverage.unreached_lines_of(node))
        });
    }

    /// The unreached lines to which some path leads that needs none of the tests before some blocks.
    pub fn lines_not_needing(&self, blocks: &[Node]) -> FxHashSet<LineId> {
        let coverage = self.coverage;
        let paths = &coverage.program.paths;
        let tests = FxHashSet::from_iter(blocks.iter().filter_map(|block| self.closed.get(block)).flatten());
        let twins = self.closed.iter().filter(|(_, test)| test.iter().any(|hash| tests.contains(hash)));
        let mut is_done = vec![false; paths.nodes()];
        twins.map(|(block, _)| block).chain(blocks).for_each(|&block| is_done[block as usize] = true);
        let mut lines = FxHashSet::default();
        paths.walk((0..paths.nodes() as Node).filter(|&node| coverage.is_visited(node)), |node| {
            let enters = !std::mem::replace(&mut is_done[node as usize], true);
            if enters {
                lines.extend(coverage.unreached_lines_of(node));
            }
            enters
        });
        lines
    }
}

/// The variables that are given an element of some array. A scanner tests one of those for ever new bytes of the input.
fn variables_from_buffers(program: &Program) -> FxHashSet<Variable> {
    let bodies = program.functions.iter().flat_map(|function| &function.bodies);
    let copies = bodies.flat_map(|body| &body.assignments).filter(|copy| copy.value.form == Form::Copy);
    let loads = copies.filter(|copy| copy.value.reads.contains(&Read::UNKNOWN));
    loads.map(|load| load.variable).chain([Read::UNKNOWN.variable]).collect()
}

fn test_of(edge: Edge, program: &Program, buffered: &FxHashSet<Variable>) -> Option<Test> {
    let needs = Requirements::of(edge, program).filter(|needs| !needs.list.is_empty())?;
    let mut places = Vec::new();
    let mut variables = Vec::new();
    let mut are_variables_known = true;
    for requirement in &needs.list {
        let comparison = &requirement.comparison;
        let wanted = (comparison.relation, comparison.constant, comparison.mask);
        for at in [comparison.position, needs.position].into_iter().flatten() {
            places.push((program.resolve(edge.from, at.row)?, at.row.line, at.column, wanted));
        }
        let conditions = program.conditions_at(edge.from, comparison, needs.position);
        are_variables_known &= !conditions.is_empty() && comparison.constant.is_some();
        for condition in conditions {
            are_variables_known &=
                condition.value.reads.iter().all(|read| !buffered.contains(&read.variable));
            variables
                .extend(condition.value.reads.iter().map(|read| (read.variable, condition.mask, wanted)));
        }
    }
    let by_place = FxBuildHasher.hash_one((&places, needs.needs_all));
    let by_variables = FxBuildHasher.hash_one((&variables, needs.needs_all));
    let has_variables = are_variables_known && !variables.is_empty();
    (!places.is_empty()).then_some([by_place, if has_variables { by_variables } else { by_place }])
}
