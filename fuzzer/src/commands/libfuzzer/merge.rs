//! `./target -merge=1 OUT FOLDER...`

use super::{Call, artifact, report};
use crate::campaign::queue::Queue;
use crate::commands::STOP;
use crate::commands::distil::{Distilled, distil};
use crate::findings::Kind;
use crate::keys::{Keys, Selection};
use crate::search::seeds;
use crate::target::{Executor, Output};
use crate::text::note;
use anyhow::{Result, bail};
use std::sync::Mutex;

pub fn run(call: &Call) -> Result<u8> {
    let Call { target, flags, paths, .. } = call;
    let [out, _, ..] = &paths[..] else {
        bail!("-merge needs two folders or more: give the one to add to first")
    };
    let (had, offered) = (seeds::list_all(&paths[..1])?, seeds::list_all(&paths[1..])?);
    note(&format!("MERGE-OUTER: {} files, {} in the initial corpus", had.len() + offered.len(), had.len()));

    let mut only = call.domains.clone();
    only.retain(|name| name != wayfuzz_domains::DEFAULT || flags.is_set("use_value_profile"));
    let keys = Mutex::new(Keys::new(Selection { only: Some(only), ..Selection::default() })?);
    let mut executor = Executor::new(target, call.limits, &keys, &STOP, Output::Usual)?;
    executor.limits.checks.leaks = false;
    let max_len = flags.positive("max_len").map_or(usize::MAX, |bytes| bytes as usize);
    // The caller may be about to delete the other folders, so an input that fails is saved.
    let Distilled { kept, new_records, new_edges } =
        distil(&mut executor, had, offered, max_len, |_, input, failure| {
            report::failure_of(flags, failure);
            artifact::save(flags, Kind::of(failure), input).map(|()| false)
        })?;
    executor.retire();
    Queue::new(out.clone(), out.clone()).update(&kept, &[])?;
    let files = kept.len();
    note(&format!(
        "MERGE-OUTER: {files} new files with {new_records} new features added; {new_edges} new coverage edges"
    ));
    Ok(0)
}
