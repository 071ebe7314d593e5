//! Declares maps, and writes to those with integer keys. This is the C ABI of `<wayfuzz.h>`.

use crate::shared::{Bytes, Plain, Shared};
use crate::support::{refuse, zeroed_pages};
use crate::sync::AppendOnly;
use crate::{reducer_check, units};
use alloc::{format, string::String, vec};
use core::ffi::{CStr, c_char, c_int};
use wayfuzz_protocol::kernel::BLOCK;
use wayfuzz_protocol::reducer::{MapSpec, Reducer};
use wayfuzz_protocol::unit::{Array, Layout, MAX_KEYS, PAGE, Role, SiteTable};

/// A reducer that a domain defines with `DSF_REDUCER`.
pub type CustomReducer = extern "C" fn(aggregate: u64, value: u64) -> u64;

/// The number of keys by which a domain asks for a key for each site: `DSF_PER_SITE`.
const PER_SITE: u64 = u64::MAX;
/// A map's flags are scanned after every run, so a large map gets larger groups, and not more than these.
const MAX_GROUPS: usize = 4096;
const MIN_GROUP_BYTES: usize = 256;

/// A declared map. C code knows it as `wayfuzz_map`.
pub struct Map {
    pub spec: MapSpec,
    pub custom_reducer: Option<CustomReducer>,
    /// The cells of a map with integer keys. In a map with a key for each site, this and the fields
    /// below are empty or zero, since its cells are in the object files.
    cells: &'static [Shared<u8>],
    /// A byte for each group of cells, which is set when one of them is written.
    flags: &'static [Shared<u8>],
    keys: u64,
    /// A cell's offset, shifted right by this, is the number of its group.
    group_shift: u32,
}

static MAPS: AppendOnly<Map> = AppendOnly::new();

pub fn find(domain: &str, name: &str) -> Option<&'static Map> {
    MAPS.iter().find(|map| map.spec.domain == domain && map.spec.name == name)
}

/// Declares a map for a target's own annotations, or returns the one that already has this name.
///
/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wayfuzz_map_new(
    name: *const c_char,
    keys: u64,
    reducer: c_int,
    first: u64,
    bits: c_int,
) -> &'static Map {
    // Annotations have no sites to use as keys, so that request is refused like one for zero keys.
    let keys = if keys == PER_SITE { 0 } else { keys };
    // SAFETY: the domain is a C string literal, and the caller vouches for the name.
    unsafe { wayfuzz_domain_map_new(c"annotations".as_ptr(), name, keys, reducer, first, bits, None) }
}

/// Declares a domain's map, or returns the one that already has this name.
///
/// # Safety
/// `domain` and `name` must be C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_domain_map_new(
    domain: *const c_char,
    name: *const c_char,
    keys: u64,
    reducer: c_int,
    first: u64,
    bits: c_int,
    custom_reducer: Option<CustomReducer>,
) -> &'static Map {
    // SAFETY: the caller vouches that the domain is a C string.
    let domain = String::from(unsafe { CStr::from_ptr(domain) }.to_string_lossy());
    // SAFETY: the caller vouches that the name is a C string.
    let name = String::from(unsafe { CStr::from_ptr(name) }.to_string_lossy());
    let reducer = match Reducer::BUILT_IN.get(reducer as usize) {
        _ if custom_reducer.is_some() => Reducer::Custom,
        Some(&reducer) => reducer,
        None => refuse(format!("the map {name} has no known reducer: use a DSF_REDUCE_ name")),
    };
    if ![8, 16, 32, 64].contains(&bits) {
        refuse(format!("the map {name} has {bits} bits: give it 8, 16, 32 or 64"));
    }
    if keys != PER_SITE && !(1..=MAX_KEYS).contains(&keys) {
        refuse(format!("the map {name} has {keys} keys: give it 1 to {MAX_KEYS}; larger keys wrap round"));
    }
    let keys = if keys == PER_SITE { None } else { Some(keys as u32) };
    let mut spec = MapSpec { domain, name, keys, reducer, first, width: bits as u8 / 8 };
    // These two reducers could never move an aggregate of zero, so zero asks for their default.
    let only_decreases = matches!(reducer, Reducer::Min | Reducer::BitIntersect);
    spec.first = if only_decreases && first == 0 { spec.largest() } else { first.min(spec.largest()) };

    match find(&spec.domain, &spec.name) {
        Some(known) if known.spec == spec => known,
        Some(_) => refuse(format!(
            "two declarations of the map {} in {} disagree: make them equal, or rename one, and rebuild every file",
            spec.name, spec.domain
        )),
        None => declare(Map::without_cells(spec, custom_reducer)),
    }
}

