//! Measures costs outside a search, for the commands that look at one finding of growth again.

use super::domains::how_to_add;
use anyhow::{Error, Result, anyhow};
use wayfuzz_core::growth::{Growth, Resource};
use wayfuzz_core::roles::Counter;
use wayfuzz_domains::{MEM, PERF};
use wayfuzz_engine::Evaluation;
use wayfuzz_exec::{Batch, Executor, Launcher, Limits, RunOptions};
use wayfuzz_stages::growth::{CostRunner, MeasureRuns, resource_of};

/// An executor with the keys that count costs.
pub struct CostExecutor {
    launcher: Launcher,
    executor: Box<dyn Executor>,
    /// The user's limits.
    limits: Limits,
}

impl CostExecutor {
    /// Refuses a build that cannot measure the growth. The launcher's target must have been started once.
    pub fn new(launcher: &Launcher, growth: &Growth) -> Result<CostExecutor> {
        let resource = growth.resource;
        let keys = launcher.keys().lock();
        let counters =
            keys.maps.iter().filter_map(|map| map.counter).filter(|&counter| counter != Counter::Requested);
        let counts_it =
            counters.map(|counter| resource_of(counter, &keys)).any(|counted| counted == resource);
        drop(keys);
        match launcher.for_costs()? {
            Some(costs) if counts_it || growth.is_timed() => {
                Ok(CostExecutor { executor: costs.executor()?, launcher: costs, limits: launcher.limits() })
            }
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
        let mut evaluation = Evaluation::default();
        let outcome = evaluation.time_run(self.executor.as_mut(), batch, &options)?;
        evaluation.runs = outcome.ran;
        evaluation.reports = outcome.reports;
        evaluation.failures.extend(outcome.failure.map(|failure| (outcome.ran - 1, failure)));
        Ok(evaluation)
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn is_stopped(&self) -> bool {
        self.launcher.stop().is_set()
    }
}

/// The error for a build that lacks the domain which counts a resource.
pub fn cannot_count(launcher: &Launcher, resource: Resource) -> Error {
    if let Resource::Declared(name) = resource {
        return anyhow!(
            "this build has no map that counts {name:?}: rebuild the target with the domain or the annotation that has its DSF_COST"
        );
    }
    let domain = if resource == Resource::Memory { MEM } else { PERF };
    let rebuild = how_to_add("rebuild the target", &launcher.keys().lock(), &[domain]);
    anyhow!("growth in {} is measured by the domain {domain}: {rebuild}", resource.name())
}
