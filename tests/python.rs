//! Harnesses in Python, through the installed wheel: Atheris's interface, the domains and the findings.

use crate::lab::{Lab, findings, largest, list, records};
use serde_json::Value;

const TARGET: &str = "python3 fuzz.py";

/// A lab whose harness gives each input to `parse` in library.py.
pub fn library(source: &str) -> Lab {
    let lab = Lab::python();
    lab.write("library.py", source).write(
        "fuzz.py",
        "import sys, wayfuzz\nwith wayfuzz.instrument_imports():\n    import library\nwayfuzz.Setup(sys.argv, library.parse)\nwayfuzz.Fuzz()\n",
    );
    lab
}

/// Fuzzes until the first finding, and returns that.
#[track_caller]
pub fn first_finding(lab: &Lab, options: &str) -> Value {
    let shown = lab.fuzz_command(&format!("--stop-on-finding {options}"), TARGET);
    list(&shown["findings"]).first().unwrap_or_else(|| panic!("no finding in {shown}")).clone()
}

fn trace(lab: &Lab, input: &str) -> Value {
    lab.write("input", input).sh(&format!("wayfuzz trace input --json -- {TARGET}")).json()
}

#[test]
fn the_data_provider_and_setup_give_what_atheris_does() {
    Lab::python().ok("python3 \"$REPO/tests/fixtures/python/same_values.py\"").says("the same");
}

#[test]
fn probes_change_nothing_that_a_module_does() {
    let lab = Lab::python();
    lab.ok("cp \"$REPO/tests/fixtures/python/constructs.py\" .");
    let plain = lab.ok("python3 -c 'import constructs'").out;
    let instrumented = "WAYPOINTS=cmp,perf,mem python3 -c 'import wayfuzz\nwith wayfuzz.instrument_imports([\"constructs\"]): import constructs\n\
        assert \"Probe\" in repr(constructs.flow.__code__.co_consts)'";
    // The second start takes the code from the cache.
    assert_eq!([lab.ok(instrumented).out, lab.ok(instrumented).out], [plain.clone(), plain]);
}

#[test]
fn the_models_of_random_regular_expressions_agree_with_re() {
    let run = Lab::python().ok("touch empty; python3 \"$REPO/tests/fixtures/python/same_matches.py\" empty");
    assert!(run.out.starts_with("0 of 2000 dropped"), "{}", run.out);
}

#[test]
fn an_exception_has_its_type_text_and_stack_with_no_compiler_on_the_path() {
    let lab = library(
        "class Odd(Exception): pass\ndef check(text):\n    if text == 'sesame':\n        raise Odd(f'it is {text}')\ndef parse(data):\n    check(data.decode('latin-1'))\n",
    );
    lab.exits(1, &format!("PATH=${{PATH%%:*}}; wayfuzz run -o out --seed 1 --runs 50000 -- {TARGET}"))
        .says("library.Odd  library.py:4 in check, from library.py:6: it is sesame")
        .says("library.py:4 in check < library.py:6 in parse");
    let shown = lab.exits(1, "wayfuzz show out --json").json();
    let [finding] = list(&shown["findings"]) else { panic!("{}", shown["findings"]) };
    assert_eq!((&finding["error"], &finding["cwe"]), (&"library.Odd".into(), &248.into()));
    let id = &finding["id"];
    lab.exits(1, &format!("wayfuzz replay out {id}")).says("Traceback").says("raise Odd(");
    lab.sh(&format!("wayfuzz min out {id}")).omits("wayfuzz: ");
    lab.ok(&format!("wayfuzz explain out {id}")).says("library.py:");
    lab.exits(1, "wayfuzz check out").says("still there");
    lab.ok(&format!("wayfuzz export out {id} report"));
    // The test must not need the fuzzer.
    let test =
        "echo 'raise ImportError' > wayfuzz.py; PYTHONPATH=$PWD python3 -m pytest -q report; rm wayfuzz.py";
    lab.exits(1, test).says("it is sesame");
    lab.ok("sed -i 's/raise Odd.*/return/' library.py");
    lab.ok(test);
    lab.ok("wayfuzz check out").says("1 fixed");
}

