//! Calls a harness's custom mutator and crossover, and gives them `LLVMFuzzerMutate`.

use crate::operands::{self, Wanted};
use crate::shared::{self, Bytes};
use crate::support::{ERROR_EXIT, exit};
use crate::target_buffer::TargetBuffer;
use crate::{link, run_state};
use alloc::vec::Vec;
use core::ffi::c_uint;
use wayfuzz_protocol::message::{MutateRequest, ToEngine, ToRunner};

/// No more mutants are made for a request once they add up to this size.
const MAX_MUTANT_BYTES: usize = 256 << 10;
/// 2^32 divided by the golden ratio. It spreads consecutive numbers over all seeds.
const SEED_MULTIPLIER: u32 = 0x9e37_79b9;

type Mutate = unsafe extern "C" fn(data: *mut u8, size: usize, max_size: usize, seed: c_uint) -> usize;
type CrossOver = unsafe extern "C" fn(
    first: *const u8,
    first_size: usize,
    second: *const u8,
    second_size: usize,
    out: *mut u8,
    max_size: usize,
    seed: c_uint,
) -> usize;

/// The harness's `LLVMFuzzerCustomMutator` and `LLVMFuzzerCustomCrossOver`. driver.c fills it in.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Mutators {
    pub mutate: Option<Mutate>,
    pub cross_over: Option<CrossOver>,
}

/// Makes the crossovers and then the mutations that the engine has asked for.
pub fn make_mutants(mutators: &Mutators, request: &MutateRequest) -> Vec<Vec<u8>> {
    let MutateRequest { parent, donor, .. } = request;
    let max_size = request.room as usize;
    let mut mutants = Vec::new();
    let mut total_bytes = 0;
    operands::want(Wanted::Nothing);
    run_state::set_mutating(true);
    let buffer = TargetBuffer::new(max_size);
    let out = buffer.bytes();
    for number in 0..request.crossovers + request.mutations {
        let seed = request.seed.wrapping_add(number).wrapping_mul(SEED_MULTIPLIER);
        let length = match *mutators {
            Mutators { cross_over: Some(cross_over), .. } if number < request.crossovers => {
                // SAFETY: each pointer is passed with the length of its own buffer.
                unsafe {
                    cross_over(
                        parent.as_ptr(),
                        parent.len(),
                        donor.as_ptr(),
                        donor.len(),
                        out.start(),
                        max_size,
                        seed,
                    )
                }
            }
            Mutators { mutate: Some(mutate), .. } => {
                let size = parent.len().min(max_size);
                out[..size].write(&parent[..size]);
                // SAFETY: `out` has `max_size` bytes, of which the first `size` were just written.
                unsafe { mutate(out.start(), size, max_size, seed) }
            }
            _ => 0,
        };
        // As in libFuzzer, a length of zero or one that is too large means that the mutator declines.
        if (1..=max_size).contains(&length) {
            mutants.push(out[..length].read());
            total_bytes += length;
        }
        if total_bytes >= MAX_MUTANT_BYTES {
            break;
        }
    }
    run_state::set_mutating(false);
    mutants
}

/// Implements `LLVMFuzzerMutate`. The engine mutates `data`, and the new size is returned. Outside a custom
/// mutator it changes nothing, so that a run depends on its input alone.
///
/// # Safety
/// `data` must have room for `max_size` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_mutate(data: *mut u8, size: usize, max_size: usize) -> usize {
    if !run_state::is_mutating() || max_size == 0 {
        return size;
    }
    let Some(mut socket) = link::get().and_then(link::Link::lock) else { return size };
    // On another thread than the mutator's, the mutants may have been sent while we waited for the socket.
    if !run_state::is_mutating() {
        return size;
    }
    // SAFETY: the caller vouches for `max_size` bytes.
    let data = unsafe { shared::slice(data, max_size) };
    let mut buffer = Vec::new();
    let message = ToEngine::Mutate {
        bytes: &data[..size.min(max_size)].read(),
        room: max_size.try_into().unwrap_or(u32::MAX),
    };
    let ToRunner::Mutated(mutant) = socket.ask(&message, &mut buffer) else { exit(ERROR_EXIT) };
    data[..mutant.len()].write(&mutant);
    mutant.len()
}
