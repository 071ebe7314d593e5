//! The runtime's C ABI, as far as the module uses it. The runtime is linked into the same file.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint};
use wayfuzz_protocol::interpreter::Interpreter;

/// A map that the runtime has declared.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Map(&'static u8);

pub type Reduce = extern "C" fn(aggregate: u64, value: u64) -> u64;
pub type Mutate = unsafe extern "C" fn(*mut u8, usize, usize, c_uint) -> usize;
pub type CrossOver =
    unsafe extern "C" fn(*const u8, usize, *const u8, usize, *mut u8, usize, c_uint) -> usize;

/// The same layout as `Harness` in the runtime's harness.rs.
#[repr(C)]
pub struct Harness {
    pub test: unsafe extern "C" fn(*const u8, usize) -> c_int,
    pub initialize: extern "C" fn(*mut c_int, *mut *mut *const c_char),
    pub mutate: Option<Mutate>,
    pub cross_over: Option<CrossOver>,
    pub extra_counters: [usize; 2],
    pub first_directory: *const c_char,
    pub engine: [*const u8; 2],
}

unsafe extern "C" {
    #[link_name = "_ZN6fuzzer6driverE"]
    pub fn harness_main(argc: *mut c_int, argv: *mut *mut *const c_char, harness: &'static Harness) -> c_int;
    pub safe fn wayfuzz_set_interpreter(interpreter: &'static Interpreter);
    pub safe fn wayfuzz_end_by_exception(is_stack_overflow: bool);
    pub fn wayfuzz_describe_exception(text: *const u8, length: usize);
    pub fn wayfuzz_mutate(data: *mut u8, size: usize, max_size: usize) -> usize;

    pub fn wayfuzz_register_unit(
        cells: *const Cell<u8>,
        flags: *const Cell<u8>,
        layout: *const u8,
        layout_size: usize,
        site_table: *const u8,
        site_table_size: usize,
    );
    pub fn wayfuzz_domain_map_new(
        domain: *const c_char,
        name: *const c_char,
        keys: u64,
        reducer: c_int,
        first: u64,
        bits: c_int,
        custom_reducer: Option<Reduce>,
    ) -> Map;
    pub fn wayfuzz_domain_map_cost(map: Map, resource: *const c_char, has_edge_hook: bool);
    pub safe fn wayfuzz_map_limit(map: Map, limit: u64);
    pub safe fn wayfuzz_map_max(map: Map, key: u64, value: u64);
    pub safe fn wayfuzz_map_min(map: Map, key: u64, value: u64);
    pub safe fn wayfuzz_map_bit(map: Map, key: u64, value: u64);
    pub safe fn wayfuzz_map_set(map: Map, key: u64, value: u64);
    pub safe fn wayfuzz_map_inc(map: Map, key: u64, value: u64);
    pub safe fn wayfuzz_map_get(map: Map, key: u64) -> u64;
    pub safe fn wayfuzz_map_discard(map: Map);

    pub safe fn wayfuzz_on_run_end(hook: extern "C" fn());
    pub safe fn wayfuzz_assume(holds: c_int) -> c_int;
    pub safe fn wayfuzz_run_valid() -> c_int;

    pub safe fn wayfuzz_offer_integers(gate: &'static Cell<u8>, a: u64, b: u64, length: usize, traits: u32);
    pub fn wayfuzz_offer_bytes(gate: &'static Cell<u8>, a: *const u8, b: *const u8, length: usize);

    pub safe fn wayfuzz_heap_is_watched() -> bool;
    pub safe fn wayfuzz_heap_request(bytes: u64) -> bool;
    pub safe fn wayfuzz_heap_grant(address: usize, bytes: u64, usable: u64);
    pub safe fn wayfuzz_heap_release(address: usize, usable: u64);
}

/// Tells the runtime's start.c to start no fork server.
#[unsafe(export_name = "wayfuzz_is_harness")]
static IS_HARNESS: u8 = 1;
