//! The sweep that follows each run. It compares the cells that the run wrote with their
//! aggregates, reports the keys that moved, and clears the cells.

use crate::channel::report;
use crate::link::Link;
use crate::maps::Map;
use crate::shared::{Bytes, Shared, field};
use crate::support::HASH_MULTIPLIER;
use crate::sync::Cursor;
use crate::units::{self, CellArray, Unit};
use alloc::vec::Vec;
use core::cell::Cell;
use core::ops::Range;
use wayfuzz_protocol::channel::PATH;
use wayfuzz_protocol::kernel::{Avx2, BLOCK, Block, Kernel, Portable, Test};
use wayfuzz_protocol::reducer::{Reducer, read_value};

/// How many blocks of flags are tested at once. A run enters little of a large program, so most are zero.
const FLAG_BLOCKS_PER_TEST: usize = 8;

/// Which keys a sweep reports.
#[derive(Clone, Copy, PartialEq)]
pub enum Reporting {
    /// The keys whose aggregate the run moves.
    Moves,
    /// Those, and a hash of the set of edges that it took.
    MovesAndPath,
    /// Every key that the run wrote.
    Writes,
    Nothing,
}

/// The options of one sweep.
#[derive(Clone, Copy)]
pub struct Options {
    /// The number of the run's input in its batch.
    pub input: u32,
    pub reporting: Reporting,
    /// Whether to visit every cell, and not only the groups whose flags are set. A forked run's flags
    /// are lost with it, and a thread may have entered its function during an earlier run.
    pub ignores_flags: bool,
}

impl Options {
    /// Clears the cells and reports nothing, after code that was no part of a run.
    pub const DISCARD: Options = Options { input: 0, reporting: Reporting::Nothing, ignores_flags: false };
}

/// Consecutive blocks of one map's cells, with their aggregates. The first and last block may also
/// hold cells of neighbouring groups.
///
/// It is two slices that share one length, which keeps a span to half a cache line.
struct Span {
    cells: *const Shared<Block>,
    aggregates: *const Shared<Block>,
    blocks: u32,
    test: Test,
    /// Whether `test` is `Log1`. As a field of its own, its branch is not merged into the jump table.
    is_log1: bool,
    map: &'static Map,
}

// SAFETY: the pointers stand for two `&'static [Shared<Block>]`, which any thread may use.
unsafe impl Send for Span {}

impl Span {
    /// Covers a range of the array's bytes, widened to whole blocks.
    fn new(array: &CellArray, bytes: Range<usize>) -> Span {
        let blocks = bytes.start / BLOCK..bytes.end.div_ceil(BLOCK);
        let test = Test::of(&array.map.spec);
        Span {
            cells: array.cells.cast()[blocks.clone()].as_ptr(),
            aggregates: array.aggregates.cast()[blocks.clone()].as_ptr(),
            blocks: blocks.len() as u32,
            test,
            is_log1: test == Test::Log1,
            map: array.map,
        }
    }

    #[inline(always)]
    fn cells(&self) -> &'static [Shared<Block>] {
        // SAFETY: `new` took the pointer from a static slice of `blocks` cell blocks.
        unsafe { core::slice::from_raw_parts(self.cells, self.blocks as usize) }
    }

    #[inline(always)]
    fn aggregates(&self) -> &'static [Shared<Block>] {
        // SAFETY: `new` took the pointer from a static slice of `blocks` aggregate blocks.
        unsafe { core::slice::from_raw_parts(self.aggregates, self.blocks as usize) }
    }
}

/// The flags of units that lie side by side in memory, which are scanned as one array.
struct FlagArray {
    flags: &'static [Shared<Block>],
    /// The first flag's index in `Sweeper::groups`.
    first_group: usize,
}

/// Sweeps the cells of all units. It has its own index of them, which no other thread can change.
pub struct Sweeper {
    /// The units that are not in the index yet.
    new_units: Cursor<Unit>,
    flag_arrays: Vec<FlagArray>,
    /// For each flag, the range of `group_spans` that has its group's cells.
    groups: Vec<Range<u32>>,
    group_spans: Vec<Span>,
    /// A span for each whole array, for sweeps that ignore the flags.
    array_spans: Vec<Span>,
    /// The address of the aggregate of key zero.
    aggregate_space: usize,
    /// The hash of the edges that the current sweep has found, for `Reporting::MovesAndPath`.
    path: Cell<u64>,
    /// `sweep_with`, compiled for this processor.
    sweep: fn(&Sweeper, Options),
}

