//! Judges the readings of one pattern: whether a cost outgrows the input, and by what order.

use super::Order;
use super::ladder::EXPLOSIVE;
use super::meter::{Counter, Reading};
use crate::target::Failure;
use wayfuzz_protocol::channel::cause;

/// The least power of the size that counts. n log n stays under it at every size that we run.
const SUPERLINEAR: f64 = 1.35;
/// From this size on, a bomb has to be the run's main cost.
const DOMINANT_FROM: usize = 3500;

pub enum End {
    /// The cost reached what the effort asked for.
    Enough,
    /// It did not, up to the largest size.
    Largest,
    Failed {
        failure: Failure,
        rounds: usize,
    },
}

pub struct Curve {
    pub readings: Vec<Reading>,
    pub end: End,
}

/// The power of the size by which a count grew between two readings.
pub fn slope(low: &Reading, high: &Reading, count: impl Fn(&Reading) -> u64) -> f64 {
    (count(high).max(1) as f64 / count(low).max(1) as f64).ln()
        / (high.grown as f64 / low.grown.max(1) as f64).ln()
}

fn least_cost(counter: Counter) -> u64 {
    if counter == Counter::Edges { 1 << 19 } else { 1 << 23 }
}

impl Curve {
    pub fn new(readings: Vec<Reading>, end: End) -> Curve {
        Curve { readings, end }
    }

    /// Two steps, since an edge that first runs when a buffer fills makes one steep step of its own.
    pub fn grows(&self, counter: Counter, key: u32) -> bool {
        let [.., low, middle, high] = &self.readings[..] else { return false };
        let count = |at: &Reading| at.count(counter, key);
        let least = match counter {
            Counter::Edges if self.is_explosive(counter) => high.level(counter) / 64,
            Counter::Edges => 64,
            _ => 2048,
        };
        count(high) >= least
            && count(low) > 0
            && slope(low, middle, count).min(slope(middle, high, count)) >= SUPERLINEAR
    }

    pub fn is_explosive(&self, counter: Counter) -> bool {
        matches!(&self.readings[..], [.., low, high] if slope(low, high, |at| at.level(counter)) > EXPLOSIVE)
    }

    /// Whether each round takes more stack.
    pub fn deepens(&self) -> bool {
        let [.., low, middle, high] = &self.readings[..] else { return self.overflows() };
        let [low, middle, top] = [low, middle, high].map(|at| at.level(Counter::Stack));
        let (first, second) = (middle.saturating_sub(low), top.saturating_sub(middle));
        first > 0 && 2 * second >= 3 * first && second >= 4 * high.rounds as u64 || self.overflows()
    }

    pub fn overflows(&self) -> bool {
        matches!(self.end, End::Failed { failure: Failure::Crash { cause: cause::STACK_OVERFLOW, .. }, .. })
    }

    /// The order of the costliest key that outgrows the input.
    pub fn order(&self, counter: Counter) -> Option<Order> {
        let top = self.readings.last()?;
        let growing = top.counts(counter).filter(|&(key, _)| self.grows(counter, key));
        let (key, _) = growing.max_by_key(|&(key, count)| (count, key))?;
        let count = |at: &Reading| at.count(counter, key);
        if self.is_explosive(counter) && self.keeps_its_rate(count) {
            return Some(Order::Exponential);
        }
        let power = slope(&self.readings[self.readings.len() - 3], top, count);
        // Counters' digits and smaller terms blur the power a little.
        let steps = if ((2.0 * power).round() / 2.0 - power).abs() < 0.17 { 2.0 } else { 10.0 };
        Some(Order::Power((power * steps).round() / steps))
    }

    /// A round multiplies an exponential cost by as much late as early. For any power the factor falls.
    fn keeps_its_rate(&self, count: impl Fn(&Reading) -> u64) -> bool {
        let Some(top) = self.readings.last() else { return false };
        let before =
            |rounds: usize| self.readings.iter().rev().find(|at| at.rounds <= rounds && count(at) > 0);
        let Some(middle) = before(top.rounds * 3 / 4) else { return false };
        let Some(low) = before((top.rounds * 5 / 9).min(middle.rounds - 1)) else { return false };
        let rate = |low: &Reading, high: &Reading| {
            (count(high) as f64 / count(low) as f64).ln() / (high.rounds - low.rounds) as f64
        };
        let of_a_power = |low: &Reading, high: &Reading| {
            (high.rounds as f64 / low.rounds as f64).ln() / (high.rounds - low.rounds) as f64
        };
        let (seen, falling) =
            (rate(middle, top) / rate(low, middle), of_a_power(middle, top) / of_a_power(low, middle));
        seen > (2.0 + falling) / 3.0
    }

    /// Whether the whole run's figure outgrows the input up to a real cost, with no sign of a limit.
    pub fn proves(&self, counter: Counter) -> bool {
        let level = |at: &Reading| at.level(counter);
        let reached_a_cost = match &self.end {
            // It may have been another cost that was enough.
            End::Enough => self.readings.last().is_some_and(|top| level(top) >= least_cost(counter)),
            End::Failed { failure, .. } => counter == Counter::Heap && matches!(failure, Failure::Oom { .. }),
            End::Largest => false,
        };
        let steps = self.readings.windows(2).rev().enumerate();
        let mut checked = steps.take_while(|(back, pair)| *back < 2 || pair[0].grown >= DOMINANT_FROM);
        reached_a_cost
            && self.readings.len() >= 3
            && checked.all(|(_, pair)| slope(&pair[0], &pair[1], level) >= SUPERLINEAR)
    }
}
