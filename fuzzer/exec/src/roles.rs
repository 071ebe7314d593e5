//! The roles of the built-in domains. A target's declarations carry only a domain's name, so this is the one place
//! where that is given a meaning.

use crate::costs::of_map;
use wayfuzz_core::roles::{DomainRole, Roles};
use wayfuzz_domains::{ANNOTATIONS, COVERAGE, DEFAULT, FOR_ERRORS, NEAR, SOLVE, VALID};

pub const ROLES: Roles = Roles { of_domain, of_map };

fn of_domain(name: &str) -> DomainRole {
    match name {
        COVERAGE => DomainRole::Coverage,
        DEFAULT | SOLVE => DomainRole::Comparisons,
        ANNOTATIONS => DomainRole::Annotations,
        NEAR => DomainRole::Distance,
        VALID => DomainRole::Validity,
        _ if FOR_ERRORS.contains(&name) => DomainRole::Errors,
        _ => DomainRole::Goal,
    }
}
