//! The one place where executors are made.

use crate::batch::Batch;
use crate::binary::Probing;
use crate::executor::Executor;
use crate::launch::{Launch, Output};
use crate::limits::Limits;
use crate::native::{Libraries, NativeExecutor, NativeTarget, Preload};
use crate::options::RunOptions;
use crate::restarts::Restarts;
use crate::shared_keys::SharedKeys;
use crate::start_up::StartUp;
use crate::stop::Stop;
use crate::target::Target;
use anyhow::Result;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_core::keys::Selection;
use wayfuzz_core::text::printable;
use wayfuzz_protocol::choices::mode;
use wayfuzz_protocol::message::TargetInfo;

type MakeExecutor = dyn Fn(Launch) -> Result<Box<dyn Executor>> + Send + Sync;

/// Makes executors of one target, which share their keys, their limits and their stop flag.
#[derive(Clone)]
pub struct Launcher {
    make: Arc<MakeExecutor>,
    launch: Launch,
    probing: Option<Probing>,
}

impl Launcher {
    /// A launcher of the executors that a function makes, with new keys.
    pub fn new(
        make: impl Fn(Launch) -> Result<Box<dyn Executor>> + Send + Sync + 'static,
        selection: Selection,
        limits: Limits,
    ) -> Result<Launcher> {
        let launch = Launch {
            keys: SharedKeys::new(selection)?,
            limits,
            stop: Stop::default(),
            output: Output::Usual,
            is_for_costs: false,
            reports_start_up: false,
            has_generator: Arc::default(),
            restarts: Arc::default(),
            start_up: Arc::default(),
        };
        Ok(Launcher { make: Arc::new(make), launch, probing: None })
    }

    /// A launcher of a program that wayfuzz-cc built, with new keys.
    pub fn native(target: &Target, selection: Selection, limits: Limits) -> Result<Launcher> {
        Launcher::with_preload(target, Preload::default(), selection, limits)
    }

    /// A launcher of any program, with new keys. A server, and a program with no source, each need one of the libraries.
    pub fn of(
        target: &Target,
        libraries: Libraries,
        selection: Selection,
        limits: Limits,
    ) -> Result<Launcher> {
        Launcher::with_preload(target, Preload::new(target, libraries)?, selection, limits)
    }

    fn with_preload(
        target: &Target,
        preload: Preload,
        selection: Selection,
        limits: Limits,
    ) -> Result<Launcher> {
        let probing = preload.probing.clone();
        let target = Arc::new(NativeTarget::new(target, preload)?);
        let make =
            move |launch| Ok(Box::new(NativeExecutor::new(target.clone(), launch)?) as Box<dyn Executor>);
        Ok(Launcher { probing, ..Launcher::new(make, selection, limits)? })
    }

    /// What has come of probing the target, if it has no source.
    pub fn probing(&self) -> Option<&Probing> {
        self.probing.as_ref()
    }

    /// The keys that its executors declare and report.
    pub fn keys(&self) -> &SharedKeys {
        &self.launch.keys
    }

    /// The limits of its executors.
    pub fn limits(&self) -> Limits {
        self.launch.limits
    }

    /// Changes the limits of the executors that it makes from now on.
    pub fn limits_mut(&mut self) -> &mut Limits {
        &mut self.launch.limits
    }

    /// The flag that tells its executors to give up.
    pub fn stop(&self) -> &Stop {
        &self.launch.stop
    }

    /// Whether some run has started a generator of `<wayfuzz/gen.h>`.
    pub fn has_generator(&self) -> bool {
        self.launch.has_generator.load(Relaxed)
    }

    /// The restarts of its executors so far.
    pub fn restarts(&self) -> &Restarts {
        &self.launch.restarts
    }

    /// What its executors have learned of how the target starts.
    pub fn start_up(&self) -> &StartUp {
        &self.launch.start_up
    }

    /// Makes an ordinary executor.
    pub fn executor(&self) -> Result<Box<dyn Executor>> {
        (self.make)(self.launch.clone())
    }

    /// Makes an executor that keeps what the target prints, and goes on after the search has been stopped.
    pub fn replayer(&self) -> Result<Box<dyn Executor>> {
        self.executor_with(Output::Capture, Stop::default())
    }

    /// Makes an executor with another output and another stop flag.
    pub fn executor_with(&self, output: Output, stop: Stop) -> Result<Box<dyn Executor>> {
        (self.make)(Launch { output, stop, ..self.launch.clone() })
    }

    /// Makes an executor for measuring coverage. The code that runs as the target starts counts as a part of the first
    /// run, and only an interrupt stops it.
    pub fn for_coverage(&self) -> Result<Box<dyn Executor>> {
        (self.make)(Launch { reports_start_up: true, stop: Stop::default(), ..self.launch.clone() })
    }

    /// Starts the target once, to learn its keys, and to explain why if it cannot be fuzzed.
    pub fn check(&self) -> Result<TargetInfo> {
        let mut executor = self.executor_with(Output::Capture, self.stop().clone())?;
        executor.check()?;
        Ok(executor.info())
    }

    /// A launcher of the same target for measuring costs, if it has a domain on that counts some.
    /// It has keys of its own, so that what it runs moves no aggregate of the search.
    pub fn for_costs(&self) -> Result<Option<Launcher>> {
        let Some(keys) = self.keys().for_costs()? else { return Ok(None) };
        let limits = self.limits().for_measuring();
        let launch = Launch { keys, limits, is_for_costs: true, ..self.launch.clone() };
        Ok(Some(Launcher { launch, ..self.clone() }))
    }

    /// A launcher of a sanitized build of the same program, which stops with this one. It has no domain on.
    pub fn for_sanitized(&self, target: &Target, libraries: Libraries) -> Result<Launcher> {
        let nothing =
            Selection { only: Some(Vec::new()), no_coverage: true, no_annotations: true, patch: None };
        let mut launcher = Launcher::of(target, libraries, nothing, self.limits().for_sanitized())?;
        launcher.launch.stop = self.stop().clone();
        launcher.launch.has_generator = self.launch.has_generator.clone();
        Ok(launcher)
    }

    /// What the target's generator makes of an input, as one line of text. It is `None` if the target has no generator.
    pub fn generated_value(&self, input: &[u8]) -> Result<Option<String>> {
        let outcome = self.replayer()?.run(&mut Batch::of(input), &RunOptions::for_generator(mode::SHOW))?;
        if !outcome.has_generator {
            return Ok(None);
        }
        let escaped = |chunk: std::str::Utf8Chunk| {
            printable(chunk.valid()).replace('\n', "\\n") + &chunk.invalid().escape_ascii().to_string()
        };
        Ok(Some(outcome.value.utf8_chunks().map(escaped).collect::<String>().trim_end().to_owned()))
    }
}
