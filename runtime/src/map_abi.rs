//! Declares maps, and writes to those with integer keys. This is the C ABI of `<wayfuzz.h>`.

use crate::link::refuse;
use crate::maps::{self, CustomReducer, Map};
use crate::shared::Bytes;
use crate::{reducer_check, units};
use alloc::{format, string::String};
use core::ffi::{CStr, c_char, c_int};
use wayfuzz_protocol::built_in::PER_SITE;
use wayfuzz_protocol::reducer::{MapSpec, Reducer};
use wayfuzz_protocol::unit::{MAX_KEYS, SiteTable};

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
pub unsafe extern "C" fn wayfuzz_domain_map_new(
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
    spec.first = if reducer.seeks_less() && first == 0 { spec.largest() } else { first.min(spec.largest()) };

    match maps::find(&spec.domain, &spec.name) {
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
    let Some(keys) = map.spec.keys else { return maps::add(map) };
    let layout = map.allocate_cells(keys as usize);
    let map = maps::add(map);
    let no_sites = postcard::to_allocvec(&SiteTable::default()).unwrap_or_default();
    // SAFETY: `allocate_cells` mapped whole pages of the layout's size for the cells alone.
    unsafe { units::load(layout, map.cells, map.flags.cast(), &no_sites) };
    map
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
    map.get(key)
}

/// Clears all that this run has written to a map.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_map_discard(map: &Map) {
    if map.cells.is_empty() {
        units::clear_cells(map);
    } else {
        map.clear();
    }
}
