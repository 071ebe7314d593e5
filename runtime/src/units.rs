//! Registers units with the engine, and keeps the index by which a sweep finds their cells.

use crate::gates::GATES;
use crate::link::{self, Link, channel};
use crate::maps::{self, Map};
use crate::support::{Global, map_memory, refuse};
use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::kernel::{BLOCK, Block, Test};
use wayfuzz_protocol::message::{CELLS_FD, Declaration, Placement, ToEngine, ToRunner};
use wayfuzz_protocol::unit::{Layout, Role, gate};

/// Blocks of one map's cells. A block may also hold cells of the neighbouring groups.
pub struct Span {
    pub cells: *mut Block,
    pub aggregates: *const Block,
    pub blocks: u32,
    pub test: Test,
    pub map: &'static Map,
}

/// The flags of units that lie side by side.
pub struct FlagRun {
    pub flags: *mut Block,
    pub blocks: usize,
    pub first_group: usize,
}

struct Placed {
    id: u64,
    base: usize,
    size: usize,
}

pub struct Units {
    pub flag_runs: Vec<FlagRun>,
    /// For each flag, its range in `group_spans`.
    pub groups: Vec<(u32, u32)>,
    pub group_spans: Vec<Span>,
    /// A span for each whole array, for when the flags cannot be believed.
    pub array_spans: Vec<Span>,
    /// Runs are forked, so the parent has to learn of any unit that one of them loads.
    pub forked: bool,
    placed: Vec<Placed>,
}

pub static UNITS: Global<Units> = Global::new(Units {
    flag_runs: Vec::new(),
    groups: Vec::new(),
    group_spans: Vec::new(),
    array_spans: Vec::new(),
    forked: false,
    placed: Vec::new(),
});

/// Called by the constructor that the pass adds to each object file.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_register_unit(
    cells: *mut u8,
    flags: *mut u8,
    layout: *const u8,
    layout_size: usize,
    site_table: *const u8,
    site_table_size: usize,
) {
    // SAFETY: the pass emits both as constants of these sizes.
    let (layout, site_table) = unsafe {
        (
            core::slice::from_raw_parts(layout, layout_size),
            core::slice::from_raw_parts(site_table, site_table_size),
        )
    };
    if link::get().is_some() {
        let layout = postcard::from_bytes(layout);
        let layout = layout.unwrap_or_else(|_| {
            refuse("another release of wayfuzz built a part of it; rebuild every file".into())
        });
        load(layout, cells, flags, site_table);
    }
}

pub fn load(layout: Layout, cells: *mut u8, flags: *mut u8, site_table: &[u8]) {
    let Some(link) = link::get() else { return };
    let units = UNITS.get();
    if let Some(known) = units.placed.iter().find(|placed| placed.id == layout.id).filter(|_| units.forked) {
        share(cells, known.size, known.base);
        return;
    }
    let spec = |role: &Role| match role {
        Role::Cells { domain, map } => maps::find(domain, map).map(|map| map.spec.clone()),
        _ => None,
    };
    let unit = Declaration { maps: layout.arrays.iter().map(|array| spec(&array.role)).collect(), layout };
    let placement = ask_for_place(link, &unit, site_table);
    if units.forked {
        let used = channel().progress.late_bytes.load(Relaxed) as usize;
        let room = channel().late_units.get_mut(used..).unwrap_or_default();
        let written = postcard::to_slice(&(&unit, &placement), room).map_or(0, |written| written.len());
        channel().progress.late_bytes.store((used + written) as u32, Relaxed);
    }
    units.index(link, unit, &placement, cells, Some(flags));
}

/// Takes over the units that the last forked run loaded, so that their cells are swept.
pub fn adopt_late_units(link: &Link) {
    let used = channel().progress.late_bytes.swap(0, Relaxed) as usize;
    let mut rest = channel().late_units.get(..used).unwrap_or_default();
    while let Ok(((unit, placement), after)) = postcard::take_from_bytes::<(Declaration, Placement)>(rest) {
        UNITS.get().index(link, unit, &placement, core::ptr::null_mut(), None);
        rest = after;
    }
}

