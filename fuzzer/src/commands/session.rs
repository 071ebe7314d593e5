//! One session of a campaign: checks all that it was given, and then searches with the standard stages and observers.

use super::blind_spots::{self, Setup};
use super::plateau::PlateauStop;
use super::status::Status;
use super::{domains, map_limits, measure, migrate, sanitized, show};
use crate::accept_file;
use crate::campaign::layout::{GRAMMAR, QUEUE};
use crate::campaign::queue::Queue;
use crate::campaign::stats::Stats;
use crate::campaign::{
    Campaign, LiveCampaign, Manifest, Saver, Settings, Stored, StoredFinding, unlisted_failures,
};
use crate::files::read_input;
use crate::installation::LIBRARIES;
use crate::interrupt::stop_on_signals;
use crate::seeds::{self, MissingSeeds, SeedFile};
use crate::sync::{Node, Store, Syncer};
use crate::text;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use wayfuzz_core::growth::Resource;
use wayfuzz_core::keys::{GivenLimits, Selection};
use wayfuzz_core::structure::Grammar;
use wayfuzz_domains::{DEFAULT, DIFF, MEM, NEAR, PERF};
use wayfuzz_engine::{Event, Finding, Fuzzer, Kind, Observer, Options, Search};
use wayfuzz_exec::{Launcher, Limits, Port, Target, is_interrupted};
use wayfuzz_stages::StandardStages;
use wayfuzz_stages::directed::AimSpecs;

/// What the user has asked of one session.
pub struct Session {
    pub target: Target,
    /// The builds of `--sanitized`.
    pub sanitized: Vec<Target>,
    pub folder: PathBuf,
    pub seeds: Vec<SeedFile>,
    pub missing_seeds: MissingSeeds,
    pub dictionary: Vec<Vec<u8>>,
    pub selection: Selection,
    pub settings: Settings,
    /// Whether `settings.max_len` is only a default, which rises to that of the store's first node.
    pub follows_store: bool,
    pub limits: Limits,
    /// The limits of `--limit`. Those of earlier sessions stay, unless these take their place.
    pub map_limits: GivenLimits,
    pub time: Option<Duration>,
    pub runs: Option<u64>,
    /// The percentage of `--until-plateau`.
    pub plateau_percent: Option<f64>,
    pub workers: usize,
    pub random_seed: Option<u64>,
    pub stops_at: Vec<Kind>,
    /// The ids in the accept file.
    pub accepted: Vec<String>,
    pub task: Task,
    pub store: Option<Store>,
    pub aims: AimSpecs,
    pub grammar: Option<Grammar>,
}

/// What a session is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Fuzz,
    /// The search for growth comes first, and gets most of the time.
    Grow,
    /// It only runs the inputs that it has.
    Replay,
}

/// A session whose campaign has been opened, and whose search has yet to start.
pub struct ReadySession {
    pub live: Arc<LiveCampaign>,
    /// Whether the campaign was there before.
    pub resumes: bool,
    setup: Setup,
    fuzzer: Fuzzer,
    saver: Saver,
    syncer: Option<Syncer>,
}

impl Session {
    /// A session in which one worker fuzzes with every domain, for ever.
    pub fn new(target: Target, folder: PathBuf, settings: Settings) -> Session {
        Session {
            target,
            sanitized: Vec::new(),
            folder,
            seeds: Vec::new(),
            missing_seeds: MissingSeeds::default(),
            dictionary: Vec::new(),
            selection: Selection::default(),
            settings,
            follows_store: false,
            limits: settings.limits(),
            map_limits: GivenLimits::new(),
            time: None,
            runs: None,
            plateau_percent: None,
            workers: 1,
            random_seed: None,
            stops_at: Vec::new(),
            accepted: Vec::new(),
            task: Task::Fuzz,
            store: None,
            aims: AimSpecs::default(),
            grammar: None,
        }
    }

