//! The inputs from which more mutants are made.

use std::sync::Arc;

/// The most parents of each sort, and the most bytes in those.
const MOST_PARENTS: usize = 256;
const MOST_BYTES: usize = 128 << 20;

/// Failing and passing inputs, in the order in which they were found.
pub struct Parents {
    /// The first is the finding's input.
    pub failing: Vec<Arc<[u8]>>,
    pub passing: Vec<Arc<[u8]>>,
}

impl Parents {
    /// Starts with the finding's input.
    pub fn of(input: &[u8]) -> Parents {
        Parents { failing: vec![input.into()], passing: Vec::new() }
    }

    /// Adds an input, if there is room.
    pub fn add(&mut self, input: &[u8], fails: bool) {
        let parents = if fails { &mut self.failing } else { &mut self.passing };
        let bytes: usize = parents.iter().map(|parent| parent.len()).sum();
        if parents.len() < MOST_PARENTS && bytes + input.len() <= MOST_BYTES {
            parents.push(input.into());
        }
    }
}
