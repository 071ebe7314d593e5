//! Explains a finding by running mutants of its input, and comparing those that fail with those that pass.

mod bytes;
mod exploration;
mod hex;
mod nearest;
mod parents;
mod ranking;
mod runner;
mod samples;

pub use bytes::ByteRange;
pub use nearest::Nearest;
pub use ranking::{Difference, Threshold};

use crate::campaign::StoredFinding;
use anyhow::Result;
use runner::MutantRunner;
use serde::Serialize;
use wayfuzz_core::location::Location;
use wayfuzz_core::mutate::Random;
use wayfuzz_engine::Kind;
use wayfuzz_exec::Launcher;

/// The seed of all random choices, so that a finding gets the same explanation each time.
const SEED: u64 = 1;

/// What the mutants of a finding's input show. Its fields are those of the JSON.
#[derive(Serialize)]
pub struct Explanation {
    pub id: String,
    pub kind: Kind,
    pub location: Location,
    pub input_bytes: usize,
    /// How many other inputs failed as the finding does.
    pub failing: usize,
    /// How many did not fail at all.
    pub passing: usize,
    /// How many failed in some other way, and so count for neither side.
    pub other_failures: usize,
    /// Whether the time limit or an interrupt ended the runs early.
    pub cut_short: bool,
    /// The parts of the input that the failure depends on, in order.
    pub bytes: Vec<ByteRange>,
    pub nearest_passing: Option<Nearest>,
    /// The lines at which failing and passing runs part, the likeliest cause first.
    pub lines: Vec<Difference>,
    /// The same for keys that have no line.
    pub keys: Vec<Difference>,
}

/// Explains `input`, which has to run after the `earlier` ones. The `corpus` shows what is usual in runs that pass.
///
/// It ends early if the launcher is stopped. Returns `None` if the inputs do not fail as the finding says.
pub fn explain(
    finding: &StoredFinding,
    earlier: &[Vec<u8>],
    input: &[u8],
    corpus: impl Iterator<Item = Vec<u8>>,
    launcher: &Launcher,
) -> Result<Option<Explanation>> {
    let Some(mut runner) = MutantRunner::new(finding, earlier, input, launcher)? else { return Ok(None) };
    let random = &mut Random::new(SEED);
    let bytes = bytes::that_matter(input, random, |changed| runner.still_fails(changed))?;
    let literals = launcher.keys().lock().literals();
    exploration::explore(&mut runner, input, &bytes, corpus, literals, random)?;
    let cut_short = launcher.stop().is_set();
    let nearest_passing = runner.nearest_passing()?;
    let (lines, keys) = ranking::differences(&runner.samples, &launcher.keys().lock());
    Ok(Some(Explanation {
        id: finding.id.clone(),
        kind: finding.kind,
        location: finding.location.clone(),
        input_bytes: input.len(),
        failing: runner.failing,
        passing: runner.passing,
        other_failures: runner.other_failures,
        cut_short,
        bytes,
        nearest_passing,
        lines,
        keys,
    }))
}
