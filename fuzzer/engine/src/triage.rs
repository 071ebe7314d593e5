//! Turns a failure into a new finding, or into a better input for a known one. Each is run again before it is believed.

use crate::describe::Signature;
use crate::earlier::inputs_needed_for;
use crate::error_class::ErrorClass;
use crate::event::Event;
use crate::finding::{Finding, Kind};
use crate::notice::{Notice, Notices};
use crate::place::Place;
use crate::shared::{SanitizedBuild, Shared};
use crate::signatures::Seen;
use anyhow::Result;
use std::path::Path;
use wayfuzz_exec::{Failure, History, Launcher};
use wayfuzz_protocol::message::Detail;

/// The triage of the failures of one build of the target.
#[derive(Clone, Copy)]
pub struct Triage<'a> {
    shared: &'a Shared,
    launcher: &'a Launcher,
    /// The program, if it is a sanitized build and not the one that is searched.
    sanitized: Option<&'a Path>,
}

impl Shared {
    /// The triage of the build that is searched.
    pub fn triage(&self) -> Triage<'_> {
        Triage { shared: self, launcher: &self.launcher, sanitized: None }
    }

    pub fn triage_of<'a>(&'a self, build: &'a SanitizedBuild) -> Triage<'a> {
        Triage { shared: self, launcher: &build.launcher, sanitized: Some(&build.program) }
    }
}

