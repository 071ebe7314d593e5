//! `wayfuzz trace`

use super::domains;
use super::map_limits::{self, LimitArgument};
use super::target_options::TargetOptions;
use crate::campaign::records::{KeyRecord, Records};
use crate::files::read_input;
use crate::installation::LIBRARIES;
use crate::{aim_file, patch, text};
use anyhow::Result;
use serde::Serialize;
use std::ffi::OsString;
use std::path::PathBuf;
use wayfuzz_core::keys::{GivenLimits, Selection};
use wayfuzz_core::location::Location;
use wayfuzz_domains::{DEFAULT, DIFF, MEM, NEAR, PERF, VALID};
use wayfuzz_engine::{Kind, summarise};
use wayfuzz_exec::symbols::Symbols;
use wayfuzz_exec::{Launcher, Limits};
use wayfuzz_protocol::message::Detail;
use wayfuzz_stages::directed::{AimSpec, AimSpecs};

#[derive(clap::Args)]
pub struct Arguments {
    /// The file to run
    input: PathBuf,
    /// Print every key as JSON
    #[arg(long)]
    json: bool,
    /// A run that takes longer is cut short; 0 is no limit
    #[arg(long, value_name = "MS", default_value_t = 10 * Limits::DEFAULT_TIMEOUT_MS)]
    timeout: u64,
    /// A larger request fails; 0 is no limit
    #[arg(long, value_name = "MB", default_value_t = Limits::DEFAULT_MEMORY_MB)]
    memory_limit: u64,
    /// A run that takes one of the map's keys past the value fails; may be repeated
    #[arg(long, value_name = "DOMAIN.MAP=VALUE", value_parser = map_limits::parse)]
    limit: Vec<LimitArgument>,
    /// The patch for the domains diff and near, or - for standard input
    #[arg(long, value_name = "PATCH")]
    diff: Option<PathBuf>,
    /// With the domain near, measure distances to FILE:LINE or a function; may be repeated
    #[arg(long, value_name = "FILE:LINE|FUNCTION", value_parser = aim_file::parse_argument)]
    aim: Vec<AimSpec>,
    #[command(flatten)]
    target_options: TargetOptions,
    /// The program and its arguments; @@ stands for the input's file
    #[arg(required = true, last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

#[derive(Serialize)]
struct Trace {
    failure: Option<Ending>,
    valid: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    generated: Option<String>,
    #[serde(flatten)]
    records: Records,
}

#[derive(Serialize)]
struct Ending {
    kind: Kind,
    location: Location,
    summary: String,
}

/// Returns whether the run failed.
pub fn run(arguments: Arguments) -> Result<bool> {
    let input = read_input(&arguments.input)?;
    let target = arguments.target_options.target(arguments.target)?.with_domains([DEFAULT, PERF, MEM, VALID]);
    let target = target.with_domains(arguments.diff.iter().map(|_| DIFF));
    let target = target.with_domains(arguments.aim.iter().map(|_| NEAR));
    let patch = arguments.diff.as_deref().map(patch::load).transpose()?;
    let limits = Limits::new(arguments.timeout, arguments.memory_limit);
    let launcher = Launcher::of(&target, LIBRARIES, Selection { patch, ..Selection::default() }, limits)?;
    launcher.check()?;
    domains::take_aim(
        &AimSpecs { typed: arguments.aim, from_files: Vec::new() },
        &mut launcher.keys().lock(),
    )?;
    domains::check_selection(&launcher.keys().lock())?;
    let given = arguments.limit.into_iter().collect();
    map_limits::check(&given, &GivenLimits::new(), &launcher.keys().lock())?;
    launcher.keys().lock().set_given_limits(given);
    let generated = launcher.generated_value(&input)?;
    let outcome = launcher.executor()?.run_one(&input, Detail::Everything)?;

    let keys = launcher.keys().lock();
    let records = keys.writes(&outcome.reports).into_iter().map(|write| {
        (
            write.map,
            KeyRecord { name: keys.name_of(write.key), value: write.value, aggregate: None, input: None },
        )
    });
    let failure = outcome.failure.map(|failure| Ending {
        kind: Kind::of(&failure),
        location: Symbols::default().locate(&failure, &keys),
        summary: summarise(&failure),
    });
    let records = Records { changed_lines: Vec::new(), ..Records::new(&keys, records) };
    let trace = Trace { failure, valid: outcome.invalid == 0, generated, records };
    if arguments.json {
        text::print_json(&trace)?;
    } else {
        let ending = match &trace.failure {
            Some(Ending { kind, location, summary }) => format!("{}  {location}: {summary}", kind.name()),
            None => format!("the run ended normally{}", if trace.valid { "" } else { ", and was invalid" }),
        };
        let maps = trace.records.maps.iter().filter(|map| map.keys > 0).map(|map| map.table(usize::MAX));
        text::print(
            &[ending]
                .into_iter()
                .chain(trace.generated.iter().map(|value| format!("generated {value}")))
                .chain(maps)
                .collect::<Vec<_>>()
                .join("\n\n"),
        );
    }
    Ok(trace.failure.is_some())
}
