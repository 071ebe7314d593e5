//! Makes the plan of one module: its probes, and the unit that has a cell and a name for each.

use super::comparisons;
use super::edges::Edges;
use super::flow::for_each_function;
use super::image::Image;
use crate::symbols::Symbols;
use iced_x86::FlowControl;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use wayfuzz_core::location::Location;
use wayfuzz_protocol::built_in::*;
use wayfuzz_protocol::kernel::BLOCK;
use wayfuzz_protocol::probes::ModulePlan;
use wayfuzz_protocol::unit::{Array, Layout, PAGE, PROBED_KIND, Role, Row, SiteList, SiteTable};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The numbers of the lists of sites.
const EDGE_SITES: u32 = 0;
const COMPARISON_SITES: u32 = 1;
const HEAP_SITES: u32 = 2;

/// `path` is the module's file, and `domains` are those that are on beside coverage.
pub fn plan_module(image: &Image, path: &str, is_library: bool, domains: &[String]) -> ModulePlan {
    let mut edges = Edges::new(image);
    let mut compared = Vec::new();
    let mut calls = Vec::new();
    let mut literals = BTreeSet::from_iter(image.strings.iter().map(|string| string.to_vec()));
    for_each_function(image, |function| {
        edges.add(&function, image);
        let probes = comparisons::probes_in(&function, image);
        literals.extend(comparisons::constants_in(&function, &probes));
        compared.extend(probes.into_iter().filter(|_| INTEGER_BITS.is_among(domains)));
        let is_call = |flow| {
            matches!(flow, FlowControl::Call | FlowControl::IndirectCall) && PEAK_LIVE.is_among(domains)
        };
        calls.extend(
            function.instructions.iter().filter(|it| is_call(it.flow_control())).map(|it| it.next_ip()),
        );
    });
    compared.sort_by_key(|&(address, _)| address);
    calls.sort_unstable();
    let edges = edges.into_probes(image);

    let mut names = Names { path, ..Names::default() };
    // A stack names a call by its last byte.
    let mut heap_rows = names.rows(calls.iter().map(|after| after - 1));
    heap_rows.push(names.row(Location { function: "code that has no probes".into(), ..Location::default() }));
    let lists = [
        ("edge", names.rows(edges.iter().flatten().map(|&(address, _)| address))),
        ("cmp", names.rows(compared.iter().map(|&(address, _)| address))),
        ("heap", heap_rows),
        (PROBED_KIND, Vec::new()),
    ];
    let lists = Vec::from(lists.map(|(kind, rows)| SiteList { kind: kind.into(), rows }));
    let table = SiteTable {
        strings: names.strings,
        lists,
        literals: Vec::from_iter(literals),
        ..SiteTable::default()
    };
    let site_table = postcard::to_allocvec(&table).expect("a vector has room");
    let function_starts = edges
        .iter()
        .scan(0, |sites, function| Some(std::mem::replace(sites, *sites + function.len() as u32)));
    ModulePlan {
        library: is_library.then(|| path.to_owned()),
        code_start: image.code_start,
        code_bytes: image.code.len() as u32,
        code_hash: xxh3_64(image.code),
        layout: layout(
            &table,
            function_starts.collect(),
            xxh3_64_with_seed(path.as_bytes(), xxh3_64(&site_table)),
            domains,
        ),
        edges: edges.into_iter().flatten().map(|(_, probe)| probe).collect(),
        comparisons: compared.into_iter().map(|(_, probe)| probe).collect(),
        calls: calls.into_iter().map(|after| image.offset_of(after)).collect(),
        site_table,
    }
}

fn layout(table: &SiteTable, function_starts: Vec<u32>, id: u64, domains: &[String]) -> Layout {
    let text = |name: &std::ffi::CStr| name.to_string_lossy().into_owned();
    let cells = |map: &MapDeclaration| Role::Cells { domain: text(map.domain), map: text(map.name) };
    let wanted = [
        (cells(&EDGES), &EDGES, EDGE_SITES),
        (Role::Gates { domain: text(INTEGER_BITS.domain) }, &INTEGER_BITS, COMPARISON_SITES),
        (cells(&INTEGER_BITS), &INTEGER_BITS, COMPARISON_SITES),
        (cells(&STRING_BITS), &STRING_BITS, COMPARISON_SITES),
        (cells(&LARGEST_REQUEST), &LARGEST_REQUEST, HEAP_SITES),
        (cells(&TOTAL_REQUESTED), &TOTAL_REQUESTED, HEAP_SITES),
    ];
    let mut arrays = Vec::new();
    let mut used = 0;
    for (role, map, list) in wanted.into_iter().filter(|(_, map, _)| map.is_among(domains)) {
        let sites = table.lists[list as usize].rows.len();
        let mut starts = if list == EDGE_SITES { function_starts.clone() } else { vec![0] };
        starts.push(sites as u32);
        arrays.push(Array { role, offset: used as u32, sites: Some(list), starts });
        used += (sites * map.bytes).next_multiple_of(BLOCK);
    }
    // Every run is forked, and such a run's flags are not read.
    Layout { id, size: used.next_multiple_of(PAGE) as u32, groups: 0, arrays }
}

/// The strings of a site table, as they are collected.
#[derive(Default)]
struct Names<'a> {
    path: &'a str,
    symbols: Symbols,
    strings: Vec<String>,
    numbers: FxHashMap<String, u32>,
}

impl Names<'_> {
    fn rows(&mut self, addresses: impl Iterator<Item = u64>) -> Vec<Row> {
        let row = |address| {
            let place = self.symbols.place_in_binary(self.path, address);
            self.row(place)
        };
        addresses.map(row).collect()
    }

    fn row(&mut self, Location { file, line, function }: Location) -> Row {
        let [file, function] = [file, function].map(|text| {
            *self.numbers.entry(text).or_insert_with_key(|text| {
                self.strings.push(text.clone());
                self.strings.len() as u32 - 1
            })
        });
        Row { file, line, function }
    }
}
