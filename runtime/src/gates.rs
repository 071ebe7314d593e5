//! A gate is a byte for each site of a domain, which says whether the site's hook is to run.

use crate::support::Global;
use alloc::vec::Vec;
use wayfuzz_protocol::unit::gate::{SHUT, SOLVED, TRACING};

struct Array {
    gates: &'static mut [u8],
    /// The first gate's offset in the cell space, which names it in every process.
    key: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A hook runs until its site is solved.
    Usual,
    /// Every hook runs, and offers its operands.
    Tracing,
}

pub struct Gates {
    /// By address.
    arrays: Vec<Array>,
    /// `None` once some gate differs from the rest.
    mode: Option<Mode>,
}

pub static GATES: Global<Gates> = Global::new(Gates { arrays: Vec::new(), mode: None });

impl Gates {
    pub fn add(&mut self, gates: &'static mut [u8], key: u32) {
        let place = self.arrays.partition_point(|array| array.gates.as_ptr() < gates.as_ptr());
        self.arrays.insert(place, Array { gates, key });
        self.mode = None;
    }

    /// What a comparison saw before the first run never reached an aggregate.
    pub fn forget_solved(&mut self) {
        self.arrays.iter_mut().for_each(|array| array.gates.fill(0));
    }

    /// The `followed` gates trace in any mode.
    pub fn set(&mut self, mode: Mode, followed: impl Iterator<Item = u32>) {
        let is_set = self.mode == Some(mode);
        for array in self.arrays.iter_mut().filter(|_| !is_set) {
            let (added, shut_if_solved) = if mode == Mode::Tracing { (TRACING, 0) } else { (0, SHUT) };
            for gate in array.gates.iter_mut() {
                *gate = *gate & SOLVED | added | if *gate & SOLVED != 0 { shut_if_solved } else { 0 };
            }
        }
        self.mode = Some(mode).filter(|_| mode != Mode::Tracing);
        for key in followed {
            self.mode = None;
            let found = self
                .arrays
                .iter_mut()
                .find_map(|array| array.gates.get_mut(key.checked_sub(array.key)? as usize));
            found.into_iter().for_each(|gate| *gate = *gate & SOLVED | TRACING);
        }
    }

    pub fn key_of(&self, gate: *const u8) -> u32 {
        let before = &self.arrays[..self.arrays.partition_point(|array| array.gates.as_ptr() <= gate)];
        before
            .last()
            .map_or(0, |array| array.key.wrapping_add((gate.addr() - array.gates.as_ptr().addr()) as u32))
    }
}
