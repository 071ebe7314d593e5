//! How far the search has come with an aim, as `records.json` and `show` give it.

use crate::text::{grouped, quoted};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::path::Path;
use wayfuzz_core::location::Location;
use wayfuzz_exec::sources::Sources;
use wayfuzz_stages::directed::{AimProgress, NearestBranch};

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
}

impl Nearest {
    fn new(branch: NearestBranch, sources: &mut Sources) -> Nearest {
        let mut comparison = None;
        if branch.is_comparison {
            let line =
                sources.lines_of(&branch.location).get((branch.location.line as usize).wrapping_sub(1));
            comparison = line.map(|text| format!("{:.200}", text.trim()));
        }
        Nearest { location: branch.location, comparison, distance: branch.distance }
    }
}

impl AimRecord {
    /// `earlier` are the records that earlier sessions left. An aim that they reached too keeps its first time.
    pub fn new(
        progress: AimProgress,
        input: Option<String>,
        earlier: &[AimRecord],
        sources: &mut Sources,
    ) -> AimRecord {
        let before = earlier.iter().find(|old| old.aim == progress.name).and_then(|old| old.reached_s);
        AimRecord {
            aim: progress.name,
            location: progress.location,
            has_path: progress.has_path,
            reached_s: progress.reached_s.map(|now| before.unwrap_or(now)),
            nearest: progress.nearest.map(|branch| Nearest::new(branch, sources)),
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
            (_, Some(Nearest { location, comparison, distance })) => {
                let comparison =
                    comparison.as_ref().map_or(String::new(), |text| format!("\n  blocked by  {text}"));
                let branches = if *distance == 1 { "branch" } else { "branches" };
                format!(
                    "not reached\n  nearest     {location}, {} {branches} away{comparison}",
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
