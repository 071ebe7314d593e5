//! `wayfuzz replay`

use super::chosen;
use super::doubts::Doubts;
use super::measure::CostExecutor;
use crate::campaign::{Stored, StoredFinding, notes};
use crate::export::PlainProgram;
use crate::installation::LIBRARIES;
use crate::sync::view;
use crate::{loopback, text};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::path::PathBuf;
use wayfuzz_core::growth::Growth;
use wayfuzz_core::keys::Selection;
use wayfuzz_engine::{Kind, summarise};
use wayfuzz_exec::symbols::{Symbols, render};
use wayfuzz_exec::{Failure, Launcher, Output, Port, Stop, Target, linked};
use wayfuzz_stages::growth::{Verdict, prove_again};

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign's folder, or a store of --sync
    out: PathBuf,
    /// The finding's id, or the start of it
    id: String,
    /// Send it to a server that is running on this machine [default: the campaign's port]
    #[arg(long, value_name = "PORT", num_args = 0..=1, conflicts_with = "target")]
    send: Option<Option<u16>>,
    /// Another build to run it on [default: the campaign's target]
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// Returns whether the input failed.
pub fn run(arguments: Arguments) -> Result<bool> {
    let stored = view::open(&arguments.out)?;
    let finding = chosen::finding(&stored, &arguments.id)?;
    if let Some(number) = arguments.send {
        let port =
            stored.manifest.target.socket.context("the campaign's target is no server: drop --send")?;
        return send(&finding, &stored, Port { number: number.unwrap_or(port.number), ..port });
    }
    let target = chosen::target_for(&finding, &stored, arguments.target)?;
    if let Some(port) =
        target.socket.filter(|_| target.binary.is_none() && !linked::has_runtime(target.program()))
    {
        let run = PlainProgram::of(target.command).run_server(last_input(&finding, &stored)?, port)?;
        text::print(&format!("{} was sent to the plain server at port {port}: {}", finding.id, run.ending));
        return Ok(run.has_failed());
    }
    if let Some(growth) = &finding.growth {
        return replay_growth(&finding, growth, &target, &stored);
    }
    let launcher =
        Launcher::of(&target, LIBRARIES, Selection::default(), chosen::limits_for(&finding, &stored))?;
    chosen::limit_maps(&launcher, &stored)?;
    let mut executor = launcher.executor_with(Output::Show, Stop::default())?;
    let inputs = stored.inputs_of(&finding)?;
    let mut failed = executor.run_in_order(&inputs)?;
    // All of the target's output is then shown, before ours.
    drop(executor);
    if failed.is_none() {
        // What an error hits depends on the heap's layout, which is the search's only if the output is hidden.
        failed = launcher.replayer()?.run_in_order(&inputs)?;
        if failed.is_some() {
            text::note(
                "the run with its output shown passed, but one without failed: build the target with -fsanitize=address, which may show the cause",
            );
        }
    }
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

fn last_input(finding: &StoredFinding, stored: &Stored) -> Result<Vec<u8>> {
    Ok(match &finding.growth {
        Some(growth) => growth.pattern.expand_to(finding.input_bytes),
        None => stored.inputs_of(finding)?.pop().unwrap_or_default(),
    })
}

/// Returns whether the server has gone afterwards.
fn send(finding: &StoredFinding, stored: &Stored, port: Port) -> Result<bool> {
    let mut client = loopback::Client::connect(port)?;
    client.send(&last_input(finding, stored)?);
    let has_gone = !loopback::still_listens(port);
    let result = if has_gone {
        "the server no longer listens"
    } else {
        "the server still listens. Its log may tell of a child that crashed, and its load of a hang"
    };
    text::print(&format!("{} was sent to port {port}: {result}", finding.id));
    Ok(has_gone)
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
