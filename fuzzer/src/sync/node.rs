//! Keeps one search in step with a store, from a thread of its own, so that no worker waits for the network.

use super::ensemble::Ensemble;
use super::exchange::{Counts, Exchange};
use super::s3;
use super::status::{PROGRAM, Reporter};
use super::store::{Store, reason};
use super::view;
use crate::campaign::layout::BOOKMARK;
use crate::campaign::stats::Traffic;
use crate::campaign::{FORMAT, LiveCampaign, Manifest, Stored, StoredFinding};
use crate::text;
use anyhow::{Result, bail};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use wayfuzz_core::keys::GivenLimits;
use wayfuzz_engine::Search;
use wayfuzz_stages::Parcel;

/// How long a search waits for the store at its start. If no answer comes, it starts without.
const FIRST_ANSWER: Duration = Duration::from_secs(3);
/// A pack is sent once it has this many bytes.
const PACK_BYTES: usize = 8 << 20;
/// No more is fetched while the workers have this many parcels to run.
const MOST_PENDING: usize = 8;
const POLL: Duration = Duration::from_millis(2);

/// The contents of `sync.json`: where a resumed campaign carries on. Losing it costs only requests.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    /// A hash of the build and the options. Others may want the inputs that these passed over.
    reader: u64,
    read: Counts,
    /// The stream that had all our discoveries, and how many runs the campaign had done then.
    level_at: Option<(String, u64)>,
}

/// One search's connection to a store.
pub struct Node {
    exchange: Exchange,
    reporter: Reporter,
    ensemble: Option<Ensemble>,
    /// Our manifest, until the store's has been seen to agree with it.
    unchecked: Option<Manifest>,
    functions: FxHashSet<String>,
    /// The corpus's entries before this id have been sent.
    sent_up_to: u64,
    sent_findings: FxHashSet<FindingVersion>,
    /// Whether a node of format 1 made the store.
    is_of_format_1: bool,
    /// The length limit of the node that made the store, if that was another one.
    pub first_max_len: Option<usize>,
    /// What that node was given with `--limit`.
    pub first_limits: GivenLimits,
    /// As in `Bookmark`, while it still holds.
    level_at: Option<(String, u64)>,
    traffic: Traffic,
    /// Whether the last round failed.
    is_unreachable: bool,
}

/// A finding's id, and whether it can be replayed. It is sent again once it can.
type FindingVersion = (String, bool);

