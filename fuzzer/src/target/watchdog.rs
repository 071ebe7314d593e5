//! Decides when a run hangs. Time in which it was stopped, or waited for a core, does not count.

use super::process::Process;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wayfuzz_protocol::channel::{Progress, cause};

/// A sanitizer may take this long over its report.
const DYING_GRACE: Duration = Duration::from_secs(20);
/// A run that is stopped more often, or has more children, has itself to blame for the wait.
const EXCUSED: u32 = 16;
const STOPPED: char = 'T';
const DEBUGGED: char = 't';

pub struct Watchdog {
    /// The furthest input that the runner was seen at. It never goes back, whatever the target writes.
    pub current: usize,
    /// The input that was seen to take the longest.
    pub slowest: (Duration, usize),
    inputs: usize,
    timeout: Duration,
    tick: Duration,
    charged: Duration,
    stops: u32,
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
            stops: 0,
            last_look: None,
        }
    }

    /// Returns whether the runner has gone on to another input.
    pub fn follow(&mut self, progress: &Progress) -> bool {
        let current = progress.current.load(Relaxed) as usize;
        let advanced = (self.current + 1..self.inputs).contains(&current);
        if advanced {
            (self.current, self.charged, self.stops, self.last_look) = (current, Duration::ZERO, 0, None);
        }
        advanced
    }

    /// Called after each tick of silence.
    pub fn has_expired(&mut self, process: &Process) -> bool {
        let progress = &process.channel.progress;
        self.follow(progress);
        let pid = progress.pid.load(Relaxed);
        let starved = time_without_a_core(pid).filter(|_| progress.forks.load(Relaxed) < EXCUSED);
        let (look, state) = ((Instant::now(), starved.unwrap_or_default()), state_of(pid));
        if state == Some(STOPPED) {
            // It may have stopped itself, and then nobody else will wake it.
            process.signal(libc::SIGCONT);
            self.stops += 1;
        }
        let is_excused = state == Some(DEBUGGED) || (state == Some(STOPPED) && self.stops <= EXCUSED);
        if let Some((then, starved)) = self.last_look.replace(look).filter(|_| !is_excused) {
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

fn state_of(pid: u32) -> Option<char> {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}
