//! Turns a failure into a new finding, or into a better input for a known one. Each is run again before it is believed.

use crate::earlier::inputs_needed_for;
use crate::event::Event;
use crate::finding::{Finding, Kind, Problem, summarise};
use crate::notice::{Notice, Notices};
use crate::place::Place;
use crate::printed::summary_in;
use crate::shared::Shared;
use anyhow::Result;
use wayfuzz_core::location::Location;
use wayfuzz_exec::{Failure, History};
use wayfuzz_protocol::message::Detail;

impl Shared {
    /// `history` is that of the executor in which the input failed.
    pub fn triage(
        &self,
        failure: &Failure,
        input: &[u8],
        history: Option<&History>,
        notices: &mut Notices,
    ) -> Result<()> {
        let kind = Kind::of(failure);
        let place = self.place_of(failure, input)?;
        let mut findings = self.findings.lock().unwrap();
        let id = findings.id_of(kind, &place);
        if let Some(event) = findings.meet(&id, &place.location, notices.seed.clone()) {
            self.announce(event);
        }
        let is_worth_a_replay = findings.is_worth_a_replay(&id, failure, input);
        let needs_history = !findings.get(&id).is_some_and(Finding::can_be_replayed);
        drop(findings);
        let ends_search = self.options.ends_at(kind, &id);
        if is_worth_a_replay {
            let mut finding = Finding::new(id, Problem::of(failure), place.location, summarise(failure));
            finding.failure = Some(failure.clone());
            finding.found_s = self.seconds();
            if let Err(error) = self.replay(&mut finding, input, if needs_history { history } else { None }) {
                // The search ends here, and must not take the input with it.
                finding.reproducible = false;
                finding.set_inputs(vec![input.to_vec()]);
                self.list(finding, notices);
                return Err(error);
            }
            if notices.follows_writes {
                notices.list.push(self.failed_run(failure, input)?);
            }
            self.record(finding, notices)?;
        }
        if ends_search {
            self.launcher.stop().set();
        }
        Ok(())
    }

    fn place_of(&self, failure: &Failure, input: &[u8]) -> Result<Place> {
        self.places.lock().unwrap().of(failure, input, &self.launcher)
    }

    /// The line of the user's code that a failure's stack blames.
    pub fn locate(&self, failure: &Failure) -> Location {
        self.places.lock().unwrap().locate(failure, &self.launcher)
    }

    /// Whether the failure is at the place of a finding that has been reproduced.
    pub fn is_reproduced(&self, failure: &Failure, input: &[u8]) -> Result<bool> {
        let place = self.place_of(failure, input)?;
        let mut findings = self.findings.lock().unwrap();
        let id = findings.id_of(Kind::of(failure), &place);
        Ok(findings.get(&id).is_some_and(|finding| finding.reproducible))
    }

    /// Runs the input in a new executor, and gives the finding its inputs and what that run showed.
    fn replay(&self, finding: &mut Finding, input: &[u8], history: Option<&History>) -> Result<()> {
        let kind = finding.problem.kind();
        let mut replayer = self.launcher.replayer()?;
        finding.reproducible = match replayer.run_one(input, Detail::Moves)?.failure {
            Some(again) if Kind::of(&again) == kind => {
                let place = self.place_of(&again, input)?;
                !place.is_exact || place.location == finding.location
            }
            _ => false,
        };
        let mut inputs = Vec::new();
        if kind == Kind::Crash
            && !finding.reproducible
            && let Some(history) = history
        {
            let is_the_same =
                |again: &Failure| Kind::of(again) == kind && self.locate(again) == finding.location;
            inputs = inputs_needed_for(input, history, &self.launcher, is_the_same)?;
        }
        inputs.push(input.to_vec());
        if inputs.len() > 1 {
            replayer = self.launcher.replayer()?;
            replayer.run_in_order(&inputs)?;
        }
        if kind == Kind::Crash
            && let Some(summary) = summary_in(&replayer.captured_output())
        {
            finding.summary = summary;
        }
        finding.set_inputs(inputs);
        Ok(())
    }

    /// Runs an input that fails once more, for all that it writes. It is no waypoint, so nothing else would show that.
    fn failed_run(&self, failure: &Failure, input: &[u8]) -> Result<Notice> {
        let outcome = self.launcher.replayer()?.run_one(input, Detail::Everything)?;
        let frames = self.places.lock().unwrap().symbols.frames(failure.stack());
        Ok(Notice::FailedRun {
            writes: self.launcher.keys().lock().writes(&outcome.reports),
            stack: frames.into_iter().map(|frame| frame.location).collect(),
        })
    }

    /// Lists a finding and tells the observers, unless one with its id is as good. Returns whether it did.
    pub fn record(&self, mut finding: Finding, notices: &mut Notices) -> Result<bool> {
        finding.seed = notices.seed.clone();
        let learned = finding.learn_generated_value(&self.launcher);
        let is_listed = self.list(finding, notices);
        learned.map(|()| is_listed)
    }

    fn list(&self, finding: Finding, notices: &mut Notices) -> bool {
        let ends_search = self.options.ends_at(finding.plain_kind(), &finding.id);
        // The lock is held until the event is sent, so that observers get a finding's versions in order.
        let mut findings = self.findings.lock().unwrap();
        let event = findings.record(finding);
        let is_listed = event.is_some();
        if let Some(Event::Finding(new)) = &event {
            notices.list.push(Notice::Finding(new.clone().into()));
        }
        if let Some(event) = event {
            self.announce(event);
        }
        if ends_search {
            self.launcher.stop().set();
        }
        is_listed
    }
}
