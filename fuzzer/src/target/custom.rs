//! Has a harness's own mutator make inputs.

use super::Executor;
use super::process::Event;
use anyhow::{Result, bail};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wayfuzz_protocol::channel::MAX_INPUT;
use wayfuzz_protocol::message::{MutateRequest, ToRunner};

const LONGEST_SILENCE: Duration = Duration::from_secs(60);

impl Executor<'_> {
    /// `mutate` answers each call of `LLVMFuzzerMutate`, which gives it some bytes and their room.
    pub fn fill(
        &mut self,
        order: MutateRequest,
        mut mutate: impl FnMut(&[u8], usize) -> Vec<u8>,
    ) -> Result<Vec<Vec<u8>>> {
        self.prepare(false)?;
        let Some(process) = &mut self.process else { return Ok(Vec::new()) };
        process.send(&ToRunner::Mutate(order.clone()));
        let mut heard = Instant::now();
        let fault = loop {
            match process.next_event(self.keys)? {
                Event::Mutate { bytes, room } => {
                    process.send(&ToRunner::Mutated(mutate(&bytes, room.clamp(1, MAX_INPUT))));
                    heard = Instant::now();
                }
                Event::Mutants(mut mutants) => {
                    mutants.truncate((order.crossovers + order.mutations) as usize);
                    mutants.retain(|mutant| mutant.len() <= order.room as usize);
                    return Ok(mutants);
                }
                Event::Silence if self.stop.load(Relaxed) => {
                    self.process = None;
                    return Ok(Vec::new());
                }
                Event::Silence if heard.elapsed() < LONGEST_SILENCE => {}
                Event::Silence => break format!("has not returned in {LONGEST_SILENCE:?}"),
                _ => break format!("died ({})", process.end()),
            }
        };
        bail!(
            "the harness's custom mutator or crossover {fault}: mend it, and run again. It was given b\"{}\"",
            order.parent.escape_ascii()
        )
    }
}
