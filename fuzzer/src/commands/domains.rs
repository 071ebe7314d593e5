//! `wayfuzz domains` and `wayfuzz new-domain`, and what other commands say of a target's domains.

use super::{blind_spots, chosen};
use crate::text::{self, count};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use wayfuzz_core::keys::{Keys, Selection};
use wayfuzz_core::roles::DomainRole;
use wayfuzz_domains::{ANNOTATIONS, BUILT_IN, COVERAGE, DIFF, MEM, NEAR, PERF, STARTER};
use wayfuzz_exec::{Limits, Target};
use wayfuzz_stages::directed::{AimSpecs, AimWarnings, Directed};

#[derive(clap::Args)]
pub struct Arguments {
    /// A program that wayfuzz-cc built, and its arguments
    #[arg(last = true, value_name = "TARGET")]
    target: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct NewArguments {
    /// The domain's name; the file is NAME.cpp
    name: PathBuf,
}

pub fn list(arguments: Arguments) -> Result<()> {
    if arguments.target.is_empty() {
        BUILT_IN.iter().for_each(|domain| text::print(&format!("{:9} {}", domain.name, domain.summary())));
        text::print("\nChoose when you compile: WAYPOINTS=cmp,mem,./mine.cpp wayfuzz-cc ...");
        return Ok(());
    }
    let target = Target::new(arguments.target)?.with_domains(BUILT_IN.iter().map(|domain| domain.name));
    let launcher = chosen::launcher(&target, Limits::default())?;
    let keys = launcher.keys().lock();
    for (index, domain) in keys.domains.iter().enumerate() {
        text::print(&domain.name);
        for map in keys.maps.iter().filter(|map| map.domain == index) {
            let reducer = map.spec.reducer.name();
            let bits = 8 * map.spec.width;
            let mut line = format!("  {}: {}, {bits} bits, {reducer}", map.spec.name, count(map.keys, "key"));
            line.extend(map.resource.iter().map(|resource| format!(", counts {resource}")));
            line.extend(map.limit.map(|limit| format!(", limit {}", text::grouped(limit))));
            text::print(&line);
        }
    }
    warn_of_unmatched_calls(&keys);
    Ok(())
}

pub fn create(arguments: NewArguments) -> Result<()> {
    let given = PathBuf::from(".").join(&arguments.name);
    let path = if given.extension().is_some() { given } else { given.with_extension("cpp") };
    let name = wayfuzz_wrapper::domain_name(&path.to_string_lossy());
    let is_taken = name == ANNOTATIONS || BUILT_IN.iter().any(|domain| domain.name == name);
    ensure!(!is_taken, "{name} is the name of a built-in domain: choose another");
    ensure!(
        !path.to_string_lossy().contains(','),
        "a comma separates domains in WAYPOINTS: choose a name without one"
    );
    let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(STARTER.as_bytes()));
    written.with_context(|| format!("cannot create {path:?}; choose another name"))?;
    let list = text::quoted(format!("cmp,{}", path.display()));
    text::print(&format!(
        "wrote {}; edit it, and build with\n  WAYPOINTS={list} wayfuzz-cc -O2 -g -fsanitize=fuzzer harness.c -o target",
        path.display()
    ));
    Ok(())
}

fn has(keys: &Keys, name: &str) -> bool {
    keys.domains.iter().any(|domain| domain.name == name)
}

/// The words that tell the user how to keep the target's domains and add others. `rebuild` is the verb for a target
/// that is compiled.
pub fn how_to_add(rebuild: &str, keys: &Keys, added: &[&str]) -> String {
    let names = keys
        .domains
        .iter()
        .map(|domain| domain.name.as_str())
        .filter(|name| ![COVERAGE, ANNOTATIONS].contains(name));
    let entry = |name: &str| {
        if keys.has_python() || BUILT_IN.iter().any(|domain| domain.name == name) {
            name.to_owned()
        } else {
            format!("./{name}.cpp")
        }
    };
    let list = names.chain(added.iter().copied()).map(entry).collect::<Vec<_>>().join(",");
    let is_plain = list.chars().all(|letter| letter.is_ascii_alphanumeric() || ",./_-".contains(letter));
    let list = if is_plain { list } else { text::quoted(list) };
    if keys.has_probes() && added.iter().any(|name| ![PERF, MEM].contains(name)) {
        format!(
            "build it from its source with WAYPOINTS={list} wayfuzz-cc, since --binary has only cmp, mem and perf"
        )
    } else if keys.has_python() || keys.has_probes() {
        format!("run with --domains {list}")
    } else if keys.has_rust() {
        format!("{rebuild} with cargo wayfuzz and --domains {list}")
    } else {
        format!("{rebuild} with WAYPOINTS={list} wayfuzz-cc")
    }
}

