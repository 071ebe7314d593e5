//! The blockers of `wayfuzz cover`: their order, their values, their causes and their next steps.

use crate::lab::{Lab, list};
use serde_json::Value;

/// A function of so many lines, which is not inlined.
fn part(name: &str, lines: usize) -> String {
    format!("__attribute__((noinline)) void {name}(void) {{\n{}}}\n", "sink++;\n".repeat(lines))
}

/// A lab with a `library.c` that is `code`, and that can call `large`, `medium` and `small`.
fn library(flags: &str, code: &str, harness: &str, inputs: &[&[u8]]) -> Lab {
    let lab = Lab::new();
    let parts = [part("large", 60), part("medium", 30), part("small", 10)].concat();
    lab.source("parts.c", &format!("volatile int sink;\n{parts}")).source("harness.c", harness);
    lab.source("library.h", "#include <stdbool.h>\nvoid large(void), medium(void), small(void);");
    lab.write("library.c", code);
    inputs.iter().enumerate().for_each(|(number, input)| _ = lab.write(&format!("in/{number}"), input));
    lab.ok(&format!("wayfuzz-cc {flags} -include library.h library.c parts.c harness.c -o target"));
    lab
}

fn blockers(lab: &Lab) -> Vec<Value> {
    let blockers = list(&lab.ok("wayfuzz cover in --json -- ./target").json()["blockers"]).to_vec();
    assert!(blockers.iter().rev().map(|blocker| blocker["lines_behind"].as_u64()).is_sorted());
    blockers
}

#[track_caller]
fn at_line(blockers: &[Value], line: u64) -> &Value {
    let is_there =
        |blocker: &&Value| blocker["location"]["line"] == line && blocker["location"]["function"] == "parse";
    blockers.iter().find(is_there).unwrap_or_else(|| panic!("none at line {line}: {blockers:#?}"))
}

const CALLS_PARSE: &str =
    "void parse(const uint8_t *, size_t);\nHARNESS { if (size >= 8) parse(data, size); return 0; }";

#[test]
fn an_option_that_the_harness_never_sets_is_first_and_is_not_the_inputs_to_move() {
    for (field, test, value) in [
        ("int option", "p->option", "1"),
        ("bool option", "p->option", "true"),
        ("unsigned option : 1", "p->option", "1"),
        ("unsigned option", "has(p->option, 4)", "4"),
        ("enum { PLAIN, FULL = 3 } option", "p->option == FULL", "FULL"),
        ("void (*option)(void)", "p->option != NULL", "small"),
    ] {
        let code = format!(
            "struct parser {{ size_t at; {field}; }};
            static int has(unsigned options, unsigned one) {{ return options & one; }}
            struct parser *new_parser(void) {{ return calloc(1, sizeof(struct parser)); }}
            void set_option(struct parser *p) {{ p->option = {value}; }}
            void parse(struct parser *p, const uint8_t *data, size_t size) {{
                for (p->at = 0; p->at < size; p->at++) {{
                    if (data[p->at] == '<' && {test}) large();
                    if (data[p->at] * 3 + p->at == 9999) medium();
                }}
            }}"
        );
        let harness = "void *new_parser(void), parse(void *, const uint8_t *, size_t);
            HARNESS { void *parser = new_parser(); parse(parser, data, size); free(parser); return 0; }";
        for flags in ["-O0", "-O2"] {
            let blockers = blockers(&library(flags, &code, harness, &[b"ab", b"x<"]));
            let first = &blockers[0];
            assert!(
                first["location"]["line"] == 7 && first["cause"] == "harness",
                "{field} {flags}: {blockers:#?}"
            );
            assert!(
                first["lines_behind"].as_u64() > Some(60)
                    && first["caller"]["function"] == "LLVMFuzzerTestOneInput"
            );
            assert_eq!(
                first["next_step"], "have the harness call set_option (library.c:4)",
                "{field} {flags}"
            );
            assert_eq!(at_line(&blockers, 8)["cause"], "input", "{field} {flags}");
        }
    }
}

#[test]
fn an_option_that_the_harness_passes_is_traced_to_its_line() {
    let code = "__attribute__((noinline)) void parse(const uint8_t *data, size_t size, int options) {\n if (options & 2) large(); }
        void parse_text(const char *text, int options) { parse((const uint8_t *)text, strlen(text), options); }
        void again(const uint8_t *data, size_t size, int options) {
            if (size == 77)
                parse(data, 1, options);
            parse(data, size, options);
        }";
    let harness =
        "void again(const uint8_t *, size_t, int);\nHARNESS {\n again(data, size, 1);\n return 0; }";
    let text = library("-O2", code, harness, &[b"ab"]).ok("wayfuzz cover in -- ./target");
    text.says("no input byte moves it, so the harness has to change")
        .says("have the harness change the value that is set at harness.c:3");
}

