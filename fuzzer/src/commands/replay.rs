//! `wayfuzz replay`

use super::chosen;
use super::doubts::Doubts;
use super::measure::CostExecutor;
use crate::campaign::{Stored, StoredFinding, notes};
use crate::sync::view;
use crate::text;
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;
use wayfuzz_core::growth::Growth;
use wayfuzz_core::keys::Selection;
use wayfuzz_engine::{Kind, summarise};
use wayfuzz_exec::symbols::{Symbols, render};
use wayfuzz_exec::{Failure, Launcher, Output, Stop, Target};
use wayfuzz_stages::growth::{Verdict, prove_again};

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
    let finding = chosen::finding(&stored, &arguments.id)?;
    let target = chosen::target_for(&finding, &stored, arguments.target)?;
    if let Some(growth) = &finding.growth {
        return replay_growth(&finding, growth, &target, &stored);
    }
    let launcher = Launcher::native(&target, Selection::default(), chosen::limits_for(&finding, &stored))?;
    chosen::limit_maps(&launcher, &stored)?;
    let mut executor = launcher.executor_with(Output::Show, Stop::default())?;
    let failed = executor.run_in_order(&stored.inputs_of(&finding)?)?;
    // All of the target's output is then shown, before ours.
    drop(executor);
    let Some((_, failure)) = failed else {
        let doubt = if finding.can_be_replayed() {
            Doubts::new(&stored, &target, &launcher)?.about(&finding)
        } else {
            None
        };
        let reason = doubt.unwrap_or("it is fixed, or it needs the runs that came before it".into());
        text::print(&format!("{} did not fail this time: {reason}", finding.id));
        return Ok(false);
    };

    finding.generated.iter().for_each(|value| text::print(&format!("generated {value}")));
    if let Failure::Limit { passed, .. } = &failure
        && passed.key.is_some()
    {
        text::print(&format!("limit  {passed}"));
        return Ok(true);
    }
    let mut symbols = Symbols::default();
    let location = symbols.locate(&failure, &launcher.keys().lock());
    text::print(&format!(
        "{}  {location}: {}\n{}",
        Kind::of(&failure).name(),
        summarise(&failure),
        render(&symbols.frames(failure.stack()))
    ));
    Ok(true)
}

/// Measures the pattern again.
fn replay_growth(finding: &StoredFinding, growth: &Growth, target: &Target, stored: &Stored) -> Result<bool> {
    let launcher = chosen::launcher(target, stored.manifest.options.limits())?;
    let mut executor = CostExecutor::new(&launcher, growth)?;
    let (verdict, still_grows) = prove_again(&mut executor.runner()?, growth, &finding.functions())?;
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
        Verdict::Limited(limited) => {
            text::print(&format!("{} is fixed\nnote: {}", finding.id, notes::sentence(&limited)));
            return Ok(false);
        }
        Verdict::Unproven if still_grows => {
            text::print(&format!(
                "{} still grows faster than its input, behind a larger cost or a threshold",
                finding.id
            ));
            return Ok(true);
        }
        Verdict::Unproven => {
            text::print(&format!("{} does not grow faster than its input now: it is fixed", finding.id));
            return Ok(false);
        }
    };
    text::print(&format!(
        "{}\n  {}\n{:>12} {:>16} {:>9} (instrumented build)",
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
