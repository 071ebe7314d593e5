//! The command line of a native target.

use crate::held_output::HeldOutput;
use crate::port::Port;
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use wayfuzz_core::text::quoted;

/// The name, without its extension, of the copy of an input that a printed command makes.
const COPY: &str = "wayfuzz-input";

/// A program and its arguments, in which `@@` stands for the input's file. With `@@.img`, that file has the extension.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// The program's absolute path, and then its arguments.
    pub command: Vec<String>,
    /// The folder that it runs in.
    pub directory: PathBuf,
    /// Whether it has its own `main`, and so is forked for each run. That is known once it has been started.
    #[serde(default)]
    pub forks: bool,
    /// Whether it is a harness in Python. That too is known once it has been started.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_python: bool,
    /// It is set if the program has no instrumentation, and is probed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binary: Option<Binary>,
    /// It is set if the program is a server, which gets each input as messages to that port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub socket: Option<Port>,
    /// The domains that it is to have if it is in Python or is probed, where no build has chosen them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub domains: BTreeSet<String>,
    /// Whether its standard output goes to ours.
    #[serde(skip)]
    pub shows_output: bool,
    /// Whether its standard error goes to ours.
    #[serde(skip)]
    pub shows_errors: bool,
    /// It is set if the target is a harness that was started with libFuzzer's command line.
    #[serde(skip)]
    pub libfuzzer: Option<AsLibFuzzer>,
}

/// How a program with no source is probed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Binary {
    /// Its libraries that are probed too. Each is a path, or the name of one that it loads.
    pub modules: Vec<String>,
}

/// How a harness is started when it stands in for a libFuzzer binary.
#[derive(Clone, Debug)]
pub struct AsLibFuzzer {
    /// Its `argv[0]`, as its caller gave it.
    pub name: OsString,
    /// If this is set, what the workers' processes print goes here, and is not shown.
    pub held_output: Option<HeldOutput>,
}

impl Target {
    /// Finds the program that the first word names, on the PATH or in the current folder.
    pub fn new(words: Vec<OsString>) -> Result<Target> {
        let program = Path::new(words.first().context("no target is given: put it after `--`")?);
        let Ok(found) = which::which(program).or_else(|_| which::which(Path::new(".").join(program))) else {
            ensure!(
                !program.exists() || program.extension().is_none_or(|extension| extension != "py"),
                "the target {program:?} is not a program: put python3 before it"
            );
            ensure!(
                !program.exists(),
                "the target {program:?} is not a program: give the file that wayfuzz-cc linked"
            );
            bail!("the target {program:?} does not exist: check its path, or build it with wayfuzz-cc");
        };
        let words = [std::path::absolute(found)?.into()].into_iter().chain(words.into_iter().skip(1));
        let text = |word: OsString| {
            word.into_string().map_err(|word| anyhow::anyhow!("{word:?} is not UTF-8: rename it"))
        };
        Ok(Target {
            command: words.map(text).collect::<Result<_>>()?,
            directory: std::env::current_dir()?,
            forks: false,
            is_python: false,
            binary: None,
            socket: None,
            domains: BTreeSet::new(),
            shows_output: false,
            shows_errors: false,
            libfuzzer: None,
        })
    }

    /// The same command with another build of the program.
    pub fn with_program(&self, program: &Path) -> Result<Target> {
        let program = Target::new(vec![program.into()])?.command;
        let command = program.into_iter().chain(self.command.iter().skip(1).cloned()).collect();
        Ok(Target { command, binary: None, ..self.clone() }.run_as(self))
    }

    /// The same target, which takes its inputs as another build of it did, unless it has been told otherwise. It is
    /// probed only if it has no instrumentation.
    pub fn run_as(mut self, earlier: &Target) -> Target {
        let same_number = self.socket.filter(|port| port.transport.is_none()).map(|port| port.number);
        if self.socket.is_none() || earlier.socket.is_some_and(|port| Some(port.number) == same_number) {
            self.socket = earlier.socket;
        }
        let has_own_modules = self.binary.as_ref().is_some_and(|binary| !binary.modules.is_empty());
        if earlier.binary.is_some() && !has_own_modules && !crate::linked::has_runtime(self.program()) {
            self.binary = earlier.binary.clone();
        }
        self
    }

