//! Registers units with the engine, and maps shared memory over their cells.
//!
//! A unit is the cells of one object file, or of one map with integer keys. Any thread may load one
//! at any time. It is added to a list only once it is complete, and never changes after that, so the
//! list's readers need no lock.

use crate::channel::{channel, progress};
use crate::fork_role;
use crate::link::{self, Link, Socket, refuse};
use crate::maps::{self, Map};
use crate::shared::{self, Bytes, Shared, field};
use crate::support::{READ_WRITE, map_memory};
use crate::sync::{AppendOnly, Cursor, leak};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::kernel::{BLOCK, Block};
use wayfuzz_protocol::message::{CELLS_FD, Declaration, Placement, ToEngine, ToRunner};
use wayfuzz_protocol::unit::{Layout, Role, gate};

/// A unit that has its place in the cell space. It lists only the arrays of domains that are on.
pub struct Unit {
    id: u64,
    /// The unit's offset in the cell space.
    base: usize,
    size: usize,
    /// A byte for each group, which a run sets before it writes the group's cells. It is `None`
    /// for a unit that only a forked run has loaded.
    pub flags: Option<&'static [Shared<Block>]>,
    pub cell_arrays: Vec<CellArray>,
    pub gate_arrays: Vec<GateArray>,
}

/// The cells of one map in one unit, padded to whole blocks.
pub struct CellArray {
    pub map: &'static Map,
    pub cells: &'static [Shared<u8>],
    /// The cells' aggregates, at the same offsets.
    pub aggregates: &'static [Shared<u8>],
    /// The first cell of each group, and then the number of cells.
    pub group_starts: Vec<u32>,
}

/// The gates of one domain and kind of site, in one unit.
#[derive(Clone, Copy)]
pub struct GateArray {
    pub gates: &'static [Shared<u8>],
    /// The first gate's offset in the cell space, which identifies it in every process.
    pub first_key: u32,
}

static UNITS: AppendOnly<Unit> = AppendOnly::new();

/// Iterates over the units, in the order in which they were loaded.
pub fn all() -> Cursor<Unit> {
    UNITS.iter()
}

/// The key of the one-byte cell at an address, if no kept input has written it.
pub fn key_if_unreached(cell: usize) -> Option<u32> {
    let aggregates = link::get()?.aggregates;
    let aggregate = all()
        .flat_map(|unit| &unit.cell_arrays)
        .find_map(|array| array.aggregates.get(cell.wrapping_sub(array.cells.start() as usize)))?;
    (aggregate.get() == 0).then(|| (aggregate.as_ptr() as usize - aggregates.start() as usize) as u32)
}

/// Registers an object file. The constructor that the pass adds to the file calls it.
///
/// # Safety
/// `layout` and `site_table` must be constants of the given sizes. `cells` and `flags` must be the
/// arrays that the layout describes, and the file must never be unloaded.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_register_unit(
    cells: *mut u8,
    flags: *mut Block,
    layout: *const u8,
    layout_size: usize,
    site_table: *const u8,
    site_table_size: usize,
) {
    if link::get().is_none() {
        return;
    }
    // SAFETY: the pass emits the layout as a constant of this size.
    let layout = unsafe { core::slice::from_raw_parts(layout, layout_size) };
    // SAFETY: the pass emits the site table as a constant of this size.
    let site_table = unsafe { core::slice::from_raw_parts(site_table, site_table_size) };
    let Ok(layout) = postcard::from_bytes::<Layout>(layout) else {
        refuse("another release of wayfuzz built a part of it; rebuild every file".into())
    };
    // SAFETY: the pass emits `size` bytes of cells, and the wrapper links libraries with `-z nodelete`.
    let cells = unsafe { shared::slice(cells, layout.size as usize) };
    // SAFETY: the pass emits a flag for each group, aligned and padded to whole blocks, in the same file.
    let flags = unsafe { shared::slice(flags, (layout.groups as usize).div_ceil(BLOCK)) };
    // SAFETY: the pass gives the cells whole pages to themselves.
    unsafe { load(layout, cells, flags, site_table) };
}

/// Asks the engine for a unit's place in the cell space, and maps that place over its cells.
/// If there is no engine to ask, the cells stay private and are never reported.
///
/// # Safety
/// `cells` must be whole pages, and have the layout's size.
pub unsafe fn load(
    layout: Layout,
    cells: &'static [Shared<u8>],
    flags: &'static [Shared<Block>],
    site_table: &[u8],
) {
    let Some(link) = link::get() else { return };
    if fork_role::has_server()
        && let Some(known) = all().find(|unit| unit.id == layout.id)
    {
        // The fork server already sweeps these cells, through a mapping of its own.
        // SAFETY: the caller vouches for the pages, and units with one id have one size.
        unsafe { share_cells(cells.start(), known.size, known.base) };
        return;
    }
    let spec_of = |role: &Role| match role {
        Role::Cells { domain, map } => maps::find(domain, map).map(|map| map.spec.clone()),
        _ => None,
    };
    let maps = layout.arrays.iter().map(|array| spec_of(&array.role)).collect();
    let declaration = Declaration { layout, maps };

    let Some(mut socket) = link.lock() else { return };
    if socket.is_closed() {
        return;
    }
    let placement = ask_for_placement(&mut socket, &declaration, site_table);
    if fork_role::is_forked_run() {
        leave_for_fork_server(&declaration, &placement);
    }
    drop(socket);

    // SAFETY: the caller vouches that the cells are whole pages.
    let cells = unsafe { share_cells(cells.start(), cells.len(), placement.base as usize) };
    UNITS.push(Unit::new(link, declaration, &placement, cells, Some(flags)));
}