unsafe extern "C" {
    safe fn wayfuzz_has_avx2() -> bool;
}

fn fastest_sweep() -> fn(&Sweeper, Options) {
    #[target_feature(enable = "avx2,bmi1")]
    fn with_avx2(sweeper: &Sweeper, options: Options) {
        // SAFETY: this function runs only on a processor with AVX2.
        sweeper.sweep_with(unsafe { Avx2::new() }, options);
    }
    if wayfuzz_has_avx2() {
        // SAFETY: `wayfuzz_has_avx2` has found both AVX2 and BMI1.
        |sweeper, options| unsafe { with_avx2(sweeper, options) }
    } else {
        |sweeper, options| sweeper.sweep_with(Portable, options)
    }
}

impl Sweeper {
    pub fn new(link: &Link) -> Sweeper {
        Sweeper {
            new_units: units::all(),
            flag_arrays: Vec::new(),
            groups: Vec::new(),
            group_spans: Vec::new(),
            array_spans: Vec::new(),
            aggregate_space: link.aggregates.as_ptr().addr(),
            path: Cell::new(0),
            sweep: fastest_sweep(),
        }
    }

    /// Sweeps the units that have been loaded so far.
    #[inline(always)]
    pub fn sweep(&mut self, options: Options) {
        self.add_new_units();
        (self.sweep)(self, options);
        if options.reporting == Reporting::MovesAndPath {
            report(options.input, PATH, self.path.take());
        }
    }

    /// Brings the index up to date. That is one atomic load, unless a unit has been loaded.
    #[inline(always)]
    pub fn add_new_units(&mut self) {
        while let Some(unit) = self.new_units.next() {
            self.add_unit(unit);
        }
    }

    /// Finds the cell of a key, and its map. Only units that are in the index are searched.
    pub fn locate(&self, key: usize) -> Option<(&'static [Shared<u8>], &'static Map)> {
        self.array_spans.iter().find_map(|span| {
            let offset = (self.aggregate_space + key).wrapping_sub(span.aggregates.addr());
            let block = span.cells().get(offset / BLOCK)?;
            let stride = span.map.spec.stride();
            // The key comes from shared memory, so it is rounded down to the start of a cell.
            let start = (offset % BLOCK) & !(stride - 1);
            Some((&field!(block, bytes).elements()[start..][..stride], span.map))
        })
    }

    #[cold]
    #[inline(never)]
    fn add_unit(&mut self, unit: &Unit) {
        self.array_spans.extend(unit.cell_arrays.iter().map(|array| Span::new(array, 0..array.cells.len())));
        let Some(flags) = unit.flags else { return };
        match self.flag_arrays.last_mut() {
            Some(last) if last.flags.as_ptr_range().end == flags.as_ptr() => {
                let length = last.flags.len() + flags.len();
                // SAFETY: the two slices adjoin, and both are in pages that stay mapped.
                last.flags = unsafe { core::slice::from_raw_parts(last.flags.as_ptr(), length) };
            }
            _ => self.flag_arrays.push(FlagArray { flags, first_group: self.groups.len() }),
        }
        for group in 0..flags.len() * BLOCK {
            let first_span = self.group_spans.len() as u32;
            for array in &unit.cell_arrays {
                if let Some(&[first, end]) = array.group_starts.get(group..group + 2)
                    && first < end
                {
                    let stride = array.map.spec.stride();
                    self.group_spans.push(Span::new(array, first as usize * stride..end as usize * stride));
                }
            }
            self.groups.push(first_span..self.group_spans.len() as u32);
        }
    }

    #[inline(always)]
    fn sweep_with(&self, kernel: impl Kernel, options: Options) {
        if options.ignores_flags {
            for span in &self.array_spans {
                self.sweep_span(kernel, options, span);
            }
            return;
        }
        for array in &self.flag_arrays {
            let (chunks, rest) = array.flags.as_chunks::<FLAG_BLOCKS_PER_TEST>();
            let mut first_group = array.first_group;
            for chunk in chunks {
                let union =
                    chunk.iter().fold(Block::default(), |all, flags| kernel.union(&all, &flags.get()));
                if kernel.set_bytes(&union) != 0 {
                    self.sweep_groups(kernel, options, chunk, first_group);
                }
                first_group += FLAG_BLOCKS_PER_TEST * BLOCK;
            }
            self.sweep_groups(kernel, options, rest, first_group);
        }
    }

