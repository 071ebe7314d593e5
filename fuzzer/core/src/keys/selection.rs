//! The user's choice among the domains that a target was built with.

use crate::patch::Patch;
use crate::roles::DomainRole;

/// Which of a target's domains are on. By default they all are.
#[derive(Clone, Default)]
pub struct Selection {
    /// If set, the names of the only domains that are on, beside coverage and annotations.
    pub only: Option<Vec<String>>,
    /// Turns coverage off.
    pub no_coverage: bool,
    /// Turns the target's own annotations off.
    pub no_annotations: bool,
    /// The patch for the domains that ask which sites have changed.
    pub patch: Option<Patch>,
}

impl Selection {
    pub(super) fn includes(&self, domain: &str, role: DomainRole) -> bool {
        match role {
            DomainRole::Coverage => !self.no_coverage,
            DomainRole::Annotations => !self.no_annotations,
            _ => self.only.as_ref().is_none_or(|only| only.iter().any(|name| name == domain)),
        }
    }
}