    /// Searches with a live status, and then prints the findings. Returns whether the campaign has any that
    /// are not accepted.
    pub fn run_and_show(self) -> Result<bool> {
        let folder = self.folder.clone();
        let store = self.store.as_ref().map(|store| store.name.clone());
        let is_aiming = !self.aims.is_empty();
        let is_replay = self.task == Task::Replay;
        let plateau_percent = self.plateau_percent;
        let mut ready = self.prepare()?;
        let setup = std::mem::take(&mut ready.setup);
        let live = ready.live.clone();
        let verb = match (is_replay, ready.resumes) {
            (true, _) => None,
            (false, true) => Some("resuming"),
            (false, false) => Some("fuzzing"),
        };
        let mut status = Status::new(live.clone(), verb);
        let mut plateau = plateau_percent.map(|percent| PlateauStop::new(live.clone(), percent));
        let search = ready.run(&mut |event: &Event, search: &Search| {
            status.on_event(event, search)?;
            plateau.iter_mut().try_for_each(|plateau| plateau.on_event(event, search))
        })?;
        if plateau.is_some_and(|plateau| plateau.has_stopped) {
            text::note("stopped by --until-plateau");
        }
        let stored = &live.campaign.stored;
        let listed = &search.options().accepted;
        let (accepted, findings): (Vec<_>, Vec<_>) =
            live.findings().into_iter().partition(|finding| listed.has(&finding.id, &finding.legacy_id));
        text::print(&show::findings(&findings, &folder, &stored.manifest.target));
        if !accepted.is_empty() {
            let lines: String =
                accepted.iter().map(|finding| format!("\n  {}", finding.headline())).collect();
            text::print(&format!("\nand {}{lines}", text::count(accepted.len(), "accepted finding")));
        }
        accept_file::warn_of_legacy_ids(listed, &accepted);
        if let Some(notes) = crate::campaign::notes::lines(&stored.stats()?.notes) {
            text::print(&format!("\n{notes}"));
        }
        if is_aiming && let Some(aims) = show::aims(&stored.records()?.aims, &folder, false) {
            text::print(&format!("\n{aims}"));
        }
        text::note(&format!("\nfor each domain's records: wayfuzz show {}", text::quoted(&folder)));
        if search.launcher().probing().is_none() {
            text::note(&format!(
                "for what was not reached, and why: wayfuzz cover {}",
                text::quoted(&folder)
            ));
        }
        if let Some(store) = store {
            text::note(&format!("for all nodes together: wayfuzz show {}", text::quoted(store)));
        }
        let blind_spots = if is_replay { Vec::new() } else { blind_spots::describe(&setup, &search) };
        if !blind_spots.is_empty() {
            text::note(&format!("\nwarning: this run may have missed bugs:\n  {}", blind_spots.join("\n  ")));
            live.campaign.save_stats(&Stats { blind_spots, ..stored.stats()? })?;
        }
        Ok(!findings.is_empty())
    }

