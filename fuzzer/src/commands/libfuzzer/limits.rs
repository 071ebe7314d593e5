//! `./target FILE...` for a harness that declares limits. The replay in its own process cannot judge those.

use super::call::Call;
use super::report;
use crate::files::head;
use crate::text::{self, note};
use anyhow::Result;
use wayfuzz_core::keys::Selection;
use wayfuzz_exec::{Failure, Launcher, Target};
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::message::Detail;

/// Runs the files unseen. If one is past a limit, reports that and returns the exit code. A file that cannot be read,
/// or fails in another way, is left to the replay.
pub fn check_files(call: &Call) -> Result<Option<u8>> {
    let quiet = Target { shows_output: false, shows_errors: false, ..call.target.clone() };
    let mut executor = Launcher::native(&quiet, Selection::default(), call.limits)?.executor()?;
    let max_len = call.flags.positive("max_len").map_or(MAX_INPUT, |bytes| MAX_INPUT.min(bytes as usize));
    for path in &call.paths {
        let Ok(input) = head(path, max_len) else { break };
        match executor.run_one(&input, Detail::Writes)?.failure {
            Some(failure @ Failure::Limit { .. }) => {
                note(&format!("Running: {}", text::quoted(path)));
                return Ok(Some(report::failure_of(&call.flags, &failure)));
            }
            Some(_) => break,
            None => {}
        }
    }
    Ok(None)
}
