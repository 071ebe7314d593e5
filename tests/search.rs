//! Each ability of the search has a target that it solves. A control then shows that the same seed and number of
//! runs do not solve the target without that ability.

use crate::lab::{Lab, findings, largest, list, repository};

/// A technique that works on the operands of comparisons.
#[derive(Clone, Copy)]
enum Technique {
    Replacement,
    Repair,
    Solving,
}

/// Removes the campaign, and builds `target` again from the flags and source in `build`, which name `./cmp.cpp`.
/// That is the built-in `cmp`, except that it withholds the operands that a technique needs. Its maps are
/// unchanged, so the control can still climb towards a comparison bit by bit.
fn rebuild_without(lab: &Lab, technique: Technique, build: &str) {
    const OFFER: &str = "dsf_offer_operands(site, a, b, length);";
    let (integers, buffers) = match technique {
        // The other two need the same operands, so they go as well.
        Technique::Replacement => ("", ""),
        // A checksum is learned from a comparison that the parent passes.
        Technique::Repair => ("if (a != b) dsf_offer_operands(site, a, b, length);", OFFER),
        // Only integers are solved, while buffers are still replaced.
        Technique::Solving => ("dsf_offer_operands(site, &a, &b, length);", OFFER),
    };
    let built_in = std::fs::read_to_string(repository().join("domains/cmp.cpp")).unwrap();
    let source = format!(
        "static void offer(dsf_site site, uint64_t a, uint64_t b, size_t length) {{ {integers} }}
        static void offer(dsf_site site, const void *a, const void *b, size_t length) {{ {buffers} }}
        #define dsf_offer_operands offer
        {built_in}"
    );
    lab.domain("cmp.cpp", &source);
    lab.ok(&format!("rm -r out; wayfuzz-cc {build} -o target"));
}

/// The neutral judge's best score in the campaign.
fn score(lab: &Lab) -> u64 {
    lab.ok("./judge $(find out/queue out/crashes out/ooms -type f)")
        .out
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
#[ignore = "slow: make test-projects"]
fn perf_finds_the_worst_case_of_insertion_sort() {
    let lab = Lab::puzzle("isort", "--domains=perf");
    lab.fuzz("--max-len 64 --runs 6000000");
    assert!(score(&lab) >= 2000);
    lab.ok("rm -r out");
    lab.fuzz("--max-len 64 --runs 6000000 --domains coverage");
    assert!(score(&lab) < 1000);
}

#[test]
fn slow_climbs_on_one_key() {
    let lab = Lab::puzzle("isort", "--domains=slow");
    lab.fuzz("--max-len 64 --runs 2000000");
    assert!(score(&lab) >= 1600);
    lab.ok("rm -r out");
    lab.fuzz("--max-len 64 --runs 2000000 --domains coverage");
    assert!(score(&lab) < 1000);
}

#[test]
fn an_annotation_leads_through_the_maze() {
    for (flags, exits_reached) in [("-DANNOTATED", 1), ("", 0)] {
        let lab = Lab::puzzle("maze", flags);
        lab.fuzz("--max-len 128 --runs 2000000 --stop-on-finding");
        assert_eq!(score(&lab), exits_reached, "{flags}");
    }
}

#[test]
fn mem_climbs_to_a_request_that_no_branch_leads_to() {
    let lab = Lab::with_target(
        "--domains=mem",
        "HARNESS { size_t bytes = 1; if (size < 32) return 0;
        for (size_t i = 0; i < 32; i++) bytes <<= (uint8_t)(data[i] * 77 + i * i) % 16 == 0;
        void *volatile block = malloc(bytes); free(block); return 0; }",
    );
    let options = "--max-len 32 --runs 300000 --stop-on-finding";
    assert_eq!(findings(&lab.fuzz(options)), [("oom", 3)]);
    lab.ok("rm -r out");
    assert_eq!(findings(&lab.fuzz(&format!("{options} --domains coverage"))), []);
}

