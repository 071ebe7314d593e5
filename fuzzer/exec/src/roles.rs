//! The roles of the built-in domains and their maps. A target's declarations carry only names, so this is the
//! one place where a name is given a meaning.

use wayfuzz_core::roles::{Counter, DomainRole, Roles};
use wayfuzz_domains::{ANNOTATIONS, COVERAGE, DEFAULT, FOR_ERRORS, MEM, NEAR, PERF, SLOW, VALID};
use wayfuzz_protocol::reducer::MapSpec;

pub const ROLES: Roles = Roles { of_domain, of_map };

fn of_domain(name: &str) -> DomainRole {
    match name {
        COVERAGE => DomainRole::Coverage,
        DEFAULT => DomainRole::Comparisons,
        ANNOTATIONS => DomainRole::Annotations,
        NEAR => DomainRole::Distance,
        VALID => DomainRole::Validity,
        _ if FOR_ERRORS.contains(&name) => DomainRole::Errors,
        _ => DomainRole::Goal,
    }
}

fn of_map(map: &MapSpec) -> Option<Counter> {
    Some(match (map.domain.as_str(), map.name.as_str()) {
        (PERF, "times_taken") => Counter::Edges,
        (PERF, "bytes_scanned") => Counter::Scanned,
        (PERF, "stack_bytes") => Counter::Stack,
        (SLOW, "cost") => Counter::WholeRun,
        (MEM, "peak_live") => Counter::Heap,
        (MEM, "total_requested") => Counter::Requested,
        _ => return None,
    })
}
