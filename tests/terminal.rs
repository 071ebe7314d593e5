//! What a target prints, and what its inputs hold, never reaches a terminal as a command.

use crate::lab::{Lab, Run, list};

#[track_caller]
fn is_inert(run: &Run) -> &Run {
    let is_obeyed = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
    assert!(!run.all.contains(is_obeyed) && !run.all.contains(char::REPLACEMENT_CHARACTER), "{:?}", run.all);
    run
}

#[test]
fn no_command_passes_on_a_targets_escapes() {
    let source = r#"#include <stdexcept>
        #define ESCAPES "\033]0;title\007\033[2J\r\302\233" "2J\177"
        HARNESS { if (size < 4 || memcmp(data, "\033[2J", 4)) return 0;
            for (int i = 0; i < 20000; i++) fputs("é" ESCAPES "\233\n", stdout);
            puts("the last line"); fflush(stdout); fputs(ESCAPES "\n", stderr);
            throw std::runtime_error(ESCAPES); }"#;
    let lab = Lab::new();
    lab.source("target.cpp", source).write("seeds/\x1b[2J", "\x1b[2J\u{9b}2J");
    lab.ok("wayfuzz-c++ -O1 target.cpp -o target");
    is_inert(&lab.exits(1, "wayfuzz run -o out -i seeds --runs 0 -- ./target"));
    let shown = is_inert(&lab.exits(1, "wayfuzz show out --json")).json();
    assert!(shown["findings"][0]["summary"].as_str().unwrap().contains("\u{9b}2J"));
    let id = &shown["findings"][0]["id"];

    let replayed = lab.exits(1, &format!("wayfuzz replay out {id} 2>&1"));
    assert_eq!(
        is_inert(&replayed).out.matches(r"é\u{1b}]0;title\u{7}\u{1b}[2J\r\u{9b}2J\u{7f}\x9b").count(),
        20000
    );
    assert!(replayed.out.find("the last line").unwrap() < replayed.out.find("crash  target.cpp").unwrap());
    for command in [
        "show out",
        "check out",
        "check out --json",
        "trace seeds/* -- ./target",
        "trace seeds/* --json -- ./target",
        &format!("explain out {id} --time 0.5"),
        &format!("explain out {id} --time 0.5 --json"),
        &format!("min out {id} --time 0.5"),
        "merge -o merged out -- ./target",
        &format!("export out {id} exported; cat exported/*.{{md,txt}}"),
        "report out --html page --sarif log; cat page log",
    ] {
        assert!(is_inert(&lab.sh(&format!("set +e; wayfuzz {command}"))).code < 2, "{command}");
    }
    lab.source(
        "early.c",
        r#"int LLVMFuzzerInitialize(void) { fputs("\033[2J", stderr); exit(3); } HARNESS { return 0; }"#,
    );
    is_inert(&lab.exits(2, "wayfuzz-cc early.c -o early; wayfuzz run -o new --runs 1 -- ./early"))
        .says("[2J");
}

#[test]
fn an_expansion_is_escaped_on_a_terminal_and_nowhere_else() {
    let source = "HARNESS { for (size_t i = 0; i < size && data[i] == 27; i++) for (size_t j = 0; j < i; j++) KEEP(j); return 0; }";
    let lab = Lab::with_target("--domains=perf", source);
    lab.write("seed", "\x1b".repeat(200))
        .exits(1, "wayfuzz grow out seed --seed 1 --runs 3000 --time 300 -- ./target");
    let shown = lab.exits(1, "wayfuzz show out --json").json();
    let expand = format!("wayfuzz expand out {} 9", list(&shown["findings"])[0]["id"].as_str().unwrap());
    assert_eq!(lab.ok(&expand).out, "\x1b".repeat(9));
    assert_eq!(lab.ok(&format!("script -qec '{expand}' /dev/null")).out, r"\u{1b}".repeat(9));
}
