//! Remembers which finding each signature has turned out to be, so that a failure that comes again costs no replay.

use crate::describe::Signature;
use crate::finding::Finding;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A signature that replays do not confirm is replayed this many times, and then each time that its count doubles.
const EAGER_REPLAYS: u64 = 8;

#[derive(Default)]
pub struct Signatures(FxHashMap<Signature, Seen>);

/// What is known of a signature.
#[derive(Clone)]
pub struct Seen {
    /// The finding that it is, without inputs.
    pub finding: Arc<Finding>,
    /// Whether that is certain. Otherwise what the target prints may show another error.
    pub is_certain: bool,
    count: u64,
}

impl Seen {
    pub fn is_due_for_a_replay(&self) -> bool {
        self.count <= EAGER_REPLAYS || self.count.is_power_of_two()
    }
}

impl Signatures {
    /// What is known of a signature. If it is new, `describe` gives its finding, and whether that is certain.
    pub fn get(&mut self, signature: &Signature, describe: impl FnOnce() -> (Finding, bool)) -> &mut Seen {
        self.0.entry(signature.clone()).or_insert_with(|| {
            let (finding, is_certain) = describe();
            Seen { finding: Arc::new(finding), is_certain, count: 0 }
        })
    }

    /// Does the same, and counts a failure that has it.
    pub fn count(&mut self, signature: &Signature, describe: impl FnOnce() -> (Finding, bool)) -> Seen {
        let seen = self.get(signature, describe);
        seen.count += 1;
        seen.clone()
    }

    /// Notes the finding that a replay with this signature has shown.
    pub fn confirm(&mut self, signature: &Signature, finding: &Finding) {
        if let Some(seen) = self.0.get_mut(signature) {
            seen.finding = Arc::new(Finding { inputs: Arc::default(), ..finding.clone() });
            seen.is_certain = true;
        }
    }
}
