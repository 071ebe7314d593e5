//! The outlines of parents, which the grammar stage and the generator stage both edit by.

use crate::growth::GrowthState;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::Arc;
use wayfuzz_core::structure::edit::Editor;
use wayfuzz_core::structure::{Grammar, Outline, Pool};
use wayfuzz_engine::{Context, Mutants};
use xxhash_rust::xxh3::xxh3_64;

/// The cache is emptied once its outlines have this many parts.
const MOST_CACHED_PARTS: usize = 1 << 21;
/// How many patterns each new outline offers to the search for growth.
const PATTERNS_PER_PARENT: usize = 8;

/// One worker's cache of outlines, and the parts that they have shown.
pub struct Outlines {
    /// The outline of the input with each hash, or `None` if it has none.
    cache: FxHashMap<u64, Option<Rc<Outline>>>,
    cached_parts: usize,
    pool: Pool,
    growth: Arc<GrowthState>,
}

impl Outlines {
    pub fn new(growth: Arc<GrowthState>) -> Outlines {
        Outlines { cache: FxHashMap::default(), cached_parts: 0, pool: Pool::default(), growth }
    }

    /// The input's outline, which `find` works out unless it is in the cache.
    pub fn get(
        &mut self,
        input: &[u8],
        context: &mut Context,
        find: impl FnOnce(&mut Context) -> Result<Option<Outline>>,
    ) -> Result<Option<Rc<Outline>>> {
        let hash = xxh3_64(input);
        if let Some(known) = self.cache.get(&hash) {
            return Ok(known.clone());
        }
        let outline = find(context)?.map(Rc::new);
        if self.cached_parts > MOST_CACHED_PARTS {
            self.cache = FxHashMap::default();
            self.cached_parts = 0;
        }
        self.cached_parts += 1;
        if let Some(outline) = &outline {
            self.cached_parts += outline.parts.len() + outline.choices.len();
            self.pool.add(input, outline, context.random());
            if context.cost_launcher().is_some() {
                let random = context.random();
                self.growth.offer((0..PATTERNS_PER_PARENT).filter_map(|_| outline.pattern(input, random)));
            }
        }
        self.cache.insert(hash, outline.clone());
        Ok(outline)
    }

    /// Tries edits of the input's whole parts, as many as would bring the batch up to `count` mutants.
    pub fn add_edits(
        &self,
        input: &[u8],
        outline: &Outline,
        grammar: Option<&Grammar>,
        count: usize,
        mutants: &mut Mutants,
        context: &mut Context,
    ) {
        let editor = Editor { input, outline, pool: &self.pool, grammar, max_len: context.max_len() };
        for _ in mutants.batch.len()..count {
            if let Some(mutant) = editor.mutant(context.random()) {
                mutants.push(&mutant);
            }
        }
    }
}
