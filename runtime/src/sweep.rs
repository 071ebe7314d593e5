//! After each run: tests the cells that it touched against their aggregates, and resets them.

use crate::link::channel;
use crate::units::{Span, UNITS};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::Report;
use wayfuzz_protocol::kernel::{Avx2, BLOCK, Block, Kernel, Portable, Test};
use wayfuzz_protocol::reducer::{Reducer, read_value};

/// Blocks of flags that are tested as one, since a run enters little of a large program.
const STRETCH: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Reporting {
    Moves,
    Writes,
    Nothing,
}

pub struct Sweep {
    pub input: u32,
    pub reporting: Reporting,
    /// Visit every cell. A forked run takes its flags with it, and a thread may have entered its
    /// function during an earlier run.
    pub ignores_flags: bool,
    pub aggregates: *const u8,
}

unsafe extern "C" {
    safe fn wayfuzz_has_avx2() -> bool;
}

/// The sweep for this processor.
pub fn fastest() -> fn(&Sweep) {
    #[target_feature(enable = "avx2,bmi1")]
    fn with_avx2(sweep: &Sweep) {
        // SAFETY: this function has the feature.
        sweep.run(unsafe { Avx2::new() });
    }
    // SAFETY: the call is chosen only where the processor has the features.
    if wayfuzz_has_avx2() { |sweep| unsafe { with_avx2(sweep) } } else { |sweep| sweep.run(Portable) }
}

impl Sweep {
    #[inline(always)]
    fn run(&self, kernel: impl Kernel) {
        let units = UNITS.get();
        if self.ignores_flags {
            for span in &units.array_spans {
                self.span(kernel, span);
            }
            return;
        }
        for run in &units.flag_runs {
            // SAFETY: a run covers mapped flags.
            let blocks = unsafe { core::slice::from_raw_parts_mut(run.flags, run.blocks) };
            let (stretches, rest) = blocks.as_chunks_mut::<STRETCH>();
            for (index, stretch) in stretches.iter_mut().enumerate() {
                let any = core::array::from_fn(|at| stretch.iter().fold(0, |any, flags| any | flags.0[at]));
                if kernel.set_bytes(&Block(any)) != 0 {
                    self.entered(kernel, stretch, run.first_group + index * STRETCH * BLOCK);
                }
            }
            self.entered(kernel, rest, run.first_group + stretches.len() * STRETCH * BLOCK);
        }
    }

    /// Sweeps the groups whose flags are set.
    #[inline(always)]
    fn entered(&self, kernel: impl Kernel, blocks: &mut [Block], first_group: usize) {
        let units = UNITS.get();
        for (index, flags) in blocks.iter_mut().enumerate() {
            let mut entered = kernel.set_bytes(flags);
            if entered != 0 {
                *flags = Block::default();
            }
            while entered != 0 {
                let (first, end) =
                    units.groups[first_group + index * BLOCK + entered.trailing_zeros() as usize];
                entered &= entered - 1;
                for span in &units.group_spans[first as usize..end as usize] {
                    self.span(kernel, span);
                }
            }
        }
    }

    /// Each arm inlines the kernel with its test fixed.
    #[inline(always)]
    fn span(&self, kernel: impl Kernel, span: &Span) {
        macro_rules! arms {
            ($test:expr; $($name:ident)*) => { match $test { $(Test::$name => self.blocks(kernel, span, Test::$name),)* } };
        }
        let test = if self.reporting == Reporting::Moves { span.test } else { Test::Written };
        if test == Test::Log1 {
            return self.blocks(kernel, span, Test::Log1);
        }
        arms!(test; Max1 Max2 Max4 Max8 Log1 Log2 Log4 Log8 Union Written)
    }

    #[inline(always)]
    fn blocks(&self, kernel: impl Kernel, span: &Span, test: Test) {
        for index in 0..span.blocks as usize {
            // SAFETY: a span covers mapped cells and aggregates.
            let (cells, aggregates) = unsafe { (&mut *span.cells.add(index), &*span.aggregates.add(index)) };
            if kernel.passes(test, cells, aggregates) {
                self.cell_by_cell(span, cells, aggregates, kernel.set_bytes(cells));
            }
            *cells = Block::default();
        }
    }

    #[cold]
    #[inline(never)]
    fn cell_by_cell(&self, span: &Span, cells: &Block, aggregates: &Block, mut set_bytes: u32) {
        if self.reporting == Reporting::Nothing {
            return;
        }
        let (map, width) = (&span.map.spec, usize::from(span.map.spec.width));
        let stride = map.stride();
        while set_bytes != 0 {
            let offset = set_bytes.trailing_zeros() as usize & !(stride - 1);
            set_bytes &= (u64::MAX << (offset + stride)) as u32;
            let Some(value) = map.written(&cells.0[offset..offset + stride]) else { continue };
            let key = aggregates.0.as_ptr().addr() - self.aggregates.addr() + offset;
            let aggregate = read_value(&aggregates.0[offset..offset + width]);
            let reduced = match (map.reducer, span.map.custom) {
                (_, Some(reduce)) => reduce(aggregate, value).min(map.largest()),
                (Reducer::Custom, None) => aggregate,
                (reducer, None) => reducer.reduce(aggregate, value),
            };
            if reduced != aggregate || self.reporting == Reporting::Writes {
                report(self.input, key as u32, value);
            }
            if reduced != aggregate && map.reducer == Reducer::Custom {
                report(self.input, (key + width) as u32, reduced);
            }
        }
    }
}

pub fn report(input: u32, key: u32, value: u64) {
    let channel = channel();
    let count = channel.progress.reports.load(Relaxed);
    if let Some(slot) = channel.reports.get_mut(count as usize) {
        *slot = Report { input, key, value };
        channel.progress.reports.store(count + 1, Relaxed);
    }
}
