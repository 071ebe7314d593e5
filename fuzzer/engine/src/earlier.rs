//! Finds the earlier inputs that a crash needs.

use anyhow::Result;
use std::time::{Duration, Instant};
use wayfuzz_core::trim::trim;
use wayfuzz_exec::{Failure, History, Launcher};

/// The list is trimmed with at most this many tries, and for at most this long.
const MOST_TRIES: u32 = 200;
const LONGEST: Duration = Duration::from_secs(10);

/// The fewest inputs found after which this one crashes in a new process. The list is empty if even all that
/// the history has do not make it crash.
pub fn inputs_needed_for(
    input: &[u8],
    history: &History,
    launcher: &Launcher,
    mut is_the_same: impl FnMut(&Failure) -> bool,
) -> Result<Vec<Vec<u8>>> {
    let mut replayer = launcher.replayer()?;
    let mut crashes_after = |earlier: &[&[u8]]| {
        let failure = replayer.run_in_order(&[earlier, &[input]].concat())?;
        anyhow::Ok(failure.is_some_and(|(index, failure)| index == earlier.len() && is_the_same(&failure)))
    };
    let all = history.before(input);
    if all.is_empty() || !crashes_after(&all)? {
        history.keep_whole();
        return Ok(Vec::new());
    }
    let began = Instant::now();
    let mut tries = 0;
    let fewest = trim(all, |fewer| {
        tries += 1;
        let may_try = tries <= MOST_TRIES && began.elapsed() < LONGEST && !launcher.stop().is_set();
        if may_try { crashes_after(fewer).map(Some) } else { Ok(None) }
    })?;
    Ok(fewest.into_iter().map(Vec::from).collect())
}
