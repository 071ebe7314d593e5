//! What kept a session from really looking, so that "0 findings" is not taken for an all-clear.

use crate::seeds::MissingSeeds;
use crate::text::{count, grouped, quoted};
use std::path::PathBuf;
use std::time::Duration;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::roles::DomainRole;
use wayfuzz_domains::{DIFF, NEAR};
use wayfuzz_engine::{Options, Search, Snapshot};
use wayfuzz_exec::{Port, Probing, StartUp, UncheckedLeaks};

/// Runs are said to fail as a rule if this share of them does, and at least so many.
const MOST_FAILING_SHARE: f64 = 0.75;
const FEWEST_FAILURES: u64 = 3;
/// The same for runs that the harness rejects. It is a harness's job to reject many.
const MOST_REJECTED_SHARE: f64 = 0.999;
/// Restarts and timeouts are named once they take this share of the workers' time, and at least this long. It is
/// under a half, since a process that dies also costs time that neither counts.
const MOST_LOST_SHARE: f64 = 0.4;
const LEAST_LOST_TIME: Duration = Duration::from_secs(1);
/// Fewer runs than this say nothing of what the target does with its inputs.
const RUNS_TO_JUDGE: u64 = 100;
/// The first few traced inputs may be too short for the target to look at.
const TRACES_TO_JUDGE: u64 = 4;
/// A sanitized build is named if it leaves this share of its runs unfinished.
const MOST_UNFINISHED_SHARE: f64 = 0.01;
/// A harness alone may have this many edges.
const HARNESS_EDGES: usize = 8;
/// Reaching this few edges is too few, if the target has more than the second number for each of them.
const HANDFUL_OF_EDGES: usize = 12;
const EDGES_PER_REACHED_EDGE: usize = 2;

/// So many libraries without probes are named. The loader lists those that the program itself uses first.
const NAMED_LIBRARIES: usize = 4;

/// What is known before the search starts.
#[derive(Default)]
pub struct Setup {
    pub missing_seeds: MissingSeeds,
    /// The sentence about seeds that are cut, if some are.
    pub cut_seeds: Option<String>,
    /// Whether a domain counts a cost, and a custom mutator keeps the search for growth from using it.
    pub mutator_stops_growth: bool,
    /// Whether the time is meant for patterns, which are not counted as runs.
    pub favours_growth: bool,
    /// The sanitized builds that the campaign had before, if this session has none.
    pub unused_sanitized: Vec<PathBuf>,
    /// The server's port for the protocol that is not fuzzed, if it has bound both.
    pub other_port: Option<Port>,
}

/// One sentence for each blind spot of a search that has ended, with its cause and the next step.
pub fn describe(setup: &Setup, search: &Search) -> Vec<String> {
    let snapshot = search.snapshot();
    let options = search.options();
    let waiting = search.waiting_seeds().len();
    let mut sentences = of_start_up(search.launcher().start_up(), options);
    sentences.extend(of_seeds(setup, &snapshot, waiting, options));
    sentences.extend(of_sanitized(search, &snapshot));
    sentences.extend(search.unchecked_leaks().map(|reason| of_leaks(reason).to_owned()));
    // With `--runs 0` the user asked for no search.
    if options.runs != Some(0) {
        let has_findings = !search.findings().is_empty();
        let few_runs = if waiting == 0 { of_few_runs(setup, &snapshot, options) } else { None };
        let first = of_runs(&snapshot, options).or(few_runs);
        let probing = search.launcher().probing();
        let is_blind = probing.is_some_and(|probing| probing.blind_because.is_some());
        sentences.extend(
            first.or_else(|| of_edges(&snapshot, has_findings, probing.is_some()).filter(|_| !is_blind)),
        );
        sentences.extend(probing.and_then(of_probing));
        if snapshot.unreplayed_runs > 0 {
            sentences.push(format!(
                "the search ended before it had replayed {} with the whole timeout, so there may be more hangs or crashes: fix the known ones, or give a longer --time",
                count(snapshot.unreplayed_runs as usize, "slow input")
            ));
        }
        if snapshot.traces >= TRACES_TO_JUDGE && snapshot.empty_traces == snapshot.traces {
            sentences.push(
                "the solver never saw the input: build the code that reads it with solve, and move the body of __AFL_LOOP into a function"
                    .to_owned(),
            );
        }
        if !is_blind && search.launcher().start_up().starts_programs() {
            sentences.push(
                "the target starts another program, which has no probes: if the target is a wrapper such as env, timeout or sh -c, name that program itself"
                    .to_owned(),
            );
        }
        sentences.extend(of_searches(setup, &search.launcher().keys().lock()));
    }
    sentences
}

