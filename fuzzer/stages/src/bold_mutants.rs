//! Makes the mutants of the stages that look for errors. They are further from their parents than havoc's are.

use std::sync::Arc;
use wayfuzz_core::mutate::{HavocMutator, Mutant, MutationSources, Random, insert_pieces};
use wayfuzz_engine::Context;
use wayfuzz_exec::Batch;

/// A mutant may have twice its parent's length, and this many bytes more.
const HEADROOM: usize = 256;
/// A mutant without pieces gets up to this many of havoc's stacks of mutations.
const MOST_STACKS: usize = 4;

/// Returns a mutant of each parent. Half of them get pieces of the donors, and the rest get several rounds of havoc.
pub fn bold_mutants(
    parents: &[Arc<[u8]>],
    donors: &[Arc<[u8]>],
    havoc: &HavocMutator,
    random: &mut Random,
    context: &Context,
) -> Batch {
    let tokens = context.read_corpus(|corpus| corpus.tokens.clone());
    let sources = MutationSources { donors, tokens: &tokens };
    let mut batch = Batch::default();
    for parent in parents {
        batch.push_with(context.max_len().min(2 * parent.len() + HEADROOM), |room| {
            let mut mutant = Mutant::new(room, parent);
            let stacks = if random.one_in(2) {
                insert_pieces(&mut mutant, random, &sources);
                random.below(2)
            } else {
                1 + random.below(MOST_STACKS)
            };
            (0..stacks).for_each(|_| havoc.mutate(&mut mutant, random, &sources));
            mutant.len()
        });
    }
    batch
}
