//! The reasons why an input that passes on a new build may not show that its finding is fixed.

use crate::campaign::{Sanitizer, Stored, StoredFinding};
use crate::files::read_input;
use anyhow::Result;
use wayfuzz_engine::Kind;
use wayfuzz_exec::{Launcher, SharedKeys, Target, linked};
use wayfuzz_protocol::message::Detail;

/// A function that every program with LeakSanitizer has, which a program can have without ASan.
const LEAK_CHECK_SYMBOL: &str = "__lsan_do_leak_check";

pub struct Doubts<'a> {
    target: &'a Target,
    keys: SharedKeys,
    ignores_input: bool,
    /// Whether it is in Python, and has imported no extension with a sanitizer.
    is_plain_python: bool,
}

impl<'a> Doubts<'a> {
    /// `target` is the new build, and `launcher` starts it.
    pub fn new(stored: &Stored, target: &'a Target, launcher: &Launcher) -> Result<Doubts<'a>> {
        let old = &stored.manifest.target;
        // With the campaign's own arguments, one path for all inputs is the work of the fix.
        let has_other_arguments = old.forks && old.command.get(1..) != target.command.get(1..);
        let info = if old.is_python { launcher.check()? } else { Default::default() };
        Ok(Doubts {
            is_plain_python: info.is_python && !info.has_sanitizer_heap,
            target,
            keys: launcher.keys().clone(),
            ignores_input: has_other_arguments && treats_all_alike(stored, launcher)?,
        })
    }

    /// Why a finding may still be there although its input passes, with the next step.
    pub fn about(&self, finding: &StoredFinding) -> Option<String> {
        let program = self.target.program();
        let lacks = |symbol| {
            self.is_plain_python || linked::has_runtime(program) && !linked::has_symbol(program, symbol)
        };
        if self.ignores_input {
            Some("every input takes the same path: check that the command reads its input (@@ stands for the file)".into())
        } else if let Some(passed) = &finding.limit
            && !self.keys.lock().has_map(&passed.map)
        {
            Some(format!("this build has no map {}: build it with that domain or annotation", passed.map))
        } else if let Some(sanitizer) = finding.sanitizer()
            && lacks(sanitizer.symbol())
            && (finding.kind != Kind::Leak || lacks(LEAK_CHECK_SYMBOL))
        {
            Some(format!("this build cannot see the error: build it with -fsanitize={}", sanitizer.name()))
        } else if finding.sanitized.is_some()
            && Sanitizer::ALL.iter().all(|sanitizer| lacks(sanitizer.symbol()))
        {
            Some("only a sanitized build has shown it, and this one has no sanitizer: name a new build that has".into())
        } else if !finding.can_be_replayed() {
            Some("its input passed on the build that had the bug too: read the code, and accept it if it is fixed".into())
        } else {
            None
        }
    }
}

/// Whether a campaign has several inputs, and all of them pass and reach the same keys.
fn treats_all_alike(stored: &Stored, launcher: &Launcher) -> Result<bool> {
    let failing = stored.findings()?.into_iter().map(|finding| stored.folder.join(finding.input));
    let mut executor = launcher.executor()?;
    let mut first = None;
    let mut runs = 0;
    for path in stored.queue()?.into_iter().map(|file| file.path).chain(failing) {
        let outcome = executor.run_one(&read_input(&path)?, Detail::Writes)?;
        let mut keys = Vec::from_iter(outcome.reports.iter().map(|report| report.key));
        keys.sort_unstable();
        if outcome.failure.is_some() || *first.get_or_insert_with(|| keys.clone()) != keys {
            return Ok(false);
        }
        runs += 1;
    }
    Ok(runs > 1)
}
