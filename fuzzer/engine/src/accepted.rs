//! The findings that the user knows of, and lets stay.

/// The ids of the findings that may stay. Each may be only the start of an id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accepted(pub Vec<String>);

impl Accepted {
    /// Whether the finding with an id may stay.
    pub fn has(&self, id: &str) -> bool {
        self.0.iter().any(|start| id.starts_with(start))
    }
}
