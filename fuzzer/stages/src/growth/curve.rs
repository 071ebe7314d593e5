//! Judges the readings of one pattern: whether a cost outgrows the input, and by what order.

use super::reading::Reading;
use wayfuzz_core::growth::Order;
use wayfuzz_core::pattern::Pattern;
use wayfuzz_core::roles::Counter;
use wayfuzz_exec::Failure;

/// A cost that grows faster than this power of the size is explosive: it could pass any bound in one doubling.
pub const EXPLOSIVE: f64 = 3.3;
/// The least power of the size that counts. n log n stays under it at every size that we run.
pub const SUPERLINEAR: f64 = 1.35;
/// A bomb has to be the run's main cost over three steps, of which the first may be left out below this size.
const DOMINANT_FROM: usize = 3500;
/// Below these counts, of edges and of anything else, a key's growth is noise.
const LEAST_GROWING_EDGES: u64 = 64;
const LEAST_GROWING_COUNT: u64 = 2048;
/// In an explosive curve, which has few rounds, an edge needs only this part of the hottest one's count.
const EXPLOSIVE_EDGE_DIVISOR: u64 = 64;
/// A proof has to reach these counts, of edges and of anything else.
const LEAST_PROVEN_EDGES: u64 = 1 << 19;
const LEAST_PROVEN_COUNT: u64 = 1 << 23;
/// The same for a cost that the user declared. One of what it counts may take far longer than an edge.
const LEAST_PROVEN_DECLARED: u64 = 1 << 16;
/// Caches make times grow a little faster than the work. So a proof by time has to show this power over the steps in
/// which the time grew by this factor.
const SUPERLINEAR_TIME: f64 = 1.6;
const TIMED_RANGE: u64 = 30;
/// A recursion's last step takes at least this many bytes of stack for each round.
const LEAST_STACK_PER_ROUND: u64 = 4;
/// A power this near to a multiple of a half is rounded to it. Counters' digits and smaller terms blur it a little.
const ROUNDING_REACH: f64 = 0.17;

/// Why a size sweep ended.
pub enum End {
    /// The cost reached what the effort asked for.
    Enough,
    /// It did not, up to the largest size.
    Largest,
    /// An expansion failed. Its reading has the counts that it reached.
    Failed { failure: Failure, reading: Reading },
}

/// The readings of a size sweep, the smallest first.
pub struct Curve {
    pub readings: Vec<Reading>,
    pub end: End,
}

/// The power of the size by which a count grew between two readings.
pub fn slope(low: &Reading, high: &Reading, count: impl Fn(&Reading) -> u64) -> f64 {
    (count(high).max(1) as f64 / count(low).max(1) as f64).ln()
        / (high.grown as f64 / low.grown.max(1) as f64).ln()
}

impl Curve {
    /// A curve that shows nothing.
    pub fn empty() -> Curve {
        Curve { readings: Vec::new(), end: End::Largest }
    }

    /// Whether a key's count outgrows the input in both of the last two steps. One step is too few, since an edge
    /// that first runs when a buffer fills makes one steep step of its own.
    pub fn grows(&self, counter: Counter, key: u32) -> bool {
        let [.., low, middle, high] = &self.readings[..] else { return false };
        let count = |at: &Reading| at.count(counter, key);
        let least = match counter {
            Counter::Edges | Counter::Declared(_) if self.is_explosive(counter) => {
                high.level(counter) / EXPLOSIVE_EDGE_DIVISOR
            }
            Counter::Edges | Counter::Declared(_) => LEAST_GROWING_EDGES,
            _ => LEAST_GROWING_COUNT,
        };
        count(high) >= least
            && count(low) > 0
            && slope(low, middle, count).min(slope(middle, high, count)) >= SUPERLINEAR
    }

    fn is_explosive(&self, counter: Counter) -> bool {
        matches!(&self.readings[..], [.., low, high] if slope(low, high, |at| at.level(counter)) > EXPLOSIVE)
    }

