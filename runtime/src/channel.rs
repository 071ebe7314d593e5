//! The runtime's view of the channel: the shared memory that carries a batch's inputs and results.

use crate::shared::{Bytes, Plain, Shared, field};
use crate::support::{READ_WRITE, map_file, zeroed_pages};
use crate::sync::AtomicRef;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use wayfuzz_protocol::channel::{BASE_START, Channel, Progress, Report};
use wayfuzz_protocol::message::CHANNEL_FD;

static CHANNEL: AtomicRef<Shared<Channel>> = AtomicRef::empty();
/// The length of the input that the current batch's deltas change, or zero in a batch of whole inputs.
static BASE_LENGTH: AtomicUsize = AtomicUsize::new(0);

/// Returns the engine's channel. A process that has no engine gets a private one, where a replay
/// records how it failed.
#[inline(always)]
pub fn channel() -> &'static Shared<Channel> {
    CHANNEL.get().unwrap_or_else(map_private)
}

#[cold]
fn map_private() -> &'static Shared<Channel> {
    install(zeroed_pages(size_of::<Channel>(), libc::MAP_PRIVATE))
}

/// Maps the channel that the engine passed to this process.
pub fn map_from_engine() {
    install(map_file(CHANNEL_FD, size_of::<Channel>(), READ_WRITE));
}

fn install(pages: &'static [Shared<u8>]) -> &'static Shared<Channel> {
    let start = pages.start().cast::<Shared<Channel>>();
    assert!(start.is_aligned() && pages.len() == size_of::<Channel>());
    // SAFETY: the pages have a channel's size and alignment, and any bytes are a valid channel.
    let channel = unsafe { &*start };
    CHANNEL.set(channel);
    channel
}

#[inline(always)]
pub fn progress() -> &'static Progress {
    field!(channel(), progress).atomics()
}

/// Sets one of the protocol's `runner_flag`s.
pub fn set_runner_flag(flag: u32) {
    progress().runner_flags.fetch_or(flag, Relaxed);
}

/// Whether one of the protocol's `engine_flag`s is set.
#[inline(always)]
pub fn has_engine_flag(flag: u32) -> bool {
    progress().engine_flags.load(Relaxed) & flag != 0
}

pub fn set_base_length(length: usize) {
    BASE_LENGTH.store(length, Relaxed);
}

/// Returns the input that is running, or `None` between batches.
pub fn current_input() -> Option<&'static [Shared<u8>]> {
    let ends = field!(channel(), ends).elements();
    let current = progress().current.load(Relaxed) as usize;
    let end = ends.get(current)?.get();
    if let length @ 1.. = BASE_LENGTH.load(Relaxed) {
        return Some(&field!(channel(), data).elements()[BASE_START..][..length]);
    }
    let start = if current == 0 { 0 } else { ends[current - 1].get() };
    field!(channel(), data).elements().get(start as usize..end as usize)
}

/// Adds an item to one of the channel's lists, which has `count` items. A full list drops it.
#[inline(always)]
pub fn append<T: Plain>(list: &[Shared<T>], count: &AtomicU32, item: T) {
    let index = count.load(Relaxed);
    if let Some(slot) = list.get(index as usize) {
        slot.set(item);
        count.store(index + 1, Relaxed);
    }
}

/// Tells the engine that the batch's input number `input` left `value` at `key`.
pub fn report(input: u32, key: u32, value: u64) {
    append(field!(channel(), reports).elements(), &progress().reports, Report { input, key, value });
}