    /// The same target, which has these domains too if it is in Python or is probed.
    pub fn with_domains(mut self, domains: impl IntoIterator<Item = impl Into<String>>) -> Target {
        self.domains.extend(domains.into_iter().map(Into::into));
        self
    }

    /// The path of a Python harness's script, unless that is run as a module.
    pub fn script(&self) -> Option<PathBuf> {
        let is_script = |word: &&String| word.ends_with(".py");
        Some(self.directory.join(self.command.iter().find(is_script)?))
    }

    /// The path of the program.
    pub fn program(&self) -> &Path {
        Path::new(self.command.first().map_or("", String::as_str))
    }

    /// The program and its arguments, quoted for a shell.
    pub fn command_line(&self) -> String {
        self.command.iter().map(quoted).collect::<Vec<_>>().join(" ")
    }

    /// The shell command that runs it on a file, outside a search. Only a server needs wayfuzz for that.
    pub fn on_file(&self, file: &str) -> String {
        if let Some(port) = self.socket {
            let binary = if self.binary.is_some() { " --binary" } else { "" };
            return format!("wayfuzz trace {file}{binary} --socket {port} -- {}", self.command_line());
        }
        let here = std::env::current_dir().unwrap_or_default();
        let program =
            self.program().strip_prefix(here).map_or(self.program().into(), |near| Path::new(".").join(near));
        // A saved input has no extension, so a program that wants one gets a copy.
        let extension = self.input_extension();
        let (copying, stem) = match file.strip_suffix(extension) {
            Some(stem) => (String::new(), stem),
            None => (format!("cp {} {COPY}{extension} && ", quoted(file)), COPY),
        };
        let arguments =
            self.command.iter().skip(1).map(|word| format!(" {}", quoted(word.replace("@@", stem))));
        let ending = if self.takes_file() {
            String::new()
        } else {
            format!(" {}{file}", if self.forks { "< " } else { "" })
        };
        copying + &quoted(program) + &arguments.collect::<String>() + &ending
    }

    /// Whether an argument has `@@`. Otherwise a program with a `main` reads standard input.
    pub fn takes_file(&self) -> bool {
        self.command.iter().skip(1).any(|word| word.contains("@@"))
    }

    /// The extension of the input's file, with its dot, or nothing.
    pub fn input_extension(&self) -> &str {
        input_extension(self.command.get(1..).unwrap_or_default())
    }
}

/// The extension that follows the first `@@` in a program's arguments, with its dot. There is none if some `@@` has
/// none: in `convert @@ @@.out`, that one is the input.
pub fn input_extension(arguments: &[String]) -> &str {
    let extensions = arguments.iter().flat_map(|word| word.split("@@").skip(1)).map(|rest| {
        let is_in_name = |letter: char| letter.is_alphanumeric() || "._-+".contains(letter);
        let name = rest.split(|letter| !is_in_name(letter)).next().unwrap_or_default();
        if name.starts_with('.') { name } else { "" }
    });
    extensions.reduce(|first, other| if other.is_empty() { other } else { first }).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_inputs_extension_is_the_first_unless_some_mark_has_none() {
        let cases = [
            ("-v", ""),
            ("@@", ""),
            ("@@.img", ".img"),
            ("--in=@@.tar.gz,fast", ".tar.gz"),
            ("@@.svg -o @@.png", ".svg"),
            ("-o @@.out @@", ""),
            ("@@[0]", ""),
            ("@@.d/../x", ".d"),
        ];
        for (arguments, extension) in cases {
            let words: Vec<_> = arguments.split(' ').map(String::from).collect();
            assert_eq!(input_extension(&words), extension, "{arguments}");
        }
    }
}
