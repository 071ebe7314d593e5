//! Records how the values of a traced run derive from its input. The traced copies that the plugin makes for
//! `DSF_DATA_FLOW` call `calls` and `libc_calls`. `nodes` builds the log, and `memory` has the labels of bytes.

mod calls;
mod libc_calls;
mod memory;
mod nodes;
mod text;

use crate::shared::{Bytes, Shared};
use crate::sync::Exclusive;
use alloc::boxed::Box;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memory::Memory;
use nodes::{Label, Nodes};

/// The slots in which labels pass between functions, as in labels.cpp.
const SLOTS: usize = 17;
/// After this many calls of the runtime the rest of a run is not traced, so that it ends in time.
const MOST_STEPS: u32 = 10_000_000;

/// While this is set, each function hands its calls to its traced copy.
#[unsafe(export_name = "wayfuzz_is_tracing")]
static IS_TRACING: AtomicBool = AtomicBool::new(false);

static TRACER: Exclusive<Option<Box<Tracer>>> = Exclusive::new(None);

struct Tracer {
    nodes: Nodes,
    memory: Memory,
    input: &'static [Shared<u8>],
    slots: [Label; SLOTS],
    steps: u32,
}

/// Has the next run traced.
#[cold]
pub fn start(input: &'static [Shared<u8>]) {
    TRACER.with(|tracer| {
        let memory = tracer.take().map_or_else(Memory::new, |last| last.memory.emptied());
        *tracer = Some(Box::new(Tracer { nodes: Nodes::new(), memory, input, slots: [0; SLOTS], steps: 0 }));
    });
    IS_TRACING.store(true, Relaxed);
}

pub fn stop() {
    // A fork server pays a page fault for each page that it writes between two forks.
    if IS_TRACING.load(Relaxed) {
        IS_TRACING.store(false, Relaxed);
    }
}

/// Labels the copy of the input that the target is about to get.
#[inline(always)]
pub fn label_input(copy: &[Shared<u8>]) {
    #[cold]
    fn label(address: u64, length: usize) {
        trace(|tracer| tracer.label_input(address, 0, length));
    }
    if IS_TRACING.load(Relaxed) {
        label(copy.start() as u64, copy.len());
    }
}

/// Does one step of the trace, unless that is over. Returns the label that it gives.
fn trace(step: impl FnOnce(&mut Tracer) -> Label) -> u64 {
    if !IS_TRACING.load(Relaxed) {
        return 0;
    }
    let label = TRACER.with(|tracer| {
        let tracer = tracer.as_mut()?;
        tracer.steps += 1;
        if tracer.steps > MOST_STEPS || tracer.nodes.is_full() {
            stop();
        }
        Some(step(tracer))
    });
    label.flatten().unwrap_or(0).into()
}

impl Tracer {
    /// Notes that memory has a part of the input. A byte gets its node once it is loaded.
    fn label_input(&mut self, address: u64, offset: usize, length: usize) -> Label {
        for (at, (offset, byte)) in (address..).zip(self.input.iter().enumerate().skip(offset).take(length)) {
            self.memory.set(at, Some(memory::Byte::of_input(offset, byte.get())));
        }
        0
    }
}
