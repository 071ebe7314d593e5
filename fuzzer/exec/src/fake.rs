//! An executor for unit tests. Its target is a Rust function, so a test needs no compiler and no process.

use crate::batch::Batch;
use crate::declare::{MapHandle, function_starts, map_spec, site_table};
use crate::executor::Executor;
use crate::failure::Failure;
use crate::launch::Launch;
use crate::launcher::Launcher;
use crate::limits::Limits;
use crate::options::RunOptions;
use crate::outcome::Outcome;
use crate::run_values::RunValues;
use anyhow::Result;
use std::sync::Arc;
use wayfuzz_core::keys::Selection;
use wayfuzz_core::location::Location;
use wayfuzz_protocol::channel::IntegerOperands;
use wayfuzz_protocol::choices::mode;
use wayfuzz_protocol::graph::{Block, Function, Graph};
use wayfuzz_protocol::map_rule::MapRule;
use wayfuzz_protocol::message::{Detail, MutateRequest, TargetInfo};
use wayfuzz_protocol::reducer::Reducer;

/// The name of the source file that a fake target's sites are in.
pub const FILE: &str = "fake.c";

/// A line of that file.
pub fn line(line: u32) -> Location {
    Location { file: FILE.into(), line, function: "main".into() }
}

/// A crash at a line of that file.
pub fn crash_at(number: u32) -> Failure {
    Failure::crash("a fake crash", vec![line(number)])
}

/// A map that a fake target has.
#[derive(Clone)]
pub enum FakeMap {
    /// A domain, a name, a reducer and a number of integer keys.
    Keys(&'static str, &'static str, Reducer, usize),
    /// The same with sites, of which the one with the index `n` is at line `n + 1`.
    Sites(&'static str, &'static str, Reducer, usize),
    /// Coverage with such sites, and a control-flow graph: the blocks that each block leads to. Runs start at the first.
    Graph(Vec<Vec<u32>>),
}

/// One run of a fake target.
pub struct FakeRun<'a> {
    /// The input.
    pub input: &'a [u8],
    /// What the engine has asked for.
    pub options: &'a RunOptions,
    /// How many runs came before it since the executor was last restarted.
    pub earlier_runs: usize,
    maps: &'a [MapHandle],
    values: &'a mut RunValues,
    operands: &'a mut Vec<IntegerOperands>,
}

impl FakeRun<'_> {
    /// Sets a key of the target's map with a number.
    pub fn set(&mut self, map: usize, key: usize, value: u64) {
        self.values.set(self.maps[map], key, value);
    }

    /// Compares two values of four bytes, and logs them if the engine has asked for operands.
    pub fn equals(&mut self, site: u32, a: u32, b: u32) -> bool {
        if self.options.detail == Detail::Operands {
            self.operands.push(IntegerOperands {
                a: a.into(),
                b: b.into(),
                site,
                length: 4,
                ..Default::default()
            });
        }
        a == b
    }
}

type Program = dyn Fn(&mut FakeRun) -> Result<(), Failure> + Send + Sync;

/// A fake target.
#[derive(Clone)]
pub struct Fake {
    /// What it says of itself. Its custom mutator, if it says that it has one, returns the parent.
    pub info: TargetInfo,
    /// Whether it says that it has a generator.
    pub has_generator: bool,
    /// The costs and the limits that it declares for its maps.
    pub rules: Vec<MapRule>,
    maps: Vec<FakeMap>,
    program: Arc<Program>,
}

impl Fake {
    /// A target with these maps, which calls `program` for each run.
    pub fn new(
        maps: impl Into<Vec<FakeMap>>,
        program: impl Fn(&mut FakeRun) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Fake {
        Fake {
            info: TargetInfo::default(),
            has_generator: false,
            rules: Vec::new(),
            maps: maps.into(),
            program: Arc::new(program),
        }
    }

    /// A launcher of it with every domain on, whose keys have been declared.
    pub fn launcher(self) -> Launcher {
        self.launcher_with(Selection::default())
    }

    /// The same with some domains on.
    pub fn launcher_with(self, selection: Selection) -> Launcher {
        let make = move |launch: Launch| -> Result<Box<dyn Executor>> {
            let maps = self.maps.iter().map(|map| declare(map, &launch)).collect::<Result<_>>()?;
            self.rules.iter().try_for_each(|rule| launch.declare_rule(rule))?;
            Ok(Box::new(FakeExecutor { fake: self.clone(), launch, maps, runs: 0 }))
        };
        let launcher = Launcher::new(make, selection, Limits::default()).expect("the keys have memory");
        launcher.check().expect("the maps are valid");
        launcher
    }
}

fn declare(map: &FakeMap, launch: &Launch) -> Result<MapHandle> {
    let sites = |count: usize| Vec::from_iter((1..=count as u32).map(line));
    match *map {
        FakeMap::Keys(domain, name, reducer, count) => launch.declare_map(domain, name, reducer, count),
        FakeMap::Sites(domain, name, reducer, count) => {
            launch.declare_sites(domain, name, reducer, &sites(count))
        }
        FakeMap::Graph(ref successors) => {
            let sites = sites(successors.len());
            let mut table = site_table(&sites);
            table.edge_lines = (0..).zip(table.lists[0].rows.iter().copied()).collect();
            let block = |next: &Vec<u32>| Block {
                next: next.clone(),
                links: Vec::new(),
                cases: Vec::new(),
                values: Vec::new(),
                branch: None,
            };
            table.graph = Graph {
                functions: vec![Function { symbols: vec![1], signature: 2, entry: 0, is_root: true }],
                blocks: successors.iter().map(block).collect(),
                tabled: Vec::new(),
            };
            let spec = map_spec(wayfuzz_domains::COVERAGE, "edges", Reducer::LogBucket, sites.len())?;
            launch.declare_with(spec, function_starts(&sites), table, true)
        }
    }
}

struct FakeExecutor {
    fake: Fake,
    launch: Launch,
    maps: Vec<MapHandle>,
    runs: usize,
}

impl Executor for FakeExecutor {
    fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome> {
        let mut operands = Vec::new();
        let mut outcome = self.launch.run_each(batch, options, |input, values| {
            let earlier_runs = self.runs;
            self.runs += 1;
            let operands = &mut operands;
            (self.fake.program)(&mut FakeRun {
                input,
                options,
                earlier_runs,
                maps: &self.maps,
                values,
                operands,
            })
        });
        outcome.operands.integers = operands;
        if self.fake.has_generator {
            self.launch.has_generator.store(true, std::sync::atomic::Ordering::Relaxed);
            outcome.has_generator = options.generator_mode & mode::SHOW != 0;
        }
        Ok(outcome)
    }

    fn restart(&mut self) -> Result<()> {
        self.runs = 0;
        Ok(())
    }

    fn info(&self) -> TargetInfo {
        self.fake.info.clone()
    }

    fn custom_mutants(
        &mut self,
        request: MutateRequest,
        _: crate::executor::MutateBytes,
    ) -> Result<Vec<Vec<u8>>> {
        Ok(vec![request.parent])
    }
}
