//! Decides when a run hangs. Time in which it was stopped, or waited for a core, does not count.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wayfuzz_protocol::channel::{Progress, cause};

/// A sanitizer may take this long over its report.
const DYING_GRACE: Duration = Duration::from_secs(20);

pub struct Watchdog {
    /// The furthest input that the runner was seen at. It never goes back, whatever the target writes.
    pub current: usize,
    /// The input that was seen to take the longest.
    pub slowest: (Duration, usize),
    inputs: usize,
    timeout: Duration,
    tick: Duration,
    charged: Duration,
    last_look: Option<(Instant, Duration)>,
}

impl Watchdog {
    pub fn new(inputs: usize, timeout: Duration, tick: Duration) -> Watchdog {
        Watchdog {
            current: 0,
            slowest: Default::default(),
            inputs,
            timeout,
            tick,
            charged: Duration::ZERO,
            last_look: None,
        }
    }

    /// Returns whether the runner has gone on to another input.
    pub fn follow(&mut self, progress: &Progress) -> bool {
        let current = progress.current.load(Relaxed) as usize;
        let advanced = (self.current + 1..self.inputs).contains(&current);
        if advanced {
            (self.current, self.charged, self.last_look) = (current, Duration::ZERO, None);
        }
        advanced
    }

    /// Called after each tick of silence.
    pub fn has_expired(&mut self, progress: &Progress) -> bool {
        self.follow(progress);
        let pid = progress.pid.load(Relaxed);
        let look = (Instant::now(), time_without_a_core(pid).unwrap_or_default());
        if let Some((then, starved)) = self.last_look.replace(look).filter(|_| !is_stopped(pid)) {
            // A much longer gap means that we were stopped too.
            self.charged += (look.0 - then).saturating_sub(look.1.saturating_sub(starved)).min(4 * self.tick);
        }
        self.slowest = self.slowest.max((self.charged, self.current));
        let is_dying = progress.cause.load(Relaxed) != cause::NONE;
        self.charged >= self.timeout.saturating_add(if is_dying { DYING_GRACE } else { Duration::ZERO })
    }
}

fn time_without_a_core(pid: u32) -> Option<Duration> {
    let figures = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
    figures.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
}

fn is_stopped(pid: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    status.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with(['T', 't']))
}