/// Adds a new map. One with integer keys gets cells of its own, which are loaded as a unit.
fn declare(mut map: Map) -> &'static Map {
    if let Some(reduce) = map.custom_reducer {
        reducer_check::check(&map.spec, reduce);
    }
    let Some(keys) = map.spec.keys else { return MAPS.push(map) };
    let layout = map.allocate_cells(keys as usize);
    let map = MAPS.push(map);
    let no_sites = postcard::to_allocvec(&SiteTable::default()).unwrap_or_default();
    // SAFETY: `allocate_cells` mapped whole pages of the layout's size for the cells alone.
    unsafe { units::load(layout, map.cells, map.flags.cast(), &no_sites) };
    map
}

impl Map {
    pub fn without_cells(spec: MapSpec, custom_reducer: Option<CustomReducer>) -> Map {
        Map { spec, custom_reducer, cells: &[], flags: &[], keys: 0, group_shift: 0 }
    }

    /// Gives the map cells and flags for its integer keys, and returns their layout.
    fn allocate_cells(&mut self, keys: usize) -> Layout {
        let stride = self.spec.stride();
        let bytes = keys * stride;
        let group_bytes = bytes.div_ceil(MAX_GROUPS).next_power_of_two().max(MIN_GROUP_BYTES);
        let groups = bytes.div_ceil(group_bytes);
        let starts = (0..=groups).map(|group| (group * group_bytes / stride).min(keys) as u32).collect();
        let size = bytes.next_multiple_of(PAGE);
        self.cells = zeroed_pages(size, libc::MAP_PRIVATE);
        self.flags = zeroed_pages(groups.next_multiple_of(BLOCK), libc::MAP_PRIVATE);
        self.keys = keys as u64;
        self.group_shift = group_bytes.ilog2();
        let role = Role::Cells { domain: self.spec.domain.clone(), map: self.spec.name.clone() };
        Layout {
            id: xxhash_rust::xxh3::xxh3_64(&postcard::to_allocvec(&self.spec).unwrap_or_default()),
            size: size as u32,
            groups: groups as u32,
            arrays: vec![Array { role, offset: 0, sites: None, starts }],
        }
    }

    /// Returns the value in one of this map's cells, if the run has written one.
    #[inline(always)]
    pub fn read_cell(&self, cell: &[Shared<u8>]) -> Option<u64> {
        match self.spec.width {
            1 => read::<u8>(cell.cast()),
            2 => read::<u16>(cell.cast()),
            4 => read::<u32>(cell.cast()),
            _ => read::<u64>(cell.cast()),
        }
    }

    /// Wraps a key round to the map's size.
    #[inline(always)]
    fn wrap(&self, key: u64) -> usize {
        // The first two cases only save a division.
        let wrapped = if key < self.keys {
            key
        } else if self.keys.is_power_of_two() {
            key & (self.keys - 1)
        } else {
            key % self.keys
        };
        wrapped as usize
    }

    /// Writes `value` at an integer key, or `combine(old, value)` if the run has already written there.
    #[inline(always)]
    fn write(&self, key: u64, value: u64, combine: impl Fn(u64, u64) -> u64) {
        match self.spec.width {
            1 => self.write_as::<u8>(key, value, combine),
            2 => self.write_as::<u16>(key, value, combine),
            4 => self.write_as::<u32>(key, value, combine),
            _ => self.write_as::<u64>(key, value, combine),
        }
    }

    #[inline(always)]
    fn write_as<W: Word>(&self, key: u64, value: u64, combine: impl Fn(u64, u64) -> u64) {
        let words = self.cells.cast::<W>();
        let value = W::saturating_from(value).into();
        let update = |cell: &[Shared<W>]| {
            cell[0].set(W::saturating_from(read(cell).map_or(value, |old| combine(old, value))));
        };
        let mut index = self.wrap(key);
        if self.spec.reducer.marks_writes() {
            index *= 2;
            update(&words[index..index + 2]);
            words[index + 1].set(W::saturating_from(1));
        } else {
            update(core::slice::from_ref(&words[index]));
        }
        self.flags[(index * size_of::<W>()) >> self.group_shift].set(1);
    }
}

/// An integer type that a map's values can have.
trait Word: Plain + Into<u64> {
    fn saturating_from(value: u64) -> Self;
}

macro_rules! words {
    ($($integer:ty),*) => {$(
        impl Word for $integer {
            #[inline(always)]
            fn saturating_from(value: u64) -> Self {
                value.try_into().unwrap_or(Self::MAX)
            }
        }
    )*};
}
words!(u8, u16, u32, u64);

/// Reads a cell: a value, and for some reducers a mark that tells a written zero from no write.
#[inline(always)]
fn read<W: Word>(cell: &[Shared<W>]) -> Option<u64> {
    let value = cell[0].get().into();
    let is_marked = cell.get(1).is_some_and(|mark| mark.get().into() != 0);
    if value != 0 || is_marked { Some(value) } else { None }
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
    let stride = map.spec.stride();
    map.read_cell(&map.cells[map.wrap(key) * stride..][..stride]).unwrap_or(0)
}

/// Clears all that this run has written to a map.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_map_discard(map: &Map) {
    if map.cells.is_empty() {
        units::clear_cells(map);
    } else {
        map.cells[..map.keys as usize * map.spec.stride()].set_all(0);
    }
}
