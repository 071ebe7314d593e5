//! The stage that runs what has come from outside the search.

use crate::inbox::{Inbox, Parcel};
use anyhow::Result;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wayfuzz_engine::{Context, EvaluateOptions, Purpose, Stage};
use wayfuzz_exec::{Batch, RunOptions};

/// How long a worker that is held waits before it looks for a parcel again.
const WAIT: Duration = Duration::from_millis(1);

/// Runs the inputs and the failures of each parcel, and passes its patterns on to the growth stage.
pub struct Import {
    inbox: Arc<Inbox>,
}

impl Import {
    pub fn new(inbox: Arc<Inbox>) -> Import {
        Import { inbox }
    }
}

impl Stage for Import {
    fn is_urgent(&self, _: &Context) -> bool {
        self.inbox.is_holding_workers()
            || (self.inbox.pending() > 0 && !self.inbox.parcels.lock().unwrap().is_empty())
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        let parcel = self.inbox.parcels.lock().unwrap().pop_front();
        let Some(Parcel { inputs, failures, patterns }) = parcel else {
            std::thread::sleep(WAIT);
            return Ok(());
        };
        let began = Instant::now();
        for sequence in failures {
            let mut batch = Batch::default();
            sequence.iter().for_each(|input| batch.push(input));
            context.evaluate(&mut batch, EvaluateOptions::new(Purpose::Sequence, RunOptions::default()))?;
        }
        self.inbox.count(run_inputs(inputs, context)?, began.elapsed());
        if patterns.is_empty() {
            self.inbox.finish_parcel(context.is_stopped());
        } else {
            self.inbox.patterns.lock().unwrap().push_back(patterns);
        }
        Ok(())
    }
}

/// Returns how many of the inputs moved a key.
fn run_inputs(mut inputs: Vec<Vec<u8>>, context: &mut Context) -> Result<usize> {
    inputs.iter_mut().for_each(|input| input.truncate(context.max_len()));
    // A longer input is then kept only for what the shorter ones lack.
    inputs.sort_by_key(Vec::len);
    let mut batch = Batch::default();
    let mut done = 0;
    let mut kept = 0;
    while done < inputs.len() && !context.is_stopped() {
        batch.refill(inputs[done..].iter().map(Vec::as_slice));
        let evaluation =
            context.evaluate(&mut batch, EvaluateOptions::new(Purpose::Import, RunOptions::default()))?;
        done += evaluation.runs;
        kept += evaluation.gains.len();
    }
    Ok(kept)
}
