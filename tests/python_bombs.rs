//! Bombs in Python: in its own loops, in the built-in types, in regular expressions and on the stack.

use crate::lab::{findings, list};
use crate::python::{first_finding, library};
use serde_json::Value;

/// What `grow` proves from one input.
fn grown(source: &str, input: &str) -> Value {
    let lab = library(source);
    lab.write("seed", input).sh("wayfuzz grow out seed --seed 1 --runs 30 --time 300 -- python3 fuzz.py");
    lab.sh("wayfuzz show out --json").json()
}

#[test]
fn a_quadratic_in_a_built_in_type_is_a_bomb_at_its_line() {
    for (start, each_byte) in [
        ("items = []", "items.insert(0, byte)"),
        ("items = []", "len(items) in items or items.append(len(items))"),
        ("text = b''", "text += b'x'"),
        ("text = data", "text = text[1:]"),
        ("parse.text = ''", "parse.text += 'xyz'"),
    ] {
        let source = format!("def parse(data):\n    {start}\n    for byte in data:\n        {each_byte}\n");
        let bomb = first_finding(&library(&source), "--domains perf --runs 100000 --max-len 16");
        assert_eq!((&bomb["location"]["line"], &bomb["order"]), (&4.into(), &2.0.into()), "{each_byte}");
    }
}

#[test]
fn linear_uses_of_the_same_operations_are_no_bombs() {
    let source = "import re\ndef parse(data):\n    text, items, seen = '', [0], set()\n    for at, byte in enumerate(data):
        text += 'x'
        items.insert(len(items), at)
        0 in items and at not in seen and seen.add(at)
        items.append(items.pop(-1))
        next(re.finditer(b'(?s).', data), None), re.match(b'(?s).*', data), data.find(byte, at)\n";
    assert_eq!(findings(&grown(source, "aaaaaaaaaaaaaaaa")), []);
}

#[test]
fn two_expressions_on_one_line_are_two_bombs_that_show_them_until_each_is_fixed() {
    let lab = library(
        "import re\nRULES = [re.compile(rule).match for rule in (rb'<(a+)+>', rb'#(?:\\d|\\d\\d)*;')]\ndef parse(data):\n    for rule in RULES:\n        rule(data)\n",
    );
    let shown = lab.fuzz_command("--domains cmp,perf --runs 20000", "python3 fuzz.py");
    let bombs =
        Vec::from_iter(list(&shown["findings"]).iter().filter(|finding| finding["kind"] == "superlinear"));
    let mut expressions = Vec::from_iter(bombs.iter().map(|bomb| bomb["expression"].as_str().unwrap()));
    expressions.sort_unstable();
    assert_eq!(expressions, [r"#(?:\d|\d\d)*;", "<(a+)+>"]);
    assert!(
        bombs.iter().all(|bomb| bomb["location"]["line"] == 5 && bomb["order"] == "exponential"),
        "{bombs:?}"
    );
    assert_ne!(bombs[0]["group"], bombs[1]["group"]);
    lab.exits(1, "wayfuzz show out").says("regex     <(a+)+>");

    let nested = bombs.iter().find(|bomb| bomb["expression"] == "<(a+)+>").unwrap();
    lab.ok(&format!("wayfuzz export out {} report; grep -F '<(a+)+>' report/advisory.md", nested["id"]));
    let test = "PYTHONPATH=$PWD python3 -m pytest -q report";
    lab.exits(1, test).says("1 failed");
    // A harness that no longer reaches the code must not pass.
    lab.exits(1, &format!("sed -i 's/rule(data)/rule.renamed(data)/' library.py; {test}"))
        .says("AttributeError");
    lab.ok("sed -i 's/.renamed//; s/(a+)+/a+/' library.py");
    lab.ok(test);
    let checked = lab.exits(1, "wayfuzz check out --json").json();
    for finding in list(&checked["findings"]) {
        assert_eq!(finding["fixed"] == true, finding["expression"] == "<(a+)+>", "{finding}");
    }
}

#[test]
fn the_phrases_of_a_scanner_are_modelled_and_shown_without_their_comments() {
    let lab = library(
        "import re\ndef parse(data):\n    re.Scanner([(r'< (a+)+ > # a tag', None), (r'[ #]', None)], re.VERBOSE).scan(data.decode('latin-1'))\n",
    );
    let bomb = first_finding(&lab, "--domains cmp,perf --runs 20000");
    assert_eq!((&bomb["expression"], &bomb["order"]), (&"<(a+)+>|[ #]".into(), &"exponential".into()));
}

#[test]
fn a_recursion_error_is_a_stack_bomb() {
    let lab =
        library("def parse(data, at=0):\n    if data[at : at + 1] == b'[':\n        parse(data, at + 1)\n");
    let bomb = first_finding(&lab, "--domains perf --runs 100000 --max-len 64");
    assert_eq!((&bomb["kind"], &bomb["resource"]), (&"superlinear".into(), &"stack".into()));
    lab.exits(1, "wayfuzz show out")
        .says("stack overflow  library.py:3 in parse")
        .says("pattern   \"[\" × n");
    lab.exits(77, &format!("wayfuzz expand out {} 2000 > bomb; python3 fuzz.py bomb", bomb["id"]))
        .says("RecursionError");
}

#[test]
fn a_declared_cost_is_proven_under_its_name() {
    let source = "import wayfuzz\noutput = wayfuzz.Map('output', cost='pixels')\ndef parse(data):\n    output.set(0, data.count(b'a') ** 2)\n";
    assert_eq!(grown(source, "aaaaaaaaaaaaaaaa")["findings"][0]["resource"], "pixels");
}
