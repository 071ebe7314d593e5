//! Tells the engine which maps count a cost, and which have a limit. This is the C ABI of `DSF_COST` and `DSF_LIMIT`.

use crate::link::refuse;
use crate::maps::Map;
use crate::units;
use alloc::format;
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wayfuzz_protocol::map_rule::{DeclaredCost, MapRule, Rule};

static HAS_LIMITS: AtomicBool = AtomicBool::new(false);

/// Whether the target has declared a limit.
pub fn has_limits() -> bool {
    HAS_LIMITS.load(Relaxed)
}

/// Declares that one of a target's own maps counts a cost.
///
/// # Safety
/// `resource` must be null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_map_cost(map: &Map, resource: *const c_char) {
    // SAFETY: the caller vouches for the name.
    unsafe { wayfuzz_domain_map_cost(map, resource, false) }
}

/// Declares that a domain's map counts a cost. If `resource` is null or empty, the cost has the map's full name.
///
/// # Safety
/// `resource` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wayfuzz_domain_map_cost(map: &Map, resource: *const c_char, has_edge_hook: bool) {
    if map.spec.reducer.seeks_less() {
        refuse(format!(
            "the map {} is a cost, but its reducer seeks small values: give it DSF_REDUCE_MAX",
            map.spec.full_name()
        ));
    }
    // SAFETY: the caller vouches that a name which is not null is a C string.
    let given = if resource.is_null() { c"" } else { unsafe { CStr::from_ptr(resource) } };
    let resource = if given.is_empty() { map.spec.full_name() } else { given.to_string_lossy().into() };
    declare(map, Rule::Cost(DeclaredCost { resource, has_edge_hook }));
}

/// Declares that a run which takes one of the map's keys past a value fails.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_map_limit(map: &Map, limit: u64) {
    if let Err(reason) = map.spec.check_limit(limit) {
        refuse(reason);
    }
    HAS_LIMITS.store(true, Relaxed);
    declare(map, Rule::Limit(limit));
}

fn declare(map: &Map, rule: Rule) {
    let (unit, site_table) = MapRule { map: map.spec.full_name(), rule }.to_unit();
    units::announce(&unit, &site_table);
}
