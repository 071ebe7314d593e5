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

fn ids(shown: &Value) -> Vec<&str> {
    let mut ids: Vec<_> =
        list(&shown["findings"]).iter().map(|finding| finding["id"].as_str().unwrap()).collect();
    ids.sort();
    ids
}

/// Checks that each kind of finding replays, and that resuming loses and invents nothing.
fn campaign_is_whole(lab: &Lab) {
    let before = lab.exits(1, "wayfuzz show campaign --json").json();
    assert_eq!(ids(&before), IDS);
    lab.exits(1, "wayfuzz check campaign -- ./target").says("0 fixed, 5 still there; 0 new failures");
    lab.exits(1, "wayfuzz replay campaign 53c4 -- ./target").says("target.c:16");
    let queue = lab.files("campaign/queue");
    lab.exits(1, "wayfuzz run -o campaign --seed 1 --runs 2000 -- ./target").says("resuming");
    let after = lab.exits(1, "wayfuzz show campaign --json").json();
    assert_eq!(ids(&after), IDS);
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
    assert_eq!(ids(&lab.exits(1, "wayfuzz show store --json").json()), IDS);
    lab.exits(1, "wayfuzz run -o node --sync store --max-len 16 --timeout 200 --runs 0 -- ./target");
    assert_eq!(ids(&lab.exits(1, "wayfuzz show node --json").json()), IDS);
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
