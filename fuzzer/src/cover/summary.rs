//! The figures of an analysis, by file and by function. `cover --json` prints them as they are.

use super::analysis::{Analysis, Blocker};
use super::coverage::{Coverage, Status};
use super::program::FileId;
use crate::text::{count, grouped};
use serde::Serialize;
use std::cmp::Reverse;
use wayfuzz_core::location::Location;

/// How many of some lines or functions have been reached, and how many have no path from the harness.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Share {
    pub all: usize,
    pub reached: usize,
    pub without_path: usize,
}

impl Share {
    fn add(&mut self, status: Status) {
        self.all += 1;
        self.reached += usize::from(status.is_reached());
        self.without_path += usize::from(status == Status::NoPath);
    }

    /// How many have a path, and have not been reached yet.
    pub fn not_reached(&self) -> usize {
        self.all - self.reached - self.without_path
    }

    /// The percentage that has been reached. It is rounded down, so that 100 means all. A share of nothing has none.
    pub fn percent(&self) -> String {
        let tenths = (1000 * self.reached).checked_div(self.all);
        tenths.map(|tenths| format!("{:.1}%", tenths as f64 / 10.0)).unwrap_or_default()
    }

    /// Such as "1,204 of 1,530".
    pub fn fraction(&self) -> String {
        format!("{} of {}", grouped(self.reached as u64), grouped(self.all as u64))
    }
}

/// The figures of one source file.
#[derive(Serialize)]
pub struct FileSummary<'a> {
    pub file: &'a str,
    pub lines: Share,
    pub functions: Share,
    #[serde(skip)]
    pub id: FileId,
}

impl<'a> FileSummary<'a> {
    /// Its folder, with the last slash, and its name.
    pub fn folder_and_name(&self) -> (&'a str, &'a str) {
        self.file.split_at(self.file.rfind('/').map_or(0, |slash| slash + 1))
    }
}

/// The figures of one function.
#[derive(Serialize)]
pub struct FunctionSummary<'a> {
    pub function: &'a str,
    pub file: &'a str,
    pub line: u32,
    pub reached: bool,
    /// Whether any path leads to it from the harness.
    pub has_path: bool,
    /// How many of its lines have code, and how many of those have been reached.
    pub lines: usize,
    pub lines_reached: usize,
}

impl FunctionSummary<'_> {
    pub fn location(&self) -> Location {
        Location { file: self.file.into(), line: self.line, function: self.function.into() }
    }
}

/// The lines of one file that only one of two sets of inputs reaches.
#[derive(Serialize)]
pub struct FileLines<'a> {
    pub file: &'a str,
    pub lines: Vec<u32>,
}

impl FileLines<'_> {
    /// The first of them.
    pub fn first(&self) -> Location {
        Location { file: self.file.into(), line: self.lines[0], function: String::new() }
    }
}

/// What one set of inputs reaches and another does not.
#[derive(Serialize)]
pub struct Difference<'a> {
    pub functions: Vec<FunctionSummary<'a>>,
    pub files: Vec<FileLines<'a>>,
}

/// All that `wayfuzz cover` says.
#[derive(Serialize)]
pub struct Summary<'a> {
    /// How many inputs ran, and how many of those failed.
    pub inputs: usize,
    pub failed_inputs: usize,
    pub all_lines: Share,
    pub all_functions: Share,
    /// The files, in the order of their paths.
    pub files: Vec<FileSummary<'a>>,
    /// The functions, the largest first.
    pub functions: Vec<FunctionSummary<'a>>,
    pub blockers: &'a [Blocker],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_here: Option<Difference<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_there: Option<Difference<'a>>,
}

