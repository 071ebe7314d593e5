//! Keeps one search in step with a store, from a thread of its own, so that no worker waits for the network.

use super::ensemble::Ensemble;
use super::exchange::{Counts, Exchange};
use super::status::{PROGRAM, Reporter};
use super::store::reason;
use super::{Store, s3};
use crate::campaign::stats::Traffic;
use crate::campaign::{BOOKMARK, FORMAT, Manifest};
use crate::findings::Finding;
use crate::search::{Parcel, Search};
use crate::text;
use anyhow::{Result, bail};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const FIRST_ANSWER: Duration = Duration::from_secs(3);
const PACK_BYTES: usize = 8 << 20;
/// No more is fetched while the workers have this many to open.
const MOST_PENDING: usize = 8;
const TICK: Duration = Duration::from_millis(2);

/// Where a resumed campaign carries on. Losing it costs only requests.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    /// Another build, or other options, may want what this one passed over.
    reader: u64,
    read: Counts,
    /// The stream that had all our news when the campaign had done this many runs.
    level_at: Option<(String, u64)>,
}

pub struct Node {
    exchange: Exchange,
    reporter: Reporter,
    ensemble: Option<Ensemble>,
    /// Ours, until the store's has been seen to agree.
    unchecked: Option<Manifest>,
    functions: FxHashSet<String>,
    /// The corpus's count of admissions, when its news was last sent.
    sent_up_to: u64,
    told: FxHashSet<(String, bool)>,
    level_at: Option<(String, u64)>,
    traffic: Traffic,
    is_away: bool,
}

impl Node {
    /// A store that refuses us is an error. One that does not answer may do so later, if the search `lasts`.
    pub fn join(store: Store, manifest: Manifest, functions: FxHashSet<String>, lasts: bool) -> Result<Node> {
        store.deadline.set(lasts.then(|| Instant::now() + FIRST_ANSWER));
        let mut node = Node {
            ensemble: store.folder.clone().map(Ensemble::new),
            traffic: Traffic { store: store.name.display().to_string(), ..Traffic::default() },
            exchange: Exchange::new(store, Counts::new()),
            reporter: Reporter::default(),
            unchecked: Some(manifest),
            functions,
            sent_up_to: 0,
            told: FxHashSet::default(),
            level_at: None,
            is_away: false,
        };
        match node.check_program() {
            Err(error) if !lasts || !s3::may_pass(&error) => {
                let hint = if error.is::<super::store::RequestFailed>() {
                    " (check the store's name, and your right to write it)"
                } else {
                    ""
                };
                bail!("cannot sync with {}: {}{hint}", node.store_name(), reason(&error))
            }
            checked => node.tell_of(checked),
        }
        node.exchange.store.deadline.set(None);
        Ok(node)
    }

    pub fn is_away(&self) -> bool {
        self.is_away
    }

    fn store_name(&self) -> String {
        text::quoted(&self.exchange.store.name)
    }

    fn check_program(&mut self) -> Result<()> {
        let (store, Some(ours)) = (&self.exchange.store, &self.unchecked) else { return Ok(()) };
        let theirs = store.get(PROGRAM)?.unwrap_or_default();
        match serde_json::from_slice::<Manifest>(&theirs) {
            Ok(theirs) if theirs.format > FORMAT => {
                bail!("a later wayfuzz made it: upgrade, or give another store")
            }
            Ok(theirs) if !theirs.is_of(&ours.target, &self.functions) => {
                bail!(
                    "it is the store of another program, {:?}: give each program its own",
                    theirs.target.program()
                )
            }
            Ok(_) => {}
            Err(_) => store.put(PROGRAM, serde_json::to_vec_pretty(ours)?)?,
        }
        self.unchecked = None;
        Ok(())
    }

