//! Minimises a list by removing blocks of it, as `afl-tmin` does.

use anyhow::Result;

/// In a list of up to this length, a block is tried at every position, and not only at multiples of its size.
const SHORT_LIST: usize = 16;
/// From this size down, every block size is tried. Larger ones are halved.
const SMALL_BLOCK: usize = 4;

/// Removes all that the list can do without, in ever smaller blocks.
///
/// `holds` says whether a shorter list is still good, or returns `None` to end the trimming.
pub fn trim<T: Clone>(
    mut items: Vec<T>,
    mut holds: impl FnMut(&[T]) -> Result<Option<bool>>,
) -> Result<Vec<T>> {
    let mut block = items.len();
    while block > 0 {
        let mut end = items.len();
        while end > 0 {
            let start = end.saturating_sub(block);
            let shorter = [&items[..start], &items[end..]].concat();
            match holds(&shorter)? {
                Some(true) => items = shorter,
                Some(false) => {}
                None => return Ok(items),
            }
            end = if items.len() <= SHORT_LIST { (end - 1).min(items.len()) } else { start };
        }
        block = if block <= SMALL_BLOCK { block - 1 } else { block.div_ceil(2) }.min(items.len());
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn only_what_is_needed_stays(items in proptest::collection::vec(0..20u8, 0..200)) {
            let needed = |items: &[u8]| items.iter().copied().filter(|&item| item < 3).collect::<Vec<_>>();
            prop_assert_eq!(trim(items.clone(), |shorter| Ok(Some(needed(shorter) == needed(&items)))).unwrap(), needed(&items));
        }
    }
}
