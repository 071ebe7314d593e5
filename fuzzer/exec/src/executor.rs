//! The seam between the engine and whatever runs inputs.

use crate::batch::Batch;
use crate::failure::Failure;
use crate::history::History;
use crate::options::RunOptions;
use crate::outcome::Outcome;
use anyhow::Result;
use wayfuzz_protocol::message::{Detail, MutateRequest, TargetInfo};

/// Answers a custom mutator's call of `LLVMFuzzerMutate`: it is given some bytes and their room, and returns a mutant.
pub type MutateBytes<'a> = &'a mut dyn FnMut(&[u8], usize) -> Vec<u8>;

/// Runs batches of inputs, and reports the keys that they moved.
///
/// Each worker has an executor of its own. More are made to replay a failure before it is believed, so a new
/// executor should start from a clean state, and has to work while others are alive.
pub trait Executor {
    /// Runs the inputs in order, and stops after the first that fails. An error ends the whole search, so it is
    /// for a target that cannot be run at all, and not for a failure of one input.
    fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome>;

    /// Discards whatever state earlier runs have left in the target. It is called after each failure, and when an
    /// input no longer does what it did. The default does nothing.
    fn restart(&mut self) -> Result<()> {
        Ok(())
    }

    /// Gets the target ready, so that starting it is no part of the next run's time.
    #[doc(hidden)]
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts the target, and explains why if it cannot be fuzzed.
    #[doc(hidden)]
    fn check(&mut self) -> Result<()> {
        self.start()
    }

    /// What the target said of itself when it last started.
    #[doc(hidden)]
    fn info(&self) -> TargetInfo {
        TargetInfo::default()
    }

    /// Whether it can run a batch of deltas. Otherwise it is given the whole inputs.
    #[doc(hidden)]
    fn takes_deltas(&self) -> bool {
        false
    }

    /// Bounds of the processor time that the target has used since it was started, if that is known.
    #[doc(hidden)]
    fn processor_time(&mut self) -> Option<std::ops::Range<std::time::Duration>> {
        None
    }

    /// Has the harness's own mutator and crossover make some mutants.
    #[doc(hidden)]
    fn custom_mutants(&mut self, _request: MutateRequest, _mutate: MutateBytes) -> Result<Vec<Vec<u8>>> {
        Ok(Vec::new())
    }

    /// What the target has printed to standard error, if the executor was launched to capture that.
    #[doc(hidden)]
    fn captured_output(&self) -> String {
        String::new()
    }

    /// The inputs that the target ran before its last crash, if the executor keeps them.
    #[doc(hidden)]
    fn history(&self) -> Option<&History> {
        None
    }

    /// Lets the target exit in its own way, so that it writes its output and its profile. Returns whether it succeeded.
    #[doc(hidden)]
    fn finish(&mut self) -> bool {
        true
    }
}

impl dyn Executor + '_ {
    /// Runs one input, and then a program's code after its `__AFL_LOOP`.
    #[doc(hidden)]
    pub fn run_one(&mut self, input: &[u8], detail: Detail) -> Result<Outcome> {
        self.run(&mut Batch::of(input), &RunOptions { ends_loop: true, ..RunOptions::reporting(detail) })
    }

    /// Restarts the target, and runs the inputs in order. Returns the index and the failure of the first input
    /// that makes the target exit, or else of the last input, if that fails.
    #[doc(hidden)]
    pub fn run_in_order(&mut self, inputs: &[impl AsRef<[u8]>]) -> Result<Option<(usize, Failure)>> {
        self.restart_and_run(inputs, true)
    }

    /// Does the same. Unless `ends_loop`, a program with `__AFL_LOOP` stays in its loop, to take more inputs.
    #[doc(hidden)]
    pub fn restart_and_run(
        &mut self,
        inputs: &[impl AsRef<[u8]>],
        ends_loop: bool,
    ) -> Result<Option<(usize, Failure)>> {
        self.restart()?;
        let mut batch = Batch::default();
        let mut done = 0;
        // Limits are judged by all that one input writes.
        let detail = if inputs.len() == 1 { Detail::Writes } else { Detail::Moves };
        while done < inputs.len() {
            batch.refill(inputs[done..].iter().map(AsRef::as_ref));
            let ends_loop = ends_loop && done + batch.len() == inputs.len();
            // A failure that is believed must be the program's own, and not the work of a probe.
            let options = RunOptions { ends_loop, skips_probes: true, ..RunOptions::reporting(detail) };
            let outcome = self.run(&mut batch, &options)?;
            done += outcome.ran;
            match outcome.failure {
                Some(failure) if done == inputs.len() || outcome.has_exited => {
                    return Ok(Some((done - 1, failure)));
                }
                // The executor has been told to stop.
                _ if outcome.ran == 0 => break,
                _ => {}
            }
        }
        Ok(None)
    }
}