    /// Starts the target once, and opens the campaign. Nothing is written until all is known to be in order.
    pub fn prepare(mut self) -> Result<ReadySession> {
        let mut options = self.options();
        stop_on_signals();
        let stored = Stored::find_unless_damaged(&self.folder)?;
        self.target = self.target.clone().with_domains(self.unbuilt_domains(stored.as_ref()));
        let launcher = Launcher::of(&self.target, LIBRARIES, self.selection.clone(), self.limits)?;
        let info = launcher.check()?;
        self.target.forks = info.has_main;
        self.target.is_python = info.is_python;
        self.target.socket.iter_mut().for_each(|port| port.transport = info.transport);
        self.sanitized.iter_mut().for_each(|build| build.socket = self.target.socket);
        if let Some(port) = self.target.socket {
            self.seeds = seeds::with_captures_read(self.seeds, port, &mut self.missing_seeds);
        }
        // An instrumented target's domains are in its build.
        let declared = launcher.keys().lock().domains.iter().map(|domain| domain.name.clone()).collect();
        self.target.domains =
            if info.is_python || self.target.binary.is_some() { declared } else { Default::default() };
        ensure!(!is_interrupted(), "stopped before the target had started: nothing was saved");
        let directed = domains::take_aim(&self.aims, &mut launcher.keys().lock())?;
        domains::check_selection(&launcher.keys().lock())?;
        let earlier_limits = stored.as_ref().map(|stored| stored.manifest.limits.clone()).unwrap_or_default();
        map_limits::check(&self.map_limits, &earlier_limits, &launcher.keys().lock())?;
        if self.task == Task::Grow && launcher.for_costs()?.is_none() {
            return Err(measure::cannot_count(&launcher, Resource::Time));
        }
        let functions = launcher.keys().lock().functions();
        stored.iter().try_for_each(|stored| stored.check_target(&self.target, &functions))?;
        let mut manifest = Manifest::new(&self.target, self.settings, &functions);
        manifest.limits = earlier_limits.into_iter().chain(self.map_limits.clone()).collect();
        let sanitized = self.sanitized.iter().map(|build| sanitized::start(build, &launcher, &manifest));
        let sanitized: Vec<_> = sanitized.collect::<Result<_>>()?;
        let earlier_sanitized =
            stored.as_ref().map(|stored| stored.manifest.sanitized.clone()).unwrap_or_default();
        let programs = Vec::from_iter(self.sanitized.iter().map(|build| build.program().to_owned()));
        let lasts = self.runs != Some(0);
        let node = self
            .store
            .take()
            .map(|store| Node::join(store, manifest.clone(), functions, lasts))
            .transpose()?;
        if let (true, Some(theirs)) = (self.follows_store, node.as_ref().and_then(|node| node.first_max_len))
        {
            options.max_len = options.max_len.max(theirs).min(Options::LONGEST_MUTANT);
            self.settings.max_len = options.max_len;
            manifest.options = self.settings;
        }
        for (map, limit) in node.iter().flat_map(|node| node.first_limits.clone()) {
            manifest.limits.entry(map).or_insert(limit);
        }
        map_limits::warn_of_unused(&manifest.limits, &launcher.keys().lock());
        launcher.keys().lock().set_given_limits(manifest.limits.clone());

        if launcher.keys().lock().data_flow_domain().is_some() {
            wayfuzz_stages::z3_version()?;
        }

        let unused_sanitized = if programs.is_empty() { earlier_sanitized } else { Vec::new() };
        manifest.sanitized = [&programs[..], &unused_sanitized].concat();
        let (campaign, mut findings) = Campaign::begin(&self.folder, manifest)?;
        migrate::own_findings(&campaign, &mut findings, &launcher)?;
        if let Some(copy) = node.as_ref().and_then(Node::copy_if_of_format_1) {
            migrate::findings_of_store(&copy, &campaign, &mut findings, &launcher)?;
        }
        options.accepted = accept_file::resolve(&self.accepted, &findings);
        self.grammar.iter().try_for_each(|grammar| campaign.save(GRAMMAR, grammar.text.as_bytes()))?;
        options.earlier_seconds = campaign.earlier.elapsed_s;
        let stages = StandardStages {
            grammar: self.grammar.take().map(Arc::new),
            directed,
            favours_growth: self.task == Task::Grow,
            ..StandardStages::default()
        };
        stages.inbox.add(unlisted_failures(&self.folder, &findings)?);
        let setup = Setup {
            cut_seeds: self.warn_of_long_seeds(),
            missing_seeds: std::mem::take(&mut self.missing_seeds),
            mutator_stops_growth: info.has_custom_mutator && launcher.for_costs()?.is_some(),
            favours_growth: stages.favours_growth,
            unused_sanitized,
            other_port: self
                .target
                .socket
                .filter(|_| info.has_both_transports)
                .map(Port::with_other_transport),
        };
        self.growth_seeds(&findings).for_each(|input| stages.growth.add_seed(&input));
        let known_findings = findings.iter().map(|finding| self.known_finding(finding)).collect();
        let has_seeds = !self.seeds.is_empty();
        self.seeds.extend(seeds::list(&[self.folder.join(QUEUE)])?);
        let mut fuzzer = Fuzzer::new(launcher);
        for (program, launcher) in programs.into_iter().zip(sanitized) {
            fuzzer = fuzzer.sanitized(program, launcher);
        }
        let fuzzer = stages
            .add_to(fuzzer)
            .options(options)
            .dictionary(self.dictionary)
            .lazy_seeds(seeds::shortest_first(self.seeds).into_iter().map(SeedFile::into_seed))
            .known_findings(known_findings);
        let live = Arc::new(LiveCampaign::new(campaign, findings, stages));
        let queue = Queue::new(self.folder.join(QUEUE), self.folder);
        Ok(ReadySession {
            resumes: stored.is_some(),
            setup,
            fuzzer,
            saver: Saver::new(live.clone(), queue),
            syncer: node.map(|node| Syncer::new(node, live.clone(), has_seeds)),
            live,
        })
    }

