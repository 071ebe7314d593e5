//! Spends less time on each run that hangs, in a target where many do.
//!
//! Runs are then cut short. One that is in a loop that is known to hang is dropped, and any other is run again in full.

use super::worker::Worker;
use crate::findings::Kind;
use crate::target::Failure;
use anyhow::Result;
use std::time::Duration;
use wayfuzz_protocol::message::Detail;

const HANGS_BORNE: u32 = 3;
const SHORTEST_WAIT: Duration = Duration::from_millis(20);

impl Worker<'_> {
    pub(super) fn triage(&mut self, failure: &Failure, input: &[u8]) -> Result<()> {
        let (search, full) = (self.search, self.search.options.limits.timeout);
        let mut wait = std::mem::replace(&mut self.executor.limits.timeout, full);
        let is_hang = Kind::of(failure) == Kind::Hang;
        if !is_hang || wait == full {
            search.triage(failure, input, &self.executor)?;
            // A seed deserves its whole time, since it gets no second chance.
            self.hangs += u32::from(is_hang && search.loaded.get().is_some());
            if is_hang && self.hangs == HANGS_BORNE {
                wait = SHORTEST_WAIT.min(full);
            }
        } else if !self.is_known(failure, input)? {
            match self.executor.run_one(input, Detail::Operands)?.failure {
                Some(failure) => search.triage(&failure, input, &self.executor)?,
                None => wait = wait.saturating_mul(2).min(full),
            }
        }
        self.executor.limits.timeout = wait;
        Ok(())
    }

    fn is_known(&self, hang: &Failure, input: &[u8]) -> Result<bool> {
        let id = self.search.places.lock().unwrap().of(hang, input, &self.executor)?.id(Kind::Hang.name());
        Ok(self
            .search
            .findings
            .lock()
            .unwrap()
            .list
            .iter()
            .any(|finding| finding.id == id && finding.reproducible))
    }
}