    /// Whether each round takes more stack.
    pub fn deepens(&self) -> bool {
        let [.., low, middle, high] = &self.readings[..] else { return self.overflows() };
        let stack = |at: &Reading| at.level(Counter::Stack);
        let first = stack(middle).saturating_sub(stack(low));
        let second = stack(high).saturating_sub(stack(middle));
        // The second step adds twice the rounds of the first, so it has to add at least half as much again.
        let is_steady = first > 0 && 2 * second >= 3 * first;
        (is_steady && second >= LEAST_STACK_PER_ROUND * high.rounds as u64) || self.overflows()
    }

    pub fn overflows(&self) -> bool {
        matches!(&self.end, End::Failed { failure, .. } if failure.is_stack_overflow())
    }

    /// How the last expansion failed, if it did, and that expansion.
    pub fn failure(&self, pattern: &Pattern) -> Option<(&Failure, Vec<u8>)> {
        match &self.end {
            End::Failed { failure, reading } => Some((failure, pattern.expand(reading.rounds))),
            End::Enough | End::Largest => None,
        }
    }

    /// The order of the costliest key that outgrows the input.
    pub fn order(&self, counter: Counter) -> Option<Order> {
        let growing = self.readings.last()?.counts(counter).filter(|&(key, _)| self.grows(counter, key));
        self.order_of(counter, growing.max_by_key(|&(key, count)| (count, key))?.0)
    }

    /// The order of one key.
    pub fn order_of(&self, counter: Counter, key: u32) -> Option<Order> {
        let [.., low, _, top] = &self.readings[..] else { return None };
        let count = |at: &Reading| at.count(counter, key);
        if self.is_explosive(counter) && self.keeps_its_rate(count) {
            return Some(Order::Exponential);
        }
        let power = slope(low, top, count);
        let nearest_half = (2.0 * power).round() / 2.0;
        let is_near = (nearest_half - power).abs() < ROUNDING_REACH;
        Some(Order::Power(if is_near { nearest_half } else { (10.0 * power).round() / 10.0 }))
    }

    /// Whether a round multiplies the cost by as much late as early, as in an exponential. For any power the factor falls.
    fn keeps_its_rate(&self, count: impl Fn(&Reading) -> u64) -> bool {
        let Some(top) = self.readings.last() else { return false };
        let before =
            |rounds: usize| self.readings.iter().rev().find(|at| at.rounds <= rounds && count(at) > 0);
        // Each of the three readings has about three quarters of the next one's rounds.
        let Some(middle) = before(top.rounds * 3 / 4) else { return false };
        let Some(low) = before((top.rounds * 5 / 9).min(middle.rounds - 1)) else { return false };
        let rate = |low: &Reading, high: &Reading| {
            (count(high) as f64 / count(low) as f64).ln() / (high.rounds - low.rounds) as f64
        };
        let rate_of_a_power = |low: &Reading, high: &Reading| {
            (high.rounds as f64 / low.rounds as f64).ln() / (high.rounds - low.rounds) as f64
        };
        let seen = rate(middle, top) / rate(low, middle);
        let of_a_power = rate_of_a_power(middle, top) / rate_of_a_power(low, middle);
        // An exponential's ratio is 1. The line is drawn two thirds of the way there.
        seen > (2.0 + of_a_power) / 3.0
    }

