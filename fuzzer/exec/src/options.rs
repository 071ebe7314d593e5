//! What an executor is asked to do with a batch.

use std::time::Duration;
use wayfuzz_protocol::channel::ParentRecord;
use wayfuzz_protocol::choices::Redraw;
use wayfuzz_protocol::message::Detail;

/// What an executor is to do and report in one batch. An executor of your own passes it on to
/// [`Launch::run_each`](crate::Launch::run_each).
#[derive(Clone)]
#[non_exhaustive]
pub struct RunOptions {
    /// What each run reports.
    #[doc(hidden)]
    pub detail: Detail,
    /// Takes the place of the executor's own timeout.
    #[doc(hidden)]
    pub timeout: Option<Duration>,
    /// The runs measure costs, so one that times out reports its counts so far, and not its stack.
    #[doc(hidden)]
    pub is_measurement: bool,
    /// The caller reads the executor's processor time before and after the batch.
    #[doc(hidden)]
    pub is_timed: bool,
    /// A run that passes its timeout ends there even if it is filling memory, since a replay will give it that time.
    #[doc(hidden)]
    pub skips_overtime: bool,
    /// A program's `__AFL_LOOP` ends after the batch, so that the code after it runs too.
    #[doc(hidden)]
    pub ends_loop: bool,
    /// A crash ends only its run where that is possible, and the process goes on.
    #[doc(hidden)]
    pub survives_crashes: bool,
    /// ASan runs without its fake stack, and so misses the use of a local after its function has returned.
    #[doc(hidden)]
    pub skips_fake_stack: bool,
    /// The comparisons that run many times in a run give no feedback.
    #[doc(hidden)]
    pub skips_busy_sites: bool,
    /// A program with no source runs as it is, and reports no edge.
    #[doc(hidden)]
    pub skips_probes: bool,
    /// The one run, which has `Detail::Operands`, gives `Outcome::data_flow`.
    #[doc(hidden)]
    pub traces_data_flow: bool,
    /// Each run gives its element of `Outcome::paths`.
    #[doc(hidden)]
    pub reports_paths: bool,
    /// An input shorter than `shorter_than` that matches all of these records is reported.
    #[doc(hidden)]
    pub parent_records: Vec<ParentRecord>,
    #[doc(hidden)]
    pub shorter_than: usize,
    /// The sites of the checksums to repair.
    #[doc(hidden)]
    pub checksums: Vec<u32>,
    /// A comparison whose operands each run is to report.
    #[doc(hidden)]
    pub observed_site: Option<u32>,
    /// The comparisons whose nearest operands the batch is to report as its operand log, in the order of their keys.
    #[doc(hidden)]
    pub nearest_sites: Vec<u32>,
    /// What the target's generator is to do, as bits of the protocol's `choices::mode`.
    #[doc(hidden)]
    pub generator_mode: u32,
    /// If the generator is to draw, the part of each input that it draws afresh.
    #[doc(hidden)]
    pub redraws: Vec<Redraw>,
}

impl Default for RunOptions {
    fn default() -> RunOptions {
        RunOptions::reporting(Detail::Moves)
    }
}

impl RunOptions {
    /// Options that ask for nothing but one kind of report.
    #[doc(hidden)]
    pub fn reporting(detail: Detail) -> RunOptions {
        RunOptions {
            detail,
            timeout: None,
            is_measurement: false,
            is_timed: false,
            skips_overtime: false,
            ends_loop: false,
            survives_crashes: false,
            skips_fake_stack: false,
            skips_busy_sites: false,
            skips_probes: false,
            traces_data_flow: false,
            reports_paths: false,
            parent_records: Vec::new(),
            shorter_than: 0,
            checksums: Vec::new(),
            observed_site: None,
            nearest_sites: Vec::new(),
            generator_mode: 0,
            redraws: Vec::new(),
        }
    }

    /// The options with which one input of a batch is run again alone.
    #[doc(hidden)]
    pub fn for_one_input(&self) -> RunOptions {
        RunOptions {
            timeout: self.timeout,
            skips_overtime: self.skips_overtime,
            skips_probes: self.skips_probes,
            ..RunOptions::reporting(self.detail)
        }
    }

    /// Options under which a generator marks its choices or shows its value.
    #[doc(hidden)]
    pub fn for_generator(generator_mode: u32) -> RunOptions {
        RunOptions { generator_mode, ..RunOptions::reporting(Detail::Operands) }
    }
}
