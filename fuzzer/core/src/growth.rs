//! How the cost of a pattern grows with its size: what a `superlinear` finding says.

use crate::location::Location;
use crate::pattern::Pattern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

/// A longer pattern is worth keeping if it costs more than this many times what the shortest does.
const LEAST_COSTLIER_FACTOR: f64 = 1.5;

/// What a run uses up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// Processor time, counted in edges and in the bytes that libc scans.
    Time,
    /// Bytes on the heap.
    Memory,
    /// Bytes on the stack.
    Stack,
    /// Whatever a map with `DSF_COST` counts, by the name that it has there.
    Declared(&'static str),
}

impl Resource {
    /// The resource with a name.
    pub fn named(name: &str) -> Resource {
        // A target declares few names, and keeping each for good lets a resource be copied as the others are.
        static DECLARED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let built_in = [Resource::Time, Resource::Memory, Resource::Stack];
        built_in.into_iter().find(|resource| resource.name() == name).unwrap_or_else(|| {
            let mut names = DECLARED.lock().unwrap();
            let name = names.get(name).copied().unwrap_or_else(|| String::leak(name.to_owned()));
            names.insert(name);
            Resource::Declared(name)
        })
    }

    /// The word for it in messages and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Resource::Time => "time",
            Resource::Memory => "memory",
            Resource::Stack => "stack",
            Resource::Declared(name) => name,
        }
    }
}

impl Serialize for Resource {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Resource, D::Error> {
        String::deserialize(deserializer).map(|name| Resource::named(&name))
    }
}

/// An order of growth.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Each round of the pattern multiplies the cost.
    Exponential,
    /// The cost is this power of the input's size.
    #[serde(untagged)]
    Power(f64),
}

impl Order {
    /// The power, which is infinite for an exponential, so that any two orders can be compared.
    pub fn power(self) -> f64 {
        if let Order::Power(power) = self { power } else { f64::INFINITY }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Order::Exponential => f.write_str("exponential"),
            Order::Power(1.0) => f.write_str("O(n)"),
            Order::Power(2.0) => f.write_str("O(n²)"),
            Order::Power(3.0) => f.write_str("O(n³)"),
            Order::Power(power) => write!(f, "O(n^{power})"),
        }
    }
}

/// The proof that a pattern's cost grows faster than its size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    /// What grows.
    pub resource: Resource,
    /// How fast it grows.
    pub order: Order,
    /// The family of inputs that makes it grow.
    pub pattern: Pattern,
    /// The runs that show it, the smallest first.
    pub measured: Vec<Measurement>,
    /// A longer pattern with the same growth, if one is known that costs much more at the same size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub costliest: Option<Box<Costliest>>,
    /// What the measurements count.
    #[serde(default)]
    pub proven_by: Evidence,
}

/// What a proof of growth rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The counts of a map, which are the same on any machine.
    #[default]
    Counts,
    /// Nanoseconds of processor time, since no map counts the work.
    ProcessorTime,
}

/// A pattern whose cost is linear, but so high that an input of at most 1 MiB passes the memory limit or the timeout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Amplification {
    /// What it runs out of.
    pub amplifies: Resource,
    /// The family of inputs.
    pub pattern: Pattern,
    /// The bytes of heap, or the nanoseconds, that each byte of the input adds.
    pub cost_per_byte: u64,
}

/// A cost that outgrows the input only until it meets a limit in the target's code. It is no finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LimitedGrowth {
    /// What grows.
    pub resource: Resource,
    /// Where it grows.
    pub location: Location,
    /// The line that is first run once the growth has ended, if there is one.
    pub limit: Option<Location>,
    /// The family of inputs.
    pub pattern: Pattern,
    /// The costliest run that was seen.
    pub worst: Measurement,
    /// Whether a longer input costs more still, in step with its size. Otherwise `worst` is the most that any does.
    pub is_linear_beyond: bool,
}

impl LimitedGrowth {
    /// Whether both are the growth of one resource in one place.
    pub fn is_like(&self, other: &LimitedGrowth) -> bool {
        (self.resource, &self.location) == (other.resource, &other.location)
    }

    /// Adds it to a list, in which each place has only its worst case.
    pub fn add_to(self, list: &mut Vec<LimitedGrowth>) {
        match list.iter_mut().find(|known| known.is_like(&self)) {
            Some(known) if known.worst.count < self.worst.count => *known = self,
            Some(_) => {}
            None => list.push(self),
        }
    }
}

/// A pattern that shrinking would have lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Costliest {
    /// The pattern.
    pub pattern: Pattern,
    /// How many times as much it costs as the finding's own pattern.
    pub factor: f64,
}

impl Growth {
    /// Whether it was proven by processor time.
    pub fn is_timed(&self) -> bool {
        self.proven_by == Evidence::ProcessorTime
    }

    /// Keeps a pattern as the costliest, if it costs enough more than the finding's own, and than the one so far.
    pub fn keep_if_costliest(&mut self, pattern: &Pattern, factor: f64) {
        let is_costliest =
            factor > self.costliest.as_ref().map_or(LEAST_COSTLIER_FACTOR, |known| known.factor);
        if is_costliest && factor.is_finite() && *pattern != self.pattern {
            self.costliest = Some(Box::new(Costliest { pattern: pattern.clone(), factor }));
        }
    }

    /// Keeps the costliest pattern of a proof that this one replaces, unless this one is of a higher order.
    pub fn inherit_from(&mut self, replaced: &Growth) {
        let Some((theirs, ours)) = replaced.measured.last().zip(self.measured.last()) else { return };
        if replaced.order.power().round() == self.order.power().round() {
            let factor = theirs.times_as_costly_as(ours, self.order);
            self.keep_if_costliest(&replaced.pattern, factor);
            if let Some(theirs) = &replaced.costliest {
                self.keep_if_costliest(&theirs.pattern, factor * theirs.factor);
            }
        }
    }
}

impl Measurement {
    /// How many times the other's cost this run's pattern would have at the other's size.
    pub fn times_as_costly_as(&self, other: &Measurement, order: Order) -> f64 {
        let scale = other.bytes as f64 / self.bytes as f64;
        let count = match order {
            Order::Exponential => (self.count as f64).powf(scale),
            Order::Power(power) => self.count as f64 * scale.powf(power),
        };
        count / other.count as f64
    }
}

/// One run of a proof.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measurement {
    /// The size of the input.
    pub bytes: usize,
    /// Times taken or bytes scanned at the costliest site, bytes of heap or stack, a declared cost, or nanoseconds.
    pub count: u64,
    /// How long the run took.
    pub seconds: f64,
}
