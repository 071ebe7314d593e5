//! How far the search has come with an aim, as `records.json` and `show` give it.

use crate::location::Location;
use crate::text::{count, quoted};
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Serialize, Deserialize)]
pub struct AimRecord {
    pub aim: String,
    pub location: Location,
    pub has_path: bool,
    /// Seconds into the campaign.
    pub reached_s: Option<f64>,
    /// The rest is for one that is not reached.
    pub nearest: Option<Nearest>,
    /// It reaches the aim, or else the nearest line.
    pub input: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Nearest {
    /// Of the comparison, or the indirect call, that has never gone the aim's way.
    pub location: Location,
    pub comparison: Option<String>,
    pub distance: u32,
}

impl AimRecord {
    /// The greater has come further.
    pub fn rank(&self) -> impl Ord + use<> {
        use std::cmp::Reverse;
        (
            self.reached_s.map(|seconds| Reverse(seconds.to_bits())),
            self.nearest.as_ref().map(|nearest| Reverse(nearest.distance)),
        )
    }

    pub fn describe(&self, folder: &Path) -> String {
        let state = match (self.reached_s, &self.nearest) {
            (Some(seconds), _) => format!("reached after {seconds:.1} s"),
            (_, Some(Nearest { location, comparison, distance })) => {
                let comparison =
                    comparison.as_ref().map_or(String::new(), |text| format!("\n  blocked by  {text}"));
                format!(
                    "not reached\n  nearest     {location}, {} away{comparison}",
                    count(*distance as usize, "turn")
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
