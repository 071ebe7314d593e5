//! A scratch folder, and a shell in it that has the installed commands on its PATH.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

const PRELUDE: &str = "#include <assert.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n\
    #include <string.h>\n#include <unistd.h>\n#include <wayfuzz.h>\n\
    #define KEEP(value) __asm__ volatile(\"\" : : \"r\"(value) : \"memory\")\n\
    #ifdef __cplusplus\nextern \"C\"\n#endif\nint LLVMFuzzerTestOneInput(const uint8_t *, size_t);\n\
    #define HARNESS int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)\n#line 1\n";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// `WAYFUZZ_TESTED` may name a folder of commands that are installed already.
fn installed() -> &'static Path {
    static BIN: OnceLock<PathBuf> = OnceLock::new();
    BIN.get_or_init(|| {
        if let Some(folder) = std::env::var_os("WAYFUZZ_TESTED") {
            return folder.into();
        }
        let root = repository().join("target/installed");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["install", "--quiet", "--locked", "--path", "fuzzer", "--root"]).arg(&root);
        assert!(cargo.current_dir(repository()).status().unwrap().success());
        root.join("bin")
    })
}

/// The commands of an environment that has the wheel. `WAYFUZZ_TESTED_PYTHON` may name those of one that exists.
fn installed_python() -> &'static Path {
    static BIN: OnceLock<PathBuf> = OnceLock::new();
    BIN.get_or_init(|| {
        if let Some(folder) = std::env::var_os("WAYFUZZ_TESTED_PYTHON") {
            return folder.into();
        }
        let root = repository().join("target/python");
        assert!(
            Command::new(repository().join("scripts/install-python")).arg(&root).status().unwrap().success()
        );
        root.join("bin")
    })
}

pub struct Lab {
    folder: tempfile::TempDir,
    /// The first folder on its PATH.
    commands: &'static Path,
}

/// What a command printed, standard output first.
#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub all: String,
}

impl Run {
    #[track_caller]
    pub fn says(&self, text: &str) -> &Run {
        assert!(self.all.contains(text), "no {text:?} in:\n{}", self.all);
        self
    }

    #[track_caller]
    pub fn omits(&self, text: &str) -> &Run {
        assert!(!self.all.contains(text), "{text:?} in:\n{}", self.all);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error} in:\n{}", self.all))
    }
}

impl Lab {
    /// Its path has a space and an accent, as users' paths do.
    pub fn new() -> Lab {
        Lab::with_commands(installed())
    }

    /// A lab that has the wheel's commands, and its `python3`.
    pub fn python() -> Lab {
        Lab::with_commands(installed_python())
    }

    fn with_commands(commands: &'static Path) -> Lab {
        Lab { folder: tempfile::Builder::new().prefix("wayfuzz tést ").tempdir().unwrap(), commands }
    }

    /// A lab in which `target` is built from `target.c`.
    #[track_caller]
    pub fn with_target(flags: &str, source: &str) -> Lab {
        let lab = Lab::new();
        lab.source("target.c", source).ok(&format!("wayfuzz-cc -O1 {flags} target.c -o target"));
        lab
    }