#[test]
fn no_bug_hides_behind_a_wrapper_a_thread_a_namesake_or_a_helper_of_the_harness() {
    let lab = Lab::python();
    lab.write(
        "fuzz.py",
        "import sys, threading, wayfuzz
class One:
    def parse(self, data):
        while data == b'one': pass
class Other:
    def parse(self, data):
        while data == b'other': pass
def helper(data):
    if data == b'wrapped-first': int('x')
    if data == b'wrapped-second': {}[1]
@wayfuzz.instrument_func
def test(data):
    One().parse(data), Other().parse(data)
    if data == b'thread':
        thread = threading.Thread(target=lambda: 1 / 0)
        thread.start(), thread.join()
    try: helper(data)
    except Exception as error: raise RuntimeError from error
wayfuzz.Setup(sys.argv, test)
wayfuzz.Fuzz()\n",
    );
    lab.write("seeds/a", "one").write("seeds/b", "other");
    let shown = lab.fuzz_command("-i seeds --runs 3000 --timeout 200", TARGET);
    assert_eq!(findings(&shown), [("crash", 9), ("crash", 10), ("crash", 15), ("hang", 4), ("hang", 7)]);
    lab.exits(1, "wayfuzz show out").says("in One.parse").says("in Other.parse").omits("likely cause");
}

#[test]
fn each_kind_of_comparison_is_solved_and_none_without_cmp() {
    let lab = library(
        "import re, struct\nKNOWN = {'x' * n + 'key': n for n in range(2, 5)}\ndef parse(data):
    text = data.decode('utf-8', 'replace')
    if len(data) == 12:
        if int.from_bytes(data[:4], 'big') == 0x1badb002 + len(text) // 99: raise KeyError
        if 1234.5 < struct.unpack('<d', data[4:])[0] < 1234.6: raise KeyError
    if text.startswith('pre' + 'fix' * 2): raise KeyError
    if data.endswith(b'suf' + b'fix' * 2): raise KeyError
    if text in KNOWN: raise KeyError
    if re.match(r'<(?:open|shut)\\s+\\d{3}>', text): raise KeyError
    if text and 0x30fb <= ord(text[0]) <= 0x30fc: raise KeyError
    match text:
        case 'first case' | 'second case': raise KeyError\n",
    );
    let lines = |shown: &Value| Vec::from_iter(findings(shown).iter().map(|finding| finding.1));
    assert_eq!(lines(&lab.fuzz_command("--runs 150000", TARGET)), [6, 7, 8, 9, 10, 11, 12, 14]);
    lab.ok("rm -r out");
    let blind = lines(&lab.fuzz_command("--runs 20000 --domains coverage", TARGET));
    assert!(!blind.contains(&6) && !blind.contains(&7), "{blind:?}");
}

#[test]
fn each_domain_counts_by_the_line() {
    let lab = library(
        "import wayfuzz\ndef down(n):\n    return n and down(n - 1)\ndef parse(data):
    for byte in data:
        down(0)
    block = down(len(data)) * b'' + bytes(100_000)
    copy = block[1:]
    wayfuzz.assume(len(data) > 3)\n",
    );
    let traced = trace(&lab, "12345");
    assert!(records(&traced, "perf.times_taken").contains(&(6, 5)), "{traced}");
    assert!(records(&traced, "perf.bytes_scanned").contains(&(8, 99_999)), "{traced}");
    let large = records(&traced, "mem.largest_request").into_iter().filter(|record| record.1 > 99_000);
    assert_eq!(Vec::from_iter(large.map(|record| record.0)), [7, 8]);
    assert!((200_000..210_000).contains(&largest(&traced, "mem.peak_live")));
    let shallow = trace(&lab, "1");
    assert_eq!(largest(&traced, "perf.stack_bytes") - largest(&shallow, "perf.stack_bytes"), 4 * 128);
    assert_eq!((largest(&traced, "valid.edges") > 0, largest(&shallow, "valid.edges")), (true, 0));
    lab.write("patch", "--- a/library.py\n+++ b/library.py\n@@ -8 +8 @@\n-    pass\n+    copy = block[1:]\n");
    let changed = lab.sh(&format!("wayfuzz trace input --diff patch --json -- {TARGET}")).json();
    assert_eq!(records(&changed, "diff.edges"), [(8, 1), (9, 1)]);
}

#[test]
fn a_map_leads_the_search_and_its_limit_is_a_finding_with_a_test() {
    let lab = library(
        "import wayfuzz\nnear = wayfuzz.Map('near', reducer=lambda aggregate, value: max(aggregate, value))
same = wayfuzz.Map('same', limit=5)
def parse(data):
    near[0] = same[0] = sum(map(int.__eq__, data, range(200, 206)))\n",
    );
    let finding = first_finding(&lab, "--runs 300000 --max-len 8");
    assert_eq!((&finding["kind"], &finding["limit"]["map"]), (&"limit".into(), &"annotations.same".into()));
    assert!(largest(&lab.sh("wayfuzz show out --json").json(), "annotations.near") >= 5);
    lab.ok(&format!("wayfuzz export out {} report", finding["id"]));
    lab.exits(1, "PYTHONPATH=$PWD python3 -m pytest -q report").says("same is 6, past its limit of 5");
}

