//! Reads the operands at a comparison's breakpoint, and offers them as the domain `cmp` would.
//!
//! To see a comparison again, the program makes a single step over it, after which the breakpoint is put back.

use super::module::Module;
use crate::operands::{wayfuzz_offer_bytes, wayfuzz_offer_integers};
use crate::stack::Interrupted;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::Relaxed};
use libc::{REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
use libc::{REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
use wayfuzz_protocol::channel::MAX_OPERAND_BYTES;
use wayfuzz_protocol::probes::{BREAKPOINT, Compared, Operand};
use wayfuzz_protocol::unit::gate::LOGGING;

/// How often a run looks at one comparison of integers, and at one call. A loop over keywords makes many calls.
const MOST_INTEGER_HITS: u8 = 4;
const MOST_CALL_HITS: u8 = 31;
/// How many single steps a run makes in all, which keeps it well within its timeout.
const MOST_STEPS: i32 = 4096;
/// The registers of a signal's context, in the order of their encoding.
const REGISTERS: [i32; 16] = [
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11,
    REG_R12, REG_R13, REG_R14, REG_R15,
];
/// The length of the first instruction of `read_or_fail`.
const READ_INSTRUCTION_BYTES: usize = 3;

static STEPS_LEFT: AtomicI32 = AtomicI32::new(0);
/// Whether this run has made any step, so that a trap after one is ours.
static HAS_STEPPED: AtomicBool = AtomicBool::new(false);
/// The address of the comparison that is being stepped over, or zero.
static STEPPED_OVER: AtomicUsize = AtomicUsize::new(0);
/// Whether the cells are written. No other run writes them, so they would seem to move in each that does.
static WRITES_CELLS: AtomicBool = AtomicBool::new(false);

pub fn start_run(writes_cells: bool) {
    STEPS_LEFT.store(MOST_STEPS, Relaxed);
    WRITES_CELLS.store(writes_cells, Relaxed);
}

/// Puts no breakpoint back from now on.
pub fn stop() {
    STEPS_LEFT.store(0, Relaxed);
    STEPPED_OVER.store(0, Relaxed);
}

/// Offers a comparison's operands. Returns whether the program is to step over it.
pub fn observe(module: &Module, site: usize, interrupted: Interrupted) -> bool {
    if module.gates[site].get() & LOGGING == 0 {
        return false;
    }
    let probe = module.comparisons[site];
    let most_hits = match probe.compared {
        Compared::Integers { a, b, bytes, traits } => {
            let value = |operand| value_of(operand, bytes, module, interrupted);
            let (Some(a), Some(b)) = (value(a), value(b)) else { return false };
            wayfuzz_offer_integers(&module.gates[site], a, b, bytes.into(), traits.into());
            if WRITES_CELLS.load(Relaxed) {
                let cell = &module.integer_bits[site];
                cell.set(cell.get().max(8 * bytes - (a ^ b).count_ones() as u8));
            }
            MOST_INTEGER_HITS
        }
        call => {
            observe_call(module, site, call, interrupted);
            MOST_CALL_HITS
        }
    };
    let hits = &module.comparison_hits[site];
    hits.set(hits.get().saturating_add(1));
    let steps = hits.get() < most_hits && STEPS_LEFT.fetch_sub(1, Relaxed) > 0;
    if steps {
        HAS_STEPPED.store(true, Relaxed);
        STEPPED_OVER.store(module.code.address_of(probe.at), Relaxed);
    }
    steps
}

/// Puts the breakpoint back after a single step. Returns false if the step was not ours.
pub fn finish_step() -> bool {
    // Another thread may have taken its place, which only loses the later operands of one site.
    let address = STEPPED_OVER.swap(0, Relaxed);
    if let Some((module, offset)) = Module::at(address) {
        module.code.write([(offset, BREAKPOINT)].into_iter());
    }
    HAS_STEPPED.load(Relaxed)
}

fn value_of(operand: Operand, bytes: u8, module: &Module, interrupted: Interrupted) -> Option<u64> {
    let register = |number: u8| interrupted.register(REGISTERS[usize::from(number) % REGISTERS.len()]) as u64;
    let load = |address: u64| {
        let byte = |index| read_byte(address.wrapping_add(index) as usize);
        (0..bytes.into()).rev().try_fold(0, |value, index| Some(value << 8 | u64::from(byte(index)?)))
    };
    let value = match operand {
        Operand::Constant(value) => value,
        Operand::Register(number) => register(number),
        Operand::HighByte(number) => register(number) >> 8,
        Operand::Global(address) => load(module.bias.wrapping_add(address))?,
        Operand::Memory { base, index, scale, displacement } => {
            let scaled = index.map_or(0, register).wrapping_mul(scale.into());
            load(base.map_or(0, register).wrapping_add(scaled).wrapping_add(displacement))?
        }
    };
    Some(value & (u64::MAX >> (u64::BITS - 8 * u32::from(bytes))))
}

fn observe_call(module: &Module, site: usize, call: Compared, interrupted: Interrupted) {
    let [first, second, third, fourth] =
        [REG_RDI, REG_RSI, REG_RDX, REG_RCX].map(|it| interrupted.register(it));
    let ((a, a_length), (b, b_length)) = match call {
        Compared::Memory => (copy(first, third, false), copy(second, third, false)),
        Compared::Prefixes => (copy(first, third, true), copy(second, third, true)),
        Compared::MemorySearch => (copy(first, second, false), copy(third, fourth, false)),
        _ => (copy(first, usize::MAX, true), copy(second, usize::MAX, true)),
    };
    let length = match call {
        Compared::Strings => (a_length.max(b_length) + 1).min(MAX_OPERAND_BYTES),
        Compared::StringSearch | Compared::MemorySearch => b_length,
        _ => a_length.max(b_length),
    };
    // SAFETY: both copies have `MAX_OPERAND_BYTES`.
    unsafe { wayfuzz_offer_bytes(&module.gates[site], a.as_ptr(), b.as_ptr(), length) };
    if WRITES_CELLS.load(Relaxed) {
        let equal_bits: u32 = a.iter().zip(&b).take(length).map(|(a, b)| (a ^ b).count_zeros()).sum();
        module.string_bits[site].set(module.string_bits[site].get().max(equal_bits as u16));
    }
}

/// The start of an argument, padded with zeros, and the length of that start.
fn copy(address: usize, most: usize, is_string: bool) -> ([u8; MAX_OPERAND_BYTES], usize) {
    let mut bytes = [0; MAX_OPERAND_BYTES];
    let mut length = 0;
    while length < most.min(bytes.len())
        && let Some(byte) = read_byte(address.wrapping_add(length)).filter(|&byte| byte != 0 || !is_string)
    {
        bytes[length] = byte;
        length += 1;
    }
    (bytes, length)
}

/// Reads a byte, unless the address is bad. The program's own instruction is then left to fault.
fn read_byte(address: usize) -> Option<u8> {
    read_or_fail(address).try_into().ok()
}

/// Returns the byte at an address, or -1 with the help of `skip_bad_read`.
#[unsafe(naked)]
extern "C" fn read_or_fail(address: usize) -> i32 {
    core::arch::naked_asm!("movzx eax, byte ptr [rdi]", "ret")
}

/// If a fault is that of `read_or_fail`, makes that return -1. Returns whether it is.
pub fn skip_bad_read(interrupted: Interrupted) -> bool {
    let start = (read_or_fail as *const ()).addr();
    let is_ours = interrupted.register(REG_RIP) == start;
    if is_ours {
        interrupted.set_register(REG_RAX, usize::MAX);
        interrupted.set_register(REG_RIP, start + READ_INSTRUCTION_BYTES);
    }
    is_ours
}
