//! Finds the earlier inputs that a crash needs.

use super::trim::trim;
use crate::target::{Executor, Failure};
use anyhow::Result;
use std::time::{Duration, Instant};

const MOST_TRIES: u32 = 200;
const LONGEST: Duration = Duration::from_secs(10);

/// As few as could be found. It is empty if even all that the executor remembers will not do.
pub fn needed_for(
    input: &[u8],
    executor: &Executor,
    mut is_the_same: impl FnMut(&Failure) -> bool,
) -> Result<Vec<Vec<u8>>> {
    let (mut fresh, all) = (executor.capturing()?, executor.history.before(input));
    let mut crashes_after = |earlier: &[&[u8]]| {
        let failure = fresh.run_in_order(&[earlier, &[input]].concat())?;
        anyhow::Ok(failure.is_some_and(|(index, failure)| index == earlier.len() && is_the_same(&failure)))
    };
    if all.is_empty() || !crashes_after(&all)? {
        executor.history.keep_whole();
        return Ok(Vec::new());
    }
    let (began, mut tries) = (Instant::now(), 0);
    let fewest = trim(all, |fewer| {
        tries += 1;
        let may_try = tries <= MOST_TRIES && began.elapsed() < LONGEST && !executor.is_stopped();
        may_try.then(|| crashes_after(fewer)).transpose()
    })?;
    Ok(fewest.into_iter().map(Vec::from).collect())
}
