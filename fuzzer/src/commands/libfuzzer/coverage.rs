//! `-print_coverage=1`

use super::call::Call;
use crate::cover::{Coverage, Input, Program, Replay};
use crate::text::note;
use anyhow::Result;
use std::collections::BTreeSet;
use std::rc::Rc;
use wayfuzz_core::keys::Selection;
use wayfuzz_exec::{Launcher, Target};

/// Runs the inputs again unseen, and prints libFuzzer's lines for each function. An inlined function has lines too.
pub fn print(inputs: &[Input], call: &Call) -> Result<()> {
    let quiet = Target { shows_output: false, shows_errors: false, ..call.target.clone() };
    let launcher = Launcher::native(&quiet, Selection::default(), call.limits)?;
    launcher.check()?;
    let replay = Replay::of(inputs, &launcher)?;
    let program = Rc::new(Program::of(&launcher.keys().lock())?);
    let coverage = Coverage::of_replay(program.clone(), &replay);
    let mut lines = vec!["COVERAGE:".to_owned()];
    for (function, status) in program.functions.iter().zip(&coverage.functions) {
        let missed =
            function.blocks.iter().filter(|(block, _)| !coverage.blocks[*block as usize].is_reached());
        let missed = Vec::from_iter(missed.map(|&(_, line)| program.location_of(line)));
        lines.push(format!(
            "{}COVERED_FUNC: hits: {} edges: {}/{} {} {}:{}",
            if status.is_reached() { "" } else { "UN" },
            status.inputs(),
            function.blocks.len() - missed.len(),
            function.blocks.len(),
            function.name,
            program.files[function.file],
            function.line
        ));
        if status.is_reached() {
            let places = BTreeSet::from_iter(missed.iter().map(|at| (&at.file, at.line)));
            lines.extend(places.iter().map(|(file, line)| format!("  UNCOVERED_PC: {file}:{line}")));
        }
    }
    note(&lines.join("\n"));
    Ok(())
}
