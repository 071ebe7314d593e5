//! Gives a Python module or a regular expression its cells, and registers them with the runtime as a unit.

use crate::domains;
use crate::method_names::{self, Method};
use crate::runtime::wayfuzz_register_unit;
use serde::Deserialize;
use std::cell::Cell;
use wayfuzz_protocol::branch_table::BranchTable;
use wayfuzz_protocol::built_in::{self, MapDeclaration};
use wayfuzz_protocol::kernel::BLOCK;
use wayfuzz_protocol::line_hashes::HashedLines;
use wayfuzz_protocol::source_table::SourceTable;
use wayfuzz_protocol::unit::{
    Array, Layout, PAGE, PYTHON_KIND, REGEX_KIND, RegexRepetition, Role, SiteList, SiteTable,
};

/// The cells of one map in a unit. There are none if its domain is off.
pub type Cells<T> = &'static [Cell<T>];

/// The numbers of a module's lists of sites. The package writes the first two, and the others have the edges' lines.
const EDGE_SITES: u32 = 0;
const COMPARISON_SITES: u32 = 1;
const SCAN_SITES: u32 = 2;
const HEAP_SITES: u32 = 3;

/// What the package says of a module.
#[derive(Deserialize)]
pub struct ModuleTables {
    sites: SiteTable,
    source: SourceTable,
    branches: BranchTable,
    /// Each function's first site in the two lists, and then their lengths.
    edge_starts: Vec<u32>,
    comparison_starts: Vec<u32>,
    methods: Vec<Method>,
}

/// The cells of a module. Each statement is a site in the maps of edges, of scans and of the heap.
pub struct ModuleUnit {
    /// A byte for each function, which is set when one of its cells is written.
    flags: Cells<u8>,
    edge_starts: Vec<u32>,
    pub edges: Cells<u8>,
    pub times_taken: Cells<u32>,
    pub bytes_scanned: Cells<u64>,
    pub largest_request: Cells<u64>,
    pub total_requested: Cells<u64>,
    pub valid_edges: Cells<u8>,
    pub diff_edges: Cells<u8>,
    pub changed: Cells<u8>,
    pub distances: Cells<u16>,
    pub gates: Cells<u8>,
    pub integer_bits: Cells<u8>,
    pub string_bits: Cells<u16>,
    pub float_closeness: Cells<u16>,
}

/// The cells of a regular expression, which has a site for each of its instructions.
#[derive(Clone, Copy)]
pub struct RegexUnit {
    pub flag: &'static Cell<u8>,
    pub steps: Cells<u8>,
    pub times_taken: Cells<u32>,
}

/// Lays out a unit's arrays, in pages that it maps first.
struct Builder {
    pages: Cells<u8>,
    used: usize,
    arrays: Vec<Array>,
}

fn zeroed_pages(size: usize) -> Cells<u8> {
    let (protection, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel picks unused pages, which are never unmapped.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), size, protection, sharing, -1, 0);
        assert!(start != libc::MAP_FAILED, "there is no memory for a module's cells");
        std::slice::from_raw_parts(start.cast(), size)
    }
}

impl Builder {
    /// Has room for every domain's arrays over so many sites. Pages that are not used take no memory.
    fn new(sites: usize) -> Builder {
        const MOST_BYTES_PER_SITE: usize = 40;
        Builder { pages: zeroed_pages(sites * MOST_BYTES_PER_SITE + 2 * PAGE), used: 0, arrays: Vec::new() }
    }

    /// Adds an array over a list of sites, if the domain of a map is on.
    fn array<T>(&mut self, role: Role, map: &MapDeclaration, (list, starts): (u32, &[u32])) -> Cells<T> {
        if !domains::is_on(map) {
            return &[];
        }
        let array = Array { role, offset: self.used as u32, sites: Some(list), starts: starts.to_vec() };
        let elements = array.elements();
        let bytes = &self.pages[self.used..][..elements * size_of::<T>()];
        self.used += bytes.len().next_multiple_of(BLOCK);
        self.arrays.push(array);
        // SAFETY: the bytes start at a multiple of `BLOCK`, and any bytes are valid integers.
        unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), elements) }
    }

    fn cells<T>(&mut self, map: &MapDeclaration, sites: (u32, &[u32])) -> Cells<T> {
        assert_eq!(size_of::<T>(), map.bytes);
        let [domain, name] = [map.domain, map.name].map(|name| name.to_string_lossy().into_owned());
        self.array(Role::Cells { domain, map: name }, map, sites)
    }

    /// Registers the unit, and returns its flags. `rest` is what follows the site table.
    fn register(self, groups: usize, mut table: SiteTable, kind: &str, rest: &[u8]) -> Cells<u8> {
        table.lists.push(SiteList { kind: kind.into(), rows: Vec::new() });
        let table = [&encoded(&table), rest].concat();
        let id = xxhash_rust::xxh3::xxh3_64(&[&table[..], &encoded(&self.arrays)].concat());
        let size = self.used.next_multiple_of(PAGE) as u32;
        let layout = encoded(&Layout { id, size, groups: groups as u32, arrays: self.arrays });
        let flags = new_flags(groups);
        // SAFETY: the cells are whole pages of that layout, and both they and the flags stay for good.
        unsafe {
            let (cells, flags) = (self.pages.as_ptr(), flags.as_ptr());
            wayfuzz_register_unit(cells, flags, layout.as_ptr(), layout.len(), table.as_ptr(), table.len());
        }
        flags
    }
}

