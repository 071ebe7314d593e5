//! Findings: failures and proven growth, told apart by their errors and their places.

use crate::clues::Clues;
use crate::error_class::ErrorClass;
use crate::severity::Diagnosis;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use wayfuzz_core::growth::{Amplification, Growth, Resource};
use wayfuzz_core::keys::PassedLimit;
use wayfuzz_core::location::Location;
use wayfuzz_core::text::grouped;
use wayfuzz_exec::{Failure, Launcher};
use wayfuzz_protocol::channel::{MAX_FORKS, cause};

/// The name of a `Problem`, without its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// `Problem::Crash`.
    Crash,
    /// `Problem::Hang`.
    Hang,
    /// `Problem::Oom`.
    Oom,
    /// `Problem::Superlinear`.
    Superlinear,
    /// `Problem::Leak`.
    Leak,
    /// `Problem::Limit`.
    Limit,
}

impl Kind {
    /// Every kind, in the order of their numbers.
    pub const ALL: [Kind; 6] =
        [Kind::Crash, Kind::Hang, Kind::Oom, Kind::Superlinear, Kind::Leak, Kind::Limit];

    /// The kind of finding that a failure makes.
    pub fn of(failure: &Failure) -> Kind {
        Problem::of(failure).kind()
    }

    /// The word for it in messages and in JSON.
    pub fn name(self) -> &'static str {
        ["crash", "hang", "oom", "superlinear", "leak", "limit"][self as usize]
    }
}

/// What is wrong in a finding, with the data of that kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Problem {
    /// The run died, or a sanitizer reported an error.
    Crash,
    /// The run took longer than the timeout.
    Hang,
    /// The run asked for more memory than the limit.
    #[non_exhaustive]
    Oom {
        /// The size of the request, or of all requests if only their sum was too large.
        bytes: u64,
    },
    /// A pattern's cost is proven to grow faster than its size.
    Superlinear(#[doc(hidden)] Growth),
    /// The run lost its last pointer to a block of memory.
    Leak,
    /// The run took a key past the limit of its map.
    Limit(#[doc(hidden)] PassedLimit),
}

impl Problem {
    #[doc(hidden)]
    pub fn of(failure: &Failure) -> Problem {
        match *failure {
            Failure::Crash { .. } => Problem::Crash,
            Failure::Hang { .. } => Problem::Hang,
            Failure::Oom { bytes, .. } => Problem::Oom { bytes },
            Failure::Leak { .. } => Problem::Leak,
            Failure::Limit { ref passed, .. } => Problem::Limit(passed.clone()),
        }
    }

    #[doc(hidden)]
    pub fn oom(bytes: u64) -> Problem {
        Problem::Oom { bytes }
    }

    #[doc(hidden)]
    pub fn kind(&self) -> Kind {
        match self {
            Problem::Crash => Kind::Crash,
            Problem::Hang => Kind::Hang,
            Problem::Oom { .. } => Kind::Oom,
            Problem::Superlinear(_) => Kind::Superlinear,
            Problem::Leak => Kind::Leak,
            Problem::Limit(_) => Kind::Limit,
        }
    }

    /// The bytes that an oom asked for.
    #[doc(hidden)]
    pub fn bytes(&self) -> Option<u64> {
        if let Problem::Oom { bytes } = self { Some(*bytes) } else { None }
    }

    #[doc(hidden)]
    pub fn passed_limit(&self) -> Option<&PassedLimit> {
        if let Problem::Limit(passed) = self { Some(passed) } else { None }
    }

    #[doc(hidden)]
    pub fn growth(&self) -> Option<&Growth> {
        if let Problem::Superlinear(growth) = self { Some(growth) } else { None }
    }
}

/// One fault of the target, with the worst input that is known for it: the largest request, or else the shortest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// Eight hex digits that follow from the error, its place and its callers, and stay the same when lines move.
    pub id: String,
    /// The id that format 1 gives it.
    #[doc(hidden)]
    pub legacy_id: String,
    /// What is wrong.
    pub problem: Problem,
    /// The line that is to blame.
    pub location: Location,
    /// What happened, in a few words.
    pub summary: String,
    /// The class of its error, and how bad that is.
    #[doc(hidden)]
    pub diagnosis: Diagnosis,
    /// The calls of the user's code that were in progress, the innermost first.
    #[doc(hidden)]
    pub stack: Vec<Location>,
    /// The regular expression that takes the time, if one does.
    #[doc(hidden)]
    pub expression: Option<String>,
    /// What it shows of its cause.
    #[doc(hidden)]
    pub clues: Clues,
    /// Whether the input failed in the same way when a new executor ran it alone.
    pub reproducible: bool,
    /// The sanitized build that showed it, unless the build that is searched did.
    #[doc(hidden)]
    pub sanitized: Option<PathBuf>,
    /// When it was first found, in seconds into the campaign.
    #[doc(hidden)]
    pub found_s: f64,
    /// The name of the seed that has just failed in this way, if it was a seed.
    #[doc(hidden)]
    pub seed: Option<Arc<str>>,
    /// The pattern whose expansion the input is, if that has a linear cost.
    #[doc(hidden)]
    pub amplification: Option<Amplification>,
    /// What the target's generator makes of the input, or of a few rounds of the pattern.
    #[doc(hidden)]
    pub generated: Option<String>,
    /// The inputs to run in order, of which the last fails. For a finding of an earlier session they are not loaded.
    #[doc(hidden)]
    pub inputs: Arc<[Vec<u8>]>,
    /// The length of the input that fails.
    #[doc(hidden)]
    pub input_bytes: usize,
    /// Whether it fails after some earlier inputs, which are known.
    #[doc(hidden)]
    pub has_earlier_inputs: bool,
    /// How the input failed, if it did so in this session.
    #[doc(hidden)]
    pub failure: Option<Failure>,
}