#[test]
fn a_hang_and_an_oom_are_at_their_lines_even_if_the_error_is_caught() {
    let lab = library(
        "def parse(data):\n    if data == b'hang':\n        while True: pass\n    if data == b'large':
        try: bytearray(1 << 40)
        except MemoryError: pass
    if data == b'many':
        kept = [(n, n) for n in range(1 << 30)]\n",
    );
    lab.write("seeds/a", "hang").write("seeds/b", "large").write("seeds/c", "many");
    let shown = lab.fuzz_command("-i seeds --runs 0 --timeout 500 --memory-limit 8", TARGET);
    assert_eq!(findings(&shown), [("hang", 3), ("oom", 5), ("oom", 8)]);
}

#[test]
fn an_atheris_harness_takes_libfuzzers_flags_and_its_own_mutators() {
    let lab = Lab::python();
    lab.write(
        "fuzz.py",
        "import sys, zlib, wayfuzz as atheris
def mutate(data, max_size, seed):
    try: data = zlib.decompress(data)
    except zlib.error: data = b'hi'
    return zlib.compress(atheris.Mutate(data, 8))
@atheris.instrument_func
def test(data):
    try: data = zlib.decompress(data)
    except zlib.error: return
    if data[:1] == b'F':
        if data[1:2] == b'Z': raise RuntimeError('boom')
atheris.enabled_hooks.add('RegEx')
atheris.Setup(sys.argv, test, custom_mutator=mutate, custom_crossover=lambda a, b, max_size, seed: b)
atheris.Fuzz()\n",
    );
    lab.ok("mkdir corpus; python3 fuzz.py -atheris_runs=2 -seed=1 corpus").says("Done ");
    let heading = " === Uncaught Python exception: ===\nRuntimeError: boom\n";
    lab.exits(77, "python3 fuzz.py -seed=1 -runs=300000 -artifact_prefix=found- corpus").says(heading);
    lab.exits(77, "python3 fuzz.py found-crash-*")
        .says(heading)
        .says("SUMMARY: libFuzzer: fuzz target exited");
}

#[test]
fn modules_are_instrumented_as_the_harness_chooses() {
    let lab = Lab::python();
    for name in ["early", "package/left_out", "package/lazy", "other"] {
        lab.write(&format!("{name}.py"), "def parse(data):\n    return data\n");
    }
    lab.write(
        "package/__init__.py",
        "def parse(data):\n    from . import lazy, left_out\n    lazy.parse(left_out.parse(data))\n",
    );
    let files_of = |choice: &str| {
        let test = "def test(data): early.parse(data), package.parse(data), other.parse(data)";
        lab.write("fuzz.py", format!("import sys, early, wayfuzz\n{choice}\n{test}\nwayfuzz.Setup(sys.argv, test)\nwayfuzz.Fuzz()\n"));
        let traced = trace(&lab, "x");
        let edges = list(&traced["maps"]).iter().find(|map| map["domain"] == "coverage").unwrap();
        let file = |record: &Value| {
            record["location"]["file"].as_str().unwrap().rsplit('/').next().unwrap().to_owned()
        };
        let files = std::collections::BTreeSet::from_iter(list(&edges["records"]).iter().map(file));
        Vec::from_iter(files).join(" ")
    };
    let chosen =
        "with wayfuzz.instrument_imports(['package', 'early'], ['package.left_out']): import package, other";
    assert_eq!(files_of(chosen), "__init__.py early.py fuzz.py lazy.py");
    let all = files_of("import package, other; wayfuzz.instrument_all()");
    assert!(["__init__.py", "early.py", "other.py"].iter().all(|name| all.contains(name)), "{all}");
    assert_eq!(files_of("import package, other"), all);
}

#[test]
fn cover_names_a_blocker_and_an_aim_reaches_its_line() {
    let lab = library(
        "STRICT = 0\ndef audit(data):\n    total = sum(data)\n    return total\ndef parse(data):\n    if STRICT == 1:\n        audit(data)\n    if data[:4] == b'open':\n        return 1\n",
    );
    lab.ok(&format!("wayfuzz run -o out --seed 1 --runs 5000 --aim library.py:9 -- {TARGET}"))
        .says("reached");
    let covered = lab.ok("wayfuzz cover out --json --html pages --lcov lines.info").json();
    let missed = list(&covered["functions"]).iter().filter(|function| function["reached"] == false);
    assert_eq!(Vec::from_iter(missed.map(|function| &function["function"])), ["audit"]);
    let blocker = &covered["blockers"][0];
    assert_eq!((&blocker["location"]["line"], &blocker["lines_behind"]), (&6.into(), &3.into()));
}