#[test]
fn cmp_and_mem_together_push_a_size_behind_a_checksum() {
    let lab = Lab::puzzle("header", "--domains=cmp,mem");
    let shown = lab.fuzz("--max-len 64 --runs 500000");
    assert!(largest(&shown, "mem.largest_request") > 1 << 40);
    assert_eq!(findings(&shown), [("oom", 17)]);
    lab.ok("rm -r out");
    assert_eq!(findings(&lab.fuzz("--max-len 64 --runs 10000000 --domains mem")), []);
}

#[test]
fn operands_replace_input_bytes_in_either_byte_order() {
    let lab = Lab::with_target(
        "",
        "HARNESS { uint64_t a; uint32_t b; if (size < 24) return 0; memcpy(&a, data, 8); memcpy(&b, data + 8, 4);
        if (a != 0x1122334455667788) return 0; KEEP(0); if (__builtin_bswap32(b) != 0xdeadbeef) return 0;
        if (!memcmp(data + 12, \"open sesame!\", 12)) abort(); return 0; }",
    );
    let options = "--runs 200000 --stop-on-finding";
    assert_eq!(findings(&lab.fuzz(options)), [("crash", 3)]);
    rebuild_without(&lab, Technique::Replacement, "-O1 --domains=./cmp.cpp target.c");
    assert_eq!(findings(&lab.fuzz(options)), []);
}

#[test]
fn comparisons_of_derived_values_are_solved() {
    let options = "--max-len 64 --runs 4000000 --stop-on-finding";
    // The first four comparisons of `gates` are of plain input bytes.
    for (puzzle, all, without_solving) in [("gates", 8, 4), ("derived", 5, 0)] {
        let lab = Lab::puzzle(puzzle, "");
        lab.fuzz(options);
        assert_eq!(score(&lab), all, "{puzzle}");
        let build = format!("-O2 --domains=./cmp.cpp \"$REPO/bench/puzzles/{puzzle}.c\"");
        rebuild_without(&lab, Technique::Solving, &build);
        lab.fuzz(options);
        assert!((without_solving..all).contains(&score(&lab)), "{puzzle}");
    }
}

#[test]
fn a_checksum_inside_a_checksum_is_repaired_and_the_repaired_input_is_saved() {
    let lab = Lab::with_target(
        "",
        "static int checks(const uint8_t *data, size_t size) { uint32_t sum = 7, stored; memcpy(&stored, data + size, 4);
            for (size_t i = 0; i < size; i++) sum = (sum ^ data[i] ^ sum >> 13) * 0x2545F491; return sum == stored; }
        HARNESS { if (size < 16 || !checks(data, 12)) return 0; KEEP(0); if (!checks(data, 8)) return 0;
        if (data[0] != 'd') return 0; KEEP(0); if (data[2] != 'e') return 0; KEEP(0); if (data[4] != 'e') return 0;
        KEEP(0); if (data[6] == 'p') abort(); return 0; }",
    );
    let options = "--max-len 16 --runs 2000000 --stop-on-finding";
    assert_eq!(findings(&lab.fuzz(options)), [("crash", 5)]);
    assert!(lab.files("out/crashes").iter().any(|input| input.len() == 16 && input[6] == b'p'));
    rebuild_without(&lab, Technique::Repair, "-O1 --domains=./cmp.cpp target.c");
    assert_eq!(findings(&lab.fuzz(options)), []);
}

#[test]
fn a_crc_is_repaired_though_the_optimiser_merges_it_with_its_comparison() {
    let lab = Lab::with_target(
        "-O2 --domains=cmp,mem",
        "HARNESS { uint32_t crc = ~0u, words[3]; if (size < 12) return 0; memcpy(words, data, 12);
        for (int i = 0; i < 64; i++) crc = crc >> 1 ^ ((crc ^ data[i / 8] >> i % 8) & 1) * 0xEDB88320;
        if (~crc != words[2]) return 0; KEEP(0); if (words[0] != 0x52444849) return 0;
        void *volatile block = malloc(words[1]); free(block); return 0; }",
    );
    let options = "--runs 500000 --stop-on-finding";
    assert_eq!(findings(&lab.fuzz(options)), [("oom", 4)]);
    rebuild_without(&lab, Technique::Repair, "-O2 --domains=./cmp.cpp,mem target.c");
    assert_eq!(findings(&lab.fuzz(options)), []);
}

