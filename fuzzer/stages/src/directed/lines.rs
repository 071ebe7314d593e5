//! Finds the blocks that have the code of each line or function that is aimed at.

use super::graph::{Graph, Node};
use super::source_files::SourceFiles;
use super::spec::{AimSpec, AimSpecs, Region};
use anyhow::{Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wayfuzz_core::keys::{Keys, location, string};
use wayfuzz_core::location::Location;
use wayfuzz_core::patch::normalised;
use wayfuzz_core::text::quoted;
use wayfuzz_protocol::unit::Row;

const MOST_AIMS: usize = 4096;
/// How many of the files that an ambiguous name fits are listed.
const LISTED_FILES: usize = 5;
/// How many of the reasons for leaving out a region are kept.
const LISTED_REASONS: usize = 8;

/// The code of one aim.
#[derive(Clone)]
pub struct Code {
    pub name: String,
    pub location: Location,
    /// Its blocks, in order.
    pub blocks: Vec<Node>,
}

/// What the user should be told of their aims, whether or not they could all be found.
#[derive(Default)]
pub struct AimWarnings {
    /// A sentence for each function that was named with a scope, which line tables do not have.
    pub ignored_scopes: Vec<String>,
    /// The first few reasons why regions from files were left out.
    pub passed_over: Vec<String>,
    /// How many more such reasons there are.
    pub more_passed_over: usize,
    /// Whether regions had so many lines that only the first of each is aimed at.
    pub has_cut_regions: bool,
}

impl AimWarnings {
    fn pass_over(&mut self, reason: impl FnOnce() -> String) {
        if self.passed_over.len() < LISTED_REASONS {
            self.passed_over.push(reason());
        } else {
            self.more_passed_over += 1;
        }
    }
}

/// One block's code for a line.
#[derive(Clone, Copy)]
struct LineCode {
    block: Node,
    /// The number of the site table that `row` is from.
    table: usize,
    row: Row,
}

/// The code of each line of a file.
type Lines = BTreeMap<u32, Vec<LineCode>>;

/// A region in one of the target's files. Its first and last lines have code.
struct FoundRegion<'a> {
    file: &'a Path,
    first: u32,
    last: u32,
}

/// The code of every line of the target.
struct Index<'a> {
    keys: &'a Keys,
    files: BTreeMap<PathBuf, Lines>,
}

/// Finds the code of each aim, and of each line that the keys' patch changes.
pub fn find(specs: &AimSpecs, graph: &Graph, keys: &Keys, warnings: &mut AimWarnings) -> Result<Vec<Code>> {
    let index = Index::of(graph, keys);
    let mut sources = SourceFiles::new(index.files.keys().map(PathBuf::as_path));
    let mut typed = Vec::new();
    for spec in &specs.typed {
        typed.push(index.code_of(spec, &mut sources, warnings)?);
    }
    let regions = index.with_code(&specs.from_files, &mut sources, warnings);
    ensure!(
        specs.from_files.is_empty() || !regions.is_empty(),
        "no line that --aim-from names has code in the target: build it from the same sources"
    );
    let aims_of = |regions: &[FoundRegion]| {
        let lines = index.each_line_once(regions).into_iter().chain(index.changed_lines());
        distinct(typed.iter().cloned().chain(lines.map(|rows| index.code(None, rows))).collect())
    };
    let mut all = aims_of(&regions);
    if all.len() > MOST_AIMS && regions.iter().any(|region| region.last != region.first) {
        warnings.has_cut_regions = true;
        all = aims_of(&Vec::from_iter(
            regions.iter().map(|region| FoundRegion { last: region.first, ..*region }),
        ));
    }
    ensure!(
        all.len() <= MOST_AIMS,
        "{} lines are too many to aim at: name {MOST_AIMS} at most; to fuzz a patch without aiming, leave near out of --domains",
        all.len()
    );
    Ok(all)
}

/// Removes the aims that are there twice, and gives each of the rest a name of its own.
fn distinct(mut all: Vec<Code>) -> Vec<Code> {
    let mut named = FxHashSet::default();
    all.retain(|code| named.insert((code.name.clone(), code.location.file.clone())));
    // Aims in different files of one name are told apart by their whole paths.
    let mut uses = FxHashMap::<_, u32>::default();
    all.iter().for_each(|code| *uses.entry(code.name.clone()).or_default() += 1);
    for code in all.iter_mut().filter(|code| uses[&code.name] > 1) {
        code.name = format!("{}:{}", code.location.file, code.location.line);
    }
    all
}

impl<'a> Index<'a> {
    fn of(graph: &Graph, keys: &'a Keys) -> Self {
        let mut files = BTreeMap::<_, Lines>::new();
        for (first, arrays) in &graph.units {
            let table = &keys.tables[arrays.table];
            let mut by_file = FxHashMap::<_, Vec<_>>::default();
            for &(site, row) in &table.edge_lines {
                by_file.entry(row.file).or_default().push(LineCode {
                    block: first + site,
                    table: arrays.table,
                    row,
                });
            }
            for (file, rows) in by_file {
                let lines = files.entry(normalised(Path::new(string(table, file)))).or_default();
                rows.into_iter().for_each(|code| lines.entry(code.row.line).or_default().push(code));
            }
        }
        Index { keys, files }
    }

