//! Lets a run that is filling memory go on past its timeout, to see whether it reaches the memory limit.
//!
//! Filling a gigabyte takes about as long as the usual timeout. Without this, the same input would be an oom on an
//! idle machine and a hang on a busy one.

use super::process::{Event, Process};
use super::watchdog::Watchdog;
use crate::launch::Launch;
use anyhow::Result;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A run goes on while its pace would take it to the memory limit within this many of the user's timeouts.
const MOST_TIMEOUTS: u32 = 10;
/// The same for a run that maps no more memory, and only fills what it has. Most such runs never ask again, and the
/// limit is on what is asked for.
const MOST_TIMEOUTS_OF_FILLING: u32 = 2;

/// The overtime of one executor's runs.
#[derive(Default)]
pub struct Overtime {
    /// What has been given to runs whose timeout was shortened. Those are many, so together they get what one
    /// other run may.
    after_short_timeouts: Duration,
}

impl Overtime {
    /// Waits for a run that has passed its timeout, for as long as it seems bound for the memory limit. If it gets
    /// there, its refused request is left in the channel. The process is of no further use.
    pub fn give(&mut self, process: &mut Process, watchdog: &mut Watchdog, launch: &Launch) -> Result<()> {
        let longest = launch.limits.timeout.saturating_mul(MOST_TIMEOUTS);
        let is_shortened = watchdog.timeout < launch.limits.timeout;
        let input = watchdog.current;
        let mut given = Duration::ZERO;
        let mut grown = watchdog.growth_at_half_time.unwrap_or_default();
        while launch.limits.gives_overtime && process.channel.progress.refused_bytes.load(Relaxed) == 0 {
            let before = std::mem::replace(&mut grown, watchdog.growth(process));
            let taken = watchdog.timeout.saturating_add(given).div_duration_f64(launch.limits.timeout);
            let keeps_pace = |now: u64, before: u64, timeouts: u32| {
                now > before && now as f64 >= launch.limits.checks.memory as f64 * taken / f64::from(timeouts)
            };
            let is_bound_for_the_limit = keeps_pace(grown.mapped, before.mapped, MOST_TIMEOUTS)
                || keeps_pace(grown.resident, before.resident, MOST_TIMEOUTS_OF_FILLING);
            let spent = if is_shortened { self.after_short_timeouts } else { given };
            if !is_bound_for_the_limit || spent >= longest {
                break;
            }
            given += watchdog.timeout;
            if is_shortened {
                self.after_short_timeouts += watchdog.timeout;
            }
            watchdog.start_again();
            let Some(last_input) = await_end(process, watchdog, launch)? else { continue };
            if last_input != input {
                // Whatever was refused, it was not to the run that passed its timeout.
                process.end();
                process.channel.progress.refused_bytes.store(0, Relaxed);
                watchdog.current = input;
            }
            break;
        }
        Ok(())
    }
}

/// Waits for one more timeout. If the run ends or is stopped meanwhile, it returns the last input that has begun.
fn await_end(process: &mut Process, watchdog: &mut Watchdog, launch: &Launch) -> Result<Option<usize>> {
    let input = watchdog.current;
    loop {
        let event = process.next_event(&launch.keys)?;
        let has_expired = watchdog.has_expired(process);
        match event {
            Event::Done(done) => return Ok(Some((done.ran as usize).saturating_sub(1))),
            Event::Silence if watchdog.current == input && !launch.stop.is_set() => {
                if has_expired {
                    return Ok(None);
                }
            }
            _ => return Ok(Some(watchdog.current)),
        }
    }
}
