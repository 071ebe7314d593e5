//! The names of the coverage pages, and the links to them.

use super::page::{definitions, escaped, link};
use crate::cover::{Analysis, Blocker, FileId};
use wayfuzz_core::location::Location;

pub const INDEX: &str = "index.html";
/// The folders of the sources' pages, and of the copies of inputs.
pub const SOURCES: &str = "sources";
pub const INPUTS: &str = "inputs";
/// A longer source file is cut into pages of this many lines, which a browser can still lay out quickly.
pub const LINES_PER_PAGE: u32 = 5000;

/// Makes links from one page to the coverage pages.
pub struct Links<'a> {
    pub analysis: &'a Analysis,
    /// The way from that page to the coverage pages' folder: nothing, or a path that ends with a slash.
    pub root: &'a str,
}

/// The path of the page that has a line of a file.
pub fn source_page(file: FileId, line: u32) -> String {
    format!("{SOURCES}/{file}-{}.html", line.saturating_sub(1) / LINES_PER_PAGE)
}

/// The path of the copy of the input with an index. Its extension keeps a browser from showing it as a page.
pub fn input_copy(input: usize) -> String {
    format!("{INPUTS}/{input}.bin")
}

impl Links<'_> {
    /// A link to one of the folder's files. `text` is markup.
    pub fn to(&self, path: &str, text: &str) -> String {
        link(&format!("{}{path}", self.root), text)
    }

    /// Links some markup to a source line, if that has a page.
    pub fn to_line(&self, at: &Location, text: &str) -> String {
        let program = &self.analysis.coverage.program;
        match program.find_file(&at.file).filter(|_| at.line > 0) {
            Some(file) => self.to(&format!("{}#L{}", source_page(file, at.line), at.line), text),
            None => text.to_owned(),
        }
    }

    pub fn to_location(&self, at: &Location) -> String {
        self.to_line(at, &escaped(&at.abbreviated().to_string()))
    }

    pub fn blocker(&self, blocker: &Blocker) -> String {
        let detail = |(name, value): (&'static str, String)| match (name, &blocker.caller) {
            ("caller", Some(caller)) => (name, self.to_location(caller)),
            ("closest", _) => (name, self.to(&input_copy(blocker.input), &escaped(&value))),
            _ => (name, escaped(&value)),
        };
        format!(
            "\n<article class=\"blocker\"><h3>{}</h3>{}</article>",
            self.to_line(&blocker.location, &escaped(&blocker.headline())),
            definitions(blocker.details().into_iter().map(detail))
        )
    }
}
