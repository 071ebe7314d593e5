//! Users' files take memory in proportion to their size, whatever their shape. `bench/limits.py` has the times.

use crate::lab::{Lab, list};

/// The size of each file.
const BYTES: usize = 4 << 20;
/// The most memory that a byte of a file may take.
const MOST_PER_BYTE: usize = 6;

/// As many of some pieces as make up the size.
fn filled(piece: impl Fn(usize) -> String) -> String {
    let mut text = String::new();
    for number in 1.. {
        text += &piece(number);
        if text.len() > BYTES {
            break;
        }
    }
    text
}

/// Checks that each file gives an aim at line 2, and takes little more memory than the first.
#[track_caller]
fn each_is_read_in_proportion(option: &str, files: &[String]) {
    let lab = Lab::with_target("--domains=near", "HARNESS {\nKEEP(size); return 0; }");
    let peak_of = |file: &String| -> usize {
        let script = format!(
            "rm -rf out; python3 -c 'import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=2, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)' wayfuzz run -o out --runs 1 {option} file -- ./target"
        );
        let peak = lab.write("file", file).ok(&script).out.trim().parse().unwrap();
        let shown = lab.ok("wayfuzz show out --json").json();
        assert!(list(&shown["aims"]).iter().any(|aim| aim["aim"] == "target.c:2"), "{}", shown["aims"]);
        peak
    };
    let least = peak_of(&files[0]);
    for file in &files[1..] {
        let more = peak_of(file).saturating_sub(least);
        assert!(more < MOST_PER_BYTE * BYTES, "{more} bytes more for {file:.300}");
    }
}

#[test]
fn sarif_of_any_shape_is_read_in_proportion() {
    let result = |artifact: &str, region: &str| {
        format!(
            r#"{{"locations":[{{"physicalLocation":{{"artifactLocation":{{{artifact}}},"region":{{{region}}}}}}}]}},"#
        )
    };
    let in_target = |region: &str| result(r#""uri":"target.c""#, region);
    let log = |artifacts: &str, results: &str| {
        let wanted = in_target(r#""startLine":2"#);
        format!(r#"{{"runs":[{{"results":[{results}{wanted}{{}}],"artifacts":[{artifacts}{{}}]}}]}}"#)
    };
    let long_path = format!(r#"{{"location":{{"uri":"{}target.c"}}}},"#, "folder/".repeat(2000));
    let files = [
        log("", ""),
        log("", &filled(|number| result(&format!(r#""uri":"{number}.c""#), r#""startLine":1"#))),
        log("", &filled(|number| in_target(&format!(r#""startLine":{number},"endLine":4000000000"#)))),
        log(&long_path, &filled(|number| result(r#""index":0"#, &format!(r#""startLine":{number}"#)))),
        log(&filled(|number| format!(r#"{{"location":{{"uri":"{number}.c"}}}},"#)), ""),
        log("", &filled(|_| "{},".into())),
    ];
    each_is_read_in_proportion("--aim-from", &files);
}

#[test]
fn a_patch_of_any_shape_is_read_in_proportion() {
    let wanted = "+++ b/target.c\n@@ -1,0 +2 @@\n+\n";
    let files = [
        wanted.to_owned(),
        format!("+++ b/target.c\n@@ -0,0 +1,{} @@\n{}", BYTES / 2, "+\n".repeat(BYTES / 2)),
        filled(|number| format!("+++ b/{number}/target.c\n@@ -0,0 +1 @@\n+\n")) + wanted,
        filled(|number| format!("+++ b/{number}\n")) + wanted,
    ];
    each_is_read_in_proportion("--diff", &files);
}
