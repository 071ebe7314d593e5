//! The target's source files, functions and lines, and the blocks that have the code of each.

use super::paths::{Node, Paths};
use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;
use wayfuzz_core::keys::{GraphArrays, Keys, string};
use wayfuzz_core::location::Location;
use wayfuzz_core::patch::normalised;
use wayfuzz_exec::sources::read_source;
use wayfuzz_protocol::branch_table::{Branch, BranchTable, Comparison, Position};
use wayfuzz_protocol::graph::Block;
use wayfuzz_protocol::line_hashes::hash_lines;
use wayfuzz_protocol::source_table::{Body, Condition, SourceTable};
use wayfuzz_protocol::unit::{REGEX_KIND, Row, SiteTable, is_standard_library};

/// Indexes into the lists of a [`Program`].
pub type FileId = usize;
pub type FunctionId = usize;
pub type LineId = usize;

/// A source line that has code, or that opens a function's body.
pub struct Line {
    pub file: FileId,
    pub number: u32,
    /// The first function that has it. Macros and templates can make several of one text.
    pub function: FunctionId,
}

/// A function of the source, with all its inlined copies.
pub struct Function {
    pub name: String,
    pub file: FileId,
    /// The line of its definition.
    pub line: u32,
    /// The line that opens its body.
    pub body_line: LineId,
    /// What it does, with the conditions in the order of their lines. One that is static in a header has a body for each unit.
    pub bodies: Vec<Body>,
    /// Each block that has some of its code, with the first line of that code.
    pub blocks: Vec<(Node, LineId)>,
    /// Those of its lines that have code.
    pub lines: FxHashSet<LineId>,
    /// The function and the line of each direct call of it.
    pub callers: Vec<(FunctionId, u32)>,
    /// The index of the first unit that defines it.
    unit: usize,
}

/// One object file.
pub struct Unit {
    pub first_block: Node,
    pub arrays: GraphArrays,
    branches: BranchTable,
    /// The strings of its site table, and its blocks.
    strings: Vec<String>,
    blocks: Vec<Block>,
}

/// The instrumented code of a target, outside the standard library.
pub struct Program {
    pub files: Vec<String>,
    pub functions: Vec<Function>,
    pub lines: Vec<Line>,
    /// The lines whose code each block has.
    pub lines_of_block: Vec<Vec<LineId>>,
    pub units: Vec<Unit>,
    pub paths: Paths,
    /// How many units are left out, since an older compiler built them.
    pub old_units: usize,
    file_ids: FxHashMap<String, FileId>,
    line_ids: FxHashMap<(FileId, u32), LineId>,
    /// The functions that have each name.
    named: FxHashMap<String, Vec<FunctionId>>,
}

fn normalised_name(file: &str) -> String {
    normalised(Path::new(file)).to_string_lossy().into_owned()
}

impl Program {
    /// Reads the units that the target has loaded so far.
    pub fn of(keys: &Keys) -> Result<Program> {
        let mut units = Vec::new();
        let mut sources = Vec::new();
        let mut blocks = 0;
        for arrays in keys.graphs.iter().filter(|arrays| arrays.coverage.is_some()) {
            let Some((source, branches)) = arrays.tables() else { continue };
            let SiteTable { strings, graph, .. } = &keys.tables[arrays.table];
            let (strings, own_blocks) = (strings.clone(), graph.blocks.clone());
            units.push(Unit {
                first_block: blocks,
                arrays: arrays.clone(),
                branches,
                strings,
                blocks: own_blocks,
            });
            sources.push(source);
            blocks += graph.blocks.len() as Node;
        }
        ensure!(
            !units.is_empty(),
            "an older wayfuzz-cc built the target, and left out the tables of its lines: rebuild it"
        );
        let graphs = units
            .iter()
            .map(|unit| (unit.first_block, &keys.tables[unit.arrays.table].graph, &unit.branches));
        let has_edges = |table: &&SiteTable| {
            table.lists.iter().any(|list| list.kind == "edge" && !list.rows.is_empty())
                && table.lists.iter().all(|list| list.kind != REGEX_KIND)
        };
        let mut program = Program {
            paths: Paths::of(graphs, blocks as usize),
            old_units: keys.tables.iter().filter(has_edges).count().saturating_sub(units.len()),
            units,
            files: Vec::new(),
            functions: Vec::new(),
            lines: Vec::new(),
            lines_of_block: vec![Vec::new(); blocks as usize],
            file_ids: FxHashMap::default(),
            line_ids: FxHashMap::default(),
            named: FxHashMap::default(),
        };
        sources.into_iter().enumerate().for_each(|(unit, source)| program.add_functions(unit, source));
        ensure!(!program.functions.is_empty(), "the target has no source lines: rebuild it without -g0");
        (0..program.units.len()).for_each(|unit| program.add_lines(unit, keys));
        program.add_callers();
        Ok(program)
    }

