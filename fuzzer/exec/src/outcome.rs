//! What an executor returns for a batch.

use crate::failure::Failure;
use std::time::Duration;
use wayfuzz_core::data_flow::DataFlow;
use wayfuzz_core::operands::Operands;
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::choices::Mark;

/// What happened in a batch: how many inputs ran, which keys they moved, and whether the last one failed.
/// An executor of your own gets it from [`Launch::run_each`](crate::Launch::run_each).
#[derive(Default)]
#[non_exhaustive]
pub struct Outcome {
    /// How many inputs ran. A failure is that of the last of them.
    #[doc(hidden)]
    pub ran: usize,
    /// How many of them the harness called invalid.
    #[doc(hidden)]
    pub invalid: usize,
    #[doc(hidden)]
    pub reports: Vec<Report>,
    #[doc(hidden)]
    pub operands: Operands,
    #[doc(hidden)]
    pub data_flow: DataFlow,
    #[doc(hidden)]
    pub failure: Option<Failure>,
    /// Whether the process had survived a crash before this batch, so that its state may be damaged.
    #[doc(hidden)]
    pub follows_a_crash: bool,
    /// Whether `survives_crashes` or `skips_fake_stack` made a difference to how the last run went.
    #[doc(hidden)]
    pub took_a_shortcut: bool,
    /// The index of each input that reported its path, with the hash of the set of edges that it took.
    #[doc(hidden)]
    pub paths: Vec<(usize, u64)>,
    /// Whether the target's state is lost, so that the next batch starts afresh.
    #[doc(hidden)]
    pub has_exited: bool,
    /// Whether the engine has to restart the executor. A native one replaces its own process.
    #[doc(hidden)]
    pub needs_restart: bool,
    /// The time and the index of the input that took the longest, if any took long.
    #[doc(hidden)]
    pub slowest: (Duration, usize),
    #[doc(hidden)]
    pub resident_mb: u32,
    /// Whether the target has started a generator. Its `marks` and `value` are set if they were asked for.
    #[doc(hidden)]
    pub has_generator: bool,
    #[doc(hidden)]
    pub marks: Vec<Mark>,
    #[doc(hidden)]
    pub value: Vec<u8>,
}

impl Outcome {
    /// Lets another run of the batch's last input take the place of the first.
    #[doc(hidden)]
    pub fn with_last_run(mut self, last_run: Outcome) -> Outcome {
        let last = self.ran as u32 - 1;
        self.reports.retain(|report| report.input < last);
        self.reports.extend(last_run.reports.iter().map(|report| Report { input: last, ..*report }));
        Outcome { failure: last_run.failure, follows_a_crash: false, took_a_shortcut: false, ..self }
    }

    /// Whether its last run passed the timeout.
    pub(crate) fn has_hung(&self) -> bool {
        self.failure.as_ref().is_some_and(Failure::is_hang)
    }
}
