//! Declares maps, and writes to those with integer keys: the C ABI of `<wayfuzz.h>`.

use crate::support::{Global, refuse, zeroed_pages};
use crate::{reducer_check, units};
use alloc::{boxed::Box, format, string::String, vec, vec::Vec};
use core::ffi::{CStr, c_char, c_int};
use core::ptr::null_mut;
use wayfuzz_protocol::kernel::BLOCK;
use wayfuzz_protocol::reducer::{MapSpec, Reducer};
use wayfuzz_protocol::unit::{Array, Layout, MAX_KEYS, PAGE, Role, SiteTable};

pub type Reduce = extern "C" fn(aggregate: u64, value: u64) -> u64;

const PER_SITE: u64 = u64::MAX;
/// A map's flags are scanned after every run, so a large map gets larger groups and not more.
const MAX_GROUPS: usize = 4096;
const SMALLEST_GROUP: usize = 256;

pub struct Map {
    pub spec: MapSpec,
    pub custom: Option<Reduce>,
    /// The rest is null or zero in a map with a key per site, whose cells are in object files.
    cells: *mut u8,
    flags: *mut u8,
    keys: u64,
    /// Turns a cell's offset into its group.
    group_shift: u32,
}

static MAPS: Global<Vec<&'static Map>> = Global::new(Vec::new());

pub fn find(domain: &str, name: &str) -> Option<&'static Map> {
    MAPS.get().iter().copied().find(|map| map.spec.domain == domain && map.spec.name == name)
}

/// Stands for a map that only a forked run has declared.
pub fn without_cells(spec: MapSpec, custom: Option<Reduce>) -> Map {
    Map { spec, custom, cells: null_mut(), flags: null_mut(), keys: 0, group_shift: 0 }
}

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_map_new(
    name: *const c_char,
    keys: u64,
    reducer: c_int,
    first: u64,
    bits: c_int,
) -> &'static Map {
    // Zero is refused below, and a target has no sites to key on.
    let keys = if keys == PER_SITE { 0 } else { keys };
    wayfuzz_domain_map_new(c"annotations".as_ptr(), name, keys, reducer, first, bits, None)
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_domain_map_new(
    domain: *const c_char,
    name: *const c_char,
    keys: u64,
    reducer: c_int,
    first: u64,
    bits: c_int,
    custom: Option<Reduce>,
) -> &'static Map {
    // SAFETY: both are C strings.
    let [domain, name] =
        [domain, name].map(|text| String::from(unsafe { CStr::from_ptr(text) }.to_string_lossy()));
    let reducer = custom.map(|_| Reducer::Custom).or(Reducer::BUILT_IN.get(reducer as usize).copied());
    let Some(reducer) = reducer else {
        refuse(format!("the map {name} has no known reducer: use a DSF_REDUCE_ name"))
    };
    if ![8, 16, 32, 64].contains(&bits) {
        refuse(format!("the map {name} has {bits} bits: give it 8, 16, 32 or 64"));
    }
    if keys != PER_SITE && !(1..=MAX_KEYS).contains(&keys) {
        refuse(format!("the map {name} has {keys} keys: give it 1 to {MAX_KEYS}; larger keys wrap round"));
    }
    let mut spec = MapSpec {
        domain,
        name,
        keys: (keys != PER_SITE).then_some(keys as u32),
        reducer,
        first,
        width: bits as u8 / 8,
    };
    // These two could never move from zero, so zero asks for their default.
    let descends = matches!(reducer, Reducer::Min | Reducer::BitIntersect);
    spec.first = if descends && first == 0 { spec.largest() } else { first.min(spec.largest()) };

    match find(&spec.domain, &spec.name) {
        Some(known) if known.spec == spec => known,
        Some(_) => refuse(format!(
            "two declarations of the map {} in {} disagree: make them equal, or rename one, and rebuild every file",
            spec.name, spec.domain
        )),
        None => declare(without_cells(spec, custom)),
    }
}