    /// Whether the whole run's figure outgrows the input up to a real cost, with no sign of a limit.
    pub fn proves(&self, counter: Counter) -> bool {
        let level = |at: &Reading| at.level(counter);
        let least = match counter {
            Counter::Edges => LEAST_PROVEN_EDGES / self.readings.last().map_or(1, Reading::edge_weight),
            Counter::Declared(_) => LEAST_PROVEN_DECLARED,
            _ => LEAST_PROVEN_COUNT,
        };
        let reached_a_cost = match &self.end {
            // It may have been another cost that was enough.
            End::Enough => self.readings.last().is_some_and(|top| level(top) >= least),
            End::Failed { failure, .. } => counter == Counter::Heap && matches!(failure, Failure::Oom { .. }),
            End::Largest => false,
        };
        let steps = self.readings.windows(2).rev().enumerate();
        let mut checked =
            steps.take(3).take_while(|(back, pair)| *back < 2 || pair[0].grown >= DOMINANT_FROM);
        let [.., low, middle, high] = &self.readings[..] else { return false };
        let per_byte = |from: &Reading, to: &Reading| {
            (level(to) as f64 - level(from) as f64) / (to.grown as f64 - from.grown as f64)
        };
        // A size field reaches the memory limit in a few rounds, where even a straight line from zero has a high power.
        let is_straight = counter == Counter::Heap && per_byte(middle, high) <= per_byte(low, middle);
        reached_a_cost
            && !is_straight
            && checked.all(|(_, pair)| slope(&pair[0], &pair[1], level) >= SUPERLINEAR)
    }

    /// Whether one edge does so too, beside a costlier one that is proven.
    pub fn proves_beside(&self, key: u32) -> bool {
        let [.., first, second, third, top] = &self.readings[..] else { return false };
        let powers = [[first, second], [second, third], [third, top]]
            .map(|[low, high]| slope(low, high, |at| at.count(Counter::Edges, key)));
        let is_steady =
            powers.iter().all(|&power| power >= SUPERLINEAR) && powers[2] >= powers[1] - ROUNDING_REACH;
        self.proves(Counter::Edges) && top.is_among_the_hottest(key) && is_steady
    }

    /// Of a curve of times that has reached a long one: the readings of its last large rise, and the power over them.
    fn timed_rise(&self) -> Option<(&[Reading], f64)> {
        let time = |at: &Reading| at.level(Counter::WholeRun);
        let top = self.readings.last().filter(|_| matches!(self.end, End::Enough))?;
        let start = self.readings.iter().rposition(|at| time(at) <= time(top) / TIMED_RANGE)?;
        Some((&self.readings[start..], slope(&self.readings[start], top, time)))
    }

    /// Whether a curve of times outgrows the input on the whole, even if it is too uneven to prove that.
    pub fn seems_to_grow_in_time(&self) -> bool {
        self.timed_rise().is_some_and(|(_, power)| power >= SUPERLINEAR)
    }

    /// The order that a curve of times proves, if it proves one.
    pub fn timed_order(&self) -> Option<Order> {
        let time = |at: &Reading| at.level(Counter::WholeRun);
        let (range, power) = self.timed_rise()?;
        let is_steady = range.windows(2).all(|pair| slope(&pair[0], &pair[1], time) >= SUPERLINEAR);
        if range.len() < 3 || !is_steady || power < SUPERLINEAR_TIME {
            return None;
        }
        let is_exponential = power > EXPLOSIVE && (power > 2.0 * EXPLOSIVE || self.keeps_its_rate(time));
        Some(if is_exponential { Order::Exponential } else { Order::Power(power.round()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wayfuzz_core::pattern::part_of;

    #[test]
    fn a_heap_that_rises_in_a_straight_line_is_not_proven_however_steep() {
        let pattern = Pattern::new([&b""[..], b"a"].map(part_of));
        let proves = |megabytes: [u64; 3]| {
            let reading = |(rounds, megabytes): (usize, u64)| {
                let mut reading = Reading::of(&pattern, rounds, rounds);
                reading.add(Counter::Heap, 0, megabytes << 20);
                reading
            };
            Curve { readings: (1..).zip(megabytes).map(reading).collect(), end: End::Enough }
                .proves(Counter::Heap)
        };
        assert_eq!([[1, 220, 430], [50, 200, 450]].map(proves), [false, true]);
    }
}