#[test]
fn each_kind_of_comparison_has_its_wanted_and_nearest_value_and_its_next_step() {
    let code = "void parse(const uint8_t *data, size_t size) {
        uint32_t magic; memcpy(&magic, data, 4);
        if (magic == 0x46464952) large();
        if (!memcmp(data + 4, \"WAVE\", 4)) medium();
        if (size > 5000) small();
        switch (data[0]) {
        case 'R': puts(\"r\"); break;
        case 'x': putchar(1); break;
        case 'q':
            getchar(); break;
        }
        if (data[1] * 1.5f < -2.5f)
            puts(\"never\");
    }";
    for flags in ["-O0", "-O2"] {
        let lab = library(flags, code, CALLS_PARSE, &[b"x1234567", b"RHFF.AVE", b"oooooooo and more"]);
        let blockers = blockers(&lab);
        let of = |line| {
            ["wanted", "seen", "closest_input", "next_step"]
                .map(|name| at_line(&blockers, line)[name].clone())
        };
        assert_eq!(
            of(3),
            ["0x46464952 (\"RIFF\")", "0x46464852 (\"RHFF\")", "in/1", "add \"RIFF\" to a dictionary"]
        );
        assert_eq!(of(4), ["\"WAVE\"", "\".AVE\"", "in/1", "add \"WAVE\" to a dictionary"]);
        assert_eq!(of(5)[..3], ["more than 5,000", "17", "in/2"]);
        assert_eq!(of(6), ["case 113 ('q')", "111 ('o')", "in/2", "run with --aim library.c:10"]);
        assert_eq!(at_line(&blockers, 6)["label"], "case 'q':");
        assert!(flags == "-O2" || of(12)[..2] == ["less than -2.5", "73.5"], "{:?}", of(12));
        assert!(blockers.iter().all(|blocker| blocker["cause"] == "input"), "{blockers:#?}");
        lab.ok("wayfuzz cover in -- ./target").says("For --aim, rebuild with WAYPOINTS=cmp,near wayfuzz-cc");
    }
}

#[test]
fn a_value_that_never_changed_is_not_blamed_on_the_harness_if_an_input_could_change_it() {
    let code = "int has_header;
        __attribute__((noinline)) bool is_signed(const uint8_t *data) { return data[2] * data[3] * data[4] == 1234567; }
        void parse(const uint8_t *data, size_t size) {
            has_header = 0;
            if (data[0] * data[1] == 40401)
                has_header = 1, puts(\"header\");
            KEEP(size);
            if (has_header) large();
            if (is_signed(data)) medium();
            if (data[5] & 16) small();
        }";
    for flags in ["-O0", "-O2"] {
        let blockers = blockers(&library(flags, code, CALLS_PARSE, &[b"aaaaaaaa"]));
        assert_eq!(
            [8, 9, 10].map(|line| at_line(&blockers, line)["cause"].clone()),
            ["unreached_code", "unknown", "input"]
        );
        assert_eq!(at_line(&blockers, 8)["next_step"], "run with --aim library.c:6");
    }
}

#[test]
fn lines_that_two_branches_lead_to_count_once_and_a_build_without_cmp_has_blockers_too() {
    let code = "void parse(const uint8_t *data, size_t size) {
        if (data[0] == 'x') large();
        if (data[1] == 'y') large(), small();
        if (data[2] == 'z') medium();
    }";
    let blockers = blockers(&library("-O0 --domains=perf", code, CALLS_PARSE, &[b"aaaaaaaa"]));
    let found = Vec::from_iter(
        blockers.iter().map(|blocker| (blocker["lines_behind"].clone(), blocker["wanted"].clone())),
    );
    assert_eq!(
        found[..2],
        [(72.into(), "121 ('y')".into()), (31.into(), "122 ('z')".into())],
        "{blockers:#?}"
    );
}

#[test]
fn an_option_keeps_its_lines_when_unreached_code_tests_it_too() {
    let code = "int option;
        void set_option(void) { option = 1; }
        __attribute__((noinline)) void trailer(void) { small();
            if (option)
                large(), option = 2;
        } void parse(const uint8_t *data, size_t size) {
            if (option) large();
            if (data[0] * data[1] == 40401) trailer();
        }";
    for flags in ["-O0", "-O2"] {
        let blockers = blockers(&library(flags, code, CALLS_PARSE, &[b"aaaaaaaa"]));
        assert!(blockers[0]["location"]["line"] == 7 && blockers[0]["cause"] == "harness", "{blockers:#?}");
        assert!(at_line(&blockers, 8)["lines_behind"].as_u64() < Some(20), "{blockers:#?}");
    }
}

#[test]
fn the_harness_is_not_blamed_for_a_counter_nor_where_the_input_has_another_way_in() {
    let code = "int forces, words, has_spilled;
        __attribute__((noinline)) void spill(void) { has_spilled = 1; medium(); }
        void parse(const uint8_t *data, size_t size) {
            if (*(volatile int *)&forces) large(), puts(\"forced\");
            if (size > 5 && data[0] * data[1] == 40401) large();
            words = 0;
            for (size_t at = 0; at < size; at++) if (data[at] == ' ') words++;
            if (words >> 6) small();
            if (has_spilled) spill();
            if (size > 900) spill();
        }";
    let blockers = blockers(&library("-O0", code, CALLS_PARSE, &[b"aaaa aaa"]));
    assert_eq!(blockers[0]["location"]["line"], 5, "{blockers:#?}");
    assert_eq!(at_line(&blockers, 8)["cause"], "unknown");
    assert!(
        blockers.iter().all(|found| found["cause"] != "harness" || found["lines_behind"] == 1),
        "{blockers:#?}"
    );
}

#[test]
fn options_that_a_constructor_stores_and_a_loop_tests_at_once_keep_their_sense_and_their_lines() {
    let lab = Lab::new();
    let tests = (0..8).map(|bit| {
        format!("if (data[at] == 'a' + {bit})\n if (options & 1 << {bit})\n sink += {bit} * at;\n")
    });
    lab.write("parser.h", "#include <string>\nstruct Parser { unsigned bits; Parser(unsigned); void parse(const std::string &); };");
    lab.write(
        "parser.cpp",
        format!(
            "#include \"parser.h\"\nvolatile int sink; Parser::Parser(unsigned given) : bits(given) {{}}
            static int size(const std::string &data) {{ return data.size(); }}
            static void never(const std::string &data, unsigned options) {{
                for (char c : data) if (options & 512) sink = c; }}
            void Parser::parse(const std::string &data) {{ unsigned options = bits; for (int at = 0; at < size(data); at++) {{
                if (data[at] == '!') never(data, options);\n{} }} }}",
            String::from_iter(tests)
        ),
    );
    lab.source(
        "harness.cpp",
        "#include \"parser.h\"\nHARNESS { Parser(256).parse(std::string(data, data + size)); return 0; }",
    );
    lab.write("in/a", "abcdefgh").ok("wayfuzz-c++ -O2 parser.cpp harness.cpp -o target");
    let cover = lab.ok("wayfuzz cover in --json -- ./target").json();
    assert_eq!(list(&cover["files"]).len(), 2, "{}", cover["files"]);
    assert!(
        list(&cover["functions"]).iter().all(|it| it["reached"] == (it["function"] != "never")),
        "{cover}"
    );
    let is_an_option = |found: &&Value| found["comparison"].as_str().unwrap().contains("options & 1 <<");
    let options = Vec::from_iter(list(&cover["blockers"]).iter().filter(is_an_option));
    assert_eq!(options.len(), 8, "{:#}", cover["blockers"]);
    for found in options {
        assert!(found["wanted"] == "anything but 0" && found["cause"] == "harness", "{found:#}");
        assert!(found["next_step"].as_str().unwrap().contains("harness.cpp:2"), "{found:#}");
    }
}

#[test]
fn an_aim_is_blocked_by_what_cover_would_say() {
    let code = "int option;\nvoid set_option(int value) { option = value; }
        void parse(const uint8_t *data, size_t size) {\n if (option == 3)\n large();\n }";
    let lab = library("-O2 --domains=cmp,near", code, CALLS_PARSE, &[b"aaaaaaaa"]);
    let shown = lab.fuzz("-i in --runs 2000 --aim library.c:5");
    let cover = lab.ok("wayfuzz cover out --json").json();
    for name in ["wanted", "seen", "cause", "next_step"] {
        assert_eq!(shown["aims"][0]["nearest"]["obstacle"][name], cover["blockers"][0][name]);
    }
    lab.ok("wayfuzz show out").says("\n  wanted      3\n  seen        0\n").says("call set_option");
}
