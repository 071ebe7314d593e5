//! The commands in the README and the tutorial work, and print what the pages say.

use crate::lab::{Lab, Run, repository};

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned())).collect()
}

/// Exit code 1 means findings, which is no failure. `.ci/run` runs the commands that install.
fn follow(lab: &Lab, page: &str) -> Run {
    let mut commands = blocks(page, "sh");
    commands.retain(|block| !block.contains("make ") && !block.contains("cargo install"));
    lab.ok(&format!("set +e; trap '[ $? = 1 ] || exit 2' ERR\n{}true", commands.concat()))
}

#[test]
fn the_readme_builds_fuzzes_and_shows() {
    let lab = Lab::new();
    lab.ok("ln -s \"$REPO/bench\" .");
    follow(&lab, "README.md").says("perf.times_taken (max)").says("brackets.c:");
}

#[test]
fn the_page_on_growth_finds_reports_and_checks() {
    let lab = Lab::new();
    lab.ok("ln -s \"$REPO/bench\" .");
    let run = follow(&lab, "docs/growth.md");
    for line in blocks("docs/growth.md", "text").concat().lines() {
        run.says(line);
    }
    run.says("0 fixed, 1 still there").says("wrote report.sarif");
}

#[test]
fn the_tutorial_goes_from_nothing_to_a_finding() {
    let lab = Lab::new();
    let run = follow(&lab, "docs/tutorial.md");
    for line in blocks("docs/tutorial.md", "text").concat().lines() {
        run.says(line);
    }
    let starter = lab.ok("cat depth.cpp");
    for line in blocks("docs/tutorial.md", "cpp").concat().lines() {
        starter.says(line);
    }
}
