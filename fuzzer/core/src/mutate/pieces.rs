//! The mutation that puts long pieces of several inputs into one.

use super::{Mutant, MutationSources, Random};

/// The numbers of pieces in one mutant. A number is as likely as it is frequent here.
const PIECES: [usize; 8] = [1, 1, 1, 2, 2, 3, 4, 6];
/// One piece in this many is appended.
const APPENDED_ONE_IN: usize = 3;

/// Inserts some pieces of donors. A piece often has its donor's start or its end, or both.
///
/// Havoc's splices are mostly a few bytes long, which is too short to bring along what the donor was kept for.
pub fn insert_pieces(mutant: &mut Mutant, random: &mut Random, sources: &MutationSources) {
    for _ in 0..PIECES[random.below(PIECES.len())] {
        let donor = sources.donor(random);
        let rest = if random.one_in(2) { donor } else { &donor[random.below(donor.len())..] };
        let piece = if random.one_in(2) { rest } else { &rest[..random.below(rest.len() + 1)] };
        let at = if random.one_in(APPENDED_ONE_IN) { mutant.len() } else { random.below(mutant.len() + 1) };
        mutant.insert(at, piece);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutate::Tokens;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_parent_stays_whole_among_the_pieces_if_there_is_room(
            parent in vec(0..128u8, 0..20), donor in vec(128..=255u8, 0..20), seed in any::<u64>(),
        ) {
            let sources = MutationSources { donors: &[donor.clone().into()], tokens: &Tokens::new(Vec::new(), Vec::new()) };
            let mut buffer = [0; 256];
            let mut mutant = Mutant::new(&mut buffer, &parent);
            insert_pieces(&mut mutant, &mut Random::new(seed), &sources);
            let (own, inserted): (Vec<u8>, Vec<u8>) = mutant.bytes().iter().partition(|&&byte| byte < 128);
            prop_assert_eq!(own, parent);
            prop_assert!(inserted.iter().all(|byte| donor.contains(byte)));
        }
    }
}
