//! The labels of bytes in memory. It is a cache: a byte whose slot another takes loses its label.

use super::nodes::{Label, Nodes};
use crate::shared::Bytes;
use crate::support::zeroed_pages;
use wayfuzz_protocol::data_flow::Operation;

const SLOT_BITS: u32 = 20;
/// A slot's tag has the number of the run from this bit up, above the address.
const RUN_SHIFT: u32 = 48;
/// The `Byte::part` of a byte of the input itself.
const OF_INPUT: u8 = u8::MAX;

/// One byte of a labelled value.
#[derive(Clone, Copy)]
pub struct Byte {
    /// The value's label, or the offset in the input.
    source: u32,
    /// Which of the value's bytes it is.
    part: u8,
    /// It shows whether code that is not traced has written there since.
    pub value: u8,
}

impl Byte {
    pub fn of_input(offset: usize, value: u8) -> Byte {
        Byte { source: offset as u32, part: OF_INPUT, value }
    }

    pub fn label(self, nodes: &mut Nodes) -> Label {
        match self.part {
            OF_INPUT => nodes.add(Operation::Input, 8, [self.source, 0, 0], self.value.into()),
            part => nodes.extract(self.source, 8 * u32::from(part), 8),
        }
    }
}

pub struct Memory {
    slots: &'static mut [(u64, Byte)],
    run: u64,
}

impl Memory {
    pub fn new() -> Memory {
        let pages = zeroed_pages(size_of::<(u64, Byte)>() << SLOT_BITS, libc::MAP_PRIVATE);
        // SAFETY: the pages are new, aligned and never unmapped, and zeros are a valid slot.
        let slots = unsafe { core::slice::from_raw_parts_mut(pages.start().cast(), 1 << SLOT_BITS) };
        Memory { slots, run: 1 }
    }

    pub fn emptied(self) -> Memory {
        Memory { run: self.run + 1, ..self }
    }

    /// The slot and the tag of an address. Neighbours get neighbouring slots.
    fn place(&self, address: u64) -> (usize, u64) {
        let shift = (address >> SLOT_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
        (address.wrapping_add(shift) as usize % (1 << SLOT_BITS), address ^ self.run << RUN_SHIFT)
    }

    pub fn get(&self, address: u64) -> Option<Byte> {
        let (index, tag) = self.place(address);
        Some(self.slots[index]).filter(|slot| slot.0 == tag).map(|slot| slot.1)
    }

    pub fn set(&mut self, address: u64, byte: Option<Byte>) {
        let (index, tag) = self.place(address);
        match byte {
            Some(byte) => self.slots[index] = (tag, byte),
            None if self.slots[index].0 == tag => self.slots[index].0 = 0,
            None => {}
        }
    }

    pub fn store(&mut self, address: u64, bytes: u64, label: Label, nodes: &Nodes) {
        let node = nodes.get(label);
        let is_labelled = label != 0 && u64::from(node.bits) == 8 * bytes;
        for part in 0..bytes.min(1 << SLOT_BITS) {
            let byte = || Byte { source: label, part: part as u8, value: (node.value >> (8 * part)) as u8 };
            self.set(address + part, is_labelled.then(byte));
        }
    }

    /// The label of a value that has been loaded.
    pub fn load(&self, address: u64, bits: u32, value: u64, nodes: &mut Nodes) -> Label {
        let values = &value.to_le_bytes()[..bits as usize / 8];
        let byte = |part: usize| self.get(address + part as u64).filter(|it| it.value == values[part]);
        let Some(first) = (0..values.len()).find_map(byte) else { return 0 };
        let is_of_first =
            |part| byte(part).is_some_and(|it| it.source == first.source && usize::from(it.part) == part);
        if (0..values.len()).all(is_of_first) {
            return nodes.extract(first.source, 0, bits);
        }
        let mut low = 0;
        for (part, &value) in values.iter().enumerate() {
            let label = byte(part).map_or(0, |it| it.label(nodes));
            let high = nodes.or_constant(label, 8, value.into());
            low = if part == 0 { high } else { nodes.join(high, low) };
        }
        low
    }

    /// Copies labels as `memmove` copies bytes.
    pub fn copy(&mut self, to: u64, from: u64, length: u64) {
        let length = length.min(1 << SLOT_BITS);
        for step in 0..length {
            let offset = if to < from { step } else { length - 1 - step };
            self.set(to.wrapping_add(offset), self.get(from.wrapping_add(offset)));
        }
    }
}
