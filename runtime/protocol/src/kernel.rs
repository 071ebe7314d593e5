//! Tests whether a block of cells may move its aggregates. This is the inner loop of the sweep after
//! each run, so it has a version for AVX2 as well as a portable one.

use crate::reducer::{MapSpec, Reducer, read_value};

/// The number of bytes in a `Block`.
pub const BLOCK: usize = 32;

/// As many cells, aggregates or flags as one AVX2 register holds.
#[repr(C, align(32))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub bytes: [u8; BLOCK],
}

/// A quick test of whether a block needs to be looked at cell by cell. The digit in a name is the number
/// of bytes in a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// Some cell is greater than its aggregate.
    Max1,
    Max2,
    Max4,
    Max8,
    /// Some cell is in a log bucket that its aggregate lacks.
    Log1,
    Log2,
    Log4,
    Log8,
    /// Some cell has a bit that its aggregate lacks.
    Union,
    /// Some cell is not zero.
    Written,
}

impl Test {
    /// Returns the test for a map's reducer and width.
    pub fn of(map: &MapSpec) -> Test {
        let width_index = map.width.ilog2() as usize;
        match map.reducer {
            Reducer::Max => [Self::Max1, Self::Max2, Self::Max4, Self::Max8][width_index],
            Reducer::LogBucket => [Self::Log1, Self::Log2, Self::Log4, Self::Log8][width_index],
            Reducer::BitUnion => Self::Union,
            Reducer::Min | Reducer::BitIntersect | Reducer::Custom => Self::Written,
        }
    }
}

/// The operations on blocks, for one kind of processor.
pub trait Kernel: Copy {
    /// Whether the cells pass the test against their aggregates.
    fn passes(self, test: Test, cells: &Block, aggregates: &Block) -> bool;
    /// Returns a mask with a bit for each byte that is not zero.
    fn set_bytes(self, flags: &Block) -> u32;
    /// Returns the bitwise or of two blocks.
    fn union(self, a: &Block, b: &Block) -> Block;
}

/// The kernel for any processor.
#[derive(Clone, Copy)]
pub struct Portable;

impl Kernel for Portable {
    #[inline(always)]
    fn passes(self, test: Test, cells: &Block, aggregates: &Block) -> bool {
        if *cells == Block::default() {
            return false;
        }
        let (reducer, width) = match test {
            Test::Max1 => (Reducer::Max, 1),
            Test::Max2 => (Reducer::Max, 2),
            Test::Max4 => (Reducer::Max, 4),
            Test::Max8 => (Reducer::Max, 8),
            Test::Log1 => (Reducer::LogBucket, 1),
            Test::Log2 => (Reducer::LogBucket, 2),
            Test::Log4 => (Reducer::LogBucket, 4),
            Test::Log8 => (Reducer::LogBucket, 8),
            Test::Union => (Reducer::BitUnion, 8),
            Test::Written => return true,
        };
        cells.bytes.chunks_exact(width).zip(aggregates.bytes.chunks_exact(width)).any(|(cell, aggregate)| {
            let aggregate = read_value(aggregate);
            reducer.reduce(aggregate, read_value(cell)) != aggregate
        })
    }

    #[inline(always)]
    fn set_bytes(self, flags: &Block) -> u32 {
        flags.bytes.iter().rev().fold(0, |mask, &flag| mask << 1 | u32::from(flag != 0))
    }

    #[inline(always)]
    fn union(self, a: &Block, b: &Block) -> Block {
        Block { bytes: core::array::from_fn(|at| a.bytes[at] | b.bytes[at]) }
    }
}

pub use avx2::Avx2;

mod avx2 {
    use super::{Block, Kernel, Test};
    use core::arch::x86_64::*;

