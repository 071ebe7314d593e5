//! Nothing is lost to a kill, to damage, or to a later release.

use crate::lab::{Lab, findings, largest, list};

/// It crashes at 30 lines, and starts a child that never ends.
pub fn fragile() -> String {
    let line = |number| {
        format!("if (size == {} && data[0] == {number}) {{ KEEP({number}); abort(); }}\n", number % 6 + 1)
    };
    let start =
        "int LLVMFuzzerInitialize(int *argc, char ***argv) { if (!fork()) for (;;) pause(); return 0; }";
    format!("{start} HARNESS {{\n{} return 0; }}", (0..30).map(line).collect::<String>())
}

/// Every file is whole, and every finding in the log is listed with its input.
pub fn check_whole(lab: &Lab, log: &str) {
    let json = |name: &str| {
        let bytes = std::fs::read(lab.path(&format!("out/{name}.json"))).ok()?;
        Some(serde_json::from_slice::<serde_json::Value>(&bytes).unwrap())
    };
    let [.., listed] = ["campaign", "stats", "records", "findings"].map(json);
    let listed = listed.as_ref().map_or(&[][..], |file| list(&file["findings"]));
    for finding in listed {
        let input = std::fs::read(lab.path("out").join(finding["input"].as_str().unwrap())).unwrap();
        assert_eq!(finding["input_bytes"], input.len());
    }
    for announced in log.lines().filter_map(|line| line.strip_prefix("found ")?.get(..8)) {
        assert!(listed.iter().any(|finding| finding["id"] == announced), "{announced} is lost");
    }
    for file in lab.path("out/queue").read_dir().into_iter().flatten().flatten() {
        let hash = sha1_smol::Sha1::from(std::fs::read(file.path()).unwrap()).digest();
        assert_eq!(file.file_name().to_string_lossy(), hash.to_string());
    }
}

#[test]
fn two_hundred_kills_lose_nothing_and_leave_nothing() {
    let lab = Lab::with_target("", &fragile());
    let mut log = String::new();
    for kill in 0..200 {
        if kill % 50 == 0 {
            lab.ok("rm -rf out");
            log.clear();
        }
        // A session is short, so that kills fall in its start, its search and its last saving.
        let script = format!(
            "wayfuzz run -o out --time 0.03 -- ./target & sleep 0.0{:03}; kill -KILL $! || true; wait $! || test $? != 2",
            kill * 7919 % 600
        );
        log += &lab.ok(&script).omits("damaged").omits("missing").all;
        check_whole(&lab, &log);
    }
    lab.waits_for_no_target();
    assert_eq!(findings(&lab.fuzz("--runs 30000")).len(), 30);
    lab.ok("ls -A out").omits(".partial");
}

#[test]
fn a_signal_to_every_process_is_no_finding() {
    let lab = Lab::with_target(
        "",
        "#include <signal.h>
        HARNESS { if (size == 2) { kill(getppid(), SIGTERM); raise(SIGTERM); } return 0; }",
    );
    lab.write("seed", "ab").ok("wayfuzz run -i seed -o out --time 300 -- ./target").says("0 findings");
}

fn stored() -> Lab {
    let lab = Lab::new();
    lab.ok(
        "cp -r \"$REPO\"/tests/fixtures/format-1/* .; wayfuzz-cc -O1 --domains=cmp,perf target.c -o target",
    );
    lab
}

const STORED: [(&str, u64); 5] =
    [("crash", 12), ("crash", 14), ("hang", 15), ("oom", 16), ("superlinear", 18)];

#[test]
fn a_campaign_of_the_first_format_opens_whole() {
    let lab = stored();
    let before = lab.exits(1, "wayfuzz show out --json").json();
    assert_eq!(findings(&before), STORED);
    lab.exits(1, "wayfuzz report out --html page.html --sarif all.sarif; wayfuzz check out -- ./target")
        .says("0 fixed, 5 still");
    let after = lab.fuzz("--runs 0");
    let ids = |shown| list(shown).iter().map(|finding| &finding["former_ids"][0]).collect::<Vec<_>>();
    assert!(list(&before["findings"]).iter().all(|finding| finding["id"] == finding["former_ids"][0]));
    assert_eq!((ids(&after["findings"]), findings(&after)), (ids(&before["findings"]), STORED.into()));
    assert_eq!(largest(&after, "perf.times_taken"), largest(&before, "perf.times_taken"));
    assert!(after["execs"].as_u64() > before["execs"].as_u64());
}

#[test]
fn each_damaged_file_is_named_and_rebuilt_from_the_inputs() {
    let lab = stored();
    for name in ["findings", "campaign", "stats", "records"] {
        lab.ok(&format!("truncate -s 40 out/{name}.json"));
        lab.exits(2, "wayfuzz show out")
            .says(&format!("{name}.json\" is damaged"))
            .says("wayfuzz run -o out --runs 0");
        lab.exits(1, "wayfuzz run -o out --runs 0 -- ./target")
            .says(&format!("kept as out/{name}.json.damaged-1"));
        assert_eq!(findings(&lab.exits(1, "wayfuzz show out --json").json()), STORED);
    }
    lab.exits(1, "rm out/campaign.json; sed -i 's,\"input\": \"ooms,\"input\": \"/ooms,' out/findings.json; wayfuzz run -o out --runs 0 -- ./target")
        .says("5 findings");
}

#[test]
fn loading_seeds_shows_progress_and_can_be_interrupted() {
    let lab = Lab::with_target("", "HARNESS { usleep(100000); return 0; }");
    let script = "mkdir seeds; cd seeds; seq 4000 | xargs touch; cd ..
        wayfuzz run -i seeds -o out -- ./target 2>log & until grep -q 'seeds to load' log; do sleep 0.1; done
        kill $!; wait $!; tail -n 10 log";
    lab.ok(script).says("seeds to load");
}

#[test]
fn a_resumed_campaign_searches_behind_the_crashes_of_earlier_sessions() {
    // No mutant of a passing input gets past the hash, so only the stored crash leads to the second one.
    let lab = Lab::with_target(
        "",
        "static uint64_t hash(const void *bytes) { uint64_t word; memcpy(&word, bytes, 8); word *= 0x9e3779b97f4a7c15; return word ^ word >> 29; }
        HARNESS { if (size < 12 || hash(data) != hash(\"password\")) return 0; uint32_t word; memcpy(&word, data + 8, 4);
        if (word != 0x51a7c3e9) abort();
        __builtin_trap(); }",
    );
    lab.write("seeds/a", "password1234");
    assert_eq!(findings(&lab.fuzz("-i seeds --runs 0")), [("crash", 3)]);
    assert_eq!(findings(&lab.fuzz("--runs 20000")), [("crash", 3), ("crash", 4)]);
}
