//! Generators and grammars. Where one of them reaches something, a control with the same seed and runs does not.

use crate::lab::{Lab, findings, list};

/// Lists of lists and numbers, as text. `check` sees each number with its depth, which is bounded so that
/// the generator cannot overflow its own stack.
const LISTS: &str = "#include <wayfuzz/gen.h>
    static char text[1 << 20]; static size_t length; static void check(int depth, int number);
    static void put(const char *piece) { if (length + 9 < sizeof text) length = stpcpy(text + length, piece) - text; }
    static void list(dsf_gen *gen, int depth) { DSF_GEN_PART(gen, \"list\") { put(\"[\"); while (dsf_gen_more(gen)) {
        if (depth < 9 && dsf_gen_bool(gen)) { list(gen, depth + 1); continue; }
        int number = (int)dsf_gen_range(gen, -5, 500); char digits[9]; sprintf(digits, \"%d,\", number); put(digits);
        check(depth, number); } put(\"]\"); } }
    static void generate(const uint8_t *data, size_t size) { dsf_gen gen = dsf_gen_start(data, size);
        length = 0; list(&gen, 0); dsf_gen_show(&gen, text, length); }\n";

/// The same target, with a generator that tells the fuzzer nothing of its choices and parts.
fn unmarked(source: &str) -> String {
    let header = "#include <wayfuzz/gen.h>";
    assert!(source.starts_with(header));
    source.replace(header, &format!("#undef WAYFUZZ\n{header}\n#line 2"))
}

#[test]
fn a_finding_shows_its_value_and_replays_on_any_build() {
    let rest = "static int is_bad; static void check(int depth, int number) { is_bad |= depth == 3 && number == 444; }
        static void run(const uint8_t *data, size_t size) { generate(data, size); if (is_bad) abort(); }";
    let lab = Lab::new();
    for (compiler, entry) in [
        ("wayfuzz-cc", "HARNESS { run(data, size); return 0; }"),
        (
            "wayfuzz-c++ -xc++",
            "int main(void) { uint8_t data[4096]; run(data, read(0, data, sizeof data)); }",
        ),
    ] {
        lab.source("target.c", &[LISTS, rest, entry].concat());
        lab.ok(&format!("rm -rf out; {compiler} -O1 -Wall -Wextra -Werror target.c -o target"));
        let finding = lab.fuzz("--runs 50000 --stop-on-finding")["findings"][0].clone();
        assert_eq!(finding["reproducible"], true);
        lab.ok(&format!("wayfuzz min out {}", finding["id"])).says("generated [[[[444,]]]]");
    }
    lab.exits(134, "gcc -Wall -Wextra -Werror -I \"$REPO/runtime/include\" target.c -o plain; ./plain <$(ls out/crashes/*-first) || exit $?");
}

#[test]
fn a_generator_that_shows_nothing_gets_its_choices_listed() {
    let lab = Lab::with_target(
        "",
        "#include <wayfuzz/gen.h>
        static int pair(dsf_gen *gen) { DSF_GEN_PART(gen, \"pair\") return dsf_gen_one_of(gen, \"abc\") + dsf_gen_range(gen, -8, 70000); return 0; }
        HARNESS { dsf_gen gen = dsf_gen_start(data, size); for (size_t n = dsf_gen_length(&gen, 5); n--;) KEEP(pair(&gen)); return 0; }",
    );
    assert_eq!(lab.trace("\x02\x01\x02\x01\0")["generated"], "2 pair( 1 250 ) pair( 0 -8 )");
}

#[test]
fn a_generators_parts_are_repeated_with_their_length_kept_in_step() {
    // A longer list counts only if every record is good, and the trailer still follows the last of them.
    let source = "#include <wayfuzz/gen.h>
        DSF_NEW(lengths, 256, DSF_REDUCE_MAX, 0);
        static int record(dsf_gen *gen) { DSF_GEN_PART(gen, \"record\") return (dsf_gen_pick(gen, 8) == 1) & (dsf_gen_pick(gen, 8) == 2); return 0; }
        HARNESS { dsf_gen gen = dsf_gen_start(data, size); size_t length = dsf_gen_length(&gen, 255); int is_good = 1;
        for (size_t i = 0; i < length; i++) is_good &= record(&gen);
        if (!(is_good & (dsf_gen_pick(&gen, 8) == 3))) return 0; DSF_SET(lengths, length, 1);
        if (length >= 20) abort(); return 0; }";
    let options = "--runs 500000 --stop-on-finding";
    assert_eq!(findings(&Lab::with_target("--domains=", source).fuzz(options)), [("crash", 7)]);
    assert_eq!(findings(&Lab::with_target("--domains=", &unmarked(source)).fuzz(options)), []);
}

#[test]
fn patterns_grow_a_generators_lists() {
    let rest = "static void check(int depth, int number) { if (depth == 1 && number % 16 == 9) for (size_t i = 0; i < length; i++) KEEP(i); }
        HARNESS { generate(data, size); return 0; }";
    let lab = Lab::with_target("--domains=perf", &[LISTS, rest].concat());
    let options = "--runs 900000 --stop-on-finding --max-len 64";
    let shown = lab.fuzz(options);
    assert!(shown["findings"][0]["generated"].as_str().unwrap().starts_with('['), "{shown}");
    assert_eq!(shown["findings"][0]["kind"], "superlinear");
    assert_eq!(shown["findings"][0]["resource"], "time");
    lab.ok("rm -r out");
    assert_eq!(findings(&lab.fuzz(&format!("{options} --domains coverage"))), []);
}

#[test]
fn with_valid_a_generator_learns_to_make_new_valid_values() {
    let lab = Lab::new();
    let trees = |domain: &str| -> u64 {
        let script = format!(
            "rm -rf out tally; wayfuzz-cc -O2 --domains={domain} \"$REPO/bench/generators/tree.c\" -o target
            TALLY=tally RUNS=50000 wayfuzz run -o out --seed 1 --runs 50000 --time 300 -- ./target >&2; od -An -j8 -N8 -tu8 tally"
        );
        lab.ok(&script).out.trim().parse().unwrap()
    };
    let (learned, unlearned) = (trees("valid"), trees("cmp"));
    assert!(learned > 2 * unlearned, "{learned} {unlearned}");
}

const SUMS: &str = r#"[["SUM", "{TERM}"], ["SUM", "{SUM} plus {TERM}"], ["TERM", "\\{{SUM}\\}"], ["TERM", "un"], ["TERM", "zéro"]]"#;

#[test]
fn a_grammar_makes_only_sentences_and_resumes_from_plain_text() {
    let lab = Lab::with_target(
        "--domains=cmp,perf",
        "HARNESS { int depth = 0; for (size_t i = 0; i < size; i++) { depth += (data[i] == '{') - (data[i] == '}');
        if (depth == 40 && data[i] == 'u' && size < 400) abort();
        if (data[i] == '{') for (size_t j = i; j < size; j++) KEEP(j); } return 0; }",
    );
    lab.write("my sums.json", format!("\u{feff}{}\r\n", SUMS.replace("], ", "],\r\n")));
    lab.fuzz("--grammar my* --runs 100 --domains cmp --max-len 300");
    let shown = lab.fuzz("--runs 50000");
    assert_eq!(findings(&shown), [("crash", 2), ("superlinear", 3)]);
    assert!(list(&shown["findings"]).iter().all(|finding| finding["reproducible"] == true));
    lab.ok("for file in out/queue/*; do grep -qxP '(((\\{(?1)\\})|un|zéro)( plus (?2))*)' $file; done");
}

#[test]
fn a_grammar_reaches_a_nested_phrase_that_no_branch_leads_to() {
    let phrase = u64::from_be_bytes("{zéro p".as_bytes().try_into().unwrap());
    let lab = Lab::with_target(
        "--domains=",
        &format!(
            "HARNESS {{ uint64_t last = 0; int depth = 0; for (size_t i = 0; i < size; i++) {{
            last = last << 8 | data[i]; depth += (data[i] == '{{') - (data[i] == '}}');
            if ((last == {phrase}u) & (depth == 6)) abort(); }} return 0; }}"
        ),
    );
    let options = "--runs 50000 --stop-on-finding";
    assert_eq!(findings(&lab.fuzz(options)), []);
    lab.write("sums.json", SUMS).ok("rm -r out");
    assert_eq!(findings(&lab.fuzz(&format!("{options} --grammar sums.json"))), [("crash", 3)]);
}

#[test]
fn each_shipped_grammar_makes_what_a_real_parser_takes() {
    let lab = Lab::with_target(
        "",
        "DSF_NEW(pairs, 65536, DSF_REDUCE_MAX, 0);
        HARNESS { for (size_t i = 1; i < size; i++) DSF_SET(pairs, data[i - 1] * 256 + data[i], 1); return 0; }",
    );
    let judge = "import contextlib, json, pathlib, sqlite3, sys, xml.parsers.expat as expat
def parse(text):
    if sys.argv[1] == 'json': json.loads(text)
    if sys.argv[1] == 'xml': expat.ParserCreate().Parse(text, True)
    if sys.argv[1] == 'sql':
        try: sqlite3.connect(':memory:').executescript(text.decode())
        except sqlite3.Error as error: assert 'syntax error' not in str(error)
files, taken = list(pathlib.Path(sys.argv[2], 'queue').iterdir()), 0
for file in files:
    with contextlib.suppress(Exception): parse(file.read_bytes()); taken += 1
print(len(files), 100 * taken // len(files))";
    lab.write("judge.py", judge);
    let inputs_and_percent_taken = |language: &str, campaign: &str| {
        let verdict = lab.ok(&format!("python3 judge.py {language} {campaign}")).out;
        let (inputs, percent) = verdict.trim().split_once(' ').unwrap();
        (inputs.parse::<u32>().unwrap(), percent.parse::<u32>().unwrap())
    };
    lab.ok("wayfuzz run -o bytes --runs 2000 --seed 1 -- ./target");
    // A grammar cannot say that an entity is declared, or an attribute unique.
    for (name, least_percent) in [("json", 100), ("xml", 50), ("sql", 80)] {
        lab.ok(&format!("wayfuzz run -o {name} --grammar {name} --runs 2000 --seed 1 -- ./target"));
        let (inputs, percent) = inputs_and_percent_taken(name, name);
        assert!(inputs > 50 && percent >= least_percent, "{name}: {percent}% of {inputs}");
        let (_, without_grammar) = inputs_and_percent_taken(name, "bytes");
        assert!(without_grammar < least_percent / 2, "{name}: {without_grammar}% with no grammar");
    }
}

#[test]
fn a_file_wins_over_the_built_in_grammar_of_its_name_and_a_folder_does_not() {
    let lab = Lab::with_target("", "HARNESS { return 0; }");
    lab.write("json/seed", "[]").fuzz("--grammar json -i json --runs 10");
    lab.ok("cmp out/grammar.json \"$REPO/grammars/json.json\"");
    lab.write("sql", SUMS).fuzz("--grammar sql --runs 10");
    lab.ok("cmp out/grammar.json sql");
    for absent in ["yaml", "./xml"] {
        lab.exits(2, &format!("wayfuzz run -o out --grammar {absent} --runs 1 -- ./target"))
            .says("json, sql, xml");
    }
}

#[test]
fn a_bad_grammar_is_refused_by_the_rule_or_the_reason() {
    let lab = Lab::with_target("", "HARNESS { return 0; }");
    for (grammar, sentence) in [
        (r#"[["A", "{TYPO}"]]"#, "the rule A: it uses TYPO, which is undefined"),
        (r#"[["A", "{B}"], ["B", "x{C}"], ["C", "({C})"]]"#, "the rule C is endless"),
        (r#"[["A", "{ x }"]]"#, r"write \\{"),
        (r#"[["A", "more than nine bytes"]]"#, "raise --max-len"),
        (r#"ctx.rule(u"A", u"x")"#, "runs no Python"),
        (r#"{"A": ["x"]}"#, "no JSON array"),
        ("[]", "no rule"),
    ] {
        lab.write("grammar", grammar)
            .exits(2, "wayfuzz run -o out --grammar grammar --max-len 9 -- ./target")
            .says(sentence);
    }
    assert!(!lab.path("out").exists());
}
