//! The files in `deploy/`. `make test-clusters` runs those that are ignored, as root.

use crate::lab::{Lab, list};
use crate::sync;

#[test]
#[ignore = "needs Slurm and root"]
fn a_slurm_array_shares_its_findings_and_ends_well_when_it_is_cancelled() {
    let lab = sync::lab("");
    let script = r#". "$REPO/tests/fixtures/slurm.sh"
        job=$(sbatch --parsable --array=0-1 "$REPO/deploy/array.sbatch" work -i bad -- ./target)
        until [ "$(grep -l '^found' wayfuzz-*.log | wc -l)" = 2 ]; do sleep 0.2; done
        scancel "$job"; while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done; cat wayfuzz-*.log"#;
    lab.ok(script).says("CANCELLED").says("for all nodes together").omits("SIGTERM");
    let all = lab.exits(1, "wayfuzz show work/store --json").json();
    let ended: Vec<_> = list(&all["nodes"]).iter().map(|node| &node["has_ended"]).collect();
    assert_eq!(ended, [true, true]);
}

#[test]
#[ignore = "needs the package kubernetes-validate"]
fn the_job_fits_the_schema_of_kubernetes() {
    let lab = crate::lab::Lab::new();
    let validate = "\"$REPO/target/kubernetes/bin/kubernetes-validate\" --strict";
    lab.ok(&format!("{validate} \"$REPO/deploy/job.yaml\"")).says("passed for resource job/wayfuzz");
    lab.exits(
        1,
        &format!(
            "sed s/parallelism/paralelism/ \"$REPO/deploy/job.yaml\" >wrong.yaml; {validate} wrong.yaml"
        ),
    );
}

#[test]
fn a_pod_is_complete_only_if_its_search_ran_to_the_end() {
    // No crash here needs earlier inputs. A signal could cut their shrinking short, and saving them all takes seconds.
    let lab =
        Lab::with_target("", "HARNESS { if (size > 3 && !memcmp(data, \"boom\", 4)) abort(); return 0; }");
    lab.write("seeds/a", "fine").write("bad/b", "boom");
    let pod = "\"$REPO/deploy/entrypoint\" --sync store";
    for seeds in ["seeds", "bad"] {
        lab.ok(&format!("rm -rf out store; {pod} -i {seeds} --runs 0 -- ./target"));
        let script = format!(
            "rm -rf out store log; {pod} -i {seeds} --time 300 -- ./target 2>log &
            until grep -qs '^fuzzing' log; do sleep 0.05; done; kill $!; wait $!"
        );
        lab.exits(143, &script);
        let log = lab.ok("cat log").out;
        assert_eq!(lab.sh("wayfuzz show store --json").json()["nodes"][0]["has_ended"], true, "{log}");
    }
    lab.exits(2, &format!("{pod} -- ./absent"));
}
