//! Finds out what a stored finding's input or pattern does on a build.

use super::measure::CostExecutor;
use crate::campaign::{Stored, StoredFinding};
use anyhow::Result;
use std::sync::Mutex;
use wayfuzz_core::growth::LimitedGrowth;
use wayfuzz_engine::{Finding, Kind, Places};
use wayfuzz_exec::{Failure, Launcher};
use wayfuzz_stages::growth::{Verdict, prove_again};

/// What a finding's input or pattern does.
pub enum Now {
    Passes,
    /// It shows this finding, which may be another than the stored one.
    Shows(Box<Finding>),
    /// Its cost grows only until a limit in the target's code.
    MeetsALimit(Box<LimitedGrowth>),
    /// The finding's function still grows, but a larger cost keeps that from being proven.
    GrowsBehindALargerCost,
}

pub struct Rerunner<'a> {
    launcher: &'a Launcher,
    places: Mutex<Places>,
}

impl Rerunner<'_> {
    pub fn new(launcher: &Launcher) -> Rerunner<'_> {
        Rerunner { launcher, places: Mutex::default() }
    }

    /// Runs a finding of a campaign again, in a new process.
    pub fn rerun(&self, finding: &StoredFinding, stored: &Stored) -> Result<Now> {
        let shown = match &finding.growth {
            None => self.places.lock().unwrap().replay(&stored.inputs_of(finding)?, self.launcher)?,
            Some(growth) => {
                let mut executor = CostExecutor::new(self.launcher, growth)?;
                let mut runner = executor.runner()?;
                match prove_again(&mut runner, growth, &finding.functions())? {
                    (Verdict::Proven(bomb), _) => Some(bomb.finding(&mut runner, &self.places)?),
                    (Verdict::Failed(failure, input), _) => Some(self.describe(&failure, input)?),
                    (Verdict::Limited(limited), _) => return Ok(Now::MeetsALimit(limited)),
                    (Verdict::Unproven, true) => return Ok(Now::GrowsBehindALargerCost),
                    (Verdict::Unproven, false) => None,
                }
            }
        };
        Ok(shown.map_or(Now::Passes, |finding| Now::Shows(finding.into())))
    }

    /// The finding that an input's failure is. A crash is replayed for what the target prints.
    pub fn describe(&self, failure: &Failure, input: Vec<u8>) -> Result<Finding> {
        let mut places = self.places.lock().unwrap();
        let place = places.of(failure, &input, self.launcher)?;
        let inputs = vec![input];
        if Kind::of(failure) == Kind::Crash
            && let Some(replayed) = places.replay(&inputs, self.launcher)?
            && replayed.location == place.location
        {
            return Ok(replayed);
        }
        let mut finding = places.describe(failure, &place, "", &self.launcher.keys().lock());
        finding.set_inputs(inputs);
        Ok(finding)
    }
}
