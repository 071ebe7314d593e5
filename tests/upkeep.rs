//! `expand`, `min`, `merge` and `check`.

use crate::lab::{Lab, findings, list, records};

/// Has a crash and a quadratic, unless they are fixed by `-DNO_CRASH` and `-DLIMIT=…`.
const SOURCE: &str = "#ifndef LIMIT\n#define LIMIT size\n#endif
    HARNESS { for (size_t i = 0; i < size; i++) if (data[i] == '+') for (size_t j = 0; j < i && j < LIMIT; j++) KEEP(j);
    #ifndef NO_CRASH
    if (size > 2 && memchr(data, 'B', size) && memchr(data, 'O', size)) abort();
    #endif
    #ifdef REGRESSION
    if (size == 1 && data[0] == '+') abort();
    #endif
    return 0; }";

/// Returns the lab, and the ids of the crash and the quadratic.
fn campaign() -> (Lab, String, String) {
    let lab = Lab::with_target("--domains=perf", SOURCE);
    lab.write("seeds/crash", "some noise, B, more noise, O, and the end")
        .write("seeds/slow", "ab+".repeat(300))
        .write("seeds/plus", "+");
    lab.exits(1, "wayfuzz run -o out -i seeds/crash -i seeds/plus --runs 0 -- ./target || wayfuzz grow out seeds/slow --seed 1 --runs 1");
    let shown = lab.exits(1, "wayfuzz show out --json").json();
    assert_eq!(findings(&shown), [("crash", 6), ("superlinear", 4)]);
    let [crash, bomb] = [0, 1].map(|index| shown["findings"][index]["id"].as_str().unwrap().to_owned());
    (lab, crash, bomb)
}

#[test]
fn expand_writes_a_pattern_at_any_size_and_replay_measures_it() {
    let (lab, crash, bomb) = campaign();
    assert_eq!(
        lab.ok(&format!("wayfuzz expand out {} 1000", bomb[..4].to_uppercase())).out,
        "+".repeat(1000)
    );
    lab.ok(&format!("set -o pipefail; wayfuzz expand out {bomb} 100000000 | head -c 1"));
    lab.exits(2, &format!("wayfuzz expand out {crash} 10")).says("has no pattern");
    lab.exits(2, &format!("wayfuzz expand out {bomb} 9999999999")).says("1073741824");
    lab.exits(1, &format!("wayfuzz replay out {bomb}")).says("seconds");
}

#[test]
fn min_keeps_the_location() {
    let lab = Lab::with_target(
        "",
        "HARNESS { if (size > 2 && memchr(data, 'B', size) && memchr(data, 'O', size)) abort();\nif (size == 2) abort(); return 0; }",
    );
    lab.write("seed", "some noise, B, more noise, O, and the end");
    let id = lab.fuzz("-i seed --runs 0")["findings"][0]["id"].clone();
    lab.ok(&format!("wayfuzz min out {id}")).says("shrunk").says("(3 bytes)");
    lab.exits(1, &format!("wayfuzz replay out {id}")).says("target.c:1");
    lab.ok(&format!("wayfuzz min out {id}")).says("already as short");
}

#[test]
fn min_keeps_a_bombs_growth() {
    let (lab, _, bomb) = campaign();
    lab.ok("sed -i 's/\"bytes\": \"2b\"/\"bytes\": \"78792b7a\"/' out/findings.json; grep -q 78792b7a out/findings.json");
    lab.ok(&format!("wayfuzz min out {bomb}")).says("shrunk").says("pattern   \"+\" × n\n").says("O(n²)");
}

#[test]
fn check_says_what_is_fixed_and_fails_while_anything_is_not() {
    let (lab, crash, bomb) = campaign();
    let before = lab.ok("cat out/*.json").out;
    let check = |flags: &str, options: &str, code| {
        lab.ok(&format!("wayfuzz-cc --domains=perf {flags} target.c -o new"));
        lab.exits(code, &format!("wayfuzz check out {options} -- ./new"))
    };
    let fixed = |flags, code| {
        list(&check(flags, "--json", code).json()["findings"])
            .iter()
            .map(|finding| finding["fixed"] == true)
            .collect::<Vec<_>>()
    };
    assert_eq!(fixed("", 1), [false, false]);
    assert_eq!(fixed("-DLIMIT=1000", 1), [false, true]);
    assert_eq!(fixed("-DLIMIT=1000 -DNO_CRASH", 0), [true, true]);
    lab.write("known", format!("\u{feff}# known\r\n{} until the rewrite\r\n", bomb.to_uppercase()));
    check("-DNO_CRASH", "--accept known", 0).says("still there (accepted)").says(&format!("fixed  {crash}"));
    check("-DLIMIT=1000 -DNO_CRASH -DREGRESSION", "", 1).says("new  ").says("target.c:9");
    lab.exits(2, "wayfuzz-cc target.c -o plain; wayfuzz check out -- ./plain").says("WAYPOINTS=cmp,perf");
    assert_eq!(lab.ok("cat out/*.json").out, before);
}

