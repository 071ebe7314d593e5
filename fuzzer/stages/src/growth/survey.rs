//! Runs a pattern at a few sizes that lie far apart. That shows cheaply what small sizes cannot: growth that begins
//! past a buffer, time that no counter sees, and a linear cost that is high enough to pass the user's limits.

use super::cost_runner::CostRunner;
use super::reading::Reading;
use super::shrink::shrink;
use super::size_sweep::Effort;
use anyhow::Result;
use std::time::Duration;
use wayfuzz_core::growth::{Amplification, Resource};
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::Limits;

/// The longest input whose linear cost is a finding.
pub const LONGEST_AMPLIFIED: usize = 1 << 20;
/// The bytes that the rounds add in the first run.
pub const FIRST_BYTES: usize = 256;
/// The same for each later run, with the probes that look closer if a count has outgrown the input on the way to it.
/// The last run fills a buffer of 64 kB three times.
pub const STEPS: [(usize, &[Effort]); 3] = [
    (2 << 10, &[Effort::NEAR]),
    (16 << 10, &[Effort::FAR, Effort::PAST_BUFFERS[0]]),
    (192 << 10, &Effort::PAST_BUFFERS),
];
/// A run of a survey may take this much longer than a small probe.
pub const EXTRA_TIME: Duration = Duration::from_millis(400);
/// A run with this much work, or this much heap, says enough about the next.
const ENOUGH_WORK: u64 = 1 << 25;
const ENOUGH_HEAP: u64 = 32 << 20;
const ENOUGH_UNSEEN_SECONDS: f64 = 0.03;
/// A count has outgrown the input if it rose by this many times as much. A buffer that doubles may do so by
/// chance, and so may a time.
const COUNT_EXCESS: f64 = 1.5;
const HEAP_EXCESS: f64 = 2.5;
const TIME_EXCESS: f64 = 2.0;
/// Only keys with this part of the hottest one's count are looked at, and times from this long.
const COUNT_DIVISOR: u64 = 16;
const LEAST_UNSEEN_SECONDS: f64 = 0.002;
/// Instrumentation slows every parser down. A hang is tried only if a build that takes this long for a step would have it too.
/// That holds for a statement of Python as well, or nearly every parser there would have one.
const PLAIN_SECONDS_PER_STEP: f64 = 0.5e-9;
/// The most bytes that an amplifying pattern has outside its units. More may be the other factor of a square.
const MOST_FIXED_BYTES: usize = 8 << 10;
/// The longest input has to be expected to pass a limit by this factor, and the one that is tried is to pass it by this one.
const LEAST_TIME_MARGIN: f64 = 1.3;
const LEAST_HEAP_MARGIN: f64 = 0.6;
const TRIED_MARGIN: f64 = 2.5;
/// A shorter pattern may cost this part as much for a byte. Shrinking it takes at most this much work.
const SHRUNK_SHARE: f64 = 0.9;
/// Fewer steps than this for a byte are not what makes a pattern slow.
const LEAST_SHRUNK_STEPS: f64 = 100.0;
const SHRINKING_WORK: u64 = 1 << 29;

/// Two runs of a pattern, of which the second is several times as long.
pub struct Step<'a> {
    pub low: &'a Reading,
    pub high: &'a Reading,
}

