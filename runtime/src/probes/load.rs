//! Reads the engine's plan as the program starts, and registers a unit for each module.

use super::code::Code;
use super::heap_sites;
use super::module::{MODULES, Module};
use crate::link::{self, refuse};
use crate::shared::{Bytes, Shared};
use crate::support::{map_file, zeroed_pages};
use crate::sync::{AtomicRef, leak};
use crate::units::{self, Unit};
use crate::{map_abi, map_rules, stack};
use alloc::{ffi::CString, format, string::String, vec::Vec};
use core::ffi::{CStr, c_char};
use wayfuzz_protocol::built_in::*;
use wayfuzz_protocol::kernel::BLOCK;
use wayfuzz_protocol::message::{BINARY_LIBRARY_FD, PLAN_FD};
use wayfuzz_protocol::probes::{ModulePlan, Plan};
use wayfuzz_protocol::unit::PAGE;

/// The program that each run executes, if it cannot be probed.
static BLIND_PROGRAM: AtomicRef<CString> = AtomicRef::empty();

/// Whether runs execute a program that does not have the runtime.
pub fn is_blind() -> bool {
    BLIND_PROGRAM.get().is_some()
}

/// libc's `dlopen`. binary.c passes it, since the linker warns of a static program that so much as names it.
type OpenLibrary = unsafe extern "C" fn(*const c_char, core::ffi::c_int) -> *mut core::ffi::c_void;

/// Follows the plan. binary.c calls it once the loader has finished.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_load_probes(open: OpenLibrary) {
    if link::get().is_none() {
        return;
    }
    let plan = read_plan();
    stack::mark_frames_as_binary();
    for map in
        [EDGES, INTEGER_BITS, STRING_BITS, UNCOUNTED_TIME, WHOLE_COST, LARGEST_REQUEST, TOTAL_REQUESTED]
    {
        declare(&map, &plan.domains);
    }
    if let Some(peak) = declare(&PEAK_LIVE, &plan.domains) {
        heap_sites::start_counting(peak);
    }
    plan.modules.into_iter().for_each(|module| load_module(module, open));
    plan.blind_program.into_iter().for_each(|path| BLIND_PROGRAM.set(leak(c_string(path))));
}

/// Replaces a forked run with the program that cannot be probed. In any other run it returns.
///
/// # Safety
/// `arguments` must be those of `main`.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_execute_if_blind(arguments: *const *const c_char) {
    let Some(program) = BLIND_PROGRAM.get() else { return };
    // SAFETY: the path is a C string, and the caller vouches for the arguments.
    unsafe { libc::execv(program.as_ptr(), arguments) };
    refuse(format!(
        "{program:?} cannot be executed: give a script a line with `#!`, and put an emulator such as qemu-user before another processor's program"
    ));
}

fn c_string(text: String) -> CString {
    CString::new(text).unwrap_or_default()
}

fn read_plan() -> Plan {
    // SAFETY: `lseek` takes only integers.
    let length = unsafe { libc::lseek(PLAN_FD, 0, libc::SEEK_END) };
    let bytes = map_file(PLAN_FD, length as usize, libc::PROT_READ);
    for fd in [PLAN_FD, BINARY_LIBRARY_FD] {
        // SAFETY: both files are mapped by now, and nothing else uses the descriptors.
        unsafe { libc::syscall(libc::SYS_close, fd) };
    }
    // SAFETY: the engine writes the plan only before it starts the program.
    let bytes = unsafe { core::slice::from_raw_parts(bytes.start(), bytes.len()) };
    postcard::from_bytes(bytes)
        .unwrap_or_else(|_| refuse("its plan of probes is damaged: start again".into()))
}

fn declare(map: &MapDeclaration, domains: &[String]) -> Option<&'static crate::maps::Map> {
    if !map.is_among(domains) {
        return None;
    }
    let (domain, name, bits) = (map.domain.as_ptr(), map.name.as_ptr(), 8 * map.bytes as i32);
    // SAFETY: all three names are C strings.
    unsafe {
        let declared =
            map_abi::wayfuzz_domain_map_new(domain, name, map.keys, map.reducer as i32, 0, bits, None);
        if !map.cost.is_empty() {
            map_rules::wayfuzz_domain_map_cost(declared, map.cost.as_ptr(), map.has_edge_hook());
        }
        Some(declared)
    }
}

