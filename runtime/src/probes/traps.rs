//! Handles the signals that probes raise.

use super::comparisons;
use super::module::Module;
use crate::stack::Interrupted;
use core::ffi::c_int;
use libc::{REG_EFL, REG_RIP};

/// The processor's numbers for a single step, a breakpoint, an invalid instruction and a privileged one.
const SINGLE_STEP: usize = 1;
const BREAKPOINT: usize = 3;
const INVALID: usize = 6;
const PRIVILEGED: usize = 13;
/// The flag that makes it trap after the next instruction.
const TRAP_FLAG: usize = 1 << 8;

/// If a probe has raised the signal, records that, and has the program go on as if nothing had happened.
/// Returns whether it was one. `is_fault` is false for a signal that some process has sent.
pub fn handle_trap(signal: c_int, is_fault: bool, interrupted: Interrupted) -> bool {
    if !is_fault || super::module::MODULES.is_empty() {
        return false;
    }
    let next = interrupted.register(REG_RIP);
    match (signal, interrupted.register(libc::REG_TRAPNO)) {
        (libc::SIGSEGV | libc::SIGBUS, _) if comparisons::skip_bad_read(interrupted) => true,
        (libc::SIGTRAP, SINGLE_STEP) if comparisons::finish_step() => {
            interrupted.set_register(REG_EFL, interrupted.register(REG_EFL) & !TRAP_FLAG);
            true
        }
        (libc::SIGTRAP, BREAKPOINT) => at_breakpoint(next - 1, interrupted).is_some(),
        (libc::SIGILL, INVALID) | (libc::SIGSEGV, PRIVILEGED) => at_stray_jump(next, interrupted).is_some(),
        _ => false,
    }
}

fn at_stray_jump(address: usize, interrupted: Interrupted) -> Option<()> {
    let (module, offset) = Module::at(address)?;
    // An instruction of the program's own may fault at the start of a block.
    let edge = module.edge_trapping_at(offset).filter(|&edge| module.edges[edge].resume != offset)?;
    take_edge(module, edge, interrupted);
    Some(())
}

/// A block's first instruction may be a comparison too, and both then share the breakpoint.
fn at_breakpoint(address: usize, interrupted: Interrupted) -> Option<()> {
    let (module, offset) = Module::at(address)?;
    let edge = module.edge_trapping_at(offset).inspect(|&edge| take_edge(module, edge, interrupted));
    let Some(comparison) = module.comparison_at(offset) else { return edge.map(drop) };
    module.code.write([(offset, module.comparisons[comparison].original)].into_iter());
    interrupted.set_register(REG_RIP, address);
    if comparisons::observe(module, comparison, interrupted) {
        interrupted.set_register(REG_EFL, interrupted.register(REG_EFL) | TRAP_FLAG);
    }
    Some(())
}

fn take_edge(module: &Module, edge: usize, interrupted: Interrupted) {
    let probe = module.edges[edge];
    module.edge_cells[edge].set(1);
    module.code.write([(probe.at, probe.original)].into_iter());
    interrupted.set_register(REG_RIP, module.code.address_of(probe.resume));
}
