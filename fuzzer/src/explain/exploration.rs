//! Gathers the runs to compare. The failing ones should vary, as in AFL's crash exploration, so that they share only
//! what the failure needs. The passing ones should come close, so that they share all the rest.

use super::bytes::ByteRange;
use super::runner::{BUDGET, MutantRunner};
use anyhow::Result;
use wayfuzz_core::mutate::{HavocMutator, Mutant, MutationSources, Random, Tokens};
use wayfuzz_protocol::channel::MAX_INPUT;

/// The most inputs of the corpus that are run, and how much of the budget may be gone by the last of them.
const MOST_CORPUS_INPUTS: usize = 1500;
const BUDGET_UP_TO_CORPUS: usize = BUDGET * 2 / 3;
/// A mutant may be this much longer than the finding's input.
const EXTRA_BYTES: usize = 32;
/// Passing parents are drawn from this many of the latest, which have come the closest.
const LATEST_PASSING: usize = 8;

/// A way to make a mutant.
#[derive(Clone, Copy)]
enum Origin {
    /// Change a byte of the finding's input that matters.
    ByteThatMatters,
    /// Change it where one of the nearest passing inputs does.
    ByteOfNearest,
    FailingParent,
    PassingParent,
}

/// A way is as likely as it is frequent here.
const ORIGINS: [Origin; 8] = {
    use Origin::*;
    [
        ByteThatMatters,
        ByteOfNearest,
        FailingParent,
        FailingParent,
        FailingParent,
        PassingParent,
        PassingParent,
        PassingParent,
    ]
};

/// Runs some of the corpus, and then mutants until the budget is spent.
pub fn explore(
    runner: &mut MutantRunner,
    input: &[u8],
    ranges: &[ByteRange],
    corpus: impl Iterator<Item = Vec<u8>>,
    literals: Vec<Vec<u8>>,
    random: &mut Random,
) -> Result<()> {
    for entry in corpus.take(MOST_CORPUS_INPUTS) {
        if runner.has_spent(BUDGET_UP_TO_CORPUS) {
            break;
        }
        runner.run(&entry)?;
    }
    let tokens = Tokens::new(Vec::new(), literals);
    let mutator = HavocMutator::default();
    let mut buffer = vec![0; (input.len() + EXTRA_BYTES).min(MAX_INPUT)];
    while !runner.has_spent(BUDGET) {
        let origin = ORIGINS[random.below(ORIGINS.len())];
        let offset = match origin {
            Origin::ByteThatMatters => {
                random.pick(ranges).map(|range| range.offset + random.below(range.length))
            }
            Origin::ByteOfNearest => random.pick(&runner.candidates.offsets()).copied(),
            Origin::FailingParent | Origin::PassingParent => None,
        };
        let mut mutant;
        if let Some(offset) = offset.filter(|&offset| offset < input.len()) {
            mutant = Mutant::new(&mut buffer, input);
            // Small values are the likeliest to be valid, as a length or an index.
            mutant.bytes()[offset] = random.bits() as u8 >> random.below(u8::BITS as usize);
        } else {
            let (failing, passing) = (&runner.parents.failing, &runner.parents.passing);
            let parents = match origin {
                Origin::PassingParent => &passing[passing.len().saturating_sub(LATEST_PASSING)..],
                _ => failing,
            };
            mutant = Mutant::new(&mut buffer, random.pick(parents).map_or(input, |parent| parent));
            mutator.mutate(&mut mutant, random, &MutationSources { donors: failing, tokens: &tokens });
        }
        runner.run(mutant.bytes())?;
    }
    Ok(())
}