    /// The kernel for AVX2. A value of this type proves that the processor has it.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        /// Makes the kernel.
        ///
        /// # Safety
        /// The processor must have AVX2.
        pub unsafe fn new() -> Avx2 {
            Avx2(())
        }
    }

    impl Kernel for Avx2 {
        #[inline(always)]
        fn passes(self, test: Test, cells: &Block, aggregates: &Block) -> bool {
            // SAFETY: an `Avx2` exists only where the processor has AVX2, and both blocks are aligned vectors.
            unsafe {
                let cells = _mm256_load_si256(cells.bytes.as_ptr().cast());
                let aggregates = _mm256_load_si256(aggregates.bytes.as_ptr().cast());
                // A value's log bucket is its top bit. That is missing from the aggregate exactly when the
                // value's new bits, as a number, are greater than its old ones.
                let new = _mm256_andnot_si256(aggregates, cells);
                let old = _mm256_and_si256(aggregates, cells);
                let moved = match test {
                    Test::Max1 => _mm256_subs_epu8(cells, aggregates),
                    Test::Max2 => _mm256_subs_epu16(cells, aggregates),
                    Test::Max4 => greater_32(cells, aggregates),
                    Test::Max8 => greater_64(cells, aggregates),
                    Test::Log1 => _mm256_subs_epu8(new, old),
                    Test::Log2 => _mm256_subs_epu16(new, old),
                    Test::Log4 => greater_32(new, old),
                    Test::Log8 => greater_64(new, old),
                    Test::Union => new,
                    Test::Written => cells,
                };
                _mm256_testz_si256(moved, moved) == 0
            }
        }

        #[inline(always)]
        fn set_bytes(self, flags: &Block) -> u32 {
            // SAFETY: an `Avx2` exists only where the processor has AVX2, and `flags` is an aligned vector.
            unsafe {
                let flags = _mm256_load_si256(flags.bytes.as_ptr().cast());
                !(_mm256_movemask_epi8(_mm256_cmpeq_epi8(flags, _mm256_setzero_si256())) as u32)
            }
        }

        #[inline(always)]
        fn union(self, a: &Block, b: &Block) -> Block {
            let mut union = Block::default();
            // SAFETY: an `Avx2` exists only where the processor has AVX2, and all three are aligned vectors.
            unsafe {
                let a = _mm256_load_si256(a.bytes.as_ptr().cast());
                let b = _mm256_load_si256(b.bytes.as_ptr().cast());
                _mm256_store_si256(union.bytes.as_mut_ptr().cast(), _mm256_or_si256(a, b));
            }
            union
        }
    }

    /// Returns a vector whose 32-bit lanes are non-zero where `a` is greater than `b`, as unsigned
    /// numbers.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn greater_32(a: __m256i, b: __m256i) -> __m256i {
        _mm256_xor_si256(_mm256_max_epu32(a, b), b)
    }

    /// The same for 64-bit lanes.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn greater_64(a: __m256i, b: __m256i) -> __m256i {
        // AVX2 compares only signed numbers, and flipping their signs makes that unsigned.
        let sign = _mm256_set1_epi64x(i64::MIN);
        _mm256_cmpgt_epi64(_mm256_xor_si256(a, sign), _mm256_xor_si256(b, sign))
    }
}

#[cfg(test)]
mod tests {
    use super::{Test::*, *};
    use proptest::prelude::*;

    /// Makes blocks with few bytes set, so that passing and failing a test are both common.
    fn sparse() -> impl Strategy<Value = Block> {
        proptest::collection::vec((0..BLOCK, any::<u8>()), 0..4).prop_map(|writes| {
            let mut block = Block::default();
            writes.into_iter().for_each(|(at, byte)| block.bytes[at] = byte);
            block
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn avx2_agrees_with_the_portable_kernel(
            cells in sparse(),
            aggregates in prop_oneof![any::<[u8; BLOCK]>().prop_map(|bytes| Block { bytes }), sparse()],
        ) {
            if !is_x86_feature_detected!("avx2") {
                return Ok(());
            }
            // SAFETY: the test has returned by now unless the processor has AVX2.
            let avx2 = unsafe { Avx2::new() };
            prop_assert_eq!(avx2.set_bytes(&cells), Portable.set_bytes(&cells));
            prop_assert_eq!(avx2.union(&cells, &aggregates), Portable.union(&cells, &aggregates));
            for test in [Max1, Max2, Max4, Max8, Log1, Log2, Log4, Log8, Union, Written] {
                for aggregates in [&aggregates, &cells] {
                    let expected = Portable.passes(test, &cells, aggregates);
                    prop_assert_eq!(avx2.passes(test, &cells, aggregates), expected, "{:?}", test);
                }
            }
        }
    }
}