    /// A lab with a puzzle's `target`, and its neutral `judge`.
    #[track_caller]
    pub fn puzzle(name: &str, flags: &str) -> Lab {
        let lab = Lab::new();
        lab.ok(&format!(
            "puzzles=\"$REPO/bench/puzzles\"; wayfuzz-cc -O2 {flags} \"$puzzles/{name}.c\" -o target
            clang-22 -O2 -DPUZZLE_JUDGE \"$puzzles\"/{{score,{name}}}.c -o judge"
        ));
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Lab {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
        self
    }

    /// Writes C or C++ that has the usual headers, `HARNESS` and `KEEP`. Its first line is line 1.
    pub fn source(&self, name: &str, text: &str) -> &Lab {
        self.write(name, [PRELUDE, text, "\n"].concat())
    }

    pub fn domain(&self, name: &str, text: &str) -> &Lab {
        self.write(name, ["#include <wayfuzz/domain.h>\n#line 1\n", text, "\n"].concat())
    }

    /// `$REPO` is the checkout. The time limit only keeps a broken test from running for ever.
    pub fn sh(&self, script: &str) -> Run {
        let path = format!("{}:{}", self.commands.display(), std::env::var("PATH").unwrap());
        let output = Command::new("timeout")
            .args(["-k", "5", "400", "bash", "-ec", script])
            .current_dir(self.folder.path())
            .env("PATH", path)
            .env("REPO", repository())
            .env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"))
            .env_remove("WAYPOINTS")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let out = String::from_utf8_lossy(&output.stdout).into_owned();
        let all = out.clone() + &String::from_utf8_lossy(&output.stderr);
        assert!(!all.contains("panicked"), "{all}");
        Run { code: output.status.code().unwrap_or(-1), out, all }
    }

    #[track_caller]
    pub fn exits(&self, code: i32, script: &str) -> Run {
        let run = self.sh(script);
        assert_eq!(run.code, code, "{script}\n{}", run.all);
        run
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> Run {
        self.exits(0, script)
    }

    /// Fuzzes `./target` into `out` with a fixed seed, and returns what `show --json` then says.
    #[track_caller]
    pub fn fuzz(&self, options: &str) -> Value {
        self.fuzz_command(options, "./target")
    }

    #[track_caller]
    pub fn fuzz_command(&self, options: &str, target: &str) -> Value {
        let run = self.sh(&format!("wayfuzz run -o out --seed 1 --time 300 {options} -- {target}"));
        let shown = self.sh("wayfuzz show out --json");
        assert!(run.code < 2 && run.code == shown.code, "{run:?}");
        shown.json()
    }

    /// What `trace --json` says of `./target`.
    #[track_caller]
    pub fn trace(&self, input: &str) -> Value {
        self.write("input", input).sh("wayfuzz trace input --json -- ./target").json()
    }

    /// Until no process runs this lab's `target`. The time limit of `sh` fails it.
    #[track_caller]
    pub fn waits_for_no_target(&self) {
        self.ok("while [ -n \"$(find /proc/[0-9]*/exe -maxdepth 0 -lname \"$PWD/target\" 2>/dev/null)\" ]; do sleep 0.05; done");
    }

    pub fn files(&self, folder: &str) -> Vec<Vec<u8>> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut files: Vec<_> = entries.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect();
        files.sort();
        files
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// A map's records in the JSON of `show` or `trace`, as sorted pairs of line or key, and value.
#[track_caller]
pub fn records(json: &Value, map: &str) -> Vec<(u64, u64)> {
    let name =
        |found: &Value| format!("{}.{}", found["domain"].as_str().unwrap(), found["name"].as_str().unwrap());
    let map = list(&json["maps"])
        .iter()
        .find(|found| name(found) == map)
        .unwrap_or_else(|| panic!("no {map}: {json}"));
    let pair = |record: &Value| {
        (
            record["key"].as_u64().or(record["location"]["line"].as_u64()).unwrap(),
            record["value"].as_u64().unwrap(),
        )
    };
    let mut pairs: Vec<_> = list(&map["records"]).iter().map(pair).collect();
    pairs.sort();
    pairs
}

#[track_caller]
pub fn largest(json: &Value, map: &str) -> u64 {
    records(json, map).iter().map(|record| record.1).max().unwrap_or(0)
}

/// Each finding's kind and line, sorted.
pub fn findings(json: &Value) -> Vec<(&str, u64)> {
    let found = list(&json["findings"]).iter();
    let mut found: Vec<_> = found
        .map(|finding| (finding["kind"].as_str().unwrap(), finding["location"]["line"].as_u64().unwrap()))
        .collect();
    found.sort();
    found
}
