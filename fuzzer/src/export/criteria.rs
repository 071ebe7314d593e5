//! What a regression test takes for a failure. The tests in all languages share these numbers.

use super::plain::PlainRun;
use super::subject::{MOST_INPUT_BYTES, Subject};
use wayfuzz_core::growth::{Growth, Order, Resource};
use wayfuzz_engine::Kind;
use wayfuzz_exec::Target;

/// The least time that a run is given, unless the finding is a hang.
const LONGEST_SECONDS: f64 = 10.0;
/// The instrumented build that hung may be this many times slower than a plain one.
const INSTRUMENTED_SLOWDOWN: f64 = 10.0;
const PYTHON_SLOWDOWN: f64 = 5.0;
/// A hang counts as fixed once it takes this part of the time that it was measured to take on a plain build.
const FIXED_HANG_SHARE: f64 = 0.25;
/// No run is called slow below this, which a busy machine may add to any.
const LEAST_SLOW_SECONDS: f64 = 0.03;
/// The memory that a run is given, unless the finding is an oom or the campaign's limit is higher.
const MOST_BYTES: u64 = 4 << 30;
/// A test compares each input with one that has this many times fewer rounds.
const ROUNDS_STEP: usize = 8;
/// A test goes up to this many times the size that proved the growth, or the second for an exponential.
const LAST_SIZE_FACTOR: usize = 16;
const LAST_EXPONENTIAL_FACTOR: usize = 8;
/// Costs below these are noise.
const LEAST_TELLING_SECONDS: f64 = 0.005;
const LEAST_TELLING_BYTES: f64 = 4e6;
/// The highest power at which a cost that was exponential may grow.
const POWER_BELOW_EXPONENTIAL: f64 = 4.0;

pub struct Criteria {
    /// A run that takes longer is stopped, and fails.
    pub longest_seconds: f64,
    /// A run that keeps taking longer fails.
    pub slow_seconds: f64,
    pub most_bytes: u64,
    pub checks_leaks: bool,
    /// Whether the finding is about memory, so that the test has to count it.
    pub measures_memory: bool,
    pub sweep: Option<Sweep>,
}

/// The inputs of a pattern that a test runs, and how fast their cost may grow.
pub struct Sweep {
    pub first_rounds: usize,
    pub last_rounds: usize,
    /// Four times the power of the size. It is zero if the run only has to survive.
    pub allowed_quarter_powers: u32,
    pub least_telling_cost: f64,
}

impl Criteria {
    /// `plain` are the runs on a plain build, of which the first is that of the finding's input.
    pub fn of(subject: &Subject, plain: &[PlainRun]) -> Criteria {
        let finding = &subject.finding;
        let timeout = subject.settings.timeout_ms as f64 / 1e3;
        let limit = subject.settings.memory_limit_mb.saturating_mul(1 << 20);
        let mut criteria = Criteria {
            longest_seconds: LONGEST_SECONDS.max(timeout),
            slow_seconds: LONGEST_SECONDS.max(timeout),
            most_bytes: MOST_BYTES.max(limit),
            checks_leaks: finding.kind == Kind::Leak,
            measures_memory: finding.to_finding().plain_kind() == Kind::Oom,
            sweep: finding.growth.as_ref().map(|growth| Sweep::of(growth, subject)),
        };
        if finding.kind == Kind::Hang {
            let slowdown = match &subject.target {
                Target { binary: Some(_), .. } => 1.0 / FIXED_HANG_SHARE,
                Target { is_python: true, .. } => PYTHON_SLOWDOWN,
                _ => INSTRUMENTED_SLOWDOWN,
            };
            let measured = plain.first().map(|run| (FIXED_HANG_SHARE * run.seconds).min(timeout));
            criteria.slow_seconds = measured.unwrap_or(timeout / slowdown).max(LEAST_SLOW_SECONDS);
            criteria.longest_seconds = timeout.max(1.0);
        }
        if let Some(bytes) = finding.bytes {
            // The campaign's limit may have been raised since, and a sum is counted a little differently here.
            criteria.most_bytes = if limit == 0 || bytes <= limit { bytes / 2 } else { limit };
        }
        criteria
    }
}

impl Sweep {
    fn of(growth: &Growth, subject: &Subject) -> Sweep {
        let rounds_in = |bytes: usize| growth.pattern.rounds_in(bytes.min(MOST_INPUT_BYTES));
        let proven = subject.finding.input_bytes;
        let least_telling_cost =
            if growth.resource == Resource::Memory { LEAST_TELLING_BYTES } else { LEAST_TELLING_SECONDS };
        if growth.resource == Resource::Stack {
            let rounds = rounds_in(subject.suggested_bytes());
            return Sweep {
                first_rounds: rounds,
                last_rounds: rounds,
                allowed_quarter_powers: 0,
                least_telling_cost,
            };
        }
        let (factor, allowed_power) = match growth.order {
            Order::Exponential => (LAST_EXPONENTIAL_FACTOR, POWER_BELOW_EXPONENTIAL),
            // Halfway to the next lower order, and to linear for an order below two.
            Order::Power(power) => (LAST_SIZE_FACTOR, (power - 0.5).max((1.0 + power) / 2.0)),
        };
        let first_rounds = (rounds_in(proven) / 2).max(ROUNDS_STEP);
        Sweep {
            first_rounds,
            last_rounds: rounds_in(factor * proven).max(first_rounds),
            allowed_quarter_powers: (4.0 * allowed_power).round() as u32,
            least_telling_cost,
        }
    }
}