/// The domains that are on, and lack the option that gives them work.
pub fn idle_domains(keys: &Keys) -> Vec<String> {
    let is_on = |name| keys.domains.iter().any(|domain| domain.name == name && domain.enabled);
    let mut sentences = Vec::new();
    if is_on(DIFF) && keys.selection.patch.is_none() {
        sentences.push("the domain diff has nothing to do without --diff PATCH".to_owned());
    }
    if is_on(NEAR) && keys.aims == 0 {
        sentences.push("the domain near has nothing to do without --aim, --aim-from or --diff".to_owned());
    }
    if keys.selection.patch.is_some() && !is_on(DIFF) && !is_on(NEAR) {
        sentences.push("--diff guides nothing while its domain is off: add diff to --domains".to_owned());
    }
    sentences
}

/// The code of a program with no source that gives no feedback.
pub fn of_probing(probing: &Probing) -> Option<String> {
    if let Some(reason) = probing.blind_because {
        return Some(format!(
            "the target {reason}, so it has no probes, and its seeds are mutated blindly: give many seeds, or a dynamic x86-64 program"
        ));
    }
    let first = probing.other_libraries.first()?;
    let mut names =
        Vec::from_iter(probing.other_libraries.iter().take(NAMED_LIBRARIES).map(quoted)).join(", ");
    if let more @ 1.. = probing.other_libraries.len().saturating_sub(NAMED_LIBRARIES) {
        names += &format!(" and {more} more");
    }
    Some(format!(
        "there are no probes in {names}: add --module {}, and so on, for each that reads the input",
        quoted(first)
    ))
}

fn is_out_of_time(snapshot: &Snapshot, options: &Options) -> bool {
    options.time.is_some_and(|time| snapshot.elapsed >= time)
}

fn of_start_up(start_up: &StartUp, options: &Options) -> Vec<String> {
    let mut sentences = Vec::new();
    if start_up.is_exclusive() && options.workers > 1 {
        sentences.push(format!(
            "only 1 of {} ran, since the target allows one process at a time: give each process a lock, port or folder of its own",
            count(options.workers, "worker")
        ));
    }
    sentences.extend(start_up.awaited_port().map(|port| {
        format!("some runs were ended while the target waited for a client at port {port}: to be that client, add --socket {}", port.number)
    }));
    if start_up.has_server_exited() {
        sentences.push(
            "some inputs made the server exit, which is no finding: if a client must not be able to do that, have it call abort there"
                .to_owned(),
        );
    }
    if start_up.loses_threads() {
        sentences.push(
            "runs lacked the threads that the target starts before it is forked, since repeating its start-up in each run would be slow: use __AFL_LOOP or a harness, or call __AFL_INIT before the first thread starts"
                .to_owned(),
        );
    }
    sentences
}

fn of_seeds(setup: &Setup, snapshot: &Snapshot, waiting: usize, options: &Options) -> Vec<String> {
    let mut sentences = Vec::new();
    if waiting > 0 {
        let cause = if is_out_of_time(snapshot, options) {
            "the time ran out first: give a longer --time, or keep fewer with `wayfuzz merge`"
        } else {
            "the search was stopped first: run it again, and let it get past its seeds"
        };
        sentences.push(format!("{} did not run, since {cause}", count(waiting, "seed")));
    }
    let skipped = setup.missing_seeds.skipped + snapshot.unread_seeds as usize;
    if skipped > 0 {
        sentences.push(format!(
            "{} could not be read: correct what each line above that starts with \"skipped\" names",
            count(skipped, "seed")
        ));
    }
    sentences.extend(setup.missing_seeds.empty_folders.iter().map(|folder| {
        format!("there are no seeds in {}: check the path, or put some there", quoted(folder))
    }));
    sentences.extend(setup.cut_seeds.clone());
    if options.runs != Some(0) && waiting == 0 && 2 * snapshot.failed_seeds > snapshot.seeds {
        sentences.push(format!(
            "{} of {} crashed or timed out, and such a seed is not mutated: add seeds that pass, fix the findings, or raise --timeout",
            grouped(snapshot.failed_seeds),
            count(snapshot.seeds as usize, "seed")
        ));
    }
    sentences
}

