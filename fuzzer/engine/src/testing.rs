//! Lets a unit test act as a stage.

use crate::context::Context;
use crate::evaluation::{EvaluateOptions, Evaluation};
use crate::fuzzer::Fuzzer;
use crate::search::Search;
use crate::stage::Stage;
use anyhow::Result;
use std::sync::Arc;
use wayfuzz_exec::{Batch, Launcher};

/// A stage that does nothing, for a search that only runs its seeds or their copies.
pub struct Idle;

impl Stage for Idle {}

struct Script(Arc<dyn Fn(&mut Context) + Send + Sync>);

impl Stage for Script {
    fn is_urgent(&self, _: &Context) -> bool {
        true
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        (self.0)(context);
        context.search().stop();
        Ok(())
    }
}

/// Runs a search whose only turn is one call of `script`, after the empty input has run.
pub fn run_script(launcher: Launcher, script: impl Fn(&mut Context) + Send + Sync + 'static) -> Search {
    let script: Arc<dyn Fn(&mut Context) + Send + Sync> = Arc::new(script);
    Fuzzer::new(launcher).stage(move || Script(script.clone())).run(&mut []).expect("the search has no error")
}

/// Evaluates some inputs as one batch.
pub fn evaluate(context: &mut Context, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Evaluation {
    let mut batch = Batch::default();
    inputs.into_iter().for_each(|input| batch.push(input.as_ref()));
    context.evaluate(&mut batch, EvaluateOptions::default()).expect("the executor has no error")
}

/// The inputs in a search's corpus as text, the oldest first.
pub fn corpus_of(search: &Search) -> Vec<String> {
    search.corpus().iter().map(|input| input.escape_ascii().to_string()).collect()
}

/// The line of each of a search's findings.
pub fn finding_lines(search: &Search) -> Vec<u32> {
    search.findings().iter().map(|finding| finding.location.line).collect()
}
