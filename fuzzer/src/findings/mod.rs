//! Findings: failures grouped by the source line that is to blame.

mod earlier;
pub mod place;
pub mod stack;
pub mod triage;
pub mod trim;

use crate::campaign::Stored;
use crate::growth::proof::Bomb;
use crate::growth::{Growth, Measurement, Resource};
use crate::location::Location;
use crate::target::{Executor, Failure, Target};
use crate::text;
use place::Place;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::os::unix::process::ExitStatusExt;
use std::path::{Component, Path};
use std::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::{MAX_FORKS, cause};

const SHOWN_ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Crash,
    Hang,
    Oom,
    Superlinear,
    Leak,
}

impl Kind {
    pub const ALL: [Kind; 5] = [Kind::Crash, Kind::Hang, Kind::Oom, Kind::Superlinear, Kind::Leak];

    pub fn of(failure: &Failure) -> Kind {
        match failure {
            Failure::Crash { .. } => Kind::Crash,
            Failure::Hang { .. } => Kind::Hang,
            Failure::Oom { .. } => Kind::Oom,
            Failure::Leak { .. } => Kind::Leak,
        }
    }

    /// In the order of `ALL`.
    pub fn count(findings: &[Finding]) -> [usize; 5] {
        Kind::ALL.map(|kind| findings.iter().filter(|finding| finding.kind == kind).count())
    }

    pub fn name(self) -> &'static str {
        ["crash", "hang", "oom", "superlinear", "leak"][self as usize]
    }

    pub fn folder(self) -> &'static str {
        ["crashes", "hangs", "ooms", "bombs", "crashes"][self as usize]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub kind: Kind,
    pub location: Location,
    /// The worst input, as a path inside the campaign: the largest request, or else the shortest.
    pub input: String,
    pub input_bytes: usize,
    /// Whether the input failed in the same way in a fresh process.
    pub reproducible: bool,
    /// The inputs after which it does so, if it needs any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Earlier>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// `bytes` over the input's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ratio: Option<u64>,
    #[serde(flatten)]
    pub growth: Option<Growth>,
    /// What the target's generator makes of the input, or of three rounds of the pattern.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated: Option<String>,
    pub summary: String,
    /// Seconds into the campaign.
    pub found_s: f64,
    /// How the input failed, if it did so in this session.
    #[serde(skip)]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Earlier {
    /// Inside the campaign. Its files run in the order of their names.
    pub folder: String,
    pub inputs: usize,
}

