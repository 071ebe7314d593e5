//! Targets that misbehave.

use crate::lab::{Lab, findings, largest, list};

#[test]
fn a_crash_that_needs_earlier_inputs_is_labelled_and_saved_with_them() {
    let lab = Lab::with_target(
        "",
        "HARNESS { static int armed; if (size == 1 && data[0] == 'a') armed = 1;
        if (size > 3 && !memcmp(data, \"fire\", 4) && armed) abort(); return 0; }",
    );
    for (name, input) in ["a", "b", "cc", "ddd", "fire!!"].into_iter().enumerate() {
        lab.write(&format!("seeds/{name}"), input);
    }
    let finding = lab.fuzz("-i seeds --runs 0")["findings"][0].clone();
    let (id, earlier) = (&finding["id"], format!("out/{}", finding["earlier"]["folder"].as_str().unwrap()));
    assert_eq!((&finding["reproducible"], lab.files(&earlier)), (&false.into(), vec![b"a".to_vec()]));
    lab.exits(1, "wayfuzz show out").says("needs 1 earlier input in the same process");
    lab.exits(1, &format!("wayfuzz replay out {id}")).says("target.c:2");
    lab.exits(77, &format!("./target {earlier}/* out/{}", finding["input"]));
    lab.ok(&format!("wayfuzz min out {id}")).says("(4 bytes)").says("needs 1 earlier");
    lab.exits(1, "wayfuzz merge -o merged out -- ./target || wayfuzz check merged").says("0 fixed, 1 still");
}

#[test]
fn a_crash_late_in_a_process_gets_its_history_when_it_recurs() {
    let lab = Lab::with_target(
        "",
        "HARNESS { static int runs;
        if (++runs == (access(\"once\", F_OK) ? 90000 : 300)) { fclose(fopen(\"once\", \"w\")); abort(); } return 0; }",
    );
    let shown = lab.fuzz("--runs 91000");
    assert_eq!(shown["findings"][0]["earlier"]["inputs"], 299);
}

/// `scribble(stride)` writes noise in every shared mapping, and in each descriptor that it was left.
const SCRIBBLE: &str = "#include <sys/mman.h>
    static void scribble(size_t stride) { char line[512], mode[5], *from, *to; FILE *maps = fopen(\"/proc/self/maps\", \"r\");
        for (int fd = 201; fd < 210; fd++) KEEP(pwrite(fd, \"\\xff\\xff\\xff\\xff\", 4, 0));
        while (fgets(line, sizeof line, maps)) if (sscanf(line, \"%p-%p %4s\", (void **)&from, (void **)&to, mode) == 3 && mode[3] == 's'
            && !mprotect(from, to - from, PROT_READ | PROT_WRITE))
            for (char *at = from; at < to && at < from + 100000; at += 1 + rand() % stride) *at = rand();
        fclose(maps); }";

#[test]
fn noise_in_shared_memory_is_one_finding_and_moves_no_key() {
    let source = "\nHARNESS { if (size && data[0] == 'w') scribble(size * size * size);
        if (size == 2 && data[0] == 'l') { scribble(1); for (;;) KEEP(0); }
        if (size > 3 && !memcmp(data, \"boom\", 4)) abort(); return 0; }";
    let lab = Lab::with_target("--domains=cmp,perf,mem", &[SCRIBBLE, source].concat());
    let shown = lab.write("seeds/a", "w").write("seeds/b", "ll").fuzz("-i seeds --runs 3000 --max-len 8");
    assert_eq!(findings(&shown), [("crash", 0), ("crash", 10)]);
    assert!(list(&shown["findings"]).iter().all(|finding| finding["reproducible"] == true));
    assert!(largest(&shown, "perf.times_taken") < 9 && largest(&shown, "coverage.edges") < 9);
    assert!(lab.files("out/queue").iter().all(|input| !input.starts_with(b"w")));
    lab.exits(1, "wayfuzz show out").says("a wild write");
}

#[test]
fn forking_without_end_is_one_finding_and_leaves_no_process() {
    let body = "if (size == 1 && data[0] == 'f') for (;;) if (!fork()) for (;;) pause();
        if (size == 2 && data[0] == 'd' && !fork()) { setsid(); for (;;) pause(); } return 0; }";
    for entry in ["HARNESS {", "int main(void) { char data[9]; long size = read(0, data, 9);"] {
        let lab = Lab::with_target("", &format!("{entry} {body}"));
        let shown =
            lab.write("seeds/a", "f").write("seeds/b", "dd").fuzz("-i seeds --runs 0 --timeout 60000");
        assert_eq!(findings(&shown), [("crash", 1)]);
        assert_eq!(shown["findings"][0]["summary"], "more than 1,024 forks");
        lab.waits_for_no_target();
    }
}

#[test]
fn a_target_that_stops_itself_is_woken_and_hangs_only_if_it_keeps_on() {
    let lab = Lab::with_target(
        "",
        "#include <signal.h>
        HARNESS { if (size == 1) raise(SIGSTOP); if (size == 2) for (;;) raise(SIGSTOP); return 0; }",
    );
    assert_eq!(findings(&lab.write("seeds/a", "a").fuzz("-i seeds --runs 0 --timeout 100")), []);
    assert_eq!(lab.write("seeds/b", "bb").fuzz("-i seeds --runs 0 --timeout 100")["hangs"], 1);
}

#[test]
fn a_target_that_is_stopped_with_the_fuzzer_does_not_hang() {
    let lab = Lab::with_target(
        "",
        "HARNESS { if (size) { FILE *file = fopen(\"part\", \"w\"); fprintf(file, \"%d\", getpid()); fclose(file);
        rename(\"part\", \"pid\"); while (access(\"go\", F_OK)) usleep(1000); } return 0; }",
    );
    let script = "wayfuzz run -i seed -o out --runs 0 -- ./target & until [ -e pid ]; do sleep 0.01; done
        kill -STOP $! $(cat pid); sleep 1.5; touch go; kill -CONT $! $(cat pid); wait $!";
    lab.write("seed", "a").ok(script).says("0 findings");
}

#[test]
fn an_exit_that_skips_its_handlers_is_a_crash() {
    let lab = Lab::with_target("", "HARNESS { if (size == 3) _exit(0); return 0; }");
    assert_eq!(lab.write("seed", "abc").fuzz("-i seed --runs 0")["findings"][0]["summary"], "exit status: 0");
}

#[test]
fn a_target_that_floods_forks_or_closes_descriptors_is_no_finding() {
    let lab = Lab::with_target(
        "",
        "#include <sys/wait.h>
        HARNESS { if (size % 64 == 1) for (int i = 0; i < 100; i++) puts(\"noise\");
        if (size == 2 && data[0] < 8) { if (fork() == 0) exit(0); wait(0); }
        if (size == 3 && data[0] == 7) for (int fd = 0; fd < 1024; fd++) close(fd);
        return 0; }",
    );
    lab.write("seeds/a", [7, 0, 0]).write("seeds/b", [7, 0]);
    let shown = lab.fuzz("-i seeds --runs 5000");
    assert_eq!((findings(&shown), &shown["execs"]), (vec![], &5000.into()));
}

#[test]
fn a_target_that_blocks_signals_or_kills_itself_is_still_caught() {
    let lab = Lab::with_target(
        "",
        "#include <signal.h>
        HARNESS { sigset_t all; sigfillset(&all); if (size && data[0] == 'k') raise(SIGKILL);
        if (size && data[0] == 'b') { sigprocmask(SIG_BLOCK, &all, 0); for (;;) KEEP(0); } return 0; }",
    );
    lab.write("seeds/a", "k").write("seeds/b", "b");
    let shown = lab.fuzz("-i seeds --runs 0 --timeout 100");
    assert_eq!(findings(&shown).iter().map(|finding| finding.0).collect::<Vec<_>>(), ["crash", "hang"]);
}

#[test]
fn a_leak_in_every_run_is_one_finding_and_the_search_goes_on() {
    let lab = Lab::with_target(
        "-fsanitize=address -fno-omit-frame-pointer",
        "__attribute__((noinline)) static void *xmalloc(size_t bytes) { void *block = malloc(bytes); KEEP(block); return block; }
        HARNESS { KEEP(xmalloc(10));
        if (size > 3 && !memcmp(data, \"boom\", 4)) abort(); return 0; }",
    );
    assert_eq!(findings(&lab.fuzz("--runs 1500")), [("crash", 3), ("leak", 2)]);
}

#[test]
fn a_common_leak_hides_no_leak_in_new_code_and_is_named_in_the_warning() {
    let lab = Lab::with_target(
        "-O0 -fsanitize=address",
        "void *volatile block; HARNESS { if (size < 12) return 0;
        if (data[0] & 1) block = malloc(10);
        else if (data[1] == 'L' && data[2] == 'E' && !memcmp(data + 3, \"AKING\", 5) && data[9] == 'x') block = malloc(20);
        block = 0; return 0; }",
    );
    lab.write("seeds/even", "bbbbbbbbbbbb")
        .ok("for n in $(seq 100 150); do printf aaaaaaaaa$n > seeds/$n; done");
    lab.exits(1, "wayfuzz run -i seeds -o out --seed 1 --runs 100000 --time 300 -- ./target")
        .says("so many runs leaked");
    assert_eq!(findings(&lab.sh("wayfuzz show out --json").json()), [("leak", 2), ("leak", 3)]);
}

#[test]
fn a_process_that_an_input_has_spoiled_is_replaced() {
    let lab = Lab::with_target(
        "",
        "HARNESS { static int is_off; if (is_off) return 0; KEEP(is_off = size == 9 && !memcmp(data, \"shut down\", 9));
        if (size > 3 && !memcmp(data, \"boom\", 4)) abort(); return 0; }",
    );
    lab.write("seeds/a", "quiet").write("seeds/b", "shut down");
    assert_eq!(findings(&lab.fuzz("-i seeds --runs 1000000 --stop-on-finding")), [("crash", 2)]);
}
