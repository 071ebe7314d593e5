//! `wayfuzz replay`

use super::{STOP, chosen};
use crate::campaign::Stored;
use crate::findings::stack::{Symbols, render};
use crate::findings::{Finding, Kind, summarise};
use crate::growth::Growth;
use crate::growth::meter::Meter;
use crate::growth::proof::{Verdict, prove_again};
use crate::keys::{Keys, Selection};
use crate::sync::view;
use crate::target::{Executor, Failure, Output, Target};
use crate::text;
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync
    out: PathBuf,
    /// The finding's id, or the start of it
    id: String,
    /// Another build to run it on [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// Returns whether the input failed.
pub fn run(arguments: Arguments) -> Result<bool> {
    let stored = view::open(&arguments.out)?;
    let (finding, target) =
        (chosen::finding(&stored, &arguments.id)?, chosen::target(&stored, arguments.target)?);
    if let Some(growth) = &finding.growth {
        return replay_growth(&finding, growth, &target, &stored);
    }
    let keys = Mutex::new(Keys::new(Selection::default())?);
    let mut executor = Executor::new(&target, stored.manifest.options.limits(), &keys, &STOP, Output::Show)?;
    let Some((_, failure)) = executor.run_in_order(&stored.inputs_of(&finding)?)? else {
        text::print(&format!(
            "{} did not fail this time: it is fixed, or it needs the runs that came before it",
            finding.id
        ));
        return Ok(false);
    };

    finding.generated.iter().for_each(|value| text::print(&format!("generated {value}")));
    let mut symbols = Symbols::default();
    let location = symbols.locate(&failure, &keys.lock().unwrap());
    text::print(&format!(
        "{}  {location}: {}\n{}",
        Kind::of(&failure).name(),
        summarise(&failure),
        render(&symbols.frames(failure.stack()))
    ));
    Ok(true)
}

/// Measures the pattern again.
fn replay_growth(finding: &Finding, growth: &Growth, target: &Target, stored: &Stored) -> Result<bool> {
    let limits = stored.manifest.options.limits();
    let keys = chosen::keys_to_count(&chosen::keys_of(target, limits)?.lock().unwrap(), growth.resource)?;
    let meter = &mut Meter::new(target, limits, &keys, &STOP)?;
    let (verdict, still_grows) = prove_again(meter, growth, &finding.location.function)?;
    let bomb = match verdict {
        Verdict::Proven(bomb) => bomb,
        Verdict::Failed(failure, input) => {
            text::print(&format!(
                "{} fails at {}: {}",
                finding.id,
                text::count(input.len(), "byte"),
                summarise(&failure)
            ));
            return Ok(true);
        }
        Verdict::Unproven if still_grows => {
            text::print(&format!("{} still grows faster than its input, behind a larger cost", finding.id));
            return Ok(true);
        }
        Verdict::Unproven => {
            text::print(&format!("{} does not grow faster than its input now: it is fixed", finding.id));
            return Ok(false);
        }
    };
    text::print(&format!(
        "{}\n  {}\n{:>12} {:>16} {:>9}",
        finding.headline(),
        growth.pattern,
        "bytes",
        "count",
        "seconds"
    ));
    for at in &bomb.growth.measured {
        text::print(&format!(
            "{:>12} {:>16} {:>9.4}",
            text::grouped(at.bytes as u64),
            text::grouped(at.count),
            at.seconds
        ));
    }
    if let Some(Failure::Crash { stack, .. }) = &bomb.failure {
        text::print(&render(&Symbols::default().frames(stack)));
    }
    Ok(true)
}
