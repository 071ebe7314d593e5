//! Finds the blocks that have the code of each line or function that is wished for.

use super::graph::{Graph, Node};
use super::wish::{Wish, Wishes};
use crate::keys::{Keys, location, string};
use crate::location::Location;
use crate::patch::normalised;
use crate::text;
use anyhow::{Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use wayfuzz_protocol::unit::Row;

const MOST_AIMS: usize = 4096;

pub struct Code {
    pub name: String,
    pub location: Location,
    pub blocks: Vec<Node>,
}

/// The code of each line of a file: a block, its site table, and its row there.
type Lines = BTreeMap<u32, Vec<(Node, usize, Row)>>;

struct Index<'a> {
    keys: &'a Keys,
    files: BTreeMap<PathBuf, Lines>,
}

pub fn find(wishes: &Wishes, graph: &Graph, keys: &Keys) -> Result<Vec<Code>> {
    let index = Index::of(graph, keys);
    let mut all = wishes.typed.iter().map(|wish| index.code_of(wish, true)).collect::<Result<Vec<_>>>()?;
    let (read, missed): (Vec<_>, Vec<_>) =
        wishes.read.iter().map(|wish| index.code_of(wish, false)).partition(Result::is_ok);
    let reasons: BTreeSet<_> =
        missed.into_iter().filter_map(Result::err).map(|error| error.to_string()).collect();
    text::note_some(reasons.iter().map(|reason| format!("passed over: {reason}")));
    ensure!(
        wishes.read.is_empty() || !read.is_empty(),
        "no line that --aim-from names has code in the target: build it from the same sources"
    );
    all.extend(read.into_iter().flatten());
    for (file, lines) in &index.files {
        let changed = keys.selection.patch.as_ref().and_then(|patch| patch.lines_of(&file.to_string_lossy()));
        let rows = changed.into_iter().flatten().filter_map(|line| lines.get(line));
        all.extend(rows.map(|rows| index.code(None, rows)));
    }
    let mut named = FxHashSet::default();
    all.retain(|code| named.insert((code.name.clone(), code.location.file.clone())));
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
        for (first, chart) in &graph.charts {
            let table = &keys.tables[chart.table];
            let mut by_file = FxHashMap::<_, Vec<_>>::default();
            table.edge_lines.iter().for_each(|&(site, row)| {
                by_file.entry(row.file).or_default().push((first + site, chart.table, row))
            });
            for (file, rows) in by_file {
                let lines = files.entry(normalised(Path::new(string(table, file)))).or_default();
                rows.into_iter().for_each(|code| lines.entry(code.2.line).or_default().push(code));
            }
        }
        Index { keys, files }
    }

    /// The first row gives its place.
    fn code(&self, name: Option<&str>, rows: &[(Node, usize, Row)]) -> Code {
        let location = location(&self.keys.tables[rows[0].1], rows[0].2);
        let blocks: BTreeSet<_> = rows.iter().map(|code| code.0).collect();
        let name = name.map_or(format!("{}:{}", location.file_name(), location.line), str::to_owned);
        Code { name, location, blocks: Vec::from_iter(blocks) }
    }

    fn code_of(&self, wish: &Wish, is_typed: bool) -> Result<Code> {
        match wish {
            Wish::Function(name) => {
                // Line tables have a function's name without its scope or parameters.
                let end = name.find("operator()").map(|at| at + "operator()".len()).or(name.find('('));
                let bare = name[..end.unwrap_or(name.len())].rsplit("::").next().unwrap_or_default();
                if name.contains("::") {
                    text::note(&format!(
                        "warning: {name} stands for every function called {bare}: for one alone, give its FILE:LINE"
                    ));
                }
                let is_it = |code: &(Node, usize, Row)| {
                    let function = string(&self.keys.tables[code.1], code.2.function);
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
            Wish::Line(file, line) => {
                let lines = self.lines_of(file, is_typed)?;
                let Some(rows) = lines.get(line) else {
                    let near = lines.range(..line).next_back().into_iter().chain(lines.range(line..).next());
                    let near: Vec<_> = near.map(|(line, _)| line.to_string()).collect();
                    bail!(
                        "{wish} has no code, or the optimiser left it none: aim at line {}, or build with -O0",
                        near.join(" or ")
                    );
                };
                Ok(self.code(None, rows))
            }
        }
    }

    /// Paths are matched from their ends, since a trace may come from another machine.
    fn lines_of(&self, file: &str, is_typed: bool) -> Result<&Lines> {
        let wanted = normalised(Path::new(file));
        let fit = |path: &Path| {
            let pairs = || path.iter().rev().zip(wanted.iter().rev());
            (
                pairs().take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count(),
                pairs().take_while(|(a, b)| a == b).count(),
            )
        };
        let least = if is_typed { wanted.iter().filter(|part| *part != "..").count().max(1) } else { 1 };
        let best = self.files.keys().map(|path| fit(path)).max().filter(|best| best.0 >= least);
        match &self.files.iter().filter(|(path, _)| Some(fit(path)) == best).collect::<Vec<_>>()[..] {
            [] => bail!(
                "the target has no code from a file {file:?}: check the name, and that it was compiled with the domain near"
            ),
            [(_, lines)] => Ok(lines),
            several => {
                let paths: Vec<_> = several.iter().take(5).map(|(path, _)| text::quoted(path)).collect();
                bail!("{file:?} is ambiguous: give more of its path, to choose among {}", paths.join(", "))
            }
        }
    }
}
