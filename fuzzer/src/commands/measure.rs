//! Measures costs outside a search, for the commands that look at one finding of growth again.

use super::domains::rebuild_line;
use anyhow::{Error, Result, anyhow};
use std::time::Instant;
use wayfuzz_core::growth::Resource;
use wayfuzz_core::roles::Counter;
use wayfuzz_domains::{MEM, PERF};
use wayfuzz_engine::Evaluation;
use wayfuzz_exec::{Batch, Executor, Launcher, RunOptions};
use wayfuzz_stages::growth::{CostRunner, MeasureRuns};

/// An executor with the keys that count costs.
pub struct CostExecutor {
    launcher: Launcher,
    executor: Box<dyn Executor>,
}

impl CostExecutor {
    /// Refuses a build that cannot count the resource. The launcher's target must have been started once.
    pub fn new(launcher: &Launcher, resource: Resource) -> Result<CostExecutor> {
        let counters: &[Counter] = match resource {
            Resource::Time => &[Counter::Edges, Counter::WholeRun],
            Resource::Memory => &[Counter::Heap],
            Resource::Stack => &[Counter::Stack],
        };
        let counts_it = counters.iter().any(|&counter| launcher.keys().lock().counts(counter));
        match launcher.for_costs()? {
            Some(launcher) if counts_it => Ok(CostExecutor { executor: launcher.executor()?, launcher }),
            _ => Err(cannot_count(launcher, resource)),
        }
    }

    pub fn runner(&mut self) -> Result<CostRunner<'_>> {
        let keys = self.launcher.keys().clone();
        CostRunner::new(self, keys)
    }
}

/// Proofs run one input at a time, so one call of the executor is the whole batch.
impl MeasureRuns for CostExecutor {
    fn measure(&mut self, batch: &mut Batch, options: RunOptions, restarts: bool) -> Result<Evaluation> {
        if restarts {
            self.executor.restart()?;
        }
        self.executor.start()?;
        let began = Instant::now();
        let outcome = self.executor.run(batch, &options)?;
        let mut evaluation = Evaluation::default();
        evaluation.measured_time = began.elapsed();
        evaluation.runs = outcome.ran;
        evaluation.reports = outcome.reports;
        evaluation.failures.extend(outcome.failure.map(|failure| (outcome.ran - 1, failure)));
        Ok(evaluation)
    }

    fn is_stopped(&self) -> bool {
        self.launcher.stop().is_set()
    }
}

/// The error for a build that lacks the domain which counts a resource.
pub fn cannot_count(launcher: &Launcher, resource: Resource) -> Error {
    let domain = if resource == Resource::Memory { MEM } else { PERF };
    let rebuild = rebuild_line(&launcher.keys().lock(), &[domain]);
    anyhow!(
        "growth in {} is measured by the domain {domain}: rebuild the target with {rebuild}",
        resource.name()
    )
}
