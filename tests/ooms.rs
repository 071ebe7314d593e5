//! Whether an input is an oom does not depend on how busy the machine is. Sleeping stands in for a busy one.

use crate::lab::{Lab, findings, list};

#[test]
fn a_run_that_reaches_the_memory_limit_after_its_timeout_is_an_oom() {
    let lab = Lab::with_target(
        "-g",
        "HARNESS { for (int i = 0; size == 1 && i < *data; i++) { KEEP(malloc(4 << 20)); usleep(20000); }
        return 0; }",
    );
    lab.write("past", [200]).write("short-of-it", [30]);
    let limits = "--runs 0 --timeout 300 --memory-limit 128";
    let shown = lab.fuzz(&format!("-i past {limits}"));
    assert_eq!(findings(&shown), [("oom", 1)]);
    let finding = &list(&shown["findings"])[0];
    assert_eq!(finding["reproducible"], true);
    lab.exits(1, &format!("wayfuzz replay out {}", finding["id"])).says("oom  target.c:1");

    lab.ok("rm -r out");
    let shown = lab.fuzz(&format!("-i short-of-it {limits}"));
    assert_eq!(list(&shown["findings"]).iter().map(|finding| &finding["kind"]).collect::<Vec<_>>(), ["hang"]);
}

#[test]
fn memory_that_earlier_runs_left_is_blamed_on_no_input() {
    let lab = Lab::with_target(
        "-fsanitize=address,fuzzer",
        "HARNESS { for (int i = 0; i < 24; i++) { void *block = malloc(1 << 20); KEEP(memset(block, 1, 1 << 20)); free(block); }
        usleep(120000); return 0; }",
    );
    lab.ok("./target -seed=1 -runs=12 -rss_limit_mb=128").says("Done 12 runs").omits("out-of-memory");
}

#[test]
fn a_sum_of_requests_is_not_blamed_on_the_harness_that_only_passed_a_size_on() {
    let lab = Lab::with_target(
        "--domains=cmp,mem",
        &format!(
            "volatile int sink; __attribute__((noinline)) char *convert(size_t bytes) {{\n{}char *block = malloc(bytes); KEEP(block); return block; }}
            HARNESS {{ if (size == 0) return 0; char *first = malloc(400 << 20); KEEP(first);
                char *second = convert((size_t)data[0] << 23); KEEP(second);
                free(first), free(second); return 0; }}",
            "if (sink) sink++;\n".repeat(12)
        ),
    );
    let shown = lab.write("seeds/a", [100]).fuzz("-i seeds --runs 0");
    assert_eq!(shown["findings"][0]["location"]["function"], "convert", "{}", shown["findings"]);
}
