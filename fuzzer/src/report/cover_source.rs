//! The pages of one source file, with each line shaded by whether it was reached.

use super::cover_index::LEGEND;
use super::links::{INDEX, LINES_PER_PAGE, Links, input_copy, source_page};
use super::page::{document, escaped};
use crate::cover::{Coverage, FileSummary, LineId, LineRecord, Status};
use crate::text::grouped;
use std::collections::{BTreeMap, BTreeSet};
use wayfuzz_core::function_name::cut;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_exec::sources::read_source;

/// The number of characters after which a source line is cut.
const MAX_LINE_CHARS: usize = 1000;

/// Renders the pages of source files.
pub struct SourcePages<'a> {
    links: Links<'a>,
    records: BTreeMap<LineId, BTreeMap<String, LineRecord>>,
    /// For each file, the lines that have code, by their numbers.
    code: Vec<BTreeMap<u32, LineId>>,
    /// The indexes of the inputs that the pages so far link to.
    pub linked_inputs: BTreeSet<usize>,
}

impl<'a> SourcePages<'a> {
    pub fn new(links: Links<'a>, keys: &Keys) -> SourcePages<'a> {
        let analysis = links.analysis;
        let program = &analysis.coverage.program;
        let mut code = vec![BTreeMap::new(); program.files.len()];
        program.lines.iter().enumerate().for_each(|(id, line)| _ = code[line.file].insert(line.number, id));
        let linked_inputs = analysis.blockers.iter().map(|blocker| blocker.input).collect();
        SourcePages { links, records: analysis.records(keys), code, linked_inputs }
    }

    /// The path and the text of each of a file's pages.
    pub fn render(&mut self, file: &FileSummary) -> Vec<(String, String)> {
        let source = read_source(&Location { file: file.file.into(), ..Location::default() });
        let warning = match &source {
            None => {
                "<p class=\"warning\">The source is not where it was compiled, so only the lines' numbers are shown.</p>"
            }
            Some(_) if self.links.analysis.changed_files.contains(&file.id) => {
                "<p class=\"warning\">The source has changed since it was compiled, so lines may have the wrong shade. Rebuild the target.</p>"
            }
            Some(_) => "",
        };
        let source = source.unwrap_or_default();
        let numbers = BTreeSet::from_iter(
            (1..=source.len() as u32).chain(self.code[file.id].keys().copied()).chain([1]),
        );
        let numbers = Vec::from_iter(numbers);
        let pages =
            Vec::from_iter(numbers.chunk_by(|a, b| (a - 1) / LINES_PER_PAGE == (b - 1) / LINES_PER_PAGE));
        let to_page = |page: &&[u32]| self.links.to(&source_page(file.id, page[0]), &grouped(page[0].into()));
        let navigation = match &pages[..] {
            [_] => String::new(),
            _ => format!("<p>From line: {}</p>", Vec::from_iter(pages.iter().map(to_page)).join(" ")),
        };
        let name = escaped(file.folder_and_name().1);
        let heading = format!(
            "<p>{}</p><h1>{name}</h1><p><small>{}</small><br>{} lines reached ({}). The number beside a line counts the inputs \
             that run it, and links to one.</p>{LEGEND}{warning}{navigation}",
            self.links.to(INDEX, "All files"),
            escaped(file.file),
            file.lines.fraction(),
            file.lines.percent(),
        );
        let page = |numbers: &[u32]| {
            let text_of = |number: u32| source.get(number as usize - 1).map_or("", String::as_str);
            let rows: String =
                numbers.iter().map(|&number| self.row(file, number, text_of(number))).collect();
            let body = format!("{heading}\n<table class=\"source\">{rows}</table>{navigation}");
            (source_page(file.id, numbers[0]), document(&name, "wide", &body))
        };
        pages.into_iter().map(page).collect()
    }

    fn link_to_input(&mut self, input: usize, text: &str) -> String {
        self.linked_inputs.insert(input);
        self.links.to(&input_copy(input), text)
    }

    fn row(&mut self, file: &FileSummary, number: u32, text: &str) -> String {
        let analysis = self.links.analysis;
        let line = self.code[file.id].get(&number).copied();
        let (class, inputs) = match line.map(|line| analysis.coverage.lines[line]) {
            None => ("", String::new()),
            Some(Status::NoPath) => ("no-path", "–".into()),
            Some(Status::NotReached) => ("missed", "0".into()),
            Some(Status::Reached(reach)) => {
                ("reached", self.link_to_input(reach.first_input, &grouped(reach.inputs.into())))
            }
        };
        let mut notes = Vec::new();
        for (map, record) in line.and_then(|line| self.records.remove(&line)).unwrap_or_default() {
            notes.push(
                self.link_to_input(record.input, &format!("{} {}", escaped(&map), grouped(record.value))),
            );
        }
        let is_reached = |coverage: &Coverage| line.is_some_and(|line| coverage.lines[line].is_reached());
        match analysis.other.as_ref().map(|other| (is_reached(&analysis.coverage), is_reached(other))) {
            Some((true, false)) => notes.push("<span>only these inputs</span>".into()),
            Some((false, true)) => notes.push("<span>only the others</span>".into()),
            _ => {}
        }
        let notes = if notes.is_empty() {
            String::new()
        } else {
            format!("<span class=\"notes\">{}</span>", notes.concat())
        };
        let here =
            analysis.blockers.iter().filter(|at| at.location.line == number && at.location.file == file.file);
        let blockers: String = here.map(|blocker| self.links.blocker(blocker)).collect();
        let text = escaped(&cut(text, MAX_LINE_CHARS));
        format!(
            "\n<tr id=\"L{number}\" class=\"{class}\"><td>{number}<td>{inputs}<td><code>{text}</code>{notes}{blockers}"
        )
    }
}