#[test]
fn a_derived_value_is_solved_anywhere_in_a_long_input() {
    for at in [0, 2001, 3996] {
        let lab = Lab::with_target(
            "",
            &format!(
                "volatile uint32_t factor = 0x9E3779B1; HARNESS {{ uint32_t x; if (size != 4000) return 0;
                memcpy(&x, data + {at}, 4); if (x * factor == 0x5EEDF00D) abort(); return 0; }}"
            ),
        );
        lab.write("seeds/long", [b'a'; 4000]);
        let options = "-i seeds --runs 20000 --stop-on-finding";
        assert_eq!(findings(&lab.fuzz(options)), [("crash", 2)], "at {at}");
        rebuild_without(&lab, Technique::Solving, "-O1 --domains=./cmp.cpp target.c");
        assert_eq!(findings(&lab.fuzz(options)), [], "at {at}");
    }
}

#[test]
fn the_targets_own_strings_supply_words_that_no_comparison_shows() {
    const USAGE: &str = "say sesame or please";
    let rest = "static uint64_t hash(const char *text, size_t size) { return size ? hash(text, size - 1) * 1000003 + text[size - 1] : 0; }
        HARNESS { if (size >= 6 && hash((const char *)data, 6) == hash(usage + 4, 6)) abort(); return 0; }";
    let options = "--runs 200000 --stop-on-finding";
    let lab = Lab::with_target("--domains=", &format!("const char *volatile usage = \"{USAGE}\";\n{rest}"));
    assert_eq!(findings(&lab.fuzz(options)), [("crash", 3)]);

    // The control reads the same text when it starts, so that it is no literal.
    let reader = "char usage[32]; __attribute__((constructor)) static void load(void) { fgets(usage, 32, fopen(\"usage\", \"r\")); }";
    let control = Lab::with_target("--domains=", &format!("{reader}\n{rest}"));
    assert_eq!(findings(&control.write("usage", USAGE).fuzz(options)), []);
    assert_eq!(control.trace("sesame")["failure"]["kind"], "crash");
}

const HASHED_WORD: &str = "HARNESS { uint64_t hash = 0; for (size_t i = 0; i < size && i < 7; i++) hash = hash * 1000003 + data[i];
    uint64_t wanted = 0; for (int i = 0; i < 7; i++) wanted = wanted * 1000003 + (uint8_t)\"k\\n\\xff\\\"\\1yz\"[i];
    if (hash == wanted) abort(); return 0; }";

#[test]
fn a_dictionary_supplies_a_word_that_no_comparison_shows() {
    let lab = Lab::with_target("--domains=", HASHED_WORD);
    assert_eq!(findings(&lab.fuzz("--runs 200000")), []);
    lab.ok("rm -r out");
    lab.write("my words.dict", "\u{feff}# words\r\n\r\nkey@1=\"k\\n\\xFF\\\"\\001yz\"\r\n");
    assert_eq!(findings(&lab.fuzz("--runs 200000 -x 'my words.dict' --stop-on-finding")), [("crash", 3)]);
}

#[test]
fn a_seed_and_a_run_count_fix_the_corpus() {
    let lab = Lab::puzzle("brackets", "--domains=cmp,mem,perf");
    let corpus = |seed| {
        lab.exits(
            1,
            &format!("rm -rf out; wayfuzz run -o out --seed {seed} --runs 300000 --time 300 -- ./target"),
        );
        lab.files("out/queue")
    };
    let first = corpus(7);
    assert!(first.len() > 5);
    assert_eq!(first, corpus(7));
    assert_ne!(first, corpus(8));
}

