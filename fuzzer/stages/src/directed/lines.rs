//! Finds the blocks that have the code of each line or function that is aimed at.

use super::graph::{Graph, Node};
use super::spec::{AimSpec, AimSpecs};
use anyhow::{Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use wayfuzz_core::keys::{Keys, location, string};
use wayfuzz_core::location::Location;
use wayfuzz_core::patch::normalised;
use wayfuzz_core::text::quoted;
use wayfuzz_protocol::unit::Row;

const MOST_AIMS: usize = 4096;
/// How many of the files that an ambiguous name fits are listed.
const LISTED_FILES: usize = 5;

/// The code of one aim.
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
    /// The reasons why some lines from files were left out.
    pub passed_over: BTreeSet<String>,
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

/// The code of every line of the target.
struct Index<'a> {
    keys: &'a Keys,
    files: BTreeMap<PathBuf, Lines>,
}

/// Finds the code of each aim, and of each line that the keys' patch changes.
pub fn find(specs: &AimSpecs, graph: &Graph, keys: &Keys, warnings: &mut AimWarnings) -> Result<Vec<Code>> {
    let index = Index::of(graph, keys);
    let mut all = Vec::new();
    for spec in &specs.typed {
        all.push(index.code_of(spec, true, warnings)?);
    }
    for spec in &specs.from_files {
        match index.code_of(spec, false, warnings) {
            Ok(code) => all.push(code),
            Err(reason) => _ = warnings.passed_over.insert(reason.to_string()),
        }
    }
    ensure!(
        specs.from_files.is_empty() || all.len() > specs.typed.len(),
        "no line that --aim-from names has code in the target: build it from the same sources"
    );
    for (file, lines) in &index.files {
        let changed = keys.selection.patch.as_ref().and_then(|patch| patch.lines_of(&file.to_string_lossy()));
        let rows = changed.into_iter().flatten().filter_map(|line| lines.get(line));
        all.extend(rows.map(|rows| index.code(None, rows)));
    }
    let mut named = FxHashSet::default();
    all.retain(|code| named.insert((code.name.clone(), code.location.file.clone())));
    // Aims in different files of one name are told apart by their whole paths.
    let mut uses = FxHashMap::<_, u32>::default();
    all.iter().for_each(|code| *uses.entry(code.name.clone()).or_default() += 1);
    for code in all.iter_mut().filter(|code| uses[&code.name] > 1) {
        code.name = format!("{}:{}", code.location.file, code.location.line);
    }
    ensure!(
        all.len() <= MOST_AIMS,
        "{} lines are too many to aim at: name {MOST_AIMS} at most; to fuzz a patch without aiming, leave near out of --domains",
        all.len()
    );
    Ok(all)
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

    fn code_of(&self, spec: &AimSpec, is_typed: bool, warnings: &mut AimWarnings) -> Result<Code> {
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
                    function.strip_prefix(bare).is_some_and(|rest| rest.is_empty() || is_instance(rest))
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
                let lines = self.lines_of(file, is_typed)?;
                let Some(rows) = lines.get(line) else {
                    let near = lines.range(..line).next_back().into_iter().chain(lines.range(line..).next());
                    let near: Vec<_> = near.map(|(line, _)| line.to_string()).collect();
                    bail!(
                        "{spec} has no code, or the optimiser left it none: aim at line {}, or build with -O0",
                        near.join(" or ")
                    );
                };
                Ok(self.code(None, rows))
            }
        }
    }

    /// The lines of the one file that a path names. Paths are matched from their ends, since a stack trace may come from another machine.
    fn lines_of(&self, file: &str, is_typed: bool) -> Result<&Lines> {
        let wanted = normalised(Path::new(file));
        // How many parts of the path fit in any letter case, and then how many fit exactly.
        let fit = |path: &Path| {
            let pairs = || path.iter().rev().zip(wanted.iter().rev());
            (
                pairs().take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count(),
                pairs().take_while(|(a, b)| a == b).count(),
            )
        };
        let least = if is_typed { wanted.iter().filter(|part| *part != "..").count().max(1) } else { 1 };
        let best = self.files.keys().map(|path| fit(path)).max().filter(|&(parts, _)| parts >= least);
        match &self.files.iter().filter(|(path, _)| Some(fit(path)) == best).collect::<Vec<_>>()[..] {
            [] => bail!(
                "the target has no code from a file {file:?}: check the name, and that it was compiled with the domain near"
            ),
            [(_, lines)] => Ok(lines),
            several => {
                let paths: Vec<_> = several.iter().take(LISTED_FILES).map(|(path, _)| quoted(path)).collect();
                bail!("{file:?} is ambiguous: give more of its path, to choose among {}", paths.join(", "))
            }
        }
    }
}