impl Finding {
    /// Whether a finding that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        let is_inside =
            |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
        self.id.bytes().all(|digit| digit.is_ascii_hexdigit())
            && is_inside(&self.input)
            && self.earlier.as_ref().is_none_or(|earlier| is_inside(&earlier.folder))
            && (self.kind == Kind::Superlinear) == self.growth.is_some()
    }

    pub fn can_be_replayed(&self) -> bool {
        self.reproducible || self.earlier.is_some()
    }

    /// Of two with one id, the greater is kept.
    pub fn rank(&self) -> impl Ord + use<> {
        match &self.growth {
            Some(growth) => {
                (true, true, Some(growth.order.power().round() as u64), Reverse(growth.pattern.symbols()))
            }
            None => (self.reproducible, self.earlier.is_some(), self.bytes, Reverse(self.input_bytes)),
        }
    }

    pub fn id_of_growth(resource: Resource, place: &Place) -> String {
        place.id(&format!("{} {}", Kind::Superlinear.name(), resource.name()))
    }

    pub fn of_growth(bomb: &Bomb, place: Place, found_s: f64) -> Finding {
        let Growth { resource, order, .. } = bomb.growth;
        Finding {
            id: Finding::id_of_growth(resource, &place),
            kind: Kind::Superlinear,
            location: place.location,
            input: String::new(),
            input_bytes: bomb.input.len(),
            reproducible: true,
            earlier: None,
            generated: None,
            bytes: None,
            ratio: None,
            growth: Some(bomb.growth.clone()),
            summary: format!("{}  {order}", resource.name()),
            found_s,
            failure: bomb.failure.clone(),
        }
    }

    /// A bomb counts as the failure that a large enough expansion has.
    pub fn plain_kind(&self) -> Kind {
        match self.growth.as_ref().map(|growth| growth.resource) {
            Some(Resource::Time) => Kind::Hang,
            Some(Resource::Memory) => Kind::Oom,
            Some(Resource::Stack) => Kind::Crash,
            None => self.kind,
        }
    }

    /// The last of the inputs is the one that fails.
    pub fn learn_value(&mut self, inputs: &[Vec<u8>], executor: &Executor) -> anyhow::Result<()> {
        if executor.target.has_generator.load(Relaxed) {
            let input = self
                .growth
                .as_ref()
                .map(|growth| growth.pattern.expand(SHOWN_ROUNDS))
                .or(inputs.last().cloned());
            self.generated = executor.value_of(&input.unwrap_or_default())?;
        }
        Ok(())
    }

    /// Takes the size and the summary of an oom.
    pub fn set_request(&mut self, failure: &Failure) {
        (self.bytes, self.summary) = (failure.bytes(), summarise(failure));
        self.ratio = self.bytes.map(|bytes| bytes / self.input_bytes.max(1) as u64);
    }

    pub fn headline(&self) -> String {
        let Finding { id, location, summary, .. } = self;
        let doubt = match &self.earlier {
            Some(earlier) => {
                format!(" (needs {} in the same process)", text::count(earlier.inputs, "earlier input"))
            }
            None if self.reproducible => String::new(),
            None => " (did not replay in a fresh process)".into(),
        };
        match self.kind {
            Kind::Superlinear => format!("{id}  superlinear  {summary}  {location}"),
            kind => format!("{id}  {}  {location}: {summary}{doubt}", kind.name()),
        }
    }

    /// What follows the headline, by name.
    pub fn details(&self, folder: &Path, target: &Target) -> Vec<(&'static str, String)> {
        let rounds = self.growth.as_ref().map_or(String::new(), |_| format!("  (n = {SHOWN_ROUNDS})"));
        let value = self.generated.iter().map(|value| ("generated", format!("{value:.600}{rounds}")));
        value.chain(self.evidence(folder, target)).collect()
    }

    fn evidence(&self, folder: &Path, target: &Target) -> Vec<(&'static str, String)> {
        let (out, id) = (text::quoted(folder), text::quoted(&self.id));
        let Some(growth) = &self.growth else {
            let ratio = self.ratio.map(|ratio| format!("; it asks for {} times that", text::grouped(ratio)));
            let size = text::count(self.input_bytes, "byte") + &ratio.unwrap_or_default();
            let input = format!("{} ({size})", text::quoted(folder.join(&self.input)));
            let earlier =
                self.earlier.iter().map(|earlier| folder.join(&earlier.folder)).filter(|path| path.exists());
            // A store is not trusted to name a program.
            let build =
                if Stored::is_at(folder) { String::new() } else { format!(" -- {}", target.command_line()) };
            let replay = format!("wayfuzz replay {out} {id}{build}");
            let earlier = earlier.map(|path| ("after", text::quoted(path)));
            return [("input", input)].into_iter().chain(earlier).chain([("try it", replay)]).collect();
        };
        let describe = |at: &Measurement| {
            let cost = match growth.resource {
                Resource::Time => format!("{:.3} s", at.seconds),
                _ => format!("takes {}", text::abbreviated(at.count as f64, "B")),
            };
            format!("{} {cost}", text::abbreviated(at.bytes as f64, "B"))
        };
        let mut measured: Vec<_> = growth.measured.iter().rev().take(3).rev().map(describe).collect();
        let largest = text::abbreviated(self.input_bytes as f64, "B");
        measured.extend((growth.resource == Resource::Stack).then(|| format!("{largest} overflows it")));
        // The size at which the cost is some thirty times that of the last measurement.
        let bytes = self.input_bytes as f64 * 30f64.powf(1.0 / growth.order.power()).clamp(1.25, 4.0);
        let expand = format!("wayfuzz expand {out} {id} {bytes:.0} > bomb && {}", target.on_file("bomb"));
        vec![("pattern", growth.pattern.to_string()), ("measured", measured.join(" · ")), ("try it", expand)]
    }
}

/// What happened, in a few words.
pub fn summarise(failure: &Failure) -> String {
    match failure {
        Failure::Oom { bytes, in_sum: true, .. } => {
            format!("requests of {} bytes in all", text::grouped(*bytes))
        }
        Failure::Oom { bytes, .. } => format!("a request of {} bytes", text::grouped(*bytes)),
        Failure::Hang { .. } => "ran past the timeout".to_owned(),
        Failure::Leak { .. } => "a block that is never freed".to_owned(),
        Failure::Crash { cause: cause::CHANGED_INPUT, .. } => "the harness wrote to its input".to_owned(),
        Failure::Crash { cause: cause::FORKS, .. } => {
            format!("more than {} forks", text::grouped(MAX_FORKS.into()))
        }
        Failure::Crash { cause: cause::WILD_WRITE, .. } => {
            "a wild write into wayfuzz's shared memory; ASan would name its line".to_owned()
        }
        Failure::Crash { cause: cause::STACK_OVERFLOW, .. } => "stack overflow".to_owned(),
        Failure::Crash { cause: cause::SANITIZER, .. } => "a sanitizer's report".to_owned(),
        Failure::Crash { status, .. } => std::process::ExitStatus::from_raw(*status).to_string(),
    }
}
