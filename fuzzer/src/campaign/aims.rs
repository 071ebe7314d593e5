//! How far the search has come with an aim, as `records.json` and `show` give it.

use super::layout::QUEUE;
use crate::cover::{Input, Obstacle, obstacles_in_search, source_text};
use crate::files::input_name;
use crate::text::{grouped, quoted};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use wayfuzz_core::location::Location;
use wayfuzz_engine::Search;
use wayfuzz_exec::is_interrupted;
use wayfuzz_exec::sources::Sources;
use wayfuzz_stages::directed::{AimProgress, NearestBranch};

/// The most aims whose obstacles are worked out. They are the nearest.
const MOST_EXPLAINED: usize = 32;

/// One aim in `records.json`.
#[derive(Clone, Serialize, Deserialize)]
pub struct AimRecord {
    pub aim: String,
    pub location: Location,
    /// Whether any path leads to it from where a run starts.
    pub has_path: bool,
    /// When it was first reached, in seconds into the campaign.
    pub reached_s: Option<f64>,
    /// For one that is not reached, the nearest code that has run.
    pub nearest: Option<Nearest>,
    /// The path of an input that reaches the aim, or else the nearest code.
    pub input: Option<String>,
}

/// The code that has run and is nearest to an aim.
#[derive(Clone, Serialize, Deserialize)]
pub struct Nearest {
    /// The line of the comparison, or of the indirect call, that has never gone the aim's way.
    pub location: Location,
    /// The text of that line.
    pub comparison: Option<String>,
    /// How many branches have to go right from there.
    pub distance: u32,
    /// Why it has never gone that way. That is worked out when a session ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
}

impl Nearest {
    fn new(branch: NearestBranch, obstacle: Option<Obstacle>, sources: &mut Sources) -> Nearest {
        let comparison = if branch.is_comparison { source_text(&branch.location, sources) } else { None };
        Nearest { location: branch.location, comparison, distance: branch.distance, obstacle }
    }
}

/// What blocks the aims that a search has not reached, by their indexes.
pub fn obstacles(aims: &[AimProgress], search: &Search) -> Result<BTreeMap<usize, Obstacle>> {
    let blocked = aims.iter().enumerate().filter_map(|(index, aim)| {
        let nearest = aim.nearest.as_ref()?;
        Some((nearest.distance, index, nearest.edge?, aim.coverage_key?))
    });
    let mut blocked = Vec::from_iter(blocked);
    blocked.sort_by_key(|&(distance, index, _, _)| (distance, index));
    let (mut indexes, mut edges, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
    for (_, index, edge, key) in blocked.into_iter().take(MOST_EXPLAINED) {
        let Some(input) = search.shortest_holder(key) else { continue };
        indexes.push(index);
        edges.push((edge, inputs.len()));
        inputs.push(input);
    }
    if edges.is_empty() || is_interrupted() {
        return Ok(BTreeMap::new());
    }
    // There may be no time for all, and the newest have come the closest.
    inputs.extend(search.corpus().into_iter().rev());
    let in_queue =
        |bytes: Arc<[u8]>| Input { path: Path::new(QUEUE).join(input_name(&bytes)), bytes: Some(bytes) };
    let obstacles =
        obstacles_in_search(&edges, &Vec::from_iter(inputs.into_iter().map(in_queue)), search.launcher())?;
    Ok(indexes.into_iter().zip(obstacles).filter_map(|(index, obstacle)| Some((index, obstacle?))).collect())
}

impl AimRecord {
    /// `earlier` are the records that earlier sessions left. An aim that they reached too keeps its first time.
    pub fn new(
        progress: AimProgress,
        input: Option<String>,
        obstacle: Option<Obstacle>,
        earlier: &[AimRecord],
        sources: &mut Sources,
    ) -> AimRecord {
        let before = earlier.iter().find(|old| old.aim == progress.name).and_then(|old| old.reached_s);
        AimRecord {
            aim: progress.name,
            location: progress.location,
            has_path: progress.has_path,
            reached_s: progress.reached_s.map(|now| before.unwrap_or(now)),
            nearest: progress.nearest.map(|branch| Nearest::new(branch, obstacle, sources)),
            input,
        }
    }

    /// A value that is greater for a record that has come further, or as far sooner.
    pub fn rank(&self) -> impl Ord + use<> {
        (
            self.reached_s.map(|seconds| Reverse(seconds.to_bits())),
            self.nearest.as_ref().map(|nearest| Reverse(nearest.distance)),
        )
    }

    /// The lines that `show` prints for it.
    pub fn describe(&self, folder: &Path) -> String {
        let state = match (self.reached_s, &self.nearest) {
            (Some(seconds), _) => format!("reached after {seconds:.1} s"),
            (_, Some(Nearest { location, comparison, distance, obstacle })) => {
                let details = comparison.iter().map(|text| ("blocked by", text.clone()));
                let details = details.chain(obstacle.iter().flat_map(|obstacle| obstacle.details(folder)));
                let is_the_input = |obstacle: &Obstacle| obstacle.closest_input == self.input;
                let details =
                    details.filter(|(name, _)| *name != "closest" || !obstacle.iter().any(is_the_input));
                let details: String =
                    details.map(|(name, value)| format!("\n  {name:10}  {value}")).collect();
                let branches = if *distance == 1 { "branch" } else { "branches" };
                format!(
                    "not reached\n  nearest     {location}, {} {branches} away{details}",
                    grouped((*distance).into())
                )
            }
            _ if self.has_path => "not reached".to_owned(),
            _ => "not reached, and no path leads to it from where a run starts: have the harness call it"
                .to_owned(),
        };
        let input = self
            .input
            .as_ref()
            .map_or(String::new(), |input| format!("\n  input       {}", quoted(folder.join(input))));
        format!("aim {}: {state}{input}", self.aim)
    }
}