fn of_sanitized(search: &Search, snapshot: &Snapshot) -> Vec<String> {
    let is_many = |runs| runs > 0 && runs as f64 >= MOST_UNFINISHED_SHARE * snapshot.sanitized_runs as f64;
    let builds = search.unfinished_sanitized_runs().filter(|&(_, runs)| is_many(runs));
    let sentence = |(program, runs)| {
        format!(
            "{} of {} in the sanitized build {} ran out of time or memory: raise --timeout or --memory-limit",
            grouped(runs),
            count(snapshot.sanitized_runs as usize, "run"),
            quoted(program)
        )
    };
    builds.map(sentence).collect()
}

fn of_leaks(reason: UncheckedLeaks) -> &'static str {
    match reason {
        UncheckedLeaks::TooMany => {
            "so many runs leaked that later ones were checked for leaks only if they took a new edge: fix the known leaks, or set ASAN_OPTIONS=detect_leaks=0"
        }
        UncheckedLeaks::CheckFails => {
            "LeakSanitizer did not work, so no run was checked for leaks: allow ptrace, or set ASAN_OPTIONS=detect_leaks=0"
        }
    }
}

/// The first reason why the runs were of little use. The later ones follow from the earlier.
fn of_runs(snapshot: &Snapshot, options: &Options) -> Option<String> {
    let &Snapshot { runs, failed_runs, hung_runs, invalid_runs, restarts, .. } = snapshot;
    let of_all = |some| format!("{} of {}", grouped(some), count(runs as usize, "run"));
    let share_of_time = |lost: Duration| lost.div_duration_f64(snapshot.elapsed) / options.workers as f64;
    let is_much = |lost| lost >= LEAST_LOST_TIME && share_of_time(lost) >= MOST_LOST_SHARE;
    let percent = |lost| (100.0 * share_of_time(lost)).min(100.0).round();
    let cure_hangs = "raise --timeout if the target is only slow, or fix the hangs";

    if failed_runs >= FEWEST_FAILURES && failed_runs as f64 >= MOST_FAILING_SHARE * runs as f64 {
        Some(if 2 * hung_runs > failed_runs {
            format!("{} timed out, so little was tested: {cure_hangs}", of_all(hung_runs))
        } else {
            format!(
                "{} failed, so little behind those failures was tested: fix the findings, or have the harness avoid them",
                of_all(failed_runs)
            )
        })
    } else if hung_runs >= FEWEST_FAILURES && is_much(snapshot.hung_time) {
        Some(format!(
            "{} timed out, which took {}% of the time: {cure_hangs}",
            of_all(hung_runs),
            percent(snapshot.hung_time)
        ))
    } else if is_much(snapshot.restart_time) {
        let cure = if 2 * failed_runs >= restarts {
            "fix the findings, since each failure takes a new process"
        } else {
            "make its start-up quicker, or its processes last: raise the count of __AFL_LOOP, and have runs free their memory and leave no state"
        };
        Some(format!(
            "{} of the target took {}% of the time: {cure}",
            count(restarts as usize, "restart"),
            percent(snapshot.restart_time)
        ))
    } else if runs >= RUNS_TO_JUDGE && invalid_runs as f64 >= MOST_REJECTED_SHARE * runs as f64 {
        Some(format!(
            "the harness rejected {} as invalid: give valid seeds with -i, or a --grammar",
            of_all(invalid_runs)
        ))
    } else {
        None
    }
}

fn of_few_runs(setup: &Setup, snapshot: &Snapshot, options: &Options) -> Option<String> {
    if snapshot.runs >= RUNS_TO_JUDGE || setup.favours_growth || !is_out_of_time(snapshot, options) {
        return None;
    }
    let runs = count(snapshot.runs as usize, "run");
    Some(format!("the time ran out after only {runs}: give a longer --time, or make the target quicker"))
}

