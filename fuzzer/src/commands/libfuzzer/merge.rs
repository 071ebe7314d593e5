//! `./target -merge=1 OUT FOLDER...`

use super::call::Call;
use super::recorded_runs::RecordedRuns;
use super::{artifact, report};
use crate::campaign::queue::Queue;
use crate::commands::distil::{Distilled, distil};
use crate::files::{head, input_name};
use crate::seeds;
use crate::text::note;
use anyhow::{Result, bail};
use wayfuzz_core::keys::Selection;
use wayfuzz_engine::Kind;
use wayfuzz_exec::Launcher;
use wayfuzz_protocol::channel::MAX_INPUT;

pub fn run(call: &Call) -> Result<u8> {
    let Call { target, flags, paths, .. } = call;
    let [out, _, ..] = &paths[..] else {
        bail!("-merge needs two folders or more: give the one to add to first")
    };
    let existing = seeds::list_all(&paths[..1])?;
    let offered = seeds::list_all(&paths[1..])?;
    let mut only = call.domains.clone();
    only.retain(|name| name != wayfuzz_domains::DEFAULT || flags.is_set("use_value_profile"));
    let mut launcher =
        Launcher::native(target, Selection { only: Some(only), ..Selection::default() }, call.limits)?;
    launcher.limits_mut().checks.leaks = false;
    let mut executor = launcher.executor()?;
    let max_len = flags.positive("max_len").map_or(usize::MAX, |bytes| bytes as usize);
    let mut known = 0;
    if let Some(path) = flags.text("merge_control_file").filter(|path| !path.is_empty()) {
        executor.start()?;
        let program = target.program().metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        let settings = format!("{program:?} {:?} {}", call.limits, flags.is_set("use_value_profile"));
        let names = || {
            let inputs = existing
                .iter()
                .chain(&offered)
                .filter_map(|file| head(&file.path, max_len.min(MAX_INPUT)).ok());
            inputs.map(|input| input_name(&input)).collect()
        };
        let recorded = RecordedRuns::open(path.into(), executor, launcher.keys().clone(), &settings, names)?;
        known = recorded.known_inputs();
        executor = Box::new(recorded);
    }
    note(&format!(
        "MERGE-OUTER: {} files, {} in the initial corpus, {known} processed earlier",
        existing.len() + offered.len(),
        existing.len()
    ));
    // The caller may be about to delete the other folders, so an input that fails is saved.
    let Distilled { kept, new_records, new_edges } =
        distil(executor.as_mut(), launcher.keys(), existing, offered, max_len, |_, input, failure| {
            report::failure_of(flags, failure);
            artifact::save(flags, Kind::of(failure), input).map(|()| false)
        })?;
    executor.finish();
    Queue::in_users_folder(out.clone()).update(&kept, &[])?;
    let files = kept.len();
    note(&format!(
        "MERGE-OUTER: {files} new files with {new_records} new features added; {new_edges} new coverage edges"
    ));
    Ok(0)
}
