//! Describes a failure as a finding: its error, its ids, its stack and its clues.

use crate::clues::Clues;
use crate::error_class::ErrorClass;
use crate::finding::{Finding, Kind, Problem, summarise};
use crate::finding_id::{id_at, legacy_id_at};
use crate::place::{Place, Places, is_of_one_allocation};
use crate::printed::summary_in;
use crate::severity::Diagnosis;
use anyhow::Result;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_exec::{Failure, Launcher};
use wayfuzz_protocol::channel::cause;

/// The most frames that a finding keeps of its stack.
pub const MOST_FRAMES: usize = 32;

/// All that the run alone shows of a failure's identity. Two failures of one build that have the same signature
/// are the same finding, so only one of them needs a replay to read what the target prints.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Signature {
    pub(crate) kind: Kind,
    pub(crate) place: Place,
    /// A crash's wait status, cause and note.
    crash: Option<(i32, u32, Option<String>)>,
    /// The address of the instruction that is to blame, since one line can abort in two ways.
    address: Option<u64>,
    /// The map whose limit was passed, since one line can have keys in several.
    map: Option<String>,
}

impl Signature {
    /// Whether it is the same as another, but for the line of a place that is not exact.
    pub fn is_like(&self, other: &Signature) -> bool {
        let mut moved = other.clone();
        if !other.place.is_exact {
            moved.place.location.line = self.place.location.line;
        }
        *self == moved
    }

    /// Whether two errors may have this signature: a runtime of the first release leaves no note of ASan's report.
    pub fn is_ambiguous(&self) -> bool {
        matches!(self.crash, Some((_, cause::SANITIZER, None)))
    }
}

impl Places {
    /// The signature of an input's failure. It may run the input again.
    pub fn signature(&mut self, failure: &Failure, input: &[u8], launcher: &Launcher) -> Result<Signature> {
        let place = self.of(failure, input, launcher)?;
        let mut signature =
            Signature { kind: Kind::of(failure), place, crash: None, address: None, map: None };
        if let Failure::Limit { passed, .. } = failure {
            signature.map = Some(passed.map.clone());
        }
        if let Failure::Crash { status, cause, note, stack, .. } = failure {
            signature.crash = Some((*status, *cause, note.clone()));
            if ErrorClass::from_note(failure).is_none() {
                let frames = self.symbols.frames(stack);
                let blamed = frames.iter().find(|frame| frame.location == signature.place.location);
                signature.address = blamed.map(|frame| frame.address);
            }
        }
        Ok(signature)
    }

    /// The finding that a failure is, without its inputs. `printed` is the run's output, if that was kept.
    pub fn describe(&mut self, failure: &Failure, place: &Place, printed: &str, keys: &Keys) -> Finding {
        let kind = Kind::of(failure);
        let printed = if kind == Kind::Crash { printed } else { "" };
        let summary = summary_in(printed).unwrap_or_else(|| summarise(failure));
        let mut finding = Finding::new(String::new(), Problem::of(failure), place.location.clone(), summary);
        if kind == Kind::Crash {
            finding.diagnosis = Diagnosis::of_crash(&ErrorClass::of(failure, &finding.summary, printed));
        }
        let Diagnosis { error, access, cwe, .. } = &finding.diagnosis;
        let label = match finding.problem.passed_limit() {
            Some(passed) => format!("{error} {}", passed.map),
            None => format!("{error} {} {cwe}", access.map_or("", |access| access.name())),
        };
        finding.id = id_at(place, &label, keys);
        finding.expression = place.expression.clone();
        let had_line = place.location.line > 0 && !self.left_no_stack_in_format_1(failure);
        let legacy_location = match had_line {
            true if is_of_one_allocation(failure) => self.symbols.locate(failure, keys),
            true => place.location.clone(),
            false => Location::default(),
        };
        finding.legacy_id = match kind {
            // Format 1 had no limits.
            Kind::Limit => finding.id.clone(),
            _ => legacy_id_at(&legacy_location, place.is_exact, kind.name()),
        };
        let stack = self.symbols.own_frames(failure, keys);
        if !stack.is_empty() {
            finding.stack = stack.into_iter().take(MOST_FRAMES).collect();
        }
        let frames = [&place.location].into_iter().chain(&place.callers).cloned().collect();
        finding.clues = Clues::of(frames, printed, &mut self.symbols, keys);
        finding.failure = Some(failure.clone());
        finding
    }

    /// Runs inputs in order in a new process. If one fails, returns that finding, with the inputs up to that one.
    pub fn replay(&mut self, inputs: &[Vec<u8>], launcher: &Launcher) -> Result<Option<Finding>> {
        let mut replayer = launcher.replayer()?;
        let Some((index, failure)) = replayer.run_in_order(inputs)? else { return Ok(None) };
        let place = self.of(&failure, &inputs[index], launcher)?;
        let mut finding =
            self.describe(&failure, &place, &replayer.captured_output(), &launcher.keys().lock());
        finding.reproducible = index == 0;
        finding.set_inputs(inputs[..=index].to_vec());
        Ok(Some(finding))
    }

    /// Whether the runtime of format 1 saw nothing of such a death: a smashed stack, `_exit`, or a signal that is no fault.
    fn left_no_stack_in_format_1(&mut self, failure: &Failure) -> bool {
        match failure {
            Failure::Crash { cause: cause::SMASHED_STACK, .. } => true,
            Failure::Crash { cause: cause::SIGNAL, note: Some(_), .. } => {
                failure.noted("signal") != Some("6") && ErrorClass::from_note(failure).is_none()
            }
            Failure::Crash { cause: cause::EXIT, stack, .. } => {
                let is_direct = |name: &str| ["_exit", "_Exit", "wayfuzz_before_exit"].contains(&name);
                self.symbols.frames(stack).iter().any(|frame| is_direct(&frame.location.function))
            }
            _ => false,
        }
    }
}