    fn file_id(&mut self, file: &str) -> FileId {
        *self.file_ids.entry(normalised_name(file)).or_insert_with_key(|file| {
            self.files.push(file.clone());
            self.files.len() - 1
        })
    }

    fn line_id(&mut self, file: FileId, number: u32, function: FunctionId) -> LineId {
        *self.line_ids.entry((file, number)).or_insert_with(|| {
            self.lines.push(Line { file, number, function });
            self.lines.len() - 1
        })
    }

    fn add_functions(&mut self, unit: usize, source: SourceTable) {
        let text = |number: u32| source.strings.get(number as usize).map_or("", String::as_str);
        for function in source.functions {
            let Row { file, line, function: name } = function.definition;
            let (name, file) = (text(name), self.file_id(text(file)));
            let mut namesakes = self.named.get(name).into_iter().flatten().copied();
            let known =
                namesakes.find(|&id| (self.functions[id].file, self.functions[id].line) == (file, line));
            let id = known.unwrap_or(self.functions.len());
            if known.is_none() {
                let body_line = self.line_id(file, function.body_line, id);
                self.named.entry(name.to_owned()).or_default().push(id);
                self.functions.push(Function {
                    name: name.to_owned(),
                    file,
                    line,
                    body_line,
                    bodies: Vec::new(),
                    blocks: Vec::new(),
                    lines: FxHashSet::default(),
                    callers: Vec::new(),
                    unit,
                });
            }
            let bodies = &mut self.functions[id].bodies;
            // Both forms of a constructor have one symbol, and one of them may only call the other.
            let shape = |body: &Body| (body.symbol, body.assignments.len());
            let mut new_body =
                function.body.filter(|body| bodies.iter().all(|known| shape(known) != shape(body)));
            new_body.iter_mut().for_each(|body| body.conditions.sort_by_key(|test| test.line));
            bodies.extend(new_body);
        }
    }

    fn add_lines(&mut self, unit: usize, keys: &Keys) {
        let table = &keys.tables[self.units[unit].arrays.table];
        let mut files = FxHashMap::default();
        let is_own = Vec::from_iter(table.strings.iter().map(|text| !is_standard_library(text)));
        for &(site, row) in
            table.edge_lines.iter().filter(|(_, row)| is_own.get(row.file as usize) == Some(&true))
        {
            let known_file =
                *files.entry(row.file).or_insert_with(|| self.find_file(string(table, row.file)));
            let Some(function) = self.function_with(string(table, row.function), known_file, row.line, unit)
            else {
                continue;
            };
            let file = known_file.unwrap_or_else(|| self.file_id(string(table, row.file)));
            files.insert(row.file, Some(file));
            let line = self.line_id(file, row.line, function);
            let block = self.units[unit].first_block + site;
            self.lines_of_block[block as usize].push(line);
            let blocks = &mut self.functions[function].blocks;
            if blocks.last().is_none_or(|&(last, _)| last != block) {
                blocks.push((block, line));
            }
            self.functions[function].lines.insert(line);
        }
    }

    fn add_callers(&mut self) {
        let bodies = || {
            self.functions
                .iter()
                .enumerate()
                .flat_map(|(id, function)| function.bodies.iter().map(move |body| (id, body)))
        };
        let by_symbol: FxHashMap<u64, FunctionId> = bodies().map(|(id, body)| (body.symbol, id)).collect();
        let calls = bodies()
            .flat_map(|(caller, body)| body.calls.iter().map(move |&(line, callee)| (caller, line, callee)));
        let calls = Vec::from_iter(
            calls.filter_map(|(caller, line, callee)| Some((*by_symbol.get(&callee)?, (caller, line)))),
        );
        calls.into_iter().for_each(|(callee, call)| self.functions[callee].callers.push(call));
    }

    /// The function of some name that a line is in. Overloads are told apart by their lines. After `#line` or
    /// `#include`, the line is in another file than the definition.
    fn function_with(&self, name: &str, file: Option<FileId>, line: u32, unit: usize) -> Option<FunctionId> {
        let namesakes = self.named.get(name)?.iter().map(|&id| (id, &self.functions[id]));
        let likely = namesakes.filter(|(_, function)| Some(function.file) == file || function.unit == unit);
        let fit = |(_, function): &(_, &Function)| {
            (Some(function.file) == file, function.line <= line, function.line)
        };
        likely.max_by_key(fit).map(|(id, _)| id)
    }

