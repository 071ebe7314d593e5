//! Decides when a run hangs. Time in which it was stopped, or waited for a core, does not count.

use super::process::Process;
use super::threads::state_of;
use rustix::process::Signal;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wayfuzz_protocol::channel::{MAX_INPUT, Progress, cause};
use wayfuzz_protocol::unit::PAGE;

/// A silent process is looked at this many times in its timeout, within these bounds.
const TICKS_PER_TIMEOUT: u32 = 16;
const SHORTEST_TICK: Duration = Duration::from_millis(2);
const LONGEST_TICK: Duration = Duration::from_millis(50);
/// The most ticks that one look charges. A longer gap means that we were stopped too.
const MOST_TICKS_CHARGED: u32 = 4;
/// A sanitizer may take this long over its report.
const DYING_GRACE: Duration = Duration::from_secs(20);
/// Waiting for a server to take a message is the client's time, and this much of it is not charged.
const TIME_PER_MESSAGE: Duration = Duration::from_micros(200);
/// A run that is stopped more often than this, or has more children, has itself to blame for the wait.
const EXCUSED: u32 = 16;
/// States in /proc/PID/stat.
const STOPPED: char = 'T';
const DEBUGGED: char = 't';
/// Fields of /proc/PID/statm.
const RESIDENT_FIELD: usize = 1;
const DATA_FIELD: usize = 5;

/// The time between two looks at a process that is silent.
pub fn tick_for(timeout: Duration) -> Duration {
    (timeout / TICKS_PER_TIMEOUT).clamp(SHORTEST_TICK, LONGEST_TICK)
}

/// The clocks at one look.
#[derive(Clone, Copy)]
struct Look {
    at: Instant,
    /// How long the process had waited for a core, in all its life.
    waited: Duration,
}

/// The bytes that a process has in memory, and those that it has mapped for data. A run may add to either alone.
#[derive(Clone, Copy, Default)]
pub struct Memory {
    pub resident: u64,
    pub mapped: u64,
}

/// Times the runs of one batch.
pub struct Watchdog {
    /// The furthest input that the runner was seen at. It never goes back, whatever the target writes.
    pub current: usize,
    /// The time and the index of the input that was seen to take the longest.
    pub slowest: (Duration, usize),
    pub timeout: Duration,
    inputs: usize,
    /// The time of the current input so far.
    charged: Duration,
    stops: u32,
    last_look: Option<Look>,
    /// The memory of the process at the first look at the current input.
    first_memory: Option<Memory>,
    /// How much that had grown when half of the input's time was used.
    pub growth_at_half_time: Option<Memory>,
}

impl Watchdog {
    pub fn new(inputs: usize, timeout: Duration) -> Watchdog {
        Watchdog {
            current: 0,
            slowest: Default::default(),
            inputs,
            timeout,
            charged: Duration::ZERO,
            stops: 0,
            last_look: None,
            first_memory: None,
            growth_at_half_time: None,
        }
    }

    /// Starts the clock again if the runner has gone on to another input.
    pub fn follow(&mut self, progress: &Progress) {
        let current = progress.current.load(Relaxed) as usize;
        if (self.current + 1..self.inputs).contains(&current) {
            *self = Watchdog { current, slowest: self.slowest, ..Watchdog::new(self.inputs, self.timeout) };
        }
    }

    /// Notes that the runner has finished the batch.
    pub fn skip_to_last(&mut self) {
        self.current = self.inputs - 1;
    }

    /// Gives the current input its whole time once more.
    pub fn start_again(&mut self) {
        self.charged = Duration::ZERO;
    }

    /// How much the process's memory has grown since the first look at the current input.
    pub fn growth(&self, process: &Process) -> Memory {
        let now = memory_of(process.channel.progress.pid.load(Relaxed));
        let (Some(first), Some(now)) = (self.first_memory, now) else { return Memory::default() };
        Memory {
            resident: now.resident.saturating_sub(first.resident),
            mapped: now.mapped.saturating_sub(first.mapped),
        }
    }

    /// Whether the current input has used up its time. It is called after each tick of silence.
    pub fn has_expired(&mut self, process: &Process) -> bool {
        let progress = &process.channel.progress;
        self.follow(progress);
        let pid = progress.pid.load(Relaxed);
        let waited = if progress.forks.load(Relaxed) < EXCUSED { time_without_a_core(pid) } else { None };
        let look = Look { at: Instant::now(), waited: waited.unwrap_or_default() };
        self.first_memory = self.first_memory.or_else(|| memory_of(pid));
        let state = state_of(pid);
        if state == Some(STOPPED) {
            // It may have stopped itself, and then nobody else will wake it.
            process.signal(Signal::CONT);
            self.stops += 1;
        }
        let is_excused = state == Some(DEBUGGED) || (state == Some(STOPPED) && self.stops <= EXCUSED);
        if let Some(last) = self.last_look.replace(look)
            && !is_excused
        {
            let ran = (look.at - last.at).saturating_sub(look.waited.saturating_sub(last.waited));
            self.charged += ran.min(MOST_TICKS_CHARGED * tick_for(self.timeout));
        }
        if self.growth_at_half_time.is_none() && self.charged >= self.timeout / 2 {
            self.growth_at_half_time = Some(self.growth(process));
        }
        self.slowest = self.slowest.max((self.charged, self.current));
        let is_dying = progress.cause.load(Relaxed) != cause::NONE;
        let sending = TIME_PER_MESSAGE * progress.messages.load(Relaxed).min(MAX_INPUT as u32);
        self.charged >= self.timeout.saturating_add(if is_dying { DYING_GRACE } else { sending })
    }
}

fn time_without_a_core(pid: u32) -> Option<Duration> {
    let figures = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
    figures.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
}

fn memory_of(pid: u32) -> Option<Memory> {
    let figures = std::fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let bytes = |field| Some(figures.split(' ').nth(field)?.parse::<u64>().ok()? * PAGE as u64);
    Some(Memory { resident: bytes(RESIDENT_FIELD)?, mapped: bytes(DATA_FIELD)? })
}
