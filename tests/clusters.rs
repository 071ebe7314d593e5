//! The files in `deploy/`. `make test-clusters` runs these, as root.

use crate::lab::list;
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