impl Finding {
    /// How many rounds of a pattern `generated` shows.
    #[doc(hidden)]
    pub const SHOWN_ROUNDS: usize = 3;

    /// A reproducible finding with no inputs yet, of which no more is known than the arguments say.
    #[doc(hidden)]
    pub fn new(id: String, problem: Problem, location: Location, summary: String) -> Finding {
        let diagnosis = match &problem {
            Problem::Crash => Diagnosis::of_crash(&ErrorClass::from_summary(&summary)),
            Problem::Hang => Diagnosis::of_hang(),
            Problem::Oom { .. } => Diagnosis::of_oom(),
            Problem::Superlinear(growth) => Diagnosis::of_growth(growth.resource),
            Problem::Leak => Diagnosis::of_leak(),
            Problem::Limit(_) => Diagnosis::of_limit(),
        };
        Finding {
            legacy_id: id.clone(),
            id,
            diagnosis,
            stack: vec![location.clone()],
            expression: None,
            clues: Clues::default(),
            problem,
            location,
            summary,
            reproducible: true,
            sanitized: None,
            found_s: 0.0,
            seed: None,
            amplification: None,
            generated: None,
            inputs: Arc::default(),
            input_bytes: 0,
            has_earlier_inputs: false,
            failure: None,
        }
    }

    /// The input that shows the problem.
    pub fn input(&self) -> &[u8] {
        self.inputs.last().map_or(&[], Vec::as_slice)
    }

    /// Sets the inputs to run in order, of which the last fails.
    #[doc(hidden)]
    pub fn set_inputs(&mut self, inputs: Vec<Vec<u8>>) {
        self.has_earlier_inputs = inputs.len() > 1;
        self.inputs = inputs.into();
        self.input_bytes = self.input().len();
    }

    /// Sets `generated`, if the target has a generator.
    #[doc(hidden)]
    pub fn learn_generated_value(&mut self, launcher: &Launcher) -> anyhow::Result<()> {
        if launcher.has_generator() {
            let expansion = self.problem.growth().map(|growth| growth.pattern.expand(Finding::SHOWN_ROUNDS));
            self.generated = launcher.generated_value(expansion.as_deref().unwrap_or(self.input()))?;
        }
        Ok(())
    }

    #[doc(hidden)]
    pub fn can_be_replayed(&self) -> bool {
        self.reproducible || self.has_earlier_inputs
    }

    /// Whether it is to take the place of another with the same id.
    #[doc(hidden)]
    pub fn is_better_than(&self, other: &Finding) -> bool {
        self.rank() > other.rank()
    }

    fn rank(&self) -> impl Ord + use<> {
        match self.problem.growth() {
            Some(growth) => (
                true,
                true,
                true,
                Some(growth.order.power().round() as u64),
                Reverse(growth.pattern.symbols()),
            ),
            None => (
                self.reproducible,
                self.has_earlier_inputs,
                self.amplification.is_some(),
                self.problem.bytes(),
                Reverse(self.input_bytes),
            ),
        }
    }

    /// Its kind, except that proven growth counts as the failure that a large enough expansion has.
    #[doc(hidden)]
    pub fn plain_kind(&self) -> Kind {
        match self.problem.growth().map(|growth| growth.resource) {
            Some(Resource::Time) => Kind::Hang,
            Some(Resource::Memory) => Kind::Oom,
            Some(Resource::Stack) => Kind::Crash,
            Some(Resource::Declared(_)) | None => self.problem.kind(),
        }
    }
}

/// What happened in a failure, in a few words.
pub fn summarise(failure: &Failure) -> String {
    match failure {
        Failure::Oom { bytes, in_sum: true, .. } => format!("requests of {} bytes in all", grouped(*bytes)),
        Failure::Oom { bytes, .. } => format!("a request of {} bytes", grouped(*bytes)),
        Failure::Hang { .. } => "ran past the timeout".to_owned(),
        Failure::Leak { .. } => "a block that is never freed".to_owned(),
        Failure::Limit { passed, .. } => passed.to_string(),
        Failure::Crash { message: Some(message), .. } => message.clone(),
        Failure::Crash { cause: cause::CHANGED_INPUT, .. } => "the harness wrote to its input".to_owned(),
        Failure::Crash { cause: cause::FORKS, .. } => {
            format!("more than {} forks", grouped(MAX_FORKS.into()))
        }
        Failure::Crash { cause: cause::WILD_WRITE, .. } => {
            "a wild write into wayfuzz's shared memory; ASan would name its line".to_owned()
        }
        Failure::Crash { cause: cause::STACK_OVERFLOW, .. } => "stack overflow".to_owned(),
        Failure::Crash { cause: cause::EXCEPTION, .. } => {
            format!("uncaught {}", failure.noted("exception").unwrap_or("exception"))
        }
        Failure::Crash { cause: cause::SMASHED_STACK, .. } => "a smashed stack".to_owned(),
        Failure::Crash { cause: cause::SIGNAL, status, .. }
            if ExitStatus::from_raw(*status).code().is_some() =>
        {
            format!(
                "a deadly signal, after which its handler or the parent process ended with {}",
                ExitStatus::from_raw(*status)
            )
        }
        Failure::Crash { cause: cause::SANITIZER, .. } => "a sanitizer's report".to_owned(),
        Failure::Crash { status, .. } => ExitStatus::from_raw(*status).to_string(),
    }
}
