//! One sitting of a campaign: checks all that it was given, searches, and saves as it goes.

use super::STOP;
use super::run::LONGEST_MUTANT;
use super::saver::Saver;
use super::status::Status;
use crate::aim::wish::Wishes;
use crate::campaign::queue::Queue;
use crate::campaign::stats::Stats;
use crate::campaign::{Campaign, GRAMMAR, Manifest, QUEUE, Settings, Stored};
use crate::findings::triage::Findings;
use crate::findings::{Finding, Kind};
use crate::growth::Resource;
use crate::growth::meter::cost_keys;
use crate::keys::{Keys, Selection};
use crate::mutate::{Tokens, fresh_seed};
use crate::search::seeds::{self, Seed};
use crate::search::{Corpus, Growing, Manner, Options, Search};
use crate::structure::Grammar;
use crate::sync::{Node, Store};
use crate::target::{Executor, Limits, Output, Target};
use crate::technique::Technique;
use crate::text;
use anyhow::{Result, ensure};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wayfuzz_domains::{PERF, SLOW};

pub struct Session {
    pub target: Target,
    pub folder: PathBuf,
    /// Where waypoints go, if not to the campaign's own queue.
    pub queue: Option<Queue>,
    pub seeds: Vec<Seed>,
    pub dictionary: Vec<Vec<u8>>,
    pub selection: Selection,
    pub settings: Settings,
    pub limits: Limits,
    pub time: Option<Duration>,
    pub runs: Option<u64>,
    pub workers: usize,
    pub seed: Option<u64>,
    pub stops_at: Vec<Kind>,
    pub manner: Manner,
    pub purpose: Purpose,
    pub store: Option<Store>,
    pub wishes: Wishes,
    pub grammar: Option<Grammar>,
}

/// Tells the user how the search is going.
pub trait Watcher {
    fn begin(&mut self, search: &Search, resumes: bool);
    /// Called several times a second.
    fn update(&mut self, search: &Search) -> Result<()>;
    fn finish(&mut self, search: &Search) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Fuzz,
    /// Patterns come first, and get most of the time.
    Grow,
    /// Only runs the inputs that it has.
    Replay,
}

impl Session {
    /// One worker fuzzes with every domain, for ever.
    pub fn new(target: Target, folder: PathBuf, settings: Settings) -> Session {
        Session {
            target,
            folder,
            queue: None,
            seeds: Vec::new(),
            dictionary: Vec::new(),
            selection: Selection::default(),
            settings,
            limits: settings.limits(),
            time: None,
            runs: None,
            workers: 1,
            seed: None,
            stops_at: Vec::new(),
            manner: Manner::default(),
            purpose: Purpose::Fuzz,
            store: None,
            wishes: Wishes::default(),
            grammar: None,
        }
    }

    /// Returns whether the campaign has findings.
    pub fn run_and_show(self) -> Result<bool> {
        let (folder, store) = (self.folder.clone(), self.store.as_ref().map(|store| store.name.clone()));
        let is_aiming = !self.wishes.is_empty();
        let findings = self.run(&mut Status::new())?;
        text::print(&super::show::findings(&findings, &folder, &Stored::open(&folder)?.manifest.target));
        if is_aiming
            && let Some(aims) = super::show::aims(&Stored::open(&folder)?.records()?.aims, &folder, false)
        {
            text::print(&format!("\n{aims}"));
        }
        text::note(&format!("\nfor each domain's records: wayfuzz show {}", text::quoted(&folder)));
        if let Some(store) = store {
            text::note(&format!("for all nodes together: wayfuzz show {}", text::quoted(store)));
        }
        Ok(!findings.is_empty())
    }

