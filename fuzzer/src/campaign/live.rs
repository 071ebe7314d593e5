//! A campaign while a search is adding to it.

use super::finding::{StoredFinding, count_kinds};
use super::folder::Campaign;
use super::forecast::EdgeHistory;
use super::groups::assign_groups;
use super::progress::Moment;
use super::stats::{DomainStats, Stats, Traffic};
use anyhow::Result;
use std::sync::Mutex;
use wayfuzz_engine::{Finding, Kind, Snapshot};
use wayfuzz_stages::StandardStages;

/// What the observers of one session share: the campaign, its findings, and the stages that have figures of their own.
pub struct LiveCampaign {
    pub campaign: Campaign,
    pub stages: StandardStages,
    findings: Mutex<Vec<StoredFinding>>,
    traffic: Mutex<Option<Traffic>>,
    edges: Mutex<EdgeHistory>,
}

impl LiveCampaign {
    pub fn new(campaign: Campaign, findings: Vec<StoredFinding>, stages: StandardStages) -> LiveCampaign {
        let mut edges = EdgeHistory::default();
        // The log of a session that was killed may go on past the figures that it left.
        let saved = campaign
            .stored
            .progress()
            .into_iter()
            .filter(|moment| moment.elapsed_s <= campaign.earlier.elapsed_s);
        saved.for_each(|moment| edges.add(moment.elapsed_s, moment.edges()));
        LiveCampaign {
            campaign,
            stages,
            findings: Mutex::new(findings),
            traffic: Mutex::default(),
            edges: Mutex::new(edges),
        }
    }

    /// Adds the figures of this moment to the progress log.
    pub(super) fn log_progress(&self, snapshot: &Snapshot) -> Result<()> {
        let moment = Moment::of(&self.stats(snapshot));
        self.edges.lock().unwrap().add(moment.elapsed_s, moment.edges());
        self.campaign.log(&moment)
    }

    /// The findings that have been saved.
    pub fn findings(&self) -> Vec<StoredFinding> {
        let mut findings = self.findings.lock().unwrap().clone();
        assign_groups(&mut findings);
        findings
    }

    /// The headline of a finding that has been saved.
    pub fn headline(&self, id: &str) -> String {
        let findings = self.findings.lock().unwrap();
        findings.iter().find(|finding| finding.id == id).map(StoredFinding::headline).unwrap_or_default()
    }

    pub(super) fn record(&self, finding: &Finding) -> Result<()> {
        self.campaign.record(&mut self.findings.lock().unwrap(), finding).map(drop)
    }

    /// Notes that a finding is at another line in this build.
    pub(super) fn relocate(&self, now: &Finding) {
        for finding in self.findings.lock().unwrap().iter_mut().filter(|finding| finding.id == now.id) {
            finding.location = now.location.clone();
            finding.stack = now.stack.clone();
        }
    }

    /// Notes what sync has exchanged so far.
    pub fn set_traffic(&self, traffic: Traffic) {
        *self.traffic.lock().unwrap() = Some(traffic);
    }

    /// The campaign's figures over all its sessions, given those of this session's search.
    pub fn stats(&self, snapshot: &Snapshot) -> Stats {
        let StandardStages { directed, inbox, growth, .. } = &self.stages;
        let earlier = &self.campaign.earlier;
        let findings = self.findings.lock().unwrap();
        let [crashes, hangs, ooms, superlinear, leaks, limits] = count_kinds(&findings);
        let last_of = |kinds: &[Kind]| {
            let found = findings.iter().filter(|finding| kinds.contains(&finding.kind));
            found.map(|finding| finding.found_s as u64).max()
        };
        let mut notes = growth.limited();
        // Another pattern may have got past the limit.
        notes.retain(|note| {
            !findings.iter().any(|finding| {
                finding.growth.is_some()
                    && (finding.location == note.location || finding.stack.first() == Some(&note.location))
            })
        });
        let seconds = snapshot.elapsed.as_secs_f64();
        Stats {
            execs: earlier.execs + snapshot.runs,
            valid_execs: earlier.valid_execs + snapshot.runs.saturating_sub(snapshot.invalid_runs),
            sanitized_execs: earlier.sanitized_execs + snapshot.sanitized_runs,
            patterns: earlier.patterns + growth.patterns_tried(),
            elapsed_s: earlier.elapsed_s + seconds,
            execs_per_s: snapshot.runs as f64 / seconds,
            waypoints: snapshot.waypoints,
            waypoint_bytes: snapshot.waypoint_bytes,
            admitted: snapshot.admitted,
            crashes,
            hangs,
            ooms,
            superlinear,
            leaks,
            limits,
            last_waypoint_s: snapshot.last_waypoint_s,
            last_crash_s: last_of(&[Kind::Crash, Kind::Oom, Kind::Leak, Kind::Limit]),
            last_hang_s: last_of(&[Kind::Hang, Kind::Superlinear]),
            aims: directed.as_ref().map_or(0, |directed| directed.aims()),
            aims_reached: directed.as_ref().map_or(0, |directed| directed.reached().len()),
            domains: snapshot
                .domains
                .iter()
                .map(|domain| (domain.name.clone(), DomainStats::of(domain)))
                .collect(),
            forecast: self.edges.lock().unwrap().forecast(
                earlier.elapsed_s + seconds,
                snapshot.edges,
                earlier.execs + snapshot.runs,
            ),
            sync: self.traffic.lock().unwrap().clone().map(|traffic| Traffic {
                taken: inbox.kept_inputs(),
                time_s: traffic.time_s + inbox.time_spent().as_secs_f64(),
                ..traffic
            }),
            blind_spots: Vec::new(),
            notes,
            nodes: Vec::new(),
        }
    }
}