    /// Sweeps the groups whose flags are set, and clears the flags.
    #[inline(always)]
    fn sweep_groups(&self, kernel: impl Kernel, options: Options, flags: &[Shared<Block>], first: usize) {
        for (index, block) in flags.iter().enumerate() {
            let mut entered = kernel.set_bytes(&block.get());
            if entered != 0 {
                block.set(Block::default());
            }
            while entered != 0 {
                let spans = &self.groups[first + index * BLOCK + entered.trailing_zeros() as usize];
                entered &= entered - 1;
                for span in &self.group_spans[spans.start as usize..spans.end as usize] {
                    self.sweep_span(kernel, options, span);
                }
            }
        }
    }

    #[inline(always)]
    fn sweep_span(&self, kernel: impl Kernel, options: Options, span: &Span) {
        if options.reporting != Reporting::Moves {
            if options.reporting != Reporting::MovesAndPath {
                return self.sweep_blocks(kernel, options, span, Test::Written);
            }
            if span.is_log1 {
                self.add_to_path(kernel, span);
            }
        }
        // Coverage is the commonest case, and a branch is quicker than the jump table below.
        if span.is_log1 {
            return self.sweep_blocks(kernel, options, span, Test::Log1);
        }
        // Each arm gets its own copy of the loop, in which the test is a constant.
        macro_rules! specialise {
            ($($name:ident)*) => {
                match span.test { $(Test::$name => self.sweep_blocks(kernel, options, span, Test::$name),)* }
            };
        }
        specialise!(Max1 Max2 Max4 Max8 Log1 Log2 Log4 Log8 Union Written)
    }

    /// Adds the edges that were taken to the hash of the path. It is a sum, so a block that two groups share counts
    /// the same whichever of them clears it.
    #[inline(always)]
    fn add_to_path(&self, kernel: impl Kernel, span: &Span) {
        for (cells, aggregates) in span.cells().iter().zip(span.aggregates()) {
            let mixed = ((aggregates.as_ptr().addr() - self.aggregate_space) as u64 + 1)
                .wrapping_mul(HASH_MULTIPLIER);
            let term = u64::from(kernel.set_bytes(&cells.get())).wrapping_mul(mixed ^ mixed >> 32);
            self.path.update(|hash| hash.wrapping_add(term));
        }
    }

    #[inline(always)]
    fn sweep_blocks(&self, kernel: impl Kernel, options: Options, span: &Span, test: Test) {
        for (cells, aggregates) in span.cells().iter().zip(span.aggregates()) {
            let written = cells.get();
            if kernel.passes(test, &written, &aggregates.get()) {
                self.report_cells(options, span.map, cells, aggregates, kernel.set_bytes(&written));
            }
            cells.set(Block::default());
        }
    }

    /// Reports the cells of one block. `set_bytes` has a bit for each of its bytes that is not zero.
    #[cold]
    #[inline(never)]
    fn report_cells(
        &self,
        options: Options,
        map: &Map,
        cells: &Shared<Block>,
        aggregates: &Shared<Block>,
        mut set_bytes: u32,
    ) {
        if options.reporting == Reporting::Nothing {
            return;
        }
        let first_key = aggregates.as_ptr().addr() - self.aggregate_space;
        let cells = cells.get().bytes;
        let aggregates = aggregates.get().bytes;
        let spec = &map.spec;
        let width = usize::from(spec.width);
        let stride = spec.stride();
        while set_bytes != 0 {
            let offset = set_bytes.trailing_zeros() as usize & !(stride - 1);
            set_bytes &= (u64::MAX << (offset + stride)) as u32;
            let Some(value) = spec.written(&cells[offset..offset + stride]) else { continue };
            let key = first_key + offset;
            let aggregate = read_value(&aggregates[offset..offset + width]);
            let reduced = match (spec.reducer, map.custom_reducer) {
                (_, Some(reduce)) => reduce(aggregate, value).min(spec.largest()),
                (Reducer::Custom, None) => aggregate,
                (reducer, None) => reducer.reduce(aggregate, value),
            };
            if reduced != aggregate || options.reporting == Reporting::Writes {
                report(options.input, key as u32, value);
            }
            // The engine cannot call a custom reducer, so it is told the new aggregate too.
            if reduced != aggregate && spec.reducer == Reducer::Custom {
                report(options.input, (key + width) as u32, reduced);
            }
        }
    }
}
