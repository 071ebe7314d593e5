//! What a traced copy calls for its own instructions. All parameters are 64-bit words, as labels.cpp passes them.

use super::nodes::{Label, Nodes, mask};
use super::trace;
use crate::units;
use alloc::{vec, vec::Vec};
use wayfuzz_protocol::data_flow::Operation::{self, *};

/// A look-up covers the aligned part of a table, with this many entries, that has the entry which the run read.
const TABLE_ENTRIES: u64 = 256;
const LONGEST_STRIDE: u64 = 64;

/// A value of a `switch`, and the coverage cell of the block that it leads to.
#[repr(C)]
struct Case {
    value: u64,
    cell: usize,
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_operation(kind: u64, bits: u64, a: u64, x: u64, b: u64, y: u64) -> u64 {
    let Some(operation) = Operation::numbered(kind as u16).filter(|_| a | b != 0) else { return 0 };
    trace(|tracer| {
        let a = tracer.nodes.or_constant(a as Label, bits as u32, x);
        if b == 0 {
            tracer.nodes.with_constant(operation, a, y)
        } else {
            tracer.nodes.binary(operation, a, b as Label)
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_not(label: u64) -> u64 {
    if label == 0 { 0 } else { trace(|tracer| tracer.nodes.not(label as Label)) }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_resize(label: u64, bits: u64, is_signed: u64) -> u64 {
    if label == 0 {
        0
    } else {
        trace(|tracer| tracer.nodes.resize(label as Label, bits as u32, is_signed != 0))
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_select(
    bits: u64,
    condition: u64,
    holds: u64,
    a: u64,
    x: u64,
    b: u64,
    y: u64,
) -> u64 {
    if condition == 0 {
        return if holds != 0 { a } else { b };
    }
    trace(|tracer| {
        let [a, b] = [(a, x), (b, y)]
            .map(|(label, value)| tracer.nodes.or_constant(label as Label, bits as u32, value));
        tracer.nodes.select(condition as Label, a, b)
    })
}

/// Labels an address that is a base, plus an index times a stride, plus a constant.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_address(base: u64, index: u64, stride: u64, address: u64) -> u64 {
    if base | index == 0 {
        return 0;
    }
    trace(|tracer| {
        let nodes = &mut tracer.nodes;
        let index = nodes.resize(index as Label, u64::BITS, true);
        let offset = if stride == 1 { index } else { nodes.with_constant(Multiply, index, stride) };
        let sum = if base != 0 && offset != 0 {
            nodes.binary(Add, base as Label, offset)
        } else {
            base as Label | offset
        };
        nodes.with_constant(Add, sum, address.wrapping_sub(nodes.get(sum).value))
    })
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_load(address: u64, bits: u64, value: u64) -> u64 {
    trace(|tracer| tracer.memory.load(address, bits as u32, value, &mut tracer.nodes))
}

/// Labels a load whose address has an index. An entry that derives from the input itself keeps its own label.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_look_up(address: u64, bits: u64, value: u64, index: u64, stride: u64) -> u64 {
    let own = wayfuzz_flow_load(address, bits, value);
    // A table of addresses is of no use, since what they point to would not change with them.
    if own != 0
        || index == 0
        || !(bits / 8..=LONGEST_STRIDE).contains(&stride)
        || (bits == 64 && value >> 40 != 0 && value >> 47 == 0)
    {
        return own;
    }
    trace(|tracer| {
        let nodes = &mut tracer.nodes;
        let at = nodes.get(index as Label).value;
        let low = nodes.extract(index as Label, 0, TABLE_ENTRIES.ilog2());
        let first = address.wrapping_sub(at % TABLE_ENTRIES * stride);
        let part = nodes.with_constant(ShiftRight, index as Label, TABLE_ENTRIES.ilog2().into());
        let stays_in_part = nodes.with_constant(Equal, part, at / TABLE_ENTRIES);
        nodes.add_fact(stays_in_part);
        nodes.look_up([first, stride, bits], low, bits as u32, value, || {
            read_table(first, stride as usize, bits as u32)
        })
    })
}

/// The kernel does the reading, since a table may be shorter than we take it to be, and end where its memory does.
fn read_table(first: u64, stride: usize, bits: u32) -> Vec<u64> {
    let mut bytes = vec![0u8; TABLE_ENTRIES as usize * stride];
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: first as *mut _, ..ours };
    // SAFETY: the call writes only to `bytes`.
    let length = unsafe {
        libc::syscall(libc::SYS_process_vm_readv, libc::getpid(), &ours, 1usize, &theirs, 1usize, 0usize)
    };
    let entry = |entry: &[u8]| {
        entry.iter().take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte)) & mask(bits)
    };
    bytes[..length.max(0) as usize].chunks(stride).map(entry).collect()
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn wayfuzz_flow_store(address: u64, bytes: u64, label: u64) -> u64 {
    trace(|tracer| {
        tracer.memory.store(address, bytes, label as Label, &tracer.nodes);
        0
    })
}

/// Leaves the label of an argument or a result for `wayfuzz_flow_take`.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_give(slot: u64, label: u64) -> u64 {
    trace(|tracer| core::mem::replace(&mut tracer.slots[slot as usize], label as Label))
}

/// Code that is not traced may have come between, so the label counts only if it has this value.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_take(slot: u64, bits: u64, value: u64) -> u64 {
    trace(|tracer| {
        let label = core::mem::take(&mut tracer.slots[slot as usize]);
        let node = tracer.nodes.get(label);
        if (node.bits.into(), node.value) == (bits, value) { label } else { 0 }
    })
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_fact(condition: u64) -> u64 {
    wayfuzz_flow_branch(condition, 0, 0, 0)
}

/// The cells are those of the two blocks that it leads to. A merged branch is no fact of the path.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_flow_branch(
    condition: u64,
    true_cell: usize,
    false_cell: usize,
    is_merged: u64,
) -> u64 {
    if condition == 0 {
        return 0;
    }
    trace(|tracer| {
        let (nodes, condition) = (&mut tracer.nodes, condition as Label);
        if nodes.get(condition).value == 0 {
            add_untaken(nodes, true_cell, |_| condition);
        } else {
            add_untaken(nodes, false_cell, |nodes| nodes.not(condition));
        }
        if is_merged == 0 {
            nodes.add_fact(condition);
        }
        0
    })
}

/// # Safety
/// `cases` must be a constant with `count` elements.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_flow_switch(
    label: u64,
    cases: *const Case,
    count: usize,
    default_cell: usize,
    is_merged: u64,
) -> u64 {
    if label == 0 {
        return 0;
    }
    // SAFETY: the caller vouches for the array.
    let cases = unsafe { core::slice::from_raw_parts(cases, count) };
    trace(|tracer| {
        let (nodes, label) = (&mut tracer.nodes, label as Label);
        let leads_to = |nodes: &mut Nodes, cell: usize| {
            let is_default = cell == default_cell;
            let mut any = 0;
            for case in cases.iter().filter(|case| (case.cell == cell) != is_default) {
                let is_this = nodes.with_constant(Equal, label, case.value);
                any = if any == 0 { is_this } else { nodes.binary(Or, any, is_this) };
            }
            if is_default { nodes.not(any) } else { any }
        };
        let value = nodes.get(label).value;
        let taken = cases.iter().find(|case| case.value == value).map_or(default_cell, |case| case.cell);
        for cell in cases.iter().map(|case| case.cell).chain([default_cell]).filter(|&cell| cell != taken) {
            add_untaken(nodes, cell, |nodes| leads_to(nodes, cell));
        }
        if is_merged == 0 {
            let fact = leads_to(nodes, taken);
            nodes.add_fact(fact);
        }
        0
    })
}

/// Adds the condition for an edge, if no kept input takes that. A loop adds it at its passes 1, 2, 4 and so on.
fn add_untaken(nodes: &mut Nodes, cell: usize, condition: impl FnOnce(&mut Nodes) -> Label) {
    let Some(key) = units::key_if_unreached(cell) else { return };
    let passes = nodes.passes.entry(key).or_default();
    *passes += 1;
    if passes.is_power_of_two() {
        let condition = condition(nodes);
        nodes.add(Untaken, 1, [condition, key, 0], 0);
    }
}