fn ask_for_place(link: &mut Link, unit: &Declaration, site_table: &[u8]) -> Placement {
    link.send(&ToEngine::Load { unit: unit.layout.id });
    loop {
        match link.receive() {
            ToRunner::Place(placement) => return placement,
            _ => link.send(&ToEngine::Description { unit: unit.clone(), site_table }),
        }
    }
}

/// Cells in shared memory stay readable after a run dies, and after a forked run ends.
fn share(cells: *mut u8, size: usize, base: usize) -> *mut u8 {
    if size == 0 {
        cells
    } else {
        map_memory(cells, size, libc::PROT_READ | libc::PROT_WRITE, CELLS_FD, base)
    }
}

impl Units {
    fn index(
        &mut self,
        link: &Link,
        unit: Declaration,
        placement: &Placement,
        cells: *mut u8,
        flags: Option<*mut u8>,
    ) {
        let Declaration { layout, maps } = unit;
        let (base, size) = (placement.base as usize, layout.size as usize);
        let cells = share(cells, size, base);
        self.placed.push(Placed { id: layout.id, base, size });

        let mut swept = Vec::new();
        for ((array, spec), &enabled) in layout.arrays.iter().zip(maps).zip(&placement.enabled) {
            if matches!(array.role, Role::Gates { .. }) && array.elements() > 0 {
                // SAFETY: the array lies within the unit.
                let gates = unsafe {
                    core::slice::from_raw_parts_mut(cells.add(array.offset as usize), array.elements())
                };
                // A domain that is off need not look at comparisons.
                if enabled {
                    GATES.get().add(gates, placement.base + array.offset)
                } else {
                    gates.fill(gate::SHUT)
                }
            }
            if let Some(spec) = spec.filter(|_| enabled) {
                let declared = maps::find(&spec.domain, &spec.name);
                swept.push((
                    array,
                    declared.unwrap_or_else(|| Box::leak(Box::new(maps::without_cells(spec, None)))),
                ));
            }
        }
        let span = |offset: u32, map: &'static Map, first: u32, end: u32| {
            let start = offset as usize + first as usize * map.spec.stride() / BLOCK * BLOCK;
            let bytes = offset as usize + end as usize * map.spec.stride() - start;
            (first < end).then(|| Span {
                cells: cells.wrapping_add(start).cast(),
                aggregates: link.aggregates.wrapping_add(base + start).cast(),
                blocks: bytes.div_ceil(BLOCK) as u32,
                test: Test::of(&map.spec),
                map,
            })
        };
        self.array_spans.extend(
            swept.iter().filter_map(|&(array, map)| span(array.offset, map, 0, array.elements() as u32)),
        );

        let Some(flags) = flags else { return };
        let blocks = (layout.groups as usize).div_ceil(BLOCK);
        match self.flag_runs.last_mut() {
            Some(run) if run.flags.wrapping_add(run.blocks) == flags.cast() => run.blocks += blocks,
            _ => self.flag_runs.push(FlagRun { flags: flags.cast(), blocks, first_group: self.groups.len() }),
        }
        for group in 0..blocks * BLOCK {
            let first = self.group_spans.len() as u32;
            self.group_spans.extend(swept.iter().filter_map(|&(array, map)| {
                span(array.offset, map, *array.starts.get(group)?, *array.starts.get(group + 1)?)
            }));
            self.groups.push((first, self.group_spans.len() as u32));
        }
    }

    /// The cell of a key, and its map.
    pub fn locate(&self, link: &Link, key: usize) -> Option<(*const u8, &'static Map)> {
        let aggregate = link.aggregates.wrapping_add(key);
        self.array_spans.iter().find_map(|span| {
            let offset = aggregate.addr().wrapping_sub(span.aggregates.addr());
            (offset < span.blocks as usize * BLOCK)
                .then(|| (span.cells.cast::<u8>().wrapping_add(offset).cast_const(), span.map))
        })
    }
}

pub fn forget_writes(map: &Map) {
    for span in UNITS.get().array_spans.iter().filter(|span| core::ptr::eq(span.map, map)) {
        // SAFETY: a span covers mapped cells.
        unsafe { span.cells.write_bytes(0, span.blocks as usize) };
    }
}