fn encoded(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("a vector has room")
}

/// Flags that follow the last unit's, since the runtime then scans them all as one array.
fn new_flags(groups: usize) -> Cells<u8> {
    const POOL_BYTES: usize = 1 << 20;
    static POOL: crate::object::Global<Cells<u8>> = crate::object::global(&[]);
    let length = groups.next_multiple_of(BLOCK);
    if POOL.get().len() < length {
        POOL.set(zeroed_pages(POOL_BYTES.max(length)));
    }
    let (flags, rest) = POOL.get().split_at(length);
    POOL.set(rest);
    flags
}

impl ModuleUnit {
    pub fn load(tables: ModuleTables) -> ModuleUnit {
        let ModuleTables { mut sites, source, branches, edge_starts, comparison_starts, methods } = tables;
        method_names::register(sites.strings[0].clone(), methods);
        let rows = sites.lists[EDGE_SITES as usize].rows.clone();
        let mut builder = Builder::new(sites.lists.iter().map(|list| list.rows.len()).sum());
        sites.lists.extend(["scan", "heap"].map(|kind| SiteList { kind: kind.into(), rows: rows.clone() }));
        let [edges, scans, heap] = [EDGE_SITES, SCAN_SITES, HEAP_SITES].map(|list| (list, &edge_starts[..]));
        let comparisons = (COMPARISON_SITES, &comparison_starts[..]);
        let gates = Role::Gates { domain: built_in::INTEGER_BITS.domain.to_string_lossy().into() };
        let unit = ModuleUnit {
            flags: &[],
            edges: builder.cells(&built_in::EDGES, edges),
            gates: builder.array(gates, &built_in::INTEGER_BITS, comparisons),
            integer_bits: builder.cells(&built_in::INTEGER_BITS, comparisons),
            string_bits: builder.cells(&built_in::STRING_BITS, comparisons),
            float_closeness: builder.cells(&built_in::FLOAT_CLOSENESS, comparisons),
            times_taken: builder.cells(&built_in::TIMES_TAKEN, edges),
            bytes_scanned: builder.cells(&built_in::BYTES_SCANNED, scans),
            largest_request: builder.cells(&built_in::LARGEST_REQUEST, heap),
            total_requested: builder.cells(&built_in::TOTAL_REQUESTED, heap),
            valid_edges: builder.cells(&built_in::VALID_EDGES, edges),
            diff_edges: builder.cells(&built_in::DIFF_EDGES, edges),
            changed: builder.array(Role::Changed, &built_in::DIFF_EDGES, edges),
            distances: builder.array(Role::Distance, &built_in::DISTANCE, edges),
            edge_starts,
        };
        // The engine hashes a line itself, from the source that Python has just read.
        let rest = encoded(&(Vec::<HashedLines>::new(), source, branches));
        ModuleUnit { flags: builder.register(unit.edge_starts.len() - 1, sites, PYTHON_KIND, &rest), ..unit }
    }

    /// The flag of the function that an edge is in, and whether the edge is that function's first.
    pub fn function_of(&self, edge: usize) -> (&'static Cell<u8>, bool) {
        let function = self.edge_starts.partition_point(|&start| start as usize <= edge) - 1;
        (&self.flags[function], self.edge_starts[function] as usize == edge)
    }
}

impl RegexUnit {
    pub fn load(table: SiteTable, repetitions: &[RegexRepetition]) -> RegexUnit {
        let length = table.lists[0].rows.len();
        let mut builder = Builder::new(length);
        let sites = (0, &[0, length as u32][..]);
        let steps = builder.cells(&built_in::REGEX_STEPS, sites);
        let times_taken = builder.cells(&built_in::TIMES_TAKEN, sites);
        let rest = encoded(&(Vec::<HashedLines>::new(), repetitions));
        RegexUnit { steps, times_taken, flag: &builder.register(1, table, REGEX_KIND, &rest)[0] }
    }
}