#[test]
fn a_bomb_that_a_larger_cost_hides_is_not_fixed() {
    let lab = Lab::with_target(
        "--domains=cmp,perf -DEXTRA=0",
        "static void nest(const uint8_t *data, size_t size) { if (!size || *data != '(') return;
            for (int i = 0; i < EXTRA; i++) KEEP(i); nest(data + 1, size - 1); KEEP(size); }
        HARNESS { nest(data, size); for (size_t i = 0; i < size && data[i] == '['; i++) {
            for (int j = 0; j < 8 * EXTRA; j++) KEEP(j);
            for (size_t j = i; j < size; j++) KEEP(j); } return 0; }",
    );
    lab.exits(1, "wayfuzz grow out --seed 1 --runs 10000 --time 300 -- ./target");
    lab.ok("wayfuzz-cc -O1 --domains=perf -DEXTRA=1000 target.c -o new");
    let run = lab.exits(1, "wayfuzz check out -- ./new");
    run.says("0 fixed, 2 still there").says("behind a larger cost");
}

#[test]
fn another_program_or_a_lost_list_does_not_pass_for_a_fix() {
    let (lab, ..) = campaign();
    lab.ok("wayfuzz-cc --domains=perf \"$REPO/bench/puzzles/empty.c\" -o other");
    lab.ok("wayfuzz check out -- ./other").says("if it is another program");
    lab.ok("wayfuzz merge -o merged out -- ./other").says("0 findings");
    lab.exits(2, "wayfuzz report out --html out/findings.json").says("part of the campaign");
    lab.exits(2, "rm out/findings.json; wayfuzz check out").says("findings.json\" is missing");
}

#[test]
fn merge_keeps_every_aggregate_with_the_fewest_inputs() {
    let lab = Lab::with_target(
        "--domains=",
        "DSF_NEW(seen, 1, DSF_REDUCE_BIT_UNION, 0); DSF_NEW(most, 1, DSF_REDUCE_MAX, 0);
        HARNESS { if (size != 2) return 0; DSF_BIT(seen, 0, data[0]); DSF_MAX(most, 0, data[1]); assert(data[1] != 99); return 0; }",
    );
    for (name, input) in
        [("a/1", [1, 1]), ("a/2", [2, 2]), ("b/3", [7, 3]), ("b/4", [4, 9]), ("b/5", [8, 99])]
    {
        lab.write(name, input);
    }
    lab.ok("wayfuzz run -o first -i a --runs 0 -- ./target");
    lab.exits(1, "wayfuzz merge -o out first b -- ./target").says("kept 2 of");
    assert_eq!(lab.files("out/queue"), [[4, 9], [7, 3]]);
    let shown = lab.exits(1, "wayfuzz show out --json").json();
    assert_eq!(
        [records(&shown, "annotations.seen"), records(&shown, "annotations.most")],
        [[(0, 7)], [(0, 9)]]
    );
    assert_eq!(findings(&shown), [("crash", 2)]);
    lab.exits(1, "wayfuzz merge -o out a -- ./target").says("kept 0 of 2");
}

#[test]
fn merge_carries_bombs_over() {
    let (lab, _, bomb) = campaign();
    lab.exits(1, "wayfuzz merge -o merged out -- ./target");
    assert_eq!(lab.ok(&format!("wayfuzz expand merged {bomb} 3")).out, "+++");
}

#[test]
fn check_does_not_call_fixed_what_it_could_not_have_seen() {
    let lab = Lab::with_target(
        "-fsanitize=address",
        "#include <stdio.h>
        int main(int argc, char **argv) {
            FILE *file = fopen(argv[argc - 1], \"r\");
            if (!file) return 2;
            char *volatile block = malloc(8);
            if (fgetc(file) == 'x') block[PLACE] = 1;
            return 0;
        }"
        .replace("PLACE", "\n#ifndef FIXED\n8 +\n#endif\n0")
        .as_str(),
    );
    lab.write("seeds/a", "a").write("seeds/x", "x").fuzz_command("-i seeds --runs 0", "./target @@");
    lab.ok(
        "wayfuzz-cc -O1 -s target.c -o blind; wayfuzz-cc -O1 -s -fsanitize=address -DFIXED target.c -o fixed",
    );
    lab.ok("wayfuzz check out -- ./fixed @@").says("1 fixed, 0 still there;");
    lab.exits(1, "wayfuzz check out -- ./blind @@")
        .says("cannot tell")
        .says("build it with -fsanitize=address")
        .says("0 fixed, 0 still there, 1 unknown;");
    lab.exits(1, "wayfuzz check out -- ./target absent").says("check that the command reads its input");

    lab.ok("sed -i 's/\"reproducible\": true/\"reproducible\": false/' out/findings.json");
    let checked = &lab.exits(1, "wayfuzz check out --json -- ./fixed @@").json()["findings"][0];
    assert!(checked["fixed"] == false && checked["cannot_tell"].is_string(), "{checked}");
    lab.write("accept", checked["id"].as_str().unwrap())
        .ok("wayfuzz check out --accept accept -- ./fixed @@");
}
