//! Runs the mutants of a large input as deltas, so that a run costs as much as its change and not as its length.
//!
//! The input stays in the channel, and each delta is applied there and then undone. The target's own copy of the
//! input is kept up to date in the same way, unless the target turns out to write to it.

use crate::channel::{self, channel};
use crate::shared::{Bytes, Shared, field};
use alloc::vec::Vec;
use core::ops::Range;
use wayfuzz_protocol::channel::{BASE_START, DELTA_OFFSET_BYTES};

/// The target's copy is compared with the input so seldom that each run pays for comparing this many bytes.
const COMPARED_BYTES_PER_RUN: usize = 64;

/// The state of the batches of deltas.
#[derive(Default)]
pub struct Deltas {
    /// The base, or `None` in a batch of whole inputs.
    base: Option<&'static [Shared<u8>]>,
    /// The bytes of the input that the last delta and the current one cover.
    changed: [Range<usize>; 2],
    /// What the current delta has overwritten.
    overwritten: Vec<u8>,
    /// How many deltas have been applied to this input.
    applied: usize,
    /// Whether the target has been seen to write to its copy.
    is_copy_written: bool,
}

impl Deltas {
    /// Starts a batch of whole inputs.
    pub fn stop(&mut self) {
        if self.base.take().is_some() {
            channel::set_base_length(0);
        }
    }

    /// Starts a batch of deltas. Unless `is_new`, they are for the same input as the last batch's.
    pub fn start(&mut self, length: usize, is_new: bool) {
        if is_new {
            self.changed = [0..0, 0..0];
            self.overwritten.clear();
            self.applied = 0;
        }
        self.base = Some(&field!(channel(), data).elements()[BASE_START..][..length]);
        channel::set_base_length(length);
    }

    /// The base, in a batch of deltas.
    #[inline(always)]
    pub fn base(&self) -> Option<&'static [Shared<u8>]> {
        self.base
    }

    /// Undoes the last delta, and applies another.
    #[inline(never)]
    pub fn apply(&mut self, input: &[Shared<u8>], delta: &[Shared<u8>]) {
        let (offset, bytes) = delta.split_at(DELTA_OFFSET_BYTES);
        let offset = u32::from_le_bytes(core::array::from_fn(|index| offset[index].get())) as usize;
        self.changed = [self.changed[1].clone(), offset..offset + bytes.len()];
        let [last, next] = self.changed.clone().map(|range| &input[range]);
        last.write(&self.overwritten);
        next.read_into(&mut self.overwritten);
        next.copy_from(bytes);
        self.applied += 1;
    }

    /// The bytes in which this run's input differs from the last run's, if they are deltas of one input.
    pub fn changed(&self) -> Option<[Range<usize>; 2]> {
        if self.base.is_some() && self.applied > 1 { Some(self.changed.clone()) } else { None }
    }

    /// Makes the copy that the last run got a copy of this run's input. Returns false if the caller has to do
    /// that, by copying all of it.
    #[inline(always)]
    pub fn update(&mut self, copy: &[Shared<u8>]) -> bool {
        match self.base {
            Some(input) => self.copy_changes(input, copy),
            None => false,
        }
    }

    #[inline(never)]
    fn copy_changes(&mut self, input: &[Shared<u8>], copy: &[Shared<u8>]) -> bool {
        let Some(changed) = self.changed() else { return false };
        if self.is_copy_written {
            return false;
        }
        for range in changed {
            copy[range.clone()].copy_from(&input[range]);
        }
        // A target that writes to its input usually does so in every run, so the first check follows the first run.
        let is_check_due = (self.applied - 2).is_multiple_of(input.len().div_ceil(COMPARED_BYTES_PER_RUN));
        self.is_copy_written = is_check_due && !copy[..input.len()].equals(input);
        !self.is_copy_written
    }
}