#[test]
fn workers_share_one_corpus_and_one_run_count() {
    let lab = Lab::puzzle("words", "--domains=perf");
    let shown = lab.fuzz("-j 3 --runs 300000 --max-len 64");
    assert!((290_000..=300_000).contains(&shown["execs"].as_u64().unwrap()), "{}", shown["execs"]);
    let queue = lab.files("out/queue");
    assert!(queue.len() as u64 <= shown["waypoints"].as_u64().unwrap());
    assert!(queue.iter().all(|input| input.len() <= 64));
    for record in list(&shown["maps"]).iter().flat_map(|map| list(&map["records"])) {
        assert!(lab.path("out").join(record["input"].as_str().unwrap()).is_file(), "{record}");
    }
}

#[test]
fn a_program_with_a_main_is_fed_by_standard_input_or_a_file() {
    let lab = Lab::with_target(
        "",
        "int main(int argc, char **argv) { char text[9] = {0}; FILE *in = argc > 1 ? fopen(argv[1], \"r\") : stdin;
        if (fread(text, 1, 8, in) && !strcmp(text, \"magic!\")) abort();
        puts(\"as usual\"); return 3; }",
    );
    lab.exits(3, "echo | ./target").says("as usual");
    for target in ["./target", "./target @@"] {
        let shown = lab.fuzz_command("--runs 50000 --stop-on-finding", target);
        assert_eq!(findings(&shown), [("crash", 2)]);
        lab.ok("rm -r out");
    }
}

#[test]
fn a_domain_that_keeps_every_input_is_named_and_bounded() {
    let lab = Lab::with_target(
        "",
        "DSF_NEW_BITS(all, 1 << 24, DSF_REDUCE_BIT_UNION, 0, 8); static uint64_t runs;
        HARNESS { DSF_BIT(all, runs++, 1); if (size > 3 && !memcmp(data, \"deep\", 4)) KEEP(0); return 0; }",
    );
    let run = lab.ok("wayfuzz run -o out --seed 1 --runs 100000 --time 300 -- ./target");
    run.says("the domain annotations keeps nearly every input");
    let queue = lab.files("out/queue");
    assert!(queue.len() < 8300 && queue.iter().any(|input| input.starts_with(b"deep")));
}

#[test]
fn a_name_that_overflows_a_large_buffer_is_found_before_havoc_makes_inputs_that_long() {
    let lab = Lab::with_target(
        "-fsanitize=address",
        "HARNESS { char name[3000]; const uint8_t *end = size > 5 && !memcmp(data, \"name=\", 5) ? memchr(data, ';', size) : 0;
        if (end) { memcpy(name, data + 5, end - data - 5); KEEP(name); } return 0; }",
    );
    lab.write("seeds/a", "name=abc;");
    assert_eq!(findings(&lab.fuzz("-i seeds --runs 300000 --stop-on-finding")), [("crash", 2)]);
    assert!(lab.files("out/queue").iter().all(|input| input.len() < 1000));
}

#[test]
fn a_line_that_just_fills_its_buffer_is_found() {
    let lab = Lab::with_target(
        "-fsanitize=address --domains=coverage",
        "HARNESS { const uint8_t *end = memchr(data, '\\n', size); if (!end || data[0] != '[' || end[-1] != ']') return 0;
        size_t length = end - data; volatile char *line = malloc((length + 511) / 512 * 512);
        line[length] = 0; free((void *)line); return 0; }",
    );
    lab.write("seeds/a", "[section]\nkey\n");
    assert_eq!(findings(&lab.fuzz("-i seeds --runs 500000 --stop-on-finding")), [("crash", 3)]);
}
