//! The findings that the user knows of, and lets stay.

/// The ids of the findings that may stay. Each may be only the start of an id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accepted {
    /// Ids of today's format.
    pub ids: Vec<String>,
    /// Ids that may be of format 1. Each accepts all failures that format 1 would have given it.
    pub legacy_ids: Vec<String>,
}

impl Accepted {
    /// Whether the finding with these two ids may stay.
    pub fn has(&self, id: &str, legacy_id: &str) -> bool {
        self.has_id(id) || self.legacy_ids.iter().any(|start| legacy_id.starts_with(start))
    }

    /// Whether a finding is listed by its id of today's format.
    pub fn has_id(&self, id: &str) -> bool {
        self.ids.iter().any(|start| id.starts_with(start))
    }
}
