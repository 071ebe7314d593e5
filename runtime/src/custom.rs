//! A harness's own mutator and crossover, and the `LLVMFuzzerMutate` by which they call the engine's.

use crate::link::{self, Link};
use crate::operands::{self, Wanted};
use crate::support::{Global, exit};
use crate::sweep::{self, Reporting, Sweep};
use alloc::vec::Vec;
use core::ffi::c_uint;
use wayfuzz_protocol::message::{MutateRequest, ToEngine, ToRunner};

const ENOUGH_BYTES: usize = 256 << 10;

/// Filled in by driver.c.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Mutators {
    pub mutate: Option<extern "C" fn(data: *mut u8, size: usize, room: usize, seed: c_uint) -> usize>,
    pub cross: Option<extern "C" fn(*const u8, usize, *const u8, usize, *mut u8, usize, c_uint) -> usize>,
}

pub static MUTATORS: Global<Mutators> = Global::new(Mutators { mutate: None, cross: None });
static IS_FILLING: Global<bool> = Global::new(false);

pub fn fill(link: &mut Link, order: &MutateRequest) {
    let MutateRequest { parent, donor, .. } = order;
    let (room, mut mutants, mut bytes) = (order.room as usize, Vec::new(), 0);
    operands::want(Wanted::Nothing);
    *IS_FILLING.get() = true;
    // SAFETY: the block has `room` bytes. It is the target's, so that a sanitizer guards it.
    unsafe {
        let block = libc::malloc(room).cast::<u8>();
        for number in 0..order.crossovers + order.mutations {
            let seed = order.seed.wrapping_add(number).wrapping_mul(0x9e37_79b9);
            let length = match *MUTATORS.get() {
                Mutators { cross: Some(cross), .. } if number < order.crossovers => {
                    cross(parent.as_ptr(), parent.len(), donor.as_ptr(), donor.len(), block, room, seed)
                }
                Mutators { mutate: Some(mutate), .. } => {
                    block.copy_from_nonoverlapping(parent.as_ptr(), parent.len().min(room));
                    mutate(block, parent.len().min(room), room, seed)
                }
                _ => 0,
            };
            // To libFuzzer, either is a mutator's way of declining.
            if (1..=room).contains(&length) {
                mutants.push(core::slice::from_raw_parts(block, length).to_vec());
                bytes += length;
            }
            if bytes >= ENOUGH_BYTES {
                break;
            }
        }
        libc::free(block.cast());
    }
    *IS_FILLING.get() = false;
    // The mutator is instrumented too, and its writes are no part of the next run.
    let aggregates = link.aggregates;
    sweep::fastest()(&Sweep { input: 0, reporting: Reporting::Nothing, ignores_flags: false, aggregates });
    link.send(&ToEngine::Mutants(mutants));
}

/// Outside a custom mutator it changes nothing, so that a run depends on its input alone.
#[unsafe(no_mangle)]
extern "C" fn LLVMFuzzerMutate(data: *mut u8, size: usize, room: usize) -> usize {
    let Some(link) = link::get().filter(|_| *IS_FILLING.get() && room > 0) else { return size };
    // SAFETY: the caller has `room` bytes there.
    let data = unsafe { core::slice::from_raw_parts_mut(data, room) };
    link.send(&ToEngine::Mutate {
        bytes: &data[..size.min(room)],
        room: room.try_into().unwrap_or(u32::MAX),
    });
    let ToRunner::Mutated(mutant) = link.receive() else { exit(2) };
    data[..mutant.len()].copy_from_slice(&mutant);
    mutant.len()
}