impl Step<'_> {
    fn size_ratio(&self) -> f64 {
        self.high.grown as f64 / self.low.grown as f64
    }

    /// Whether some count has risen by clearly more than the size.
    pub fn outgrows(&self) -> bool {
        self.high.costs().any(|counter| {
            let excess = if counter == Counter::Heap { HEAP_EXCESS } else { COUNT_EXCESS };
            let mut large = self
                .high
                .counts(counter)
                .filter(|&(_, count)| count >= self.high.level(counter) / COUNT_DIVISOR);
            large.any(|(key, count)| {
                count as f64 >= excess * self.size_ratio() * self.low.count(counter, key).max(1) as f64
            })
        })
    }

    /// Whether the time has, and the counts do not account for it.
    pub fn outgrows_unseen(&self, short_run: Duration) -> bool {
        let own = |at: &Reading| at.seconds - short_run.as_secs_f64();
        self.high.unseen_seconds() >= LEAST_UNSEEN_SECONDS
            && own(self.high) >= TIME_EXCESS * self.size_ratio() * own(self.low)
    }

    /// Whether a longer run would take much, and tell little more.
    pub fn is_enough(&self) -> bool {
        self.high.work() >= ENOUGH_WORK
            || self.cost_per_byte(Resource::Memory) * self.high.grown as f64 >= ENOUGH_HEAP as f64
            || self.high.unseen_seconds() >= ENOUGH_UNSEEN_SECONDS
    }

    /// The bytes of heap, or the seconds, that each further byte of input has added.
    fn cost_per_byte(&self, resource: Resource) -> f64 {
        let cost = |at: &Reading| {
            if resource == Resource::Memory { at.level(Counter::Heap) as f64 } else { at.seconds }
        };
        (cost(self.high) - cost(self.low)) / self.high.grown.saturating_sub(self.low.grown).max(1) as f64
    }

    /// The limit that a longer input with a linear cost is expected to pass first, if one of at most 1 MiB passes any, and a size that should.
    pub fn amplification(
        &self,
        pattern: &Pattern,
        limits: Limits,
        counts_time: bool,
    ) -> Option<(Amplification, usize)> {
        let keeps_pace = |cost: fn(&Reading) -> f64, excess: f64| {
            cost(self.high) <= excess * self.size_ratio() * cost(self.low)
        };
        if pattern.bytes_at(0) > MOST_FIXED_BYTES {
            return None;
        }
        let plain_seconds_per_byte =
            PLAIN_SECONDS_PER_STEP * self.high.steps() as f64 / self.high.bytes as f64;
        // A statement of Python may call much that is built in, so only far more time than that counts as unseen.
        let mut per_weight = self.high.clone();
        per_weight.seconds /= per_weight.edge_weight() as f64;
        let takes_long = match per_weight.is_mostly_unseen() {
            true => keeps_pace(|at| at.seconds, TIME_EXCESS),
            false => {
                plain_seconds_per_byte * LONGEST_AMPLIFIED as f64 >= limits.timeout.as_secs_f64()
                    && keeps_pace(|at| at.work() as f64, COUNT_EXCESS)
            }
        };
        let takes_heap = keeps_pace(|at| at.level(Counter::Heap) as f64, HEAP_EXCESS);
        // A run that is filling memory gets the time to reach that limit.
        let bounds = [
            (Resource::Memory, takes_heap, limits.checks.memory as f64, LEAST_HEAP_MARGIN, 1.0),
            (Resource::Time, takes_long && counts_time, limits.timeout.as_secs_f64(), LEAST_TIME_MARGIN, 1e9),
        ];
        bounds.into_iter().find_map(|(amplifies, is_linear, limit, margin, scale)| {
            let per_byte = self.cost_per_byte(amplifies);
            let bytes = ((TRIED_MARGIN * limit / per_byte) as usize)
                .clamp(self.high.bytes.min(LONGEST_AMPLIFIED), LONGEST_AMPLIFIED);
            let amplification = Amplification {
                amplifies,
                pattern: pattern.clone(),
                cost_per_byte: (per_byte * scale) as u64,
            };
            (is_linear && per_byte * LONGEST_AMPLIFIED as f64 / margin >= limit)
                .then_some((amplification, bytes))
        })
    }
}

/// Removes what an amplifying pattern can do without. One whose cost only the clock shows is left as it is.
pub fn shrunk(runner: &mut CostRunner, amplification: &Amplification) -> Result<Pattern> {
    let timeout = runner.probe_timeout() + EXTRA_TIME;
    let bytes = amplification.pattern.bytes_at(0) + STEPS[0].0;
    let cost_of = |runner: &mut CostRunner, pattern: &Pattern| {
        let (reading, failure) = runner.read(pattern, pattern.rounds_in(bytes), timeout, false)?;
        let (base, _) = runner.read(pattern, 1, timeout, false)?;
        let cost = |at: &Reading| {
            if amplification.amplifies == Resource::Memory { at.level(Counter::Heap) } else { at.work() }
        };
        let added = cost(&reading).saturating_sub(cost(&base)) as f64 / reading.grown as f64;
        anyhow::Ok(if failure.is_some() { 0.0 } else { added })
    };
    let whole = cost_of(runner, &amplification.pattern)?;
    if whole < if amplification.amplifies == Resource::Time { LEAST_SHRUNK_STEPS } else { 1.0 } {
        return Ok(amplification.pattern.clone());
    }
    let most_work = runner.work.saturating_add(SHRINKING_WORK);
    shrink(amplification.pattern.clone(), false, |shorter| {
        if runner.is_stopped() || runner.work >= most_work {
            return Ok(None);
        }
        Ok(Some(cost_of(runner, shorter)? >= SHRUNK_SHARE * whole))
    })
}