    /// Syncs until `saved` closes, which is when the search has ended and is on disk. `has_seeds` if it was given any.
    pub fn serve(mut self, search: &Search, has_seeds: bool, saved: &Receiver<()>) {
        let is_over = |wait| saved.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected);
        let bookmark: Bookmark = search.campaign.stored.json(BOOKMARK).ok().flatten().unwrap_or_default();
        let reader = reader(search);
        self.exchange.read = if bookmark.reader == reader { bookmark.read } else { Counts::new() };
        self.level_at =
            bookmark.level_at.filter(|(_, execs)| !has_seeds && *execs == search.campaign.earlier.execs);
        while search.loaded.get().is_none() && !is_over(TICK) {}
        let (mut settled, mut wait) = (self.exchange.read.clone(), Duration::ZERO);
        while !is_over(wait) {
            // What the last round but one fetched has been run by now, and saved.
            if search.inbox.pending() == 0 && settled != self.exchange.read {
                let read = std::mem::replace(&mut settled, self.exchange.read.clone());
                let _ = search.campaign.save_json(BOOKMARK, &Bookmark { reader, read, level_at: None });
            }
            let round = self.send(search).and_then(|()| self.receive(search));
            search.inbox.is_catching_up.store(false, Release);
            let round = round.and_then(|()| self.report(search, false));
            self.tell_of(round);
            wait = self.exchange.wait();
        }
        let last = self.send(search).and_then(|()| self.report(search, true));
        let execs = search.campaign.earlier.execs + search.counts.runs.load(Relaxed);
        let stream = self.level_at.take().map_or(self.exchange.stream.clone(), |(stream, _)| stream);
        let level_at = Some((stream, execs)).filter(|_| last.is_ok() && search.loaded.get().is_some());
        let read = if search.inbox.pending() == 0 { self.exchange.read.clone() } else { settled };
        let _ = search.campaign.save_json(BOOKMARK, &Bookmark { reader, read, level_at });
        if let Err(error) = last {
            text::note(&format!(
                "the last news did not reach {}: {}; it is sent when this campaign resumes",
                self.store_name(),
                reason(&error)
            ));
        }
    }

    fn tell_of(&mut self, round: Result<()>) {
        match (std::mem::replace(&mut self.is_away, round.is_err()), round) {
            (false, Err(error)) => text::note(&format!(
                "cannot sync with {}: {}; fuzzing goes on, and so will the tries",
                self.store_name(),
                reason(&error)
            )),
            (true, Ok(())) => text::note(&format!("syncing with {} again", self.store_name())),
            _ => {}
        }
    }

    fn send(&mut self, search: &Search) -> Result<()> {
        self.check_program()?;
        if self.exchange.look()? {
            (self.sent_up_to, self.level_at, self.reporter) = Default::default();
            self.told.clear();
            self.unchecked = Some(search.campaign.stored.manifest.clone());
            self.check_program()?;
        }
        let findings = search.findings.lock().unwrap().list.clone();
        self.level_at.take_if(|(stream, _)| !self.exchange.has(stream));
        if let Some(loaded) = search.loaded.get().filter(|_| self.level_at.is_some() && self.sent_up_to == 0)
        {
            self.sent_up_to = loaded.admitted;
            let is_old = |found_s| found_s < search.campaign.earlier.elapsed_s;
            self.told.extend(findings.iter().filter(|old| is_old(old.found_s)).map(telling));
        }
        let (inputs, admitted) = {
            let corpus = search.corpus.lock().unwrap();
            (corpus.news_since(self.sent_up_to), corpus.admitted())
        };
        let (mut parcel, mut bytes, mut told) = (Parcel::default(), 0, Vec::new());
        for input in &inputs {
            parcel.inputs.push(input.to_vec());
            bytes += input.len();
            if bytes >= PACK_BYTES {
                bytes = 0;
                self.exchange.send(&std::mem::take(&mut parcel))?;
            }
        }
        for finding in findings.iter().filter(|finding| !self.told.contains(&telling(finding))) {
            match &finding.growth {
                Some(growth) => parcel.patterns.push(growth.pattern.clone()),
                None => {
                    // A better input may have just replaced it.
                    let Some(inputs) = search.campaign.stored.what_is_left_of(finding) else { continue };
                    parcel.failures.push(inputs);
                }
            }
            told.push(telling(finding));
            if parcel.bytes() >= PACK_BYTES {
                self.exchange.send(&std::mem::take(&mut parcel))?;
            }
        }
        if !parcel.is_empty() {
            self.exchange.send(&parcel)?;
        }
        self.told.extend(told);
        self.traffic.sent += inputs.len() as u64;
        self.sent_up_to = admitted;
        self.ensemble.iter_mut().for_each(|ensemble| ensemble.send(search, &self.exchange.stream));
        Ok(())
    }

    fn receive(&mut self, search: &Search) -> Result<()> {
        while !search.stop.load(Relaxed) {
            if search.inbox.pending() >= MOST_PENDING {
                std::thread::sleep(TICK);
                continue;
            }
            let theirs = self.exchange.receive()?;
            let Some(parcel) = theirs.or_else(|| self.ensemble.as_mut()?.receive(search.options.max_len))
            else {
                break;
            };
            self.traffic.received += parcel.inputs.len() as u64;
            search.inbox.post(parcel);
        }
        Ok(())
    }

    fn report(&mut self, search: &Search, has_ended: bool) -> Result<()> {
        let spent = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        self.traffic.time_s = Duration::try_from(spent).unwrap_or_default().as_secs_f64();
        self.traffic.requests = self.exchange.store.requests.get();
        *search.counts.traffic.lock().unwrap() = Some(self.traffic.clone());
        self.reporter.report(&self.exchange.store, &self.exchange.stream, search, has_ended)
    }
}

/// A finding is sent again once it can be replayed.
fn telling(finding: &Finding) -> (String, bool) {
    (finding.id.clone(), finding.can_be_replayed())
}

fn reader(search: &Search) -> u64 {
    let keys = search.keys.lock().unwrap();
    let maps: Vec<_> = keys.maps.iter().map(|map| (&map.spec, map.keys)).collect();
    let size = search.target.program().metadata().map(|file| file.len()).ok();
    xxhash_rust::xxh3::xxh3_64(format!("{:?}", (maps, size, search.options.max_len)).as_bytes())
}