    /// The files in which some line with code no longer has the text that the compiler saw.
    pub fn changed_files(&self, keys: &Keys) -> Vec<FileId> {
        let mut numbers = vec![Vec::new(); self.files.len()];
        self.lines.iter().for_each(|line| numbers[line.file].push(line.number));
        let has_changed = |&file: &FileId| {
            let mut at = Location { file: self.files[file].clone(), ..Location::default() };
            let Some(source) = read_source(&at) else { return false };
            let hashes = hash_lines(source.iter());
            numbers[file].iter().any(|&number| {
                at.line = number;
                keys.line_hash(&at)
                    .is_some_and(|compiled| hashes.get((number as usize).wrapping_sub(1)) != Some(&compiled))
            })
        };
        (0..self.files.len()).filter(has_changed).collect()
    }

    pub fn find_file(&self, path: &str) -> Option<FileId> {
        self.file_ids.get(&normalised_name(path)).copied()
    }

    /// The line with a number in a file, if it has code.
    pub fn find_line(&self, file: FileId, number: u32) -> Option<LineId> {
        self.line_ids.get(&(file, number)).copied()
    }

    fn unit_index(&self, block: Node) -> usize {
        self.units.partition_point(|unit| unit.first_block <= block) - 1
    }

    /// The unit that has a block.
    pub fn unit_of(&self, block: Node) -> &Unit {
        &self.units[self.unit_index(block)]
    }

    /// The function and the file of a row in the tables of a block's unit, unless it is the standard library's.
    pub fn resolve(&self, block: Node, row: Row) -> Option<(FunctionId, FileId)> {
        let unit = self.unit_index(block);
        let text = |number: u32| self.units[unit].strings.get(number as usize);
        let file = self.find_file(text(row.file)?)?;
        Some((self.function_with(text(row.function)?, Some(file), row.line, unit)?, file))
    }

    /// What the source tests in the place of one of a block's comparisons, or in that of its branch, or else anywhere
    /// in their lines.
    pub fn conditions_at(
        &self,
        block: Node,
        comparison: &Comparison,
        branch: Option<Position>,
    ) -> Vec<&Condition> {
        let positions = [comparison.position, branch];
        let tests_at = |at: Position, column: Option<u32>| {
            let (function, _) = self.resolve(block, at.row)?;
            let is_there = |test: &&Condition| column.is_none_or(|column| test.column == column);
            let bodies = self.functions[function].bodies.iter();
            let in_line = bodies.flat_map(|body| {
                let first = body.conditions.partition_point(|test| test.line < at.row.line);
                body.conditions[first..].iter().take_while(move |test| test.line == at.row.line)
            });
            Some(Vec::from_iter(in_line.filter(is_there))).filter(|found| !found.is_empty())
        };
        let exact = positions.into_iter().flatten().find_map(|at| tests_at(at, Some(at.column)));
        let in_line = || positions.into_iter().flatten().find_map(|at| tests_at(at, None));
        let mut found = exact.or_else(in_line).unwrap_or_default();
        // Both sides of an `&&` may have one column.
        if comparison.mask.is_some() && found.iter().any(|test| test.mask == comparison.mask) {
            found.retain(|test| test.mask == comparison.mask);
        }
        found
    }

    /// A line of a file, in a function.
    pub fn location(&self, function: FunctionId, file: FileId, line: u32) -> Location {
        Location { file: self.files[file].clone(), line, function: self.functions[function].name.clone() }
    }

    /// A line in the file that defines a function.
    pub fn location_in(&self, function: FunctionId, line: u32) -> Location {
        self.location(function, self.functions[function].file, line)
    }

    pub fn location_of(&self, line: LineId) -> Location {
        let Line { file, number, function } = self.lines[line];
        self.location(function, file, number)
    }

    /// The shortest end of a file's path that no other file has.
    pub fn short_name<'a>(&self, path: &'a str) -> &'a str {
        let is_unique =
            |end: &&str| self.files.iter().filter(|file| Path::new(file).ends_with(end)).count() <= 1;
        path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]).find(is_unique).unwrap_or(path)
    }
}

impl Unit {
    /// The coverage key of each of its blocks, in order.
    pub fn coverage_keys(&self) -> impl Iterator<Item = u32> {
        self.arrays.coverage.into_iter().flat_map(|first| (first..).take(self.blocks.len()))
    }

    /// Each of its branches, with the block that it ends.
    pub fn branches(&self) -> impl Iterator<Item = (&Branch, &Block)> {
        self.branches
            .branches
            .iter()
            .filter_map(|branch| Some((branch, self.blocks.get(branch.block as usize)?)))
    }

    /// The branch that ends one of its blocks, with that block.
    pub fn branch_of(&self, block: Node) -> Option<(&Branch, &Block)> {
        let number = block - self.first_block;
        let index = self.branches.branches.binary_search_by_key(&number, |branch| branch.block).ok()?;
        Some((&self.branches.branches[index], self.blocks.get(number as usize)?))
    }
}