impl Node {
    /// Connects to a store. One that refuses us is an error. One that does not answer may do so later, so that is
    /// an error only if the search does not last.
    pub fn join(store: Store, manifest: Manifest, functions: FxHashSet<String>, lasts: bool) -> Result<Node> {
        if lasts {
            store.deadline.set(Some(Instant::now() + FIRST_ANSWER));
        }
        let mut node = Node {
            ensemble: store.folder.clone().map(Ensemble::new),
            traffic: Traffic { store: store.name.display().to_string(), ..Traffic::default() },
            exchange: Exchange::new(store, Counts::new()),
            reporter: Reporter::default(),
            unchecked: Some(manifest),
            functions,
            sent_up_to: 0,
            sent_findings: FxHashSet::default(),
            is_of_format_1: false,
            first_max_len: None,
            first_limits: GivenLimits::new(),
            level_at: None,
            is_unreachable: false,
        };
        match node.check_program() {
            Err(error) if !lasts || !s3::is_temporary(&error) => {
                let hint = if error.is::<super::backend::RequestFailed>() {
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

    pub fn is_unreachable(&self) -> bool {
        self.is_unreachable
    }

    /// A merged copy of the store, if a node of format 1 made it and it can be read now.
    pub fn copy_if_of_format_1(&self) -> Option<Stored> {
        if self.is_of_format_1 { view::download(&self.exchange.store).ok() } else { None }
    }

    fn store_name(&self) -> String {
        text::quoted(&self.exchange.store.name)
    }

    /// Refuses a store of another program, and claims one that has none yet.
    fn check_program(&mut self) -> Result<()> {
        let Some(ours) = &self.unchecked else { return Ok(()) };
        let store = &self.exchange.store;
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
            Ok(theirs) => {
                self.is_of_format_1 = theirs.format == 1;
                self.first_max_len = Some(theirs.options.max_len);
                self.first_limits = theirs.limits;
            }
            Err(_) => store.put(PROGRAM, serde_json::to_vec_pretty(ours)?)?,
        }
        self.unchecked = None;
        Ok(())
    }

    /// Syncs until `saved` closes, which is when the search has ended and is on disk. `has_seeds` says whether the
    /// user gave it any, which the store may lack.
    pub(super) fn serve(
        mut self,
        search: &Search,
        live: &LiveCampaign,
        has_seeds: bool,
        saved: &Receiver<()>,
    ) {
        let campaign = &live.campaign;
        let inbox = &live.stages.inbox;
        let is_over = |wait| saved.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected);
        let bookmark: Bookmark = campaign.stored.json(BOOKMARK).ok().flatten().unwrap_or_default();
        let reader = reader(search, live);
        self.exchange.store.stop = search.launcher().stop().clone();
        self.exchange.read = if bookmark.reader == reader { bookmark.read } else { Counts::new() };
        self.level_at = bookmark.level_at.filter(|(_, execs)| !has_seeds && *execs == campaign.earlier.execs);
        while search.loaded().is_none() && !is_over(POLL) {}
        let mut settled = self.exchange.read.clone();
        let mut wait = Duration::ZERO;
        while !is_over(wait) {
            // What the last round but one fetched has been run by now, and saved.
            if inbox.pending() == 0 && settled != self.exchange.read {
                let read = std::mem::replace(&mut settled, self.exchange.read.clone());
                let _ = campaign.save_json(BOOKMARK, &Bookmark { reader, read, level_at: None });
            }
            let round = self.send(search, live).and_then(|()| self.receive(search, live));
            inbox.hold_workers(false);
            let round = round.and_then(|()| self.report(search, live, false));
            self.tell_of(round);
            wait = self.exchange.wait();
        }
        let last = self.send(search, live).and_then(|()| self.report(search, live, true));
        let execs = campaign.earlier.execs + search.snapshot().runs;
        let stream = self.level_at.take().map_or(self.exchange.stream.clone(), |(stream, _)| stream);
        let level_at = if last.is_ok() && search.loaded().is_some() { Some((stream, execs)) } else { None };
        let read = if inbox.pending() == 0 { self.exchange.read.clone() } else { settled };
        let _ = campaign.save_json(BOOKMARK, &Bookmark { reader, read, level_at });
        if let Err(error) = last {
            text::note(&format!(
                "the last waypoints and findings did not reach {}: {}; they are sent when this campaign resumes",
                self.store_name(),
                reason(&error)
            ));
        }
    }

    /// Tells the user if the store has just gone away, or come back.
    fn tell_of(&mut self, round: Result<()>) {
        match (std::mem::replace(&mut self.is_unreachable, round.is_err()), round) {
            (false, Err(error)) => text::note(&format!(
                "cannot sync with {}: {}; fuzzing goes on, and so will the tries",
                self.store_name(),
                reason(&error)
            )),
            (true, Ok(())) => text::note(&format!("syncing with {} again", self.store_name())),
            _ => {}
        }
    }

    /// Sends the waypoints and findings that the store does not have yet.
    fn send(&mut self, search: &Search, live: &LiveCampaign) -> Result<()> {
        let campaign = &live.campaign;
        self.check_program()?;
        let has_lost_our_stream = self.exchange.look()?;
        if has_lost_our_stream {
            self.sent_up_to = 0;
            self.sent_findings.clear();
            self.level_at = None;
            self.reporter = Reporter::default();
            self.unchecked = Some(campaign.stored.manifest.clone());
            self.check_program()?;
        }
        let findings = live.findings();
        self.level_at.take_if(|(stream, _)| !self.exchange.has(stream));
        if self.level_at.is_some()
            && self.sent_up_to == 0
            && let Some(loaded) = search.loaded()
        {
            // The store already has all that earlier sessions found.
            self.sent_up_to = loaded.admitted;
            let old = findings.iter().filter(|finding| finding.found_s < campaign.earlier.elapsed_s);
            self.sent_findings.extend(old.map(version_of));
        }
        let (inputs, admitted) = search.discoveries_since(self.sent_up_to);
        let mut parcel = Parcel::default();
        let mut bytes = 0;
        for input in &inputs {
            parcel.inputs.push(input.to_vec());
            bytes += input.len();
            if bytes >= PACK_BYTES {
                bytes = 0;
                self.exchange.send(&std::mem::take(&mut parcel))?;
            }
        }
        let mut sent_findings = Vec::new();
        for finding in findings.iter().filter(|finding| !self.sent_findings.contains(&version_of(finding))) {
            match &finding.growth {
                Some(growth) => parcel.patterns.push(growth.pattern.clone()),
                None => {
                    // A better input may have just replaced it.
                    let Some(inputs) = campaign.stored.what_is_left_of(finding) else { continue };
                    parcel.failures.push(inputs);
                }
            }
            sent_findings.push(version_of(finding));
            if parcel.bytes() >= PACK_BYTES {
                self.exchange.send(&std::mem::take(&mut parcel))?;
            }
        }
        if !parcel.is_empty() {
            self.exchange.send(&parcel)?;
        }
        self.sent_findings.extend(sent_findings);
        self.traffic.sent += inputs.len() as u64;
        self.sent_up_to = admitted;
        self.ensemble.iter_mut().for_each(|ensemble| ensemble.send(search, &self.exchange.stream));
        Ok(())
    }

    /// Gives the workers all that the other nodes and fuzzers have sent.
    fn receive(&mut self, search: &Search, live: &LiveCampaign) -> Result<()> {
        let inbox = &live.stages.inbox;
        while !search.is_stopped() {
            if inbox.pending() >= MOST_PENDING {
                std::thread::sleep(POLL);
                continue;
            }
            let theirs = self.exchange.receive()?;
            let Some(parcel) = theirs.or_else(|| self.ensemble.as_mut()?.receive(search.options().max_len))
            else {
                break;
            };
            self.traffic.received += parcel.inputs.len() as u64;
            inbox.add(parcel);
        }
        Ok(())
    }

    fn report(&mut self, search: &Search, live: &LiveCampaign, has_ended: bool) -> Result<()> {
        let spent = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        self.traffic.time_s = Duration::try_from(spent).unwrap_or_default().as_secs_f64();
        self.traffic.requests = self.exchange.store.requests.get();
        live.set_traffic(self.traffic.clone());
        self.reporter.report(&self.exchange.store, &self.exchange.stream, search, live, has_ended)
    }
}

fn version_of(finding: &StoredFinding) -> FindingVersion {
    (finding.id.clone(), finding.can_be_replayed())
}

/// The value of `Bookmark::reader` for this search.
fn reader(search: &Search, live: &LiveCampaign) -> u64 {
    let keys = search.launcher().keys().lock();
    let maps: Vec<_> = keys.maps.iter().map(|map| (&map.spec, map.keys, map.limit)).collect();
    let size = live.campaign.stored.manifest.target.program().metadata().map(|file| file.len()).ok();
    xxhash_rust::xxh3::xxh3_64(format!("{:?}", (maps, size, search.options().max_len)).as_bytes())
}
