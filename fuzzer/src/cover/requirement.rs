//! What the comparisons of a branch have to give for it to take an edge.

use super::paths::Edge;
use super::program::Program;
use wayfuzz_protocol::branch_table::{BranchKind, Comparison, Position, Relation};

/// The most cases of a switch that are watched for one edge.
const MOST_CASES: usize = 4;

/// What one comparison has to give.
#[derive(Clone)]
pub struct Requirement {
    /// The comparison, with the relation that has to hold. For a switch, its constant is the case's.
    pub comparison: Comparison,
    /// The number that an operand log has for its site, if the domain `cmp` watches it.
    pub site: Option<u32>,
}

/// What an edge needs.
pub struct Requirements {
    pub list: Vec<Requirement>,
    /// Whether it needs all of them, and not just any.
    pub needs_all: bool,
    /// The place of the branch itself.
    pub position: Option<Position>,
    pub switch: Option<SwitchEdge>,
}

/// An edge that leaves a switch.
pub struct SwitchEdge {
    /// The cases that take it. The default has none.
    pub cases: Vec<u64>,
    /// The switch's own site. Its cases offer their operands only if that is watched too.
    site: Option<u32>,
}

impl Requirements {
    /// It is `None` if no branch chooses the edge, as where a call throws.
    pub fn of(edge: Edge, program: &Program) -> Option<Requirements> {
        let unit = program.unit_of(edge.from);
        let (branch, block) = unit.branch_of(edge.from)?;
        let to = edge.to - unit.first_block;
        let site_after = |comparison: &Comparison, offset: usize| {
            let (list, index) = comparison.site?;
            unit.arrays.logged_site(list, index.wrapping_add(offset as u32))
        };
        let position = branch.position;
        let (if_true, true_needs_all) = match branch.kind {
            BranchKind::IfAll(if_true) => (if_true, true),
            BranchKind::IfAny(if_true) => (if_true, false),
            BranchKind::Switch => {
                let switch = branch.comparisons.first()?;
                let case = |index: usize, relation| Requirement {
                    comparison: Comparison {
                        relation,
                        constant: block.cases.get(index).map(|case| case.0),
                        ..*switch
                    },
                    site: site_after(switch, 1 + index).filter(|_| index < block.cases.len()),
                };
                let indexes =
                    Vec::from_iter((0..block.cases.len()).filter(|&index| block.cases[index].1 == to));
                let mut list = Vec::from_iter(
                    indexes.iter().take(MOST_CASES).map(|&index| case(index, Relation::EQUAL)),
                );
                if list.is_empty() {
                    // Any case shows the value that is switched on.
                    list.push(case(0, Relation::NOT_EQUAL));
                }
                let cases = indexes.into_iter().map(|index| block.cases[index].0).collect();
                let switch = Some(SwitchEdge { cases, site: site_after(switch, 0) });
                return Some(Requirements { list, needs_all: false, position, switch });
            }
        };
        let wants_true = if_true == Some(to);
        let requirement = |comparison: &Comparison| {
            let relation = if wants_true { comparison.relation } else { comparison.relation.negated() };
            Requirement {
                comparison: Comparison { relation, ..*comparison },
                site: site_after(comparison, 0),
            }
        };
        let list = branch.comparisons.iter().map(requirement).collect();
        Some(Requirements { list, needs_all: wants_true == true_needs_all, position, switch: None })
    }

    /// The sites that have to be watched to see its operands.
    pub fn sites(&self) -> impl Iterator<Item = u32> {
        let of_switch = self.switch.as_ref().and_then(|switch| switch.site);
        self.list.iter().filter_map(|requirement| requirement.site).chain(of_switch)
    }
}
