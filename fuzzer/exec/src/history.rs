//! The inputs that a process has run, for a crash that does not happen without them.
//!
//! Copying every input would slow every search, so only the start of a process's life is kept, and its last batch.

use crate::batch::Batch;
use std::cell::Cell;
use std::time::{Duration, Instant};

const MOST_BYTES: usize = 16 << 20;
const MOST_INPUTS: usize = 1 << 16;
/// Only the inputs of this long are kept, since they all have to be run again, many times.
const LONGEST: Duration = Duration::from_secs(5);
/// How many processes are replaced early, after a crash that the kept inputs did not explain.
const SHORT_LIVES: u32 = 256;

/// The inputs that an executor's processes have run.
#[derive(Default)]
pub struct History {
    /// Those of the current process.
    inputs: Batch,
    began: Option<Instant>,
    /// Those of the last process that crashed.
    fatal: Batch,
    /// How many more processes are to be replaced as soon as their history is full.
    short_lives: Cell<u32>,
}

impl History {
    pub(crate) fn restart(&mut self) {
        self.inputs.clear();
        self.began = Some(Instant::now());
    }

    fn is_full(&self) -> bool {
        self.inputs.len() >= MOST_INPUTS
            || self.inputs.bytes() >= MOST_BYTES
            || self.began.is_some_and(|began| began.elapsed() >= LONGEST)
    }

    pub(crate) fn add(&mut self, batch: &Batch, ran: usize, has_crashed: bool) {
        if batch.base().is_some() {
            // Together these may be many gigabytes.
            for index in 0..ran {
                if self.inputs.bytes() < MOST_BYTES || (has_crashed && index + 1 == ran) {
                    self.inputs.push(&batch.whole_input(index));
                }
            }
        } else if has_crashed || self.short_lives.get() > 0 || !self.is_full() {
            batch.inputs(0..ran).for_each(|input| self.inputs.push(input));
        }
        if has_crashed {
            std::mem::swap(&mut self.fatal, &mut self.inputs);
            self.restart();
        }
    }

    pub(crate) fn wants_new_process(&self) -> bool {
        let is_due = self.short_lives.get() > 0 && self.is_full();
        self.short_lives.update(|lives| lives - u32::from(is_due));
        is_due
    }

    /// Replaces processes early for a while, so that any crash then comes with all that ran before it.
    pub fn keep_whole(&self) {
        self.short_lives.set(SHORT_LIVES);
    }

    /// The inputs that ran before this one, if it was the last to crash.
    pub fn before(&self, input: &[u8]) -> Vec<&[u8]> {
        let mut inputs: Vec<_> = self.fatal.iter().collect();
        if inputs.pop() == Some(input) { inputs } else { Vec::new() }
    }
}