fn of_edges(snapshot: &Snapshot, has_findings: bool, is_probed: bool) -> Option<String> {
    let coverage = snapshot.domains.iter().find(|domain| domain.role == DomainRole::Coverage)?;
    let all: usize = coverage.maps.iter().map(|map| map.keys).sum();
    let reached = snapshot.edges;
    let of_all = format!("{} of {}", grouped(reached as u64), count(all, "edge"));
    if snapshot.runs < RUNS_TO_JUDGE {
        None
    } else if all <= HARNESS_EDGES && !has_findings && !is_probed {
        Some(format!(
            "the target has only {}: if the harness calls a library, compile that with wayfuzz-cc too, or in Python import it under instrument_imports()",
            count(all, "instrumented edge")
        ))
    } else if coverage.moves <= 1 && !has_findings {
        Some(format!(
            "every input took the same {of_all}: check that the target reads its input (the first @@ stands for the file, and @@.png for one with that extension), and give valid seeds with -i"
        ))
    } else if reached <= HANDFUL_OF_EDGES && all > EDGES_PER_REACHED_EDGE * reached {
        Some(format!(
            "only {of_all} were reached: see where inputs stop with `wayfuzz trace`, and give valid seeds with -i or words with -x"
        ))
    } else {
        None
    }
}

fn of_searches(setup: &Setup, keys: &Keys) -> Vec<String> {
    let mut sentences = idle_domains(keys);
    sentences.extend(setup.unused_sanitized.iter().map(|program| {
        format!(
            "no input ran in a sanitized build that an earlier session had: add --sanitized {}",
            quoted(program)
        )
    }));
    sentences.extend(setup.other_port.map(|port| {
        format!("the server has bound its port for both TCP and UDP, and only one got inputs: run another campaign with --socket {port}")
    }));
    if setup.mutator_stops_growth {
        sentences.push(
            "the search for growth (complexity bombs) was off, since the harness has a custom mutator: build it without LLVMFuzzerCustomMutator to search for them"
                .to_owned(),
        );
    }
    // It is coverage that tells which lines were reached.
    if !keys.selection.no_coverage
        && keys.changed_lines().next().is_some()
        && !keys.changed_lines().any(|(_, reached)| reached)
    {
        sentences.push(
            "no input that passes reached a line that the patch changes: give seeds that come near one, or a harness that calls that code"
                .to_owned(),
        );
    }
    sentences
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figures of ten seconds in which all went well.
    fn healthy() -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.elapsed = Duration::from_secs(10);
        snapshot.runs = 1000;
        snapshot
    }

    fn for_ten_seconds(workers: usize) -> Options {
        Options { time: Some(Duration::from_secs(10)), workers, ..Options::default() }
    }

    #[test]
    fn restarts_are_weighed_against_the_time_of_all_workers() {
        let mut snapshot = healthy();
        snapshot.restarts = 70;
        snapshot.restart_time = Duration::from_secs(7);
        let said = |snapshot: &Snapshot, workers| of_runs(snapshot, &for_ten_seconds(workers));
        assert!(
            said(&snapshot, 1).unwrap().starts_with("70 restarts of the target took 70% of the time: make")
        );
        assert_eq!(said(&snapshot, 4), None);
        snapshot.failed_runs = 70;
        assert!(said(&snapshot, 1).unwrap().contains("fix the findings"));
    }

    #[test]
    fn one_hang_is_a_finding_and_many_are_a_blind_spot() {
        let mut snapshot = healthy();
        snapshot.hung_time = Duration::from_secs(6);
        snapshot.hung_runs = 1;
        assert_eq!(of_runs(&snapshot, &for_ten_seconds(1)), None);
        snapshot.hung_runs = 6;
        let said = of_runs(&snapshot, &for_ten_seconds(1)).unwrap();
        assert!(said.starts_with("6 of 1,000 runs timed out, which took 60% of the time"));
    }

    #[test]
    fn few_runs_are_named_only_if_the_time_ended_them() {
        let mut snapshot = healthy();
        snapshot.runs = 12;
        let said = |options| of_few_runs(&Setup::default(), &snapshot, &options);
        assert!(said(for_ten_seconds(1)).unwrap().contains("only 12 runs"));
        assert_eq!(said(Options::default()), None);
    }

    #[test]
    fn seeds_that_the_time_left_over_are_counted() {
        let said = of_seeds(&Setup::default(), &healthy(), 40, &for_ten_seconds(1));
        assert!(said.concat().starts_with("40 seeds did not run, since the time ran out first"));
    }
}