    /// The aim that has these rows, of which the first gives its place.
    fn code(&self, name: Option<&str>, rows: &[LineCode]) -> Code {
        let location = location(&self.keys.tables[rows[0].table], rows[0].row);
        let blocks: BTreeSet<_> = rows.iter().map(|code| code.block).collect();
        let name = name.map_or(format!("{}:{}", location.file_name(), location.line), str::to_owned);
        Code { name, location, blocks: Vec::from_iter(blocks) }
    }

    fn code_of(&self, spec: &AimSpec, sources: &mut SourceFiles, warnings: &mut AimWarnings) -> Result<Code> {
        match spec {
            AimSpec::Function(name) => {
                // Line tables have a function's name without its scope or parameters.
                let end = name.find("operator()").map(|at| at + "operator()".len()).or(name.find('('));
                let bare = name[..end.unwrap_or(name.len())].rsplit("::").next().unwrap_or_default();
                if name.contains("::") {
                    warnings.ignored_scopes.push(format!(
                        "{name} stands for every function called {bare}: for one alone, give its FILE:LINE"
                    ));
                }
                let is_it = |code: &LineCode| {
                    let function = string(&self.keys.tables[code.table], code.row.function);
                    // `operator<<` is no instance of a template `operator<`.
                    let is_instance = |rest: &str| rest.starts_with('<') && rest.ends_with('>');
                    // A method in Python has its class before a dot.
                    function.strip_prefix(bare).is_some_and(|rest| rest.is_empty() || is_instance(rest))
                        || function.strip_suffix(bare).is_some_and(|class| class.ends_with('.'))
                };
                let rows: Vec<_> =
                    self.files.values().flat_map(BTreeMap::values).flatten().copied().filter(is_it).collect();
                ensure!(
                    !rows.is_empty(),
                    "the target has no code of a function {name}: check the name; one that is never called may have been left out"
                );
                Ok(self.code(Some(name), &rows))
            }
            AimSpec::Line(file, line) => {
                let fits = sources.best_fits(file, true);
                let [path] = fits[..] else { bail!("{}", not_one_file(file, &fits)) };
                let lines = &self.files[path];
                let Some(rows) = lines.get(line) else { bail!("{}", no_code(spec, *line, lines)) };
                Ok(self.code(None, rows))
            }
        }
    }

    /// Finds the regions that have code, and notes why the others have none.
    fn with_code<'s>(
        &self,
        regions: &[Region],
        sources: &mut SourceFiles<'s>,
        warnings: &mut AimWarnings,
    ) -> Vec<FoundRegion<'s>> {
        // The regions of one file share its path, so the address is a key that is quick to hash.
        let mut files = FxHashMap::default();
        let mut seen = FxHashSet::default();
        let mut found = Vec::new();
        for region in regions {
            let name = Arc::as_ptr(&region.file);
            let file = *files.entry(name).or_insert_with(|| {
                let fits = sources.best_fits(&region.file, false);
                if let [file] = fits[..] {
                    return Some((file, &self.files[file]));
                }
                warnings.pass_over(|| not_one_file(&region.file, &fits));
                None
            });
            let Some((file, lines)) = file else { continue };
            if !seen.insert((name, region.first, region.last)) {
                continue;
            }
            let mut with_code = lines.range(region.first..=region.last).map(|(line, _)| *line);
            match with_code.next() {
                Some(first) => {
                    found.push(FoundRegion { file, first, last: with_code.next_back().unwrap_or(first) })
                }
                None => warnings.pass_over(|| no_code(region, region.first, lines)),
            }
        }
        found
    }

    /// The code of the regions' lines, in their order. However many regions overlap, each line is visited once.
    fn each_line_once(&self, regions: &[FoundRegion]) -> Vec<&[LineCode]> {
        let mut not_taken = FxHashMap::<_, BTreeMap<_, _>>::default();
        let mut taken = Vec::new();
        for &FoundRegion { file, first, last } in regions {
            let all = || self.files[file].iter().map(|(line, rows)| (*line, &rows[..])).collect();
            let lines = not_taken.entry(file.as_os_str()).or_insert_with(all);
            taken.extend(lines.extract_if(first..=last, |_, _| true).map(|(_, rows)| rows));
        }
        taken
    }

    /// The code of each line that the keys' patch changes.
    fn changed_lines(&self) -> impl Iterator<Item = &[LineCode]> {
        self.files.iter().flat_map(|(file, lines)| {
            let patch = self.keys.selection.patch.as_ref();
            let changed = patch.and_then(|patch| patch.lines_of(&file.to_string_lossy())).unwrap_or_default();
            lines.iter().filter(|(line, _)| changed.binary_search(line).is_ok()).map(|(_, rows)| &rows[..])
        })
    }
}

/// The message for a name that fits no file, or several.
fn not_one_file(name: &str, fits: &[&Path]) -> String {
    if fits.is_empty() {
        return format!(
            "the target has no code from a file {name:?}: check the name, and that it was compiled with the domain near"
        );
    }
    let paths: Vec<_> = fits.iter().take(LISTED_FILES).map(quoted).collect();
    format!("{name:?} is ambiguous: give more of its path, to choose among {}", paths.join(", "))
}

/// The message for a place that has no code, and starts at `line`.
fn no_code(place: &dyn std::fmt::Display, line: u32, lines: &Lines) -> String {
    let near = lines.range(..line).next_back().into_iter().chain(lines.range(line..).next());
    let near: Vec<_> = near.map(|(line, _)| line.to_string()).collect();
    format!(
        "{place} has no code, or the optimiser left it none: aim at line {}, or build with -O0",
        near.join(" or ")
    )
}
