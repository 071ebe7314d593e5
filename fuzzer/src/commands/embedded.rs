//! The engine as a harness starts it from within itself: `./target DIR -runs=N`, with libFuzzer's
//! flags, artifact names and exit codes.

use super::run::LONGEST_MUTANT;
use super::session::{Purpose, Session};
use crate::campaign::{Settings, input_name};
use crate::findings::stack::{Symbols, render};
use crate::findings::{Finding, Kind};
use crate::growth::Resource;
use crate::target::Target;
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use wayfuzz_protocol::message::EXPLAIN_FLAG;

const HONOURED: [&str; 10] = [
    "runs",
    "max_total_time",
    "seed",
    "max_len",
    "timeout",
    "rss_limit_mb",
    "malloc_limit_mb",
    "dict",
    "artifact_prefix",
    "exact_artifact_path",
];
/// Fuzzing in place of these would look like success to a caller that then drops its files.
const OTHER_TASKS: [&str; 4] = ["merge", "set_cover_merge", "minimize_crash", "cleanse_crash"];

/// What a caller of libFuzzer knows a bomb as.
fn plain_kind(finding: &Finding) -> Kind {
    match finding.growth.as_ref().map(|growth| growth.resource) {
        Some(Resource::Time) => Kind::Hang,
        Some(Resource::Memory) => Kind::Oom,
        Some(Resource::Stack) => Kind::Crash,
        None => finding.kind,
    }
}

fn exit_code(kind: Kind) -> u8 {
    match kind {
        Kind::Crash => 77,
        Kind::Hang | Kind::Superlinear => 70,
        Kind::Oom => 71,
    }
}

/// The first word is the harness's own path. Returns the exit code.
pub fn run(words: Vec<OsString>) -> Result<u8> {
    if let [_, flag, what, stack] = &words[..]
        && flag.as_encoded_bytes() == EXPLAIN_FLAG.to_bytes()
    {
        return Ok(explain(&what.to_string_lossy(), &stack.to_string_lossy()));
    }
    let target = Target::new(words)?;
    let (flags, folders) = Flags::parse(&target.command[1..])?;
    if flags.number("help")?.is_some() {
        text::note(&format!(
            "TARGET FILE... replays files, and TARGET [FOLDER...] fuzzes.\nFlags, as -name=value: {}",
            HONOURED.join(", ")
        ));
        return Ok(0);
    }
    let campaign =
        tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR to one of yours")?;
    let longest_seed = crate::search::seeds::list(&folders)?.iter().map(|seed| seed.bytes).max().unwrap_or(0);
    let unlimited_or = |name, default| {
        Ok::<_, anyhow::Error>(flags.number(name)?.unwrap_or(if flags.0.contains_key(name) {
            0
        } else {
            default
        }))
    };
    let session = Session {
        target: target.clone(),
        folder: campaign.path().to_owned(),
        queue: folders.first().cloned(),
        seeds: folders,
        dictionaries: flags.0.get("dict").map(PathBuf::from).into_iter().collect(),
        selection: Default::default(),
        settings: Settings {
            max_len: (flags.number("max_len")?.unwrap_or(longest_seed.clamp(4096, 1 << 20)) as usize)
                .min(LONGEST_MUTANT),
            timeout_ms: unlimited_or("timeout", 1200)?.saturating_mul(1000),
            memory_limit_mb: flags.number("malloc_limit_mb")?.unwrap_or(unlimited_or("rss_limit_mb", 2048)?),
        },
        time: flags.number("max_total_time")?.map(Duration::from_secs),
        runs: flags.number("runs")?.or((flags.0.get("runs") == Some(&"0")).then_some(0)),
        workers: 1,
        seed: flags.number("seed")?,
        stop_on_finding: true,
        purpose: Purpose::Fuzz,
    };
    let (stats, findings) = session.run()?;
    match findings.first() {
        Some(finding) => {
            save_artifact(finding, campaign.path(), &flags).map(|()| exit_code(plain_kind(finding)))
        }
        None => {
            text::note(&format!("Done {} runs in {} second(s)", stats.execs, stats.elapsed_s as u64));
            Ok(0)
        }
    }
}

struct Flags<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Flags<'a> {
    /// Also returns the folders.
    fn parse(words: &'a [String]) -> Result<(Self, Vec<PathBuf>)> {
        let (mut flags, mut folders) = (Flags(BTreeMap::new()), Vec::new());
        // Words with two dashes are the harness's own.
        for word in words.iter().filter(|word| !word.starts_with("--")) {
            let Some(flag) = word.strip_prefix('-') else {
                ensure!(
                    Path::new(word).exists(),
                    "{word:?} does not exist: give files to replay, or make the folder to fuzz in"
                );
                ensure!(
                    Path::new(word).is_dir(),
                    "{word:?} is a file among folders: give files to replay, or folders to fuzz in"
                );
                folders.push(word.into());
                continue;
            };
            let (name, value) = flag.split_once('=').unwrap_or((flag, "1"));
            if OTHER_TASKS.contains(&name) && value != "0" {
                bail!("-{name} is not supported, and nothing was changed: use a libFuzzer build for it");
            } else if !HONOURED.contains(&name) && name != "help" {
                text::note(&format!("warning: -{name} has no effect; -help=1 lists the flags that do"));
            }
            flags.0.insert(name, value);
        }
        Ok((flags, folders))
    }

    /// `None` if the flag is absent, zero or negative, which all ask for the default or for no limit.
    fn number(&self, name: &str) -> Result<Option<u64>> {
        let parse = |value: &&str| {
            value.parse::<i64>().ok().with_context(|| format!("-{name}={value} is not a number: give one"))
        };
        Ok(self.0.get(name).map(parse).transpose()?.filter(|&number| number > 0).map(|number| number as u64))
    }
}

fn save_artifact(finding: &Finding, campaign: &Path, flags: &Flags) -> Result<()> {
    let input = std::fs::read(campaign.join(&finding.input))?;
    let prefix = flags.0.get("artifact_prefix").unwrap_or(&"./");
    let kind = if plain_kind(finding) == Kind::Hang { "timeout" } else { plain_kind(finding).name() };
    let path = flags
        .0
        .get("exact_artifact_path")
        .map_or(format!("{prefix}{kind}-{}", input_name(&input)), |path| path.to_string());
    std::fs::write(&path, &input).with_context(|| {
        format!("cannot write {path:?}; make its folder. The input is b\"{}\"", input.escape_ascii())
    })?;
    text::note(&format!("{}\nartifact_prefix='{prefix}'; Test unit written to {path}", finding.headline()));
    Ok(())
}

/// Prints the stack of a replay that failed. `what` is a word, or the bytes of a refused request.
fn explain(what: &str, stack: &str) -> u8 {
    let (kind, summary) = match (what, what.parse()) {
        (_, Ok(bytes)) => (Kind::Oom, format!("a request of {} bytes", text::grouped(bytes))),
        ("hang", _) => (Kind::Hang, "ran past the timeout".into()),
        ("exit", _) => (Kind::Crash, "the harness exited".into()),
        _ => (Kind::Crash, "a deadly signal".into()),
    };
    text::note(&format!("{}: {summary}\n{}", kind.name(), render(&Symbols::default().frames(stack))));
    exit_code(kind)
}