/// Refuses options that need a domain which the target lacks.
pub fn check_selection(keys: &Keys) -> Result<()> {
    let Selection { only, patch, .. } = &keys.selection;
    let is_missing = |name: &&String| !has(keys, name) && ![COVERAGE, ANNOTATIONS].contains(&name.as_str());
    if let Some(name) = only.iter().flatten().find(is_missing) {
        let built = keys.domains.iter().map(|domain| domain.name.as_str()).collect::<Vec<_>>().join(", ");
        ensure!(
            BUILT_IN.iter().any(|domain| domain.name == name),
            "there is no domain {name:?} in the target, or in wayfuzz: choose from {built}"
        );
        ensure!(
            !keys.has_python(),
            "the domain {name} is for native code: leave it out, or build a C extension with WAYPOINTS={name}"
        );
        bail!("the target has no domain {name}, only {built}: {}", how_to_add("rebuild it", keys, &[name]));
    }
    ensure!(
        keys.domains.iter().any(|domain| domain.enabled) || keys.has_probes(),
        "every domain is off: drop --no-coverage, or name one in --domains"
    );
    if let Some(patch) = patch {
        ensure!(
            has(keys, DIFF) || keys.has_role(DomainRole::Distance),
            "--diff needs the domain diff, or near: {}",
            how_to_add("rebuild the target", keys, &[DIFF])
        );
        if !keys.has_changed_sites && keys.aims == 0 {
            let files: Vec<_> = patch.files().take(5).map(text::quoted).collect();
            let changes = if files.is_empty() { "no file's lines".into() } else { files.join(", ") };
            bail!(
                "the patch meets no instrumented line (it changes {changes}): check that the target was built from the patched sources"
            );
        }
    }
    warn_of_unmatched_calls(keys);
    Ok(())
}

fn warn_of_unmatched_calls(keys: &Keys) {
    let unmatched = keys.site_counts.iter().filter(|(_, sites)| **sites == 0);
    for function in unmatched.filter_map(|(kind, _)| kind.strip_prefix(wayfuzz_protocol::unit::CALL_PREFIX)) {
        text::note(&format!(
            "warning: DSF_ON_CALL or DSF_ON_RETURN({function}) matches no call in the program: check the name"
        ));
    }
}

/// Which domains are on, and how to get those that find bombs.
pub fn describe_selection(keys: &Keys) -> String {
    let on: Vec<_> =
        keys.domains.iter().filter(|domain| domain.enabled).map(|domain| domain.name.as_str()).collect();
    let mut description = format!("domains: {}", on.join(", "));
    let absent: Vec<_> = [("perf", "slow inputs"), ("mem", "large allocations")]
        .into_iter()
        .filter(|(name, _)| !has(keys, name))
        .collect();
    if !absent.is_empty() {
        let (names, finds): (Vec<_>, Vec<_>) = absent.into_iter().unzip();
        description +=
            &format!("\nto search for {} too, {}", finds.join(" and "), how_to_add("rebuild", keys, &names));
    }
    description.extend(blind_spots::idle_domains(keys).iter().map(|sentence| format!("\n{sentence}")));
    description
}

/// Sets up directed search, if there is anything to aim at.
pub fn take_aim(specs: &AimSpecs, keys: &mut Keys) -> Result<Option<Directed>> {
    if !specs.is_empty() {
        ensure!(
            has(keys, NEAR),
            "aiming needs the domain near: {}",
            how_to_add("rebuild the target", keys, &[NEAR])
        );
        ensure!(keys.has_role(DomainRole::Distance), "aiming needs the domain near: add it to --domains");
    } else if keys.selection.patch.is_none() || !keys.has_role(DomainRole::Distance) {
        return Ok(None);
    }
    let began = std::time::Instant::now();
    let mut warnings = AimWarnings::default();
    let directed = Directed::new(specs, keys, &mut warnings);
    warnings.ignored_scopes.iter().for_each(|sentence| text::note(&format!("warning: {sentence}")));
    warnings.passed_over.iter().for_each(|reason| text::note(&format!("passed over: {reason}")));
    if warnings.more_passed_over > 0 {
        text::note(&format!("and {} more like that", text::grouped(warnings.more_passed_over as u64)));
    }
    let Some(directed) = directed? else { return Ok(None) };
    if warnings.has_cut_regions {
        text::note(
            "warning: the results span too many lines, so only the first with code in each is an aim: for all their \
             lines, give fewer results",
        );
    }
    text::note(&format!(
        "aiming at {}; distances took {:.2} s",
        count(directed.aims(), "place"),
        began.elapsed().as_secs_f64()
    ));
    text::note_some(directed.without_a_path().iter().map(|aim| {
        format!("warning: no path leads to {aim} from where a run starts: have the harness call it")
    }));
    Ok(Some(directed))
}