impl Triage<'_> {
    /// Whether a failure is certain to be a finding that is listed already.
    pub fn is_known(&self, failure: &Failure, input: &[u8]) -> Result<bool> {
        let seen = self.seen(failure, input)?;
        Ok(seen.is_certain && self.shared.findings.lock().unwrap().get(&seen.finding.id).is_some())
    }

    /// Whether the user has accepted the finding that a failure seems to be.
    pub fn is_accepted(&self, failure: &Failure, input: &[u8]) -> Result<bool> {
        let finding = self.seen(failure, input)?.finding;
        Ok(self.shared.options.accepted.has(&finding.id, &finding.legacy_id))
    }

    fn seen(&self, failure: &Failure, input: &[u8]) -> Result<Seen> {
        let signature = self.signature_of(failure, input)?;
        let mut findings = self.shared.findings.lock().unwrap();
        Ok(findings.signatures.get(&signature, || self.first_sight(failure, &signature)).clone())
    }

    /// The finding that a failure seems to be without a replay, and whether that is certain.
    fn first_sight(&self, failure: &Failure, signature: &Signature) -> (Finding, bool) {
        let is_certain = signature.kind != Kind::Crash || ErrorClass::from_note(failure).is_some();
        (self.describe(failure, &signature.place, ""), is_certain)
    }

    /// Lists the finding that a failure is, if it is new. `history` is that of the executor in which the input failed.
    pub fn file(
        &self,
        failure: &Failure,
        input: &[u8],
        history: Option<&History>,
        notices: &mut Notices,
    ) -> Result<()> {
        let signature = self.signature_of(failure, input)?;
        let mut findings = self.shared.findings.lock().unwrap();
        let seen = findings.signatures.count(&signature, || self.first_sight(failure, &signature));
        let known = findings.get(&seen.finding.id);
        let needs_history = !known.is_some_and(Finding::can_be_replayed);
        let is_known = seen.is_certain && known.is_some();
        let is_worth_a_replay = if is_known {
            match known.and_then(|known| known.amplification.as_ref()) {
                Some(_) => false,
                None => {
                    notices.amplification.is_some()
                        || findings.is_worth_a_replay(&seen.finding.id, failure, input)
                }
            }
        } else {
            seen.is_due_for_a_replay()
        };
        drop(findings);
        if is_known && !signature.is_ambiguous() {
            let is_met_anew = self.meet(&seen.finding, notices);
            // Otherwise a finding of an earlier session would never show what its input reaches.
            if is_met_anew && notices.follows_writes && !is_worth_a_replay {
                notices.list.push(self.failed_run(failure, input)?);
            }
        }
        if is_worth_a_replay || signature.is_ambiguous() {
            let history = if needs_history { history } else { None };
            let finding = match self.replay(failure, &signature, input, history) {
                Ok(finding) => finding,
                Err(error) => {
                    // The search ends here, and must not take the input with it.
                    self.list(self.unconfirmed(failure, &signature.place, input), notices);
                    return Err(error);
                }
            };
            self.take(finding, failure, input, notices)?;
        } else if is_known && self.shared.options.ends_at(&seen.finding) {
            self.launcher.stop().set();
        }
        Ok(())
    }

    fn signature_of(&self, failure: &Failure, input: &[u8]) -> Result<Signature> {
        self.shared.places.lock().unwrap().signature(failure, input, self.launcher)
    }

    fn describe(&self, failure: &Failure, place: &Place, printed: &str) -> Finding {
        let mut places = self.shared.places.lock().unwrap();
        places.describe(failure, place, printed, &self.launcher.keys().lock())
    }

    /// Tells the observers if the finding is one of an earlier session that had not yet happened in this one.
    /// Returns whether it is.
    fn meet(&self, finding: &Finding, notices: &Notices) -> bool {
        let mut findings = self.shared.findings.lock().unwrap();
        findings.meet(finding, notices.seed.clone()).map(|event| self.shared.announce(event)).is_some()
    }

    /// Whether a run that a shortened timeout has cut off was in a loop that is known to hang.
    pub fn is_known_hang(&self, failure: &Failure, input: &[u8]) -> Result<bool> {
        let id = &self.seen(failure, input)?.finding.id;
        Ok(self.shared.findings.lock().unwrap().get(id).is_some_and(|finding| finding.reproducible))
    }

    /// Replays such a run with the full timeout, unless its hang is known by now. Returns false if it then passes.
    pub fn file_cut_short(&self, failure: &Failure, input: &[u8], notices: &mut Notices) -> Result<bool> {
        if self.is_known_hang(failure, input)? {
            return Ok(true);
        }
        let signature = self.signature_of(failure, input)?;
        let Some((_, again)) = self.launcher.replayer()?.run_in_order(&[input])? else { return Ok(false) };
        if !again.is_hang() {
            self.file(&again, input, None, notices)?;
            return Ok(true);
        }
        let now = self.signature_of(&again, input)?;
        let mut finding = self.describe(&again, &now.place, "");
        finding.set_inputs(vec![input.to_vec()]);
        if signature.place.is_within(&now.place.location) {
            self.shared.findings.lock().unwrap().signatures.confirm(&signature, &finding);
        }
        self.take(finding, &again, input, notices)?;
        Ok(true)
    }

    /// Lists the finding that an input's failure has turned out to be.
    fn take(
        &self,
        mut finding: Finding,
        failure: &Failure,
        input: &[u8],
        notices: &mut Notices,
    ) -> Result<()> {
        finding.found_s = self.shared.seconds();
        self.meet(&finding, notices);
        if notices.follows_writes {
            notices.list.push(self.failed_run(failure, input)?);
        }
        self.record(finding, notices).map(drop)
    }

    /// The finding of a failure that no replay has shown.
    fn unconfirmed(&self, failure: &Failure, place: &Place, input: &[u8]) -> Finding {
        let mut finding = self.describe(failure, place, "");
        finding.reproducible = false;
        finding.found_s = self.shared.seconds();
        finding.set_inputs(vec![input.to_vec()]);
        finding
    }

    /// Runs the input in a new executor, after earlier inputs if it needs them. Returns the finding that it shows.
    fn replay(
        &self,
        failure: &Failure,
        signature: &Signature,
        input: &[u8],
        history: Option<&History>,
    ) -> Result<Finding> {
        if let Some(finding) = self.replay_in_order(failure, signature, vec![input.to_vec()])? {
            return Ok(finding);
        }
        if let (Kind::Crash, Some(history)) = (signature.kind, history) {
            let locate = |again: &Failure| self.shared.places.lock().unwrap().locate(again, self.launcher);
            let is_the_same =
                |again: &Failure| Kind::of(again) == Kind::Crash && locate(again) == signature.place.location;
            let mut inputs = inputs_needed_for(input, history, self.launcher, is_the_same)?;
            inputs.push(input.to_vec());
            if inputs.len() > 1
                && let Some(finding) = self.replay_in_order(failure, signature, inputs)?
            {
                return Ok(finding);
            }
        }
        Ok(self.unconfirmed(failure, &signature.place, input))
    }

    /// The finding that the last of the inputs shows in a new executor, if it fails where it did before.
    fn replay_in_order(
        &self,
        failure: &Failure,
        signature: &Signature,
        inputs: Vec<Vec<u8>>,
    ) -> Result<Option<Finding>> {
        let mut replayer = self.launcher.replayer()?;
        let Some((index, again)) = replayer.run_in_order(&inputs)? else { return Ok(None) };
        let now = self.signature_of(&again, &inputs[index])?;
        let is_here = !now.place.is_exact || now.place.location == signature.place.location;
        // Only a replay gets the overtime that shows whether a run which is filling memory reaches the limit.
        let ran_out_of_memory = failure.is_hang() && now.kind == Kind::Oom;
        let is_the_same = (now.kind == signature.kind && is_here) || ran_out_of_memory;
        if !is_the_same || index + 1 < inputs.len() {
            return Ok(None);
        }
        // What a wild access hits depends on the heap. The input is saved for the error that it has in a new process.
        // A replay takes more stacks of a hang, which may show that the slow loop is in a caller.
        let replay_decides = now.kind == Kind::Crash
            || ran_out_of_memory
            || (failure.is_hang() && signature.place.is_within(&now.place.location));
        let mut finding = if replay_decides {
            self.describe(&again, &now.place, &replayer.captured_output())
        } else {
            self.describe(failure, &signature.place, "")
        };
        finding.reproducible = inputs.len() == 1;
        finding.set_inputs(inputs);
        if replay_decides {
            let confirmed = if failure.is_hang() { signature } else { &now };
            self.shared.findings.lock().unwrap().signatures.confirm(confirmed, &finding);
        }
        Ok(Some(finding))
    }

    /// Runs an input that fails once more, for all that it writes. It is no waypoint, so nothing else would show that.
    fn failed_run(&self, failure: &Failure, input: &[u8]) -> Result<Notice> {
        let searched = &self.shared.launcher;
        let outcome = searched.replayer()?.run_one(input, Detail::Everything)?;
        let frames = self.shared.places.lock().unwrap().symbols.frames(failure.stack());
        Ok(Notice::FailedRun {
            input: input.into(),
            writes: searched.keys().lock().writes(&outcome.reports),
            stack: frames.into_iter().map(|frame| frame.location).collect(),
        })
    }

    /// Lists a finding and tells the observers, unless one with its id is as good. Returns whether it did.
    pub fn record(&self, mut finding: Finding, notices: &mut Notices) -> Result<bool> {
        finding.seed = notices.seed.clone();
        if matches!(finding.problem.kind(), Kind::Hang | Kind::Oom) {
            finding.amplification = notices.amplification.clone();
        }
        let learned = finding.learn_generated_value(self.launcher);
        let is_listed = self.list(finding, notices);
        learned.map(|()| is_listed)
    }

    fn list(&self, mut finding: Finding, notices: &mut Notices) -> bool {
        finding.sanitized = self.sanitized.map(Path::to_owned);
        let ends_search = self.shared.options.ends_at(&finding);
        // The lock is held until the event is sent, so that observers get a finding's versions in order.
        let mut findings = self.shared.findings.lock().unwrap();
        let event = findings.record(finding);
        let is_listed = event.is_some();
        match &event {
            Some(Event::Finding(new)) => notices.list.push(Notice::Finding(new.clone().into())),
            Some(Event::BetterInput(known)) => notices.list.push(Notice::BetterInput(known.clone().into())),
            _ => {}
        }
        if let Some(event) = event {
            self.shared.announce(event);
        }
        if ends_search {
            self.launcher.stop().set();
        }
        is_listed
    }
}