    /// The domains that a target is to have if no build has chosen them: its campaign's, and those that this session needs.
    fn unbuilt_domains(&self, stored: Option<&Stored>) -> Vec<String> {
        let mut names = Vec::from_iter(stored.into_iter().flat_map(|it| it.manifest.target.domains.clone()));
        if let Some(only) = &self.selection.only {
            return [names, only.clone()].concat();
        }
        let is_growing = self.task == Task::Grow;
        let has_patch = self.selection.patch.is_some();
        let needs = [(PERF, is_growing), (MEM, is_growing), (DIFF, has_patch), (NEAR, !self.aims.is_empty())];
        let needed = Vec::from_iter(needs.iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| *name));
        if !needed.is_empty() {
            names.extend([DEFAULT].into_iter().chain(needed).map(String::from));
        }
        names
    }

    fn options(&self) -> Options {
        let defaults = Options::default();
        Options {
            time: self.time,
            runs: self.runs,
            workers: self.workers,
            max_len: self.settings.max_len,
            random_seed: self.random_seed.unwrap_or(defaults.random_seed),
            is_repeatable: self.random_seed.is_some()
                && self.runs.is_some()
                && self.workers == 1
                && self.store.is_none(),
            stops_at: self.stops_at.clone(),
            // The empty input is seldom a sentence of the grammar.
            runs_empty_input: self.grammar.is_none() && self.runs != Some(0),
            ..defaults
        }
    }

    /// The inputs that the search for growth is to take patterns from, beside the seeds that it sees run.
    fn growth_seeds(&self, findings: &[StoredFinding]) -> impl Iterator<Item = Vec<u8>> {
        let costly = findings.iter().filter(|finding| matches!(finding.kind, Kind::Hang | Kind::Oom));
        let found = costly.map(|finding| read_input(&self.folder.join(&finding.input)));
        let given = self.seeds.iter().filter(|_| self.task == Task::Grow);
        let given = given.map(|seed| seed.extracted.clone().map_or_else(|| read_input(&seed.path), Ok));
        found.chain(given).map(Result::unwrap_or_default)
    }

    /// A finding of an earlier session. A crash gets its input, from which stages search for what lies behind it.
    fn known_finding(&self, stored: &StoredFinding) -> Finding {
        let mut finding = stored.to_finding();
        if stored.kind == Kind::Crash
            && stored.reproducible
            && let Ok(input) = read_input(&self.folder.join(&stored.input))
        {
            finding.set_inputs(vec![input]);
        }
        finding
    }

    /// Says which seeds are too long. Returns the sentence that says so again at the end.
    fn warn_of_long_seeds(&self) -> Option<String> {
        let max_len = self.settings.max_len;
        let long = self.seeds.iter().map(|seed| seed.bytes).filter(|&bytes| bytes > max_len as u64);
        let (Some(longest), Task::Fuzz) = (long.clone().max(), self.task) else { return None };
        let remedy = if longest <= Options::LONGEST_MUTANT as u64 {
            format!("--max-len {longest} keeps them whole")
        } else {
            format!("--max-len {} is the most", Options::LONGEST_MUTANT)
        };
        let seeds = text::count(long.count(), "seed");
        text::note(&format!("{seeds} will be cut to {max_len} bytes; {remedy}"));
        Some(format!("{seeds} had to be cut to {max_len} bytes, so the rest was never mutated: {remedy}"))
    }
}

impl ReadySession {
    /// Searches. `display` is the observer that tells the user how that is going.
    pub fn run(mut self, display: &mut dyn Observer) -> Result<Search> {
        let mut observers: Vec<&mut dyn Observer> = vec![&mut self.saver];
        if let Some(syncer) = &mut self.syncer {
            observers.push(syncer);
        }
        observers.push(display);
        self.fuzzer.run(&mut observers)
    }
}