#[test]
fn a_script_that_cannot_be_fuzzed_is_refused_with_the_cause() {
    let lab = Lab::python();
    for (script, cause) in [
        ("print()", "did not import wayfuzz"),
        ("import wayfuzz", "have it call wayfuzz.Setup and wayfuzz.Fuzz"),
        ("import wayfuzz, no_such_module", "No module named 'no_such_module'"),
        ("def broken(:", "correct the error that it prints"),
        ("import wayfuzz\nasync def test(data): pass\nwayfuzz.Setup([], test)", "it is async or has a yield"),
        ("import wayfuzz; wayfuzz.Fuzz()", "call Setup(sys.argv, function) first"),
        ("import wayfuzz; wayfuzz.Map('m', reducer='most')", "there is no reducer 'most'"),
    ] {
        lab.write("fuzz.py", script)
            .exits(2, &format!("wayfuzz run -o out --runs 1 -- {TARGET}"))
            .says(cause);
    }
    lab.exits(2, "wayfuzz run -o out -- ./fuzz.py").says("put python3 before it");
    library("def parse(data): pass")
        .exits(2, &format!("wayfuzz run -o out --domains room -- {TARGET}"))
        .says("the domain room is for native code");
}

#[test]
fn a_c_extension_joins_the_campaign_with_its_domains_and_asan() {
    let lab = library(
        "import ext\ndef parse(data):\n    if data.startswith(b'ext:'):\n        ext.parse(data[4:])\n",
    );
    lab.write("ext/setup.py", "from setuptools import *\nsetup(name='ext', ext_modules=[Extension('ext', ['ext.c'])])\n").write(
        "ext/ext.c",
        "#include <Python.h>\nstatic PyObject *parse(PyObject *self, PyObject *bytes) {
            char *data = PyBytes_AsString(bytes), *volatile block = malloc(1000 + PyBytes_Size(bytes));
            if (PyBytes_Size(bytes) >= 4 && *(unsigned *)data == 0xfeedf00d) block[1000 + PyBytes_Size(bytes)] = 1;
            free(block); Py_RETURN_NONE; }
        static PyMethodDef methods[] = {{\"parse\", parse, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, \"ext\", 0, -1, methods};
        PyMODINIT_FUNC PyInit_ext(void) { return PyModule_Create(&module); }\n",
    );
    let install = |flags: &str| {
        lab.ok(&format!(
            "rm -rf ext/build; CC=wayfuzz-cc WAYPOINTS=cmp,perf,mem CFLAGS='{flags}' python3 -m pip install -q --no-build-isolation --upgrade --target site ./ext; cp site/ext*.so ."
        ))
    };
    install("-O1 -fsanitize=address");
    let finding = first_finding(&lab, "--runs 200000 --domains cmp");
    let files = list(&finding["stack"])
        .iter()
        .map(|frame| frame["file"].as_str().unwrap().rsplit('/').next().unwrap());
    assert_eq!(
        (&finding["error"], Vec::from_iter(files)),
        (&"heap-buffer-overflow".into(), vec!["ext.c", "library.py"])
    );
    install("-O1");
    assert!(records(&trace(&lab, "ext:12"), "mem.largest_request").contains(&(3, 1002)));
    lab.sh("wayfuzz check out").says("this build cannot see the error");
}

#[test]
#[ignore = "it builds wayfuzz again"]
fn the_package_installs_from_git_without_llvm_and_runs_on_the_latest_python() {
    let lab = library("def parse(data):\n    assert data != b'sesame'\n");
    lab.ok("micromamba create --quiet -y -p \"$REPO/target/latest-python\" -c conda-forge python pip");
    // A folder that is mounted over each LLVM's hides its headers and its programs.
    let hide = "mkdir none; for llvm in /usr/lib/llvm-*; do mount --bind none $llvm; done";
    let install = "\"$REPO/target/latest-python/bin/pip\" install -q --target site \"git+file://$REPO#subdirectory=python\"";
    lab.ok(&format!(
        "CARGO_TARGET_DIR=\"$REPO/target/without-llvm\" unshare -rm bash -ec '{hide}; {install}'"
    ));
    let path = "export PYTHONPATH=$PWD/site PATH=$PWD/site/bin:$REPO/target/latest-python/bin";
    lab.exits(1, &format!("{path}; wayfuzz run -o out --seed 1 --runs 50000 -- {TARGET}"))
        .says("AssertionError  library.py:2");
    lab.exits(2, &format!("{path}; wayfuzz-cc -c nothing.c")).says("built without LLVM");
}
