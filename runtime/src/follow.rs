//! What comes of a run in which some comparisons were followed: checksums, or an observed site.

use crate::link::channel;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::repair::{repair_integers, repair_strings};

pub fn forget() {
    let channel = channel();
    (channel.failed_integers, channel.failed_strings.length, channel.observed) = Default::default();
}

/// `repairable` is the input's place in the channel. Returns whether it was mended, and so is to run again.
#[inline(never)]
pub fn conclude(input: u32, observes: bool, repairable: Option<Range<usize>>) -> bool {
    let (integers, strings) = (channel().failed_integers, channel().failed_strings);
    if observes {
        channel().integers[input as usize] = channel().observed;
        channel().progress.integers.store(input + 1, Relaxed);
    }
    forget();
    let Some(bytes) = repairable.map(|place| &mut channel().data[place]) else { return false };
    integers.differs() && repair_integers(bytes, &integers, input as usize)
        || strings.differs() && repair_strings(bytes, &strings, input as usize)
}