/// Tells the engine, if there is one, of a unit that has no cells.
pub fn announce(declaration: &Declaration, site_table: &[u8]) {
    if let Some(mut socket) = link::get().and_then(Link::lock)
        && !socket.is_closed()
    {
        ask_for_placement(&mut socket, declaration, site_table);
    }
}

fn ask_for_placement(socket: &mut Socket, declaration: &Declaration, site_table: &[u8]) -> Placement {
    let mut buffer = Vec::new();
    let mut message = ToEngine::Load { unit: declaration.layout.id };
    loop {
        match socket.ask(&message, &mut buffer) {
            ToRunner::Place(placement) => return placement,
            _ => message = ToEngine::Description { unit: declaration.clone(), site_table },
        }
    }
}

/// Leaves a unit in the channel for `adopt_from_forked_run`. The socket's lock keeps other writers out.
fn leave_for_fork_server(declaration: &Declaration, placement: &Placement) {
    let Ok(bytes) = postcard::to_allocvec(&(declaration, placement)) else { return };
    let start = progress().late_bytes.load(Relaxed) as usize;
    let end = start + bytes.len();
    if let Some(free) = field!(channel(), late_units).elements().get(start..end) {
        free.write(&bytes);
        progress().late_bytes.store(end as u32, Relaxed);
    }
}

/// Adds the units that the last forked run loaded to the fork server, so that it sweeps their cells.
#[cold]
pub fn adopt_from_forked_run(link: &Link) {
    let used = progress().late_bytes.swap(0, Relaxed) as usize;
    let bytes = field!(channel(), late_units).elements().get(..used).unwrap_or_default().read();
    let mut rest = &bytes[..];
    while let Ok(((declaration, placement), after)) =
        postcard::take_from_bytes::<(Declaration, Placement)>(rest)
    {
        let size = declaration.layout.size as usize;
        // SAFETY: a null address replaces no pages.
        let cells = unsafe { share_cells(core::ptr::null_mut(), size, placement.base as usize) };
        UNITS.push(Unit::new(link, declaration, &placement, cells, None));
        rest = after;
    }
}

/// Maps `size` bytes of the cell space, from `base`. Cells in shared memory stay readable after a
/// run dies, and after a forked run ends.
///
/// # Safety
/// `at` must be null, or the start of whole pages that hold `size` bytes of cells.
unsafe fn share_cells(at: *mut u8, size: usize, base: usize) -> &'static [Shared<u8>] {
    if size == 0 {
        return &[];
    }
    // SAFETY: the caller vouches that any pages at `at` hold only cells.
    unsafe { map_memory(at, size, READ_WRITE, libc::MAP_SHARED, CELLS_FD, base) }
}

impl Unit {
    fn new(
        link: &Link,
        declaration: Declaration,
        placement: &Placement,
        cells: &'static [Shared<u8>],
        flags: Option<&'static [Shared<Block>]>,
    ) -> Unit {
        let Declaration { layout, maps } = declaration;
        let base = placement.base as usize;
        let mut cell_arrays = Vec::new();
        let mut gate_arrays = Vec::new();
        for ((array, spec), &is_enabled) in layout.arrays.into_iter().zip(maps).zip(&placement.enabled) {
            let offset = array.offset as usize;
            if array.elements() == 0 {
                continue;
            }
            if matches!(array.role, Role::Gates { .. }) {
                let gates = &cells[offset..][..array.elements()];
                if is_enabled {
                    gate_arrays.push(GateArray { gates, first_key: placement.base + array.offset });
                } else {
                    // A domain that is off need not look at comparisons.
                    gates.set_all(gate::SHUT);
                }
            }
            if is_enabled && let Some(spec) = spec {
                let length = (array.elements() * spec.stride()).next_multiple_of(BLOCK);
                // The fork server does not know a map that only a forked run has declared.
                let declared = maps::find(&spec.domain, &spec.name);
                cell_arrays.push(CellArray {
                    map: declared.unwrap_or_else(|| leak(Map::without_cells(spec, None))),
                    cells: &cells[offset..][..length],
                    aggregates: &link.aggregates[base + offset..][..length],
                    group_starts: array.starts,
                });
            }
        }
        Unit { id: layout.id, base, size: cells.len(), flags, cell_arrays, gate_arrays }
    }
}

/// Clears what this run has written to a map with a key for each site.
pub fn clear_cells(map: &Map) {
    for array in all().flat_map(|unit| &unit.cell_arrays) {
        if core::ptr::eq(array.map, map) {
            array.cells.set_all(0);
        }
    }
}
