//! Each domain that steers to errors finds a bug that the default domains do not, in the same number of runs.

use crate::lab::{Lab, findings};

/// The bug is on the source's last line.
fn finds(domain: &str, flags: &str, runs: u32, source: &str) {
    let lab = Lab::new();
    lab.source("target.c", source).write("seeds/zeros", [0; 32]);
    for (domains, expected) in
        [(domain, vec![("crash", source.lines().count() as u64)]), ("coverage", vec![])]
    {
        lab.ok(&format!("rm -rf out; wayfuzz-cc -O1 {flags} --domains=cmp,{domains} target.c -o target"));
        let shown = lab.fuzz(&format!("-i seeds --max-len 32 --runs {runs} --stop-on-finding"));
        assert_eq!(findings(&shown), expected, "{domains}");
    }
}

/// Counts the bits that the input has in common with a key, and gives no branch or comparison for it.
const MATCHING_BITS: &str = "static unsigned matching_bits(const uint8_t *data) { uint64_t word; memcpy(&word, data, 8); return __builtin_popcountll(word ^ ~0x6a09e667f3bcc908); }";

#[test]
fn room_leads_an_index_or_a_copy_to_the_end_of_its_object() {
    for access in [
        "volatile char *block = malloc(3100); block[50 * bits] = 1; free((void *)block);",
        "static volatile int global[62]; KEEP(global[bits]);",
        "char local[62]; memset(local, 1, bits + 1); KEEP(local);",
    ] {
        let harness = format!(
            "HARNESS {{ if (size < 8) return 0; size_t bits = matching_bits(data); {access} return 0; }}"
        );
        finds("room", "-fsanitize=address", 300_000, &format!("{MATCHING_BITS}\n{harness}"));
    }
}

#[test]
fn room_says_that_it_needs_asan() {
    let lab = Lab::with_target("--domains=room", "HARNESS { return size && data[size - 1]; }");
    lab.ok("wayfuzz run -o out --runs 1000 --time 300 -- ./target").says("room").says("-fsanitize=address");
}

#[test]
fn arithmetic_leads_a_size_to_overflow_and_a_divisor_to_zero() {
    for (flags, statement) in [
        (
            "-fsanitize=address",
            "volatile uint32_t count = bits * 17318417; uint32_t bytes = count * 4; volatile char *block = malloc((bytes >> 20) + 1); block[1] = 1; free((void *)block);",
        ),
        ("", "KEEP(1000 / (62 - bits));"),
    ] {
        let harness = format!(
            "HARNESS {{ if (size < 8) return 0; unsigned bits = matching_bits(data); {statement} return 0; }}"
        );
        finds("arithmetic", flags, 500_000, &format!("{MATCHING_BITS}\n{harness}"));
    }
}

#[test]
fn tables_leads_a_state_machine_through_its_states() {
    finds(
        "tables",
        "",
        5_000_000,
        "static const uint8_t next[12][16] = { [0][7] = 1, [1][2] = 2, [2][9] = 3, [3][14] = 4, [4][1] = 5, [5][11] = 6,
            [6][5] = 7, [7][13] = 8, [8][3] = 9, [9][8] = 10, [10][6] = 11 };
        static volatile int present, *volatile flags[12] = { [0 ... 10] = &present };
        HARNESS { uint8_t state = 0;
        for (size_t i = 0; i < size; i++) KEEP(*flags[state = next[state][data[i] % 16]]); return 0; }",
    );
}

#[test]
fn lifetimes_keeps_an_input_for_the_order_of_its_steps() {
    let lab = Lab::with_target(
        "--domains=lifetimes",
        "HARNESS { volatile char *blocks[2]; if (size != 2) return 0;
        for (volatile int i = 0; i < 2; i++) blocks[i] = malloc(8);
        for (size_t i = 0; i < size; i++) if (data[i] == 'f') free((void *)blocks[0]); else if (data[i] == 'u') blocks[1][0] = 1;
        free((void *)blocks[1]); return 0; }",
    );
    lab.write("seeds/a", "uf").write("seeds/b", "fu");
    let kept = |domains: &str| {
        lab.ok("rm -rf out");
        lab.fuzz(&format!("-i seeds --runs 0 --domains {domains}"));
        lab.files("out/queue").len()
    };
    assert_eq!([kept("coverage"), kept("lifetimes")], [1, 2]);
}
