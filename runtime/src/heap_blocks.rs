//! Remembers the requested size of each heap block of this run, for `DSF_ON_FREE`.

use crate::support::HASH_MULTIPLIER;
use crate::sync::Exclusive;
use alloc::{vec, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

const MIN_SLOTS: usize = 1024;
/// The table is rebuilt when it has only this many slots for each one in use.
const MIN_SLOTS_PER_BLOCK: usize = 2;
/// A rebuilt table has at least this many slots for each live block.
const REBUILT_SLOTS_PER_BLOCK: usize = 4;

#[derive(Clone, Copy, Default)]
struct Slot {
    address: usize,
    /// `None` once the block is freed. The allocator soon reuses its address, and with it this slot.
    bytes: Option<u64>,
    /// The slot is empty unless this is the table's generation.
    generation: u64,
}

/// A hash table with linear probing. Starting a new generation empties it in constant time.
struct Table {
    slots: Vec<Slot>,
    used: usize,
    generation: u64,
}

static TABLE: Exclusive<Table> = Exclusive::new(Table { slots: Vec::new(), used: 0, generation: 1 });
/// Lets a run skip the table if no domain has `DSF_ON_FREE`, or nothing was allocated.
static HAS_BLOCKS: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn clear() {
    if HAS_BLOCKS.load(Relaxed) {
        TABLE.with(|table| {
            table.used = 0;
            table.generation += 1;
            HAS_BLOCKS.store(false, Relaxed);
        });
    }
}

pub fn insert(address: usize, bytes: u64) {
    TABLE.with(|table| {
        table.insert(address, bytes);
        HAS_BLOCKS.store(true, Relaxed);
    });
}

/// Forgets a block, and returns its size if this run allocated it.
#[inline(always)]
pub fn remove(address: usize) -> Option<u64> {
    if !HAS_BLOCKS.load(Relaxed) {
        return None;
    }
    TABLE.with(|table| {
        let generation = table.generation;
        let slot = table.find(address);
        if slot.generation == generation { slot.bytes.take() } else { None }
    })?
}

impl Table {
    /// Returns the block's slot, or the empty one where it would go.
    fn find(&mut self, address: usize) -> &mut Slot {
        let mask = self.slots.len() - 1;
        let mut index = address.wrapping_mul(HASH_MULTIPLIER as usize) >> 32 & mask;
        while self.slots[index].generation == self.generation && self.slots[index].address != address {
            index = (index + 1) & mask;
        }
        &mut self.slots[index]
    }

    fn insert(&mut self, address: usize, bytes: u64) {
        if self.used * MIN_SLOTS_PER_BLOCK >= self.slots.len() {
            self.rebuild();
        }
        let generation = self.generation;
        let old = core::mem::replace(self.find(address), Slot { address, bytes: Some(bytes), generation });
        self.used += usize::from(old.generation != generation);
    }

    #[cold]
    fn rebuild(&mut self) {
        let mut live = core::mem::take(&mut self.slots);
        live.retain(|slot| slot.generation == self.generation && slot.bytes.is_some());
        let slots = (live.len() * REBUILT_SLOTS_PER_BLOCK).next_power_of_two().max(MIN_SLOTS);
        self.slots = vec![Slot::default(); slots];
        self.used = live.len();
        for slot in live {
            *self.find(slot.address) = slot;
        }
    }
}