    /// Returns the campaign's findings. Nothing is written until all is known to be in order.
    pub fn run(mut self, watcher: &mut impl Watcher) -> Result<Vec<Finding>> {
        let began = Instant::now();
        super::stop_on_signals();
        let stored = Stored::find_unless_damaged(&self.folder)?;
        let keys = Mutex::new(Keys::new(self.selection.clone())?);
        self.target.forks =
            Executor::new(&self.target, self.limits, &keys, &STOP, Output::Usual)?.check()?.has_main;
        ensure!(!STOP.load(Relaxed), "stopped before the target had started: nothing was saved");
        let chase = super::domains::take_aim(&self.wishes, &mut keys.lock().unwrap())?;
        super::domains::check_selection(&keys.lock().unwrap())?;
        let cost_keys = cost_keys(&keys.lock().unwrap())?;
        if self.purpose == Purpose::Grow && cost_keys.is_none() {
            super::chosen::keys_to_count(&keys.lock().unwrap(), Resource::Time)?;
        }
        let (pattern_share, pattern_start) = self.time_for_patterns(&keys.lock().unwrap());
        let functions = keys.lock().unwrap().functions();
        stored.iter().try_for_each(|stored| stored.check_target(&self.target, &functions))?;
        let manifest = Manifest::new(&self.target, self.settings, &functions);
        let node = self
            .store
            .take()
            .map(|store| Node::join(store, manifest, functions.clone(), self.runs != Some(0)))
            .transpose()?;

        let (campaign, findings) = Campaign::begin(&self.folder, &self.target, self.settings, functions)?;
        let (seed, has_seeds) = (self.seed.unwrap_or_else(|| fresh_seed() >> 32), !self.seeds.is_empty());
        self.grammar.iter().try_for_each(|grammar| campaign.save(GRAMMAR, grammar.text.as_bytes()))?;
        let loose_ends = campaign.loose_ends(&findings)?;
        self.warn_of_long_seeds();
        let mut seeds = self.seeds;
        let given: Vec<_> = seeds.iter().map(|seed| seed.path.clone()).collect();
        seeds.extend(seeds::list(&[self.folder.join(QUEUE)])?);
        let hungry = findings.iter().filter(|finding| matches!(finding.kind, Kind::Hang | Kind::Oom));
        let mut hungry: Vec<_> = hungry.map(|finding| self.folder.join(&finding.input)).collect();
        hungry.extend(given.into_iter().filter(|_| self.purpose == Purpose::Grow));
        let literals =
            if Technique::Literals.is_used() { keys.lock().unwrap().literals() } else { Vec::new() };
        let search = Search {
            target: &self.target,
            campaign: &campaign,
            options: Options {
                time: self.time,
                runs: self.runs,
                workers: self.workers,
                max_len: self.settings.max_len,
                limits: self.limits,
                seed,
                repeatable: self.seed.is_some() && self.runs.is_some() && self.workers == 1 && node.is_none(),
                stops_at: self.stops_at,
                manner: self.manner,
                pattern_share,
                pattern_start,
            },
            seeds: Mutex::new(seeds::in_order(seeds)),
            findings: Mutex::new(Findings::new(findings)),
            places: Mutex::default(),
            growing: cost_keys.as_ref().map(Growing::new),
            corpus: Mutex::new(Corpus::new(Tokens::new(self.dictionary, literals), chase)),
            grammar: self.grammar,
            keys: &keys,
            inbox: Default::default(),
            stop: &STOP,
            began,
            counts: Default::default(),
            loaded: Default::default(),
        };
        search.inbox.post(loose_ends);
        search.inbox.is_catching_up.store(node.as_ref().is_some_and(|node| !node.is_away()), Relaxed);
        let queue = self.queue.unwrap_or_else(|| Queue::new(self.folder.join(QUEUE), self.folder));
        for input in hungry {
            search.add_lead(&super::read_input(&input).unwrap_or_default());
        }
        let mut saver = Saver::new(&search, queue);
        if self.purpose != Purpose::Replay {
            watcher.begin(&search, stored.is_some());
        }
        let is_syncing = node.is_some();
        let (searched, saved) = std::thread::scope(|scope| {
            let (_unsaved, is_saved) = std::sync::mpsc::channel();
            if let Some(node) = node {
                let search = &search;
                scope.spawn(move || node.serve(search, has_seeds, &is_saved));
            }
            let searched = search.run(|| {
                watcher.update(&search)?;
                saver.log_progress(false)?;
                if saver.is_due() { saver.save(false) } else { Ok(()) }
            });
            STOP.fetch_or(is_syncing, Relaxed);
            (searched, saver.save(true).and(saver.log_progress(true)))
        });
        // The last round has added to the traffic.
        let saved =
            saved.and_then(|()| if is_syncing { campaign.save_stats(&Stats::of(&search)) } else { Ok(()) });
        searched.and(watcher.finish(&search)).and(saved)?;
        Ok(search.findings.lock().unwrap().list.clone())
    }

    /// Their share beside bytes, and their head start in nanoseconds. Bytes first gather something to repeat.
    fn time_for_patterns(&self, keys: &Keys) -> (f64, f64) {
        match self.purpose {
            Purpose::Grow => (4.0, 1e9),
            // Most allocation bombs are one field, which bytes find.
            _ if !keys.is_on(PERF) && !keys.is_on(SLOW) => (0.25, -0.25e9),
            _ => (1.3, -0.1e9),
        }
    }

    fn warn_of_long_seeds(&self) {
        let max_len = self.settings.max_len as u64;
        let long: Vec<_> =
            self.seeds.iter().map(|seed| seed.bytes).filter(|&bytes| bytes > max_len).collect();
        let Some(&longest) = long.iter().max().filter(|_| self.purpose == Purpose::Fuzz) else { return };
        let option = if self.manner.is_libfuzzers { "-max_len=" } else { "--max-len " };
        let remedy = match longest <= LONGEST_MUTANT as u64 {
            true => format!("{option}{longest} keeps them whole"),
            false => format!("{option}{LONGEST_MUTANT} is the most"),
        };
        text::note(&format!("{} will be cut to {max_len} bytes; {remedy}", text::count(long.len(), "seed")));
    }
}