/// What the loader has added to the addresses of the program, or of a library. One that the program would open later
/// is opened now, so that the fork server has it.
fn bias_of(library: Option<String>, open: OpenLibrary) -> u64 {
    let path = library.map(c_string);
    let mut link_map: *const u64 = core::ptr::null();
    // SAFETY: the path is a C string or null, and a `link_map` starts with the bias.
    unsafe {
        let handle = open(path.as_deref().map_or(core::ptr::null(), CStr::as_ptr), libc::RTLD_LAZY);
        if handle.is_null() || libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast()) != 0 {
            let reason = CStr::from_ptr(libc::dlerror()).to_string_lossy();
            refuse(format!("a library of --module does not load ({reason}): name one that the program uses"));
        }
        *link_map
    }
}

fn load_module(plan: ModulePlan, open: OpenLibrary) {
    let name = plan.library.clone().unwrap_or("the program".into());
    let bias = bias_of(plan.library, open);
    // SAFETY: the engine has read the segment's place from the module's file, which is never unloaded.
    let code = unsafe { Code::new((bias + plan.code_start) as usize, plan.code_bytes as usize) };
    if xxhash_rust::xxh3::xxh3_64(&code.bytes().read()) != plan.code_hash {
        refuse(format!(
            "the code of {name} is not that of its file: if the file has just changed, start again"
        ));
    }
    let cells = zeroed_pages(PAGE.max(plan.layout.size as usize), libc::MAP_PRIVATE);
    let flags = zeroed_pages((plan.layout.groups as usize + 1).next_multiple_of(BLOCK), libc::MAP_PRIVATE);
    let cells = &cells[..plan.layout.size as usize];
    // SAFETY: the cells are whole pages of the layout's size.
    unsafe { units::load(plan.layout, cells, flags.cast(), &plan.site_table) };
    let (Some(unit), Some(link)) = (units::all().last(), link::get()) else { return };

    let array_of = |map: &MapDeclaration| {
        let is_it = |spec: &wayfuzz_protocol::reducer::MapSpec| spec.name.as_bytes() == map.name.to_bytes();
        unit.cell_arrays.iter().find(|array| is_it(&array.map.spec))
    };
    let cells_of = |map| array_of(map).map_or(&link.aggregates[..0], |array| array.cells);
    let edge_aggregates = array_of(&EDGES).map_or(&link.aggregates[..0], |array| array.aggregates);
    let edges = if edge_aggregates.is_empty() { Vec::new() } else { plan.edges };
    let mut edges_by_trap = Vec::from_iter(0..edges.len() as u32);
    edges_by_trap.sort_unstable_by_key(|&edge| edges[edge as usize].trap);
    let (gates, first_gate_key) = gates_of(unit);
    MODULES.push(Module {
        code,
        bias,
        edges,
        edges_by_trap,
        edge_cells: cells_of(&EDGES),
        edge_aggregates,
        first_edge_key: (edge_aggregates.start().addr() - link.aggregates.start().addr()) as u32,
        comparisons: if gates.is_empty() { Vec::new() } else { plan.comparisons },
        gates,
        first_gate_key,
        integer_bits: cells_of(&INTEGER_BITS),
        string_bits: cells_of(&STRING_BITS).cast(),
        comparison_hits: zeroed_pages(gates.len() + 1, libc::MAP_PRIVATE),
        calls: plan.calls,
        largest_request: cells_of(&LARGEST_REQUEST).cast(),
        total_requested: cells_of(&TOTAL_REQUESTED).cast(),
    });
}

fn gates_of(unit: &Unit) -> (&'static [Shared<u8>], u32) {
    unit.gate_arrays.first().map_or((&[], 0), |array| (array.gates, array.first_key))
}
