//! The examples in the README and the docs work, and print what the pages say.

use crate::lab::{Lab, Run, repository};

fn page(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

/// The part of a page under docs/ that comes before its first section.
fn opening(name: &str) -> String {
    page(&format!("docs/{name}.md")).split("\n## ").next().unwrap().to_owned()
}

fn blocks(text: &str, language: &str) -> Vec<String> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

/// A lab with the folders that the examples use from a clone.
fn clone() -> Lab {
    let lab = Lab::new();
    lab.ok("ln -s \"$REPO\"/{bench,examples} .");
    lab
}

/// Runs the `sh` blocks. Exit code 1 means findings, which is no failure. `.ci/run` runs the commands that install.
#[track_caller]
fn run_commands(lab: &Lab, text: &str) -> Run {
    let mut commands = blocks(text, "sh");
    commands.retain(|block| !block.contains("make ") && !block.contains("cargo install"));
    for block in &mut commands {
        *block =
            String::from_iter(block.split_inclusive('\n').filter(|line| !line.starts_with("pip install")));
    }
    assert!(!commands.is_empty(), "no example in:\n{text}");
    lab.ok(&format!("set +e; trap '[ $? = 1 ] || exit 2' ERR\n{}true", commands.concat()))
}

/// Runs the commands, and checks each line of the `text` blocks against their output. `…` stands for what varies.
#[track_caller]
fn follow(lab: &Lab, text: &str) -> Run {
    let run = run_commands(lab, text);
    let output = blocks(text, "text").concat();
    assert!(!output.is_empty(), "no output in:\n{text}");
    for quoted in output.lines() {
        assert!(run.all.lines().any(|line| quotes(quoted, line)), "no {quoted:?} in:\n{}", run.all);
    }
    run
}

/// Whether the line has the pieces between each `…`, in order.
fn quotes(quoted: &str, line: &str) -> bool {
    quoted.split('…').try_fold(line, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

/// Follows the opening example of a page under docs/.
#[track_caller]
fn follow_opening(name: &str) -> Run {
    follow(&clone(), &opening(name))
}

/// Checks that each line of the text's code in a language is in a file.
#[track_caller]
fn is_excerpt(text: &str, language: &str, file: &str) {
    for line in blocks(text, language).concat().lines() {
        assert!(file.contains(line), "no {line:?} in:\n{file}");
    }
}

#[test]
fn the_readme_builds_fuzzes_and_shows() {
    let run = run_commands(&clone(), &page("README.md"));
    run.says("O(n²)  brackets.c:17").says("perf.times_taken (max)");
}

#[test]
fn the_tutorial_goes_from_nothing_to_a_finding() {
    let lab = Lab::new();
    let tutorial = page("docs/tutorial.md");
    follow(&lab, &tutorial);
    is_excerpt(&tutorial, "cpp", &lab.ok("cat depth.cpp").out);
}

#[test]
fn the_page_on_aiming_shows_each_outcome_of_an_aim() {
    follow_opening("aiming");
}

#[test]
fn the_page_on_annotations_solves_the_maze_that_it_quotes() {
    follow_opening("annotations");
    is_excerpt(&opening("annotations"), "c", &page("examples/maze/target.c"));
}

#[test]
fn the_page_on_benchmarks_has_a_trial_judged() {
    follow_opening("benchmarks");
}

#[test]
fn the_page_on_binaries_finds_a_crash_in_a_stripped_program() {
    follow_opening("binaries");
}

#[test]
fn the_page_on_servers_finds_four_messages_and_quotes_its_domain() {
    follow_opening("servers");
    is_excerpt(&page("docs/servers.md"), "cpp", &page("examples/replies/replies.cpp"));
}

#[test]
fn the_page_on_solving_passes_its_puzzle() {
    follow_opening("solving");
}

#[test]
fn the_page_on_building_builds_in_the_domains_that_it_lists() {
    follow_opening("building");
}

#[test]
fn the_page_on_campaigns_reads_a_finding_from_json() {
    follow_opening("campaign");
}

#[test]
fn the_page_on_ci_fuzzes_a_patch_and_writes_sarif() {
    follow_opening("ci");
}

#[test]
fn the_page_on_clusters_passes_a_finding_between_nodes() {
    let lab = clone();
    follow(&lab, &opening("clusters"));
    lab.exits(1, "wayfuzz show second").says("oom  header.c:17");
}

#[test]
fn the_page_on_commands_replays_shrinks_and_checks_a_finding() {
    follow_opening("commands");
}

#[test]
fn the_page_on_coverage_names_a_call_to_add_and_a_word() {
    follow_opening("coverage");
}

#[test]
fn the_page_on_domains_finds_a_bug_with_the_domain_that_it_quotes() {
    follow_opening("domains");
    is_excerpt(&opening("domains"), "cpp", &page("examples/states/states.cpp"));
}

#[test]
fn the_page_on_explaining_ranks_a_cause_first() {
    follow_opening("explaining");
}

#[test]
fn the_exporting_page_makes_a_test_that_fails() {
    follow_opening("exporting");
}

#[test]
fn the_findings_page_shows_a_finding() {
    follow_opening("findings");
}

#[test]
fn the_glossary_traces_an_input() {
    follow_opening("glossary");
}

#[test]
fn the_page_on_growth_finds_reports_and_checks() {
    follow_opening("growth").says("0 fixed, 1 still there").says("wrote report.sarif");
}

#[test]
fn the_page_on_libfuzzer_gets_its_artifact_and_exit_code() {
    follow_opening("libfuzzer");
}

#[test]
fn the_page_on_memory_errors_has_two_sanitizers_check_a_plain_build() {
    follow_opening("memory-errors");
}

#[test]
fn the_page_on_python_proves_a_bomb_with_the_harness_that_it_quotes() {
    let lab = Lab::python();
    lab.ok("ln -s \"$REPO\"/examples .");
    follow(&lab, &opening("python"));
    is_excerpt(&opening("python"), "python", &page("examples/python/fuzz_sql.py"));
}

#[test]
fn the_page_on_rust_finds_a_panic() {
    follow(&Lab::new(), &opening("rust"));
}

#[test]
fn the_page_on_structure_finds_a_crash_with_a_grammar() {
    follow_opening("structure");
}

#[test]
fn the_page_on_targets_fuzzes_a_large_file_with_an_extension() {
    follow_opening("targets");
}

#[test]
fn the_architecture_opens_with_an_example() {
    follow_opening("architecture");
}

#[test]
fn the_library_page_runs_and_quotes_the_two_examples() {
    let (lab, cargo) = crate::library::lab_with_examples();
    let text = page("docs/library.md");
    lab.ok("mkdir target");
    follow(&lab, &format!("```sh\n{cargo}```\n{text}"));
    is_excerpt(&text, "rust", &(page("examples/own_stage.rs") + &page("examples/own_executor.rs")));
}