fn declare(mut map: Map) -> &'static Map {
    if let Some(reduce) = map.custom {
        reducer_check::check(&map.spec, reduce);
    }
    let layout = map.spec.keys.map(|keys| give_cells(&mut map, keys as usize));
    let map = &*Box::leak(Box::new(map));
    MAPS.get().push(map);
    if let Some(layout) = layout {
        units::load(
            layout,
            map.cells,
            map.flags,
            &postcard::to_allocvec(&SiteTable::default()).unwrap_or_default(),
        );
    }
    map
}

fn give_cells(map: &mut Map, keys: usize) -> Layout {
    let bytes = keys * map.spec.stride();
    let group_bytes = bytes.div_ceil(MAX_GROUPS).next_power_of_two().max(SMALLEST_GROUP);
    let groups = bytes.div_ceil(group_bytes);
    let starts =
        (0..=groups).map(|group| (group * group_bytes / map.spec.stride()).min(keys) as u32).collect();
    let size = bytes.next_multiple_of(PAGE);
    map.cells = zeroed_pages(size);
    map.flags = zeroed_pages(groups.next_multiple_of(BLOCK));
    map.keys = keys as u64;
    map.group_shift = group_bytes.ilog2();
    let role = Role::Cells { domain: map.spec.domain.clone(), map: map.spec.name.clone() };
    Layout {
        id: xxhash_rust::xxh3::xxh3_64(&postcard::to_allocvec(&map.spec).unwrap_or_default()),
        size: size as u32,
        groups: groups as u32,
        arrays: vec![Array { role, offset: 0, sites: None, starts }],
    }
}

impl Map {
    #[inline(always)]
    fn cell(&self, key: u64) -> (usize, &'static mut [u8]) {
        let offset = if key < self.keys { key } else { key % self.keys } as usize * self.spec.stride();
        // SAFETY: the offset is within the cells, which are never unmapped.
        (offset, unsafe { core::slice::from_raw_parts_mut(self.cells.add(offset), self.spec.stride()) })
    }

    #[inline(always)]
    fn write(&self, key: u64, value: u64, combine: impl Fn(u64, u64) -> u64) {
        let (offset, cell) = self.cell(key);
        let value = value.min(self.spec.largest());
        let value = self.spec.written(cell).map_or(value, |old| combine(old, value).min(self.spec.largest()));
        let (bytes, mark) = cell.split_at_mut(self.spec.width.into());
        match bytes.len() {
            1 => bytes[0] = value as u8,
            2 => bytes.copy_from_slice(&(value as u16).to_le_bytes()),
            4 => bytes.copy_from_slice(&(value as u32).to_le_bytes()),
            _ => bytes.copy_from_slice(&value.to_le_bytes()),
        }
        if let Some(mark) = mark.first_mut() {
            *mark = 1;
        }
        // SAFETY: every offset's group has a flag.
        unsafe { *self.flags.add(offset >> self.group_shift) = 1 };
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_map_max(map: &Map, key: u64, value: u64) {
    map.write(key, value, u64::max);
}

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_map_min(map: &Map, key: u64, value: u64) {
    map.write(key, value, u64::min);
}

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_map_bit(map: &Map, key: u64, value: u64) {
    map.write(key, value, |old, new| old | new);
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_map_set(map: &Map, key: u64, value: u64) {
    map.write(key, value, |_, new| new);
}

#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_map_inc(map: &Map, key: u64, value: u64) {
    map.write(key, value, u64::saturating_add);
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_map_get(map: &Map, key: u64) -> u64 {
    map.spec.written(map.cell(key).1).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_map_discard(map: &Map) {
    if map.cells.is_null() {
        units::forget_writes(map);
    } else {
        // SAFETY: that is the size of the cells.
        unsafe { map.cells.write_bytes(0, map.keys as usize * map.spec.stride()) };
    }
}
