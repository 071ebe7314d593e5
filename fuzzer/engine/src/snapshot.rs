//! The figures of a search at one moment.

use std::time::Duration;
use wayfuzz_core::corpus::Corpus;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_core::schedule::Cost;
use wayfuzz_protocol::reducer::Reducer;

/// The figures of a search at one moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The time since the search began.
    pub elapsed: Duration,
    /// How many seeds and mutants have run.
    pub runs: u64,
    /// How many inputs the corpus has.
    pub waypoints: usize,
    /// How many keys of coverage have moved.
    pub edges: usize,
    #[doc(hidden)]
    pub invalid_runs: u64,
    /// How many inputs also ran in the sanitized builds.
    #[doc(hidden)]
    pub sanitized_runs: u64,
    /// How many of the runs failed, how many of those timed out, and the time that the latter were given.
    #[doc(hidden)]
    pub failed_runs: u64,
    #[doc(hidden)]
    pub hung_runs: u64,
    #[doc(hidden)]
    pub hung_time: Duration,
    /// How many runs a shortened timeout cut off, whose replays the search ended before.
    #[doc(hidden)]
    pub unreplayed_runs: u64,
    /// How many seeds have run, how many of those crashed or timed out, and how many more could not be read.
    #[doc(hidden)]
    pub seeds: u64,
    #[doc(hidden)]
    pub failed_seeds: u64,
    #[doc(hidden)]
    pub unread_seeds: u64,
    /// How many processes have taken the place of an earlier one, and the time that they took to start.
    #[doc(hidden)]
    pub restarts: u64,
    #[doc(hidden)]
    pub restart_time: Duration,
    #[doc(hidden)]
    pub waypoint_bytes: usize,
    /// How many inputs have been offered to the corpus.
    #[doc(hidden)]
    pub admitted: u64,
    /// When the last waypoint was found, in seconds into the campaign.
    #[doc(hidden)]
    pub last_waypoint_s: u64,
    /// The most that a process of the target has had in memory.
    #[doc(hidden)]
    pub resident_mb: u64,
    /// How many processes failed as they exited at the end.
    #[doc(hidden)]
    pub failed_exits: u64,
    /// How many runs were traced for their data flow, and how many of those had no value that derives from the input.
    #[doc(hidden)]
    pub traces: u64,
    #[doc(hidden)]
    pub empty_traces: u64,
    /// How many inputs of the stages that trace were the first to take an edge.
    #[doc(hidden)]
    pub solved_inputs: u64,
    /// The domains that are on, in the order in which they were declared.
    #[doc(hidden)]
    pub domains: Vec<DomainSnapshot>,
}

/// The figures of one domain.
#[derive(Clone, Debug)]
pub struct DomainSnapshot {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub role: DomainRole,
    /// How many inputs hold one of its records.
    pub holders: usize,
    /// How many inputs have been kept for moving one of its keys.
    pub moves: u64,
    /// How many more moved one while it had overspent.
    pub passed_over: u64,
    /// The time that it has been charged.
    pub spent: Cost,
    /// Its maps.
    pub maps: Vec<MapSnapshot>,
}

/// The figures of one map.
#[derive(Clone, Debug)]
pub struct MapSnapshot {
    /// Its name.
    pub name: String,
    /// Its reducer.
    pub reducer: Reducer,
    /// How many keys it has.
    pub keys: usize,
    /// How many of them have moved.
    pub moved: usize,
    /// The most extreme value that has moved one.
    pub best: Option<u64>,
}

impl Snapshot {
    /// The most extreme value that has moved a key of a domain's map, such as the greatest under `Reducer::Max`.
    pub fn best(&self, domain: &str, map: &str) -> Option<u64> {
        let domain = self.domains.iter().find(|known| known.name == domain)?;
        domain.maps.iter().find(|known| known.name == map)?.best
    }

    /// The figures that the corpus and the keys have. The rest are zero.
    pub(crate) fn of(corpus: &Corpus, keys: &Keys) -> Snapshot {
        let enabled = (0..keys.domains.len()).filter(|&index| keys.domains[index].enabled);
        Snapshot {
            waypoints: corpus.inputs().len(),
            waypoint_bytes: corpus.inputs().map(|input| input.len()).sum(),
            admitted: corpus.admitted(),
            edges: keys.maps.iter().filter(|map| map.role == DomainRole::Coverage).map(|map| map.moved).sum(),
            domains: enabled.map(|index| DomainSnapshot::of(index, corpus, keys)).collect(),
            ..Snapshot::default()
        }
    }
}

impl DomainSnapshot {
    fn of(domain: usize, corpus: &Corpus, keys: &Keys) -> DomainSnapshot {
        let lane = corpus.lanes().get(domain);
        let maps = keys.maps.iter().filter(|map| map.domain == domain).map(|map| MapSnapshot {
            name: map.spec.name.clone(),
            reducer: map.spec.reducer,
            keys: map.keys,
            moved: map.moved,
            best: map.best,
        });
        DomainSnapshot {
            name: keys.domains[domain].name.clone(),
            role: keys.domains[domain].role,
            holders: lane.map_or(0, |lane| lane.holders),
            moves: lane.map_or(0, |lane| lane.waypoints),
            passed_over: lane.map_or(0, |lane| lane.passed_over),
            spent: lane.map_or(0.0, |lane| lane.spent),
            maps: maps.collect(),
        }
    }
}
