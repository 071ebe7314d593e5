//! What the released commit c7173fe wrote and built still works.

use crate::lab::{Lab, list, repository};
use serde_json::Value;

const IDS: [&str; 5] = ["11682f6e", "47398ec1", "53c4001a", "bf682569", "db1fce3f"];

/// A lab with that release's campaign and store, and their target as `compiler` builds it.
fn with_released_files(compiler: &str) -> Lab {
    let lab = Lab::new();
    lab.ok(&format!(
        "cp -a \"$REPO\"/tests/fixtures/format-1-synced/. .
        WAYPOINTS=cmp,mem,perf {compiler} -O1 -g target.c -o target"
    ));
    lab
}

/// The values of a field of the findings, sorted.
fn each<'a>(shown: &'a Value, pointer: &str) -> Vec<&'a str> {
    let values = list(&shown["findings"]).iter().map(|finding| finding.pointer(pointer));
    let mut values: Vec<_> = values.map(|value| value.and_then(Value::as_str).unwrap_or("")).collect();
    values.sort();
    values
}

/// Checks that each finding has been given a new id, and still answers to its old one.
#[track_caller]
fn is_migrated(lab: &Lab, folder: &str) -> Value {
    let shown = lab.exits(1, &format!("wayfuzz show {folder} --json")).json();
    assert_eq!(each(&shown, "/former_ids/0"), IDS);
    assert!(each(&shown, "/id").iter().all(|id| !IDS.contains(id)), "{shown}");
    lab.write("accept", IDS.join("\n"));
    lab.ok(&format!("wayfuzz check {folder} --accept accept -- ./target"))
        .says("5 still there")
        .omits("warning");
    lab.exits(1, &format!("wayfuzz replay {folder} 53c4 -- ./target")).says("target.c:16");
    shown
}

/// Checks that each kind of finding replays, and that resuming loses and invents nothing.
fn campaign_is_whole(lab: &Lab) {
    let before = lab.exits(1, "wayfuzz show campaign --json").json();
    assert_eq!(each(&before, "/id"), IDS);
    assert_eq!(each(&before, "/error"), ["SIGABRT", "SIGILL", "hang", "oom", "superlinear-time"]);
    lab.exits(1, "wayfuzz check campaign -- ./target").says("0 fixed, 5 still there; 0 new failures");
    lab.exits(1, "wayfuzz replay campaign 53c4 -- ./target").says("target.c:16");
    let queue = lab.files("campaign/queue");
    lab.exits(1, "wayfuzz run -o campaign --seed 1 --runs 2000 -- ./target").says("resuming");
    let after = is_migrated(lab, "campaign");
    assert_eq!(after["execs"], before["execs"].as_u64().unwrap() + 2000);
    assert!(queue.iter().all(|input| lab.files("campaign/queue").contains(input)));
}

#[test]
fn its_campaign_opens_whole_and_resumes() {
    campaign_is_whole(&with_released_files("wayfuzz-cc"));
}

#[test]
fn its_store_opens_whole_and_gives_a_new_node_every_finding() {
    let lab = with_released_files("wayfuzz-cc");
    assert_eq!(each(&lab.exits(1, "wayfuzz show store --json").json(), "/id"), IDS);
    lab.exits(1, "wayfuzz run -o node --sync store --max-len 16 --timeout 200 --runs 0 -- ./target");
    is_migrated(&lab, "node");
    is_migrated(&lab, "store");
    assert_eq!(lab.ok("cat store/.wayfuzz/program.json").json()["format"], 1);
}

#[test]
fn each_of_its_ids_is_the_legacy_id_of_that_failure_in_a_new_campaign() {
    let lab = with_released_files("wayfuzz-cc");
    lab.ok("mkdir seeds; cp campaign/{crashes,hangs,ooms}/* campaign/earlier/*/* seeds; printf '[[[[[[[[[[[[' > seeds/bomb");
    assert_eq!(each(&lab.fuzz("-i seeds --max-len 16 --timeout 200 --runs 30000"), "/legacy_id"), IDS);
}

/// The id under which the release saved a use after free, and then a shorter over-read through the same helper.
const MERGED: &str = "c5b4b1b0";

fn with_merged_finding(flags: &str) -> Lab {
    let lab = Lab::new();
    lab.write("accept", MERGED).ok(&format!(
        "cp -a \"$REPO\"/tests/fixtures/format-1-merged/. .; wayfuzz-cc -O1 -g -fsanitize=address {flags} target.c -o target"
    ));
    lab
}

#[test]
fn an_old_id_means_only_the_failure_of_its_input_and_the_bug_that_it_hid_is_found() {
    let lab = with_merged_finding("");
    lab.ok("wayfuzz check campaign --accept accept -- ./target");
    for _ in 0..2 {
        let run = lab.exits(1, "wayfuzz run -o campaign --runs 0 --accept accept -- ./target");
        let (new, accepted) = run.out.split_once("and 1 accepted finding").unwrap();
        assert!(new.contains("heap-use-after-free") && accepted.contains("heap-buffer-overflow"), "{run:?}");
    }
    lab.exits(1, "wayfuzz check campaign --accept accept -- ./target");
    lab.ok(&format!("wayfuzz export campaign {MERGED} sent; wayfuzz min campaign {MERGED}"))
        .omits("after-free");
}

#[test]
fn an_old_id_does_not_pass_to_another_bug_that_its_input_shows_in_a_new_build() {
    let lab = with_merged_finding("-DCHANGED");
    lab.exits(1, "wayfuzz check campaign --accept accept -- ./target").says("fails in another way");
    lab.exits(1, "wayfuzz run -o campaign --runs 0 --accept accept -- ./target");
    let shown = lab.exits(1, "wayfuzz show campaign --json").json();
    let old = list(&shown["findings"]).iter().find(|finding| finding["id"] == MERGED).unwrap();
    assert_eq!(old["error"], "heap-buffer-overflow");
}

#[test]
fn in_a_new_campaign_an_old_id_accepts_with_a_warning_whose_lines_replace_it() {
    let lab = with_merged_finding("");
    let run = "wayfuzz run -o fresh -i campaign/crashes --runs 0 --accept accept -- ./target";
    let warned = lab.ok(run);
    let lines = Vec::from_iter(warned.all.lines().filter(|line| line.ends_with(&format!("# was {MERGED}"))));
    assert_eq!(lines.len(), 2, "{warned:?}");
    lab.ok("wayfuzz check fresh --accept accept").says("warning: an id of format 1");
    lab.write("accept", lines.join("\n")).ok(run).omits("format 1");
}

#[test]
#[ignore = "it builds that release from the git history"]
fn a_target_that_it_built_runs_and_replays() {
    let root = repository().join("target/released");
    Lab::new().ok(
        "cargo install --quiet --locked --debug --no-default-features --git \"file://$REPO\" --rev c7173fe wayfuzz \
        --root \"$REPO/target/released\" --target-dir \"$REPO/target/released/build\"",
    );
    campaign_is_whole(&with_released_files(&format!("'{}/bin/wayfuzz-cc'", root.display())));
}
