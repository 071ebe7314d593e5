//! The requested size of each heap block of this run, for `DSF_ON_FREE`: an open-addressed table
//! that a new generation empties at once.

use crate::support::{Global, has_threads};
use alloc::{vec, vec::Vec};
use core::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Copy, Default)]
struct Slot {
    block: usize,
    /// `None` once the block is released. The allocator soon reuses its address, and so its slot.
    bytes: Option<u64>,
    generation: u64,
}

struct Table {
    slots: Vec<Slot>,
    used: usize,
    generation: u64,
}

static TABLE: Global<Table> = Global::new(Table { slots: Vec::new(), used: 0, generation: 1 });
static LOCKED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn with_table<T>(work: impl FnOnce(&mut Table) -> T) -> T {
    while has_threads() && LOCKED.swap(true, Ordering::Acquire) {
        // SAFETY: always sound.
        unsafe { libc::sched_yield() };
    }
    let result = work(TABLE.get());
    LOCKED.store(false, Ordering::Release);
    result
}

#[inline(always)]
pub fn forget_all() {
    if TABLE.get().used > 0 {
        with_table(|table| (table.used, table.generation) = (0, table.generation + 1));
    }
}

pub fn insert(block: usize, bytes: u64) {
    with_table(|table| table.insert(block, bytes));
}

#[inline(always)]
pub fn remove(block: usize) -> Option<u64> {
    if TABLE.get().used == 0 {
        return None;
    }
    with_table(|table| {
        let (generation, slot) = (table.generation, table.find(block));
        slot.bytes.take().filter(|_| slot.generation == generation)
    })
}

impl Table {
    /// The block's slot, or the free one where it would go.
    fn find(&mut self, block: usize) -> &mut Slot {
        let mask = self.slots.len() - 1;
        let mut index = block.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32 & mask;
        while self.slots[index].generation == self.generation && self.slots[index].block != block {
            index = (index + 1) & mask;
        }
        &mut self.slots[index]
    }

    fn insert(&mut self, block: usize, bytes: u64) {
        if self.used * 2 >= self.slots.len() {
            self.rebuild();
        }
        let generation = self.generation;
        let old = core::mem::replace(self.find(block), Slot { block, bytes: Some(bytes), generation });
        self.used += usize::from(old.generation != generation);
    }

    #[cold]
    fn rebuild(&mut self) {
        let mut live = core::mem::take(&mut self.slots);
        live.retain(|slot| slot.generation == self.generation && slot.bytes.is_some());
        self.slots = vec![Slot::default(); (live.len() * 4).next_power_of_two().max(1024)];
        self.used = live.len();
        live.into_iter().for_each(|slot| *self.find(slot.block) = slot);
    }
}