impl Summary<'_> {
    /// The two lists of functions that were never entered: whether theirs have a path, and the heading.
    pub const NEVER_ENTERED: [(bool, &'static str); 2] = [
        (true, "The largest functions that are not reached yet"),
        (false, "The largest functions with no path from the harness"),
    ];

    pub fn of(analysis: &Analysis) -> Summary<'_> {
        let Analysis { replay, coverage, other, blockers, .. } = analysis;
        let program = &coverage.program;
        let file =
            |(id, file)| FileSummary { file, lines: Share::default(), functions: Share::default(), id };
        let mut files = Vec::from_iter(program.files.iter().map(String::as_str).enumerate().map(file));
        let (mut all_lines, mut all_functions) = (Share::default(), Share::default());
        for (line, &status) in program.lines.iter().zip(&coverage.lines) {
            files[line.file].lines.add(status);
            all_lines.add(status);
        }
        for (function, &status) in program.functions.iter().zip(&coverage.functions) {
            files[function.file].functions.add(status);
            all_functions.add(status);
        }
        files.sort_by_key(FileSummary::folder_and_name);
        Summary {
            inputs: replay.ran,
            failed_inputs: replay.failed,
            all_lines,
            all_functions,
            files,
            functions: functions(coverage, |_| true),
            blockers,
            only_here: other.as_ref().map(|other| Difference::of(coverage, other)),
            only_there: other.as_ref().map(|other| Difference::of(other, coverage)),
        }
    }

    /// The totals, in words.
    pub fn sentence(&self) -> String {
        let Summary { all_lines: lines, all_functions: functions, .. } = self;
        let failed = match self.failed_inputs {
            0 => String::new(),
            failed => format!(", of which {} failed,", grouped(failed as u64)),
        };
        format!(
            "{}{failed} reached {} lines ({}) and {} functions ({}).\nNot reached yet: {}. No path from the harness: {}. Of the lines with a path, {} are reached.",
            count(self.inputs, "input"),
            lines.fraction(),
            lines.percent(),
            functions.fraction(),
            functions.percent(),
            count(lines.not_reached(), "line"),
            count(lines.without_path, "line"),
            Share { all: lines.all - lines.without_path, ..*lines }.percent()
        )
    }

    /// The functions that have never been entered, and that do or do not have a path from the harness.
    pub fn never_entered(&self, has_path: bool) -> impl Iterator<Item = &FunctionSummary<'_>> {
        self.functions.iter().filter(move |function| !function.reached && function.has_path == has_path)
    }
}

/// The functions with the wanted numbers, the largest first.
fn functions(coverage: &Coverage, is_wanted: impl Fn(usize) -> bool) -> Vec<FunctionSummary<'_>> {
    let program = &coverage.program;
    let summary = |id: usize| {
        let (function, status) = (&program.functions[id], coverage.functions[id]);
        // Functions that one macro or template makes share their lines.
        let reached =
            function.lines.iter().filter(|&&line| status.is_reached() && coverage.lines[line].is_reached());
        FunctionSummary {
            function: &function.name,
            file: &program.files[function.file],
            line: function.line,
            reached: status.is_reached(),
            has_path: status != Status::NoPath,
            lines: function.lines.len(),
            lines_reached: reached.count(),
        }
    };
    let mut all = Vec::from_iter((0..program.functions.len()).filter(|&id| is_wanted(id)).map(summary));
    all.sort_by_key(|function| (Reverse(function.lines), function.file, function.line, function.function));
    all
}

impl<'a> Difference<'a> {
    fn of(one: &'a Coverage, other: &Coverage) -> Difference<'a> {
        let program = &one.program;
        let mut files =
            Vec::from_iter(program.files.iter().map(|file| FileLines { file, lines: Vec::new() }));
        for (id, line) in program.lines.iter().enumerate() {
            if one.lines[id].is_reached() && !other.lines[id].is_reached() {
                files[line.file].lines.push(line.number);
            }
        }
        files.retain(|file| !file.lines.is_empty());
        files.iter_mut().for_each(|file| file.lines.sort_unstable());
        files.sort_by_key(|file| (Reverse(file.lines.len()), file.file));
        let functions =
            functions(one, |id| one.functions[id].is_reached() && !other.functions[id].is_reached());
        Difference { functions, files }
    }

    /// Its numbers of lines and of functions, in words.
    pub fn size(&self) -> String {
        let lines = self.files.iter().map(|file| file.lines.len()).sum();
        format!("{} and {}", count(lines, "line"), count(self.functions.len(), "function"))
    }
}
