//! `wayfuzz merge`

use super::chosen;
use super::distil::{Distilled, distil};
use super::session::{Session, Task};
use super::target_options::TargetOptions;
use crate::campaign::layout::QUEUE;
use crate::campaign::queue::Queue;
use crate::campaign::{Campaign, Manifest, Settings, Stored};
use crate::seeds;
use crate::text::{self, count};
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;
use wayfuzz_core::keys::GivenLimits;
use wayfuzz_engine::Options;

#[derive(clap::Args)]
pub struct Arguments {
    /// The campaign to make or add to; no file of it is removed
    #[arg(short = 'o', value_name = "OUT")]
    out: PathBuf,
    /// Campaigns, or plain folders of inputs
    #[arg(required = true, value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    target_options: TargetOptions,
    /// The program and its arguments; @@ stands for the input's file
    #[arg(required = true, last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

/// Returns whether the merged campaign has findings.
pub fn run(arguments: Arguments) -> Result<bool> {
    let Arguments { out, folders, target_options, target } = arguments;
    let target = target_options.target(target)?;
    let existing = Stored::find(&out)?;
    let mut campaigns = Vec::new();
    let mut sources = Vec::new();
    for folder in folders {
        if Stored::is_at(&folder) {
            let campaign = Stored::open(&folder)?;
            if !campaign.queue()?.is_empty() {
                sources.push(folder.join(QUEUE));
            }
            campaigns.push(campaign);
        } else {
            sources.push(folder);
        }
    }
    let target =
        existing.iter().chain(&campaigns).take(1).fold(target, |it, first| it.run_as(&first.manifest.target));
    let mut settings =
        existing.iter().chain(&campaigns).next().map_or(Settings::default(), |first| first.manifest.options);
    let launcher = chosen::launcher(&target, settings.limits())?;
    let functions = launcher.keys().lock().functions();
    existing.iter().try_for_each(|existing| existing.check_target(&target, &functions))?;

    // Another program's inputs may be of use, but its findings would not replay.
    for other in campaigns.extract_if(.., |campaign| !campaign.manifest.is_of(&target, &functions)) {
        text::note(&format!(
            "{} is another program's campaign: its findings are left out",
            text::quoted(&other.folder)
        ));
    }

    // Where they disagree, the limit of OUT holds, and then that of the first folder.
    let limits: GivenLimits = existing
        .iter()
        .chain(&campaigns)
        .rev()
        .flat_map(|campaign| campaign.manifest.limits.clone())
        .collect();
    launcher.keys().lock().set_given_limits(limits.clone());

    let queued = existing.as_ref().map(Stored::queue).transpose()?.unwrap_or_default();
    let offered = seeds::list(&sources)?;
    let inputs = offered.len();
    let mut failing = Vec::new();
    let on_failure = |file: &seeds::SeedFile, _: &[u8], failure: &wayfuzz_exec::Failure| {
        failing.push(file.clone());
        Ok(!failure.cuts_run_short())
    };
    let Distilled { kept, .. } =
        distil(launcher.executor()?.as_mut(), launcher.keys(), queued, offered, usize::MAX, on_failure)?;

    let longest = kept.iter().map(|input| input.len()).max().unwrap_or(0);
    settings.max_len = settings.max_len.max(longest).min(Options::LONGEST_MUTANT);
    let (campaign, mut findings) =
        Campaign::begin(&out, Manifest { limits, ..Manifest::new(&target, settings, &functions) })?;
    Queue::new(out.join(QUEUE), out.clone()).update(&kept, &[])?;
    for source in &campaigns {
        for stored in source.findings()? {
            let mut finding = stored.to_finding();
            finding.set_inputs(source.inputs_of(&stored)?);
            campaign.adopt(&mut findings, &finding, &stored.former_ids)?;
        }
    }
    drop(campaign);
    text::note(&format!("kept {} of {}", kept.len(), count(inputs, "input")));
    // Replaying the result fills in its records, and makes findings of the inputs that failed.
    Session { seeds: failing, runs: Some(0), task: Task::Replay, ..Session::new(target, out, settings) }
        .run_and_show()
}
