//! Tests a block of cells against its aggregates, in AVX2 and in a portable twin.

use crate::reducer::{MapSpec, Reducer, read_value};

pub const BLOCK: usize = 32;

#[repr(C, align(32))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block(pub [u8; BLOCK]);

/// What makes a block worth a look cell by cell. The digits are the bytes in a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Max1,
    Max2,
    Max4,
    Max8,
    Log1,
    Log2,
    Log4,
    Log8,
    Union,
    Written,
}

impl Test {
    pub fn of(map: &MapSpec) -> Test {
        let size = map.width.ilog2() as usize;
        match map.reducer {
            Reducer::Max => [Self::Max1, Self::Max2, Self::Max4, Self::Max8][size],
            Reducer::LogBucket => [Self::Log1, Self::Log2, Self::Log4, Self::Log8][size],
            Reducer::BitUnion => Self::Union,
            Reducer::Min | Reducer::BitIntersect | Reducer::Custom => Self::Written,
        }
    }
}

pub trait Kernel: Copy {
    fn passes(self, test: Test, cells: &Block, aggregates: &Block) -> bool;
    /// A bit for each byte that is not zero.
    fn set_bytes(self, flags: &Block) -> u32;
}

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
        cells.0.chunks_exact(width).zip(aggregates.0.chunks_exact(width)).any(|(cell, aggregate)| {
            let aggregate = read_value(aggregate);
            reducer.reduce(aggregate, read_value(cell)) != aggregate
        })
    }

    #[inline(always)]
    fn set_bytes(self, flags: &Block) -> u32 {
        flags.0.iter().rev().fold(0, |mask, &flag| mask << 1 | u32::from(flag != 0))
    }
}

pub use avx2::Avx2;

mod avx2 {
    use super::{Block, Kernel, Test};
    use core::arch::x86_64::*;

    /// Proof that the processor has AVX2.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        /// # Safety
        /// The processor must have AVX2.
        pub unsafe fn new() -> Avx2 {
            Avx2(())
        }
    }

    impl Kernel for Avx2 {
        #[inline(always)]
        fn passes(self, test: Test, cells: &Block, aggregates: &Block) -> bool {
            // SAFETY: `self` proves AVX2, and a block is an aligned vector.
            unsafe {
                let cells = _mm256_load_si256(cells.0.as_ptr().cast());
                let aggregates = _mm256_load_si256(aggregates.0.as_ptr().cast());
                // A value's top bit is new exactly when its new bits outweigh its old ones.
                let (new, old) =
                    (_mm256_andnot_si256(aggregates, cells), _mm256_and_si256(aggregates, cells));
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
            // SAFETY: as above.
            unsafe {
                let flags = _mm256_load_si256(flags.0.as_ptr().cast());
                !(_mm256_movemask_epi8(_mm256_cmpeq_epi8(flags, _mm256_setzero_si256())) as u32)
            }
        }
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn greater_32(a: __m256i, b: __m256i) -> __m256i {
        _mm256_xor_si256(_mm256_max_epu32(a, b), b)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn greater_64(a: __m256i, b: __m256i) -> __m256i {
        let sign = _mm256_set1_epi64x(i64::MIN);
        _mm256_cmpgt_epi64(_mm256_xor_si256(a, sign), _mm256_xor_si256(b, sign))
    }
}

#[cfg(test)]
mod tests {
    use super::{Test::*, *};
    use proptest::prelude::*;

    /// Few written bytes against full aggregates, so that both verdicts are common.
    fn sparse() -> impl Strategy<Value = Block> {
        proptest::collection::vec((0..BLOCK, any::<u8>()), 0..4).prop_map(|writes| {
            let mut block = Block::default();
            writes.into_iter().for_each(|(at, byte)| block.0[at] = byte);
            block
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn avx2_agrees_with_its_portable_twin(
            cells in sparse(),
            aggregates in prop_oneof![any::<[u8; BLOCK]>().prop_map(Block), sparse()],
        ) {
            if !is_x86_feature_detected!("avx2") {
                return Ok(());
            }
            // SAFETY: detected above.
            let avx2 = unsafe { Avx2::new() };
            prop_assert_eq!(avx2.set_bytes(&cells), Portable.set_bytes(&cells));
            for test in [Max1, Max2, Max4, Max8, Log1, Log2, Log4, Log8, Union, Written] {
                for aggregates in [&aggregates, &cells] {
                    let expected = Portable.passes(test, &cells, aggregates);
                    prop_assert_eq!(avx2.passes(test, &cells, aggregates), expected, "{:?}", test);
                }
            }
        }
    }
}
