//! Makes candidates of the shapes that mutating a pattern's bytes does not reach: records with their lengths, counts
//! and checksums, chains of names, and keys that collide.

use super::cost_runner::CostRunner;
use super::reading::Reading;
use crate::operand_log::log_operands_of;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::rc::Rc;
use wayfuzz_core::mutate::Random;
use wayfuzz_core::pattern::{
    self, Blocks, Field, Layout, Mark, Pattern, Symbol, checksums_in, fields_in, is_unit, part_of,
};
use wayfuzz_engine::Context;
use xxhash_rust::xxh3::xxh3_64;

/// The guesses of a turn may have so many bytes in all, and there are at most so many.
const BYTES_PER_TURN: usize = 32 << 10;
const MOST_GUESSES: usize = 96;
/// The most bytes of an input that are changed to see whether they matter.
const MOST_TESTED_BYTES: usize = 192;
/// The cache is emptied once it has this many layouts.
const MOST_LAYOUTS: usize = 256;
/// The keys from which a hash's multiplier is read. Each but the first has one added to a byte.
const PROBING_KEYS: [&[u8]; 4] = [b"kaaa", b"kaab", b"kaba", b"kbaa"];
/// So many of the values that a comparison had are tried as the hashes of those keys.
const MOST_HASHES_PER_SITE: usize = 4;

/// What one worker has learned of the target's inputs and hashes.
#[derive(Default)]
pub struct Shapes {
    /// The layout of the input with each hash.
    layouts: FxHashMap<u64, Rc<Layout>>,
    /// Blocks for the multipliers that the target has shown.
    learned_blocks: BTreeMap<u32, Option<Blocks>>,
    /// The patterns whose keys have been made to collide.
    collided: FxHashSet<Pattern>,
}

/// How many guesses a turn makes about an input.
fn guesses_for(input: &[u8]) -> usize {
    (BYTES_PER_TURN / input.len().max(1)).min(MOST_GUESSES)
}

/// Patterns whose units each use the name that the one before defines.
pub fn chains_in(input: &[u8], random: &mut Random) -> Vec<Pattern> {
    (0..guesses_for(input)).filter_map(|_| pattern::chain_references(input, random)).collect()
}

/// Patterns that repeat or nest a record of an input. There are none if it has no field and no checksum.
pub fn records_in(layout: &Layout, random: &mut Random) -> Vec<Pattern> {
    if layout.styles.is_empty() && layout.checksums.is_empty() {
        return Vec::new();
    }
    let guesses = (0..guesses_for(&layout.input)).map(|_| pattern::repeat_record(layout, random));
    guesses
        .filter(|guess| guess.grows() && guess.all_symbols().any(|symbol| symbol.byte().is_none()))
        .collect()
}

impl Shapes {
    /// The layout of an input, if it has been learned.
    pub fn layout(&self, input: &[u8]) -> Option<Rc<Layout>> {
        self.layouts.get(&xxh3_64(input)).cloned()
    }

    /// Learns which of an input's numbers are fields, and which of its bytes are checksums. `compared` has the
    /// operands of its run's comparisons.
    pub fn learn_layout(
        &mut self,
        input: &[u8],
        compared: &[[u64; 2]],
        runner: &mut CostRunner,
    ) -> Result<Rc<Layout>> {
        let is_compared = |field: &Field| compared.as_flattened().contains(&(field.value as u64));
        let mut styles = fields_in(input);
        let mut tested = Vec::from_iter(styles.iter().flatten());
        tested.sort_by_key(|field| (!field.looks_like_a_number(), !is_compared(field)));
        let mut offsets = FxHashSet::default();
        let offsets = tested.into_iter().map(Field::low_byte).filter(|&at| offsets.insert(at));
        let mattering = bytes_that_matter(input, &Vec::from_iter(offsets.take(MOST_TESTED_BYTES)), runner)?;
        // An id or an offset matters only once there are many. A byte of text matters too, but is no number.
        for fields in &mut styles {
            fields.retain(|field| match field.looks_like_a_number() {
                true => field.bytes.len() > 1 || is_compared(field) || mattering.contains(&field.low_byte()),
                false => mattering.contains(&field.low_byte()) && !input.iter().all(is_text),
            });
        }
        styles.retain(|fields| !fields.is_empty());
        let passed = Vec::from_iter(compared.iter().filter(|[a, b]| a == b).map(|[a, _]| *a));
        let layout =
            Rc::new(Layout { input: input.to_vec(), styles, checksums: checksums_in(input, &passed) });
        if self.layouts.len() == MOST_LAYOUTS {
            self.layouts.clear();
        }
        self.layouts.insert(xxh3_64(input), layout.clone());
        Ok(layout)
    }

    /// Patterns in which one counter of a unit gives way to keys that collide, one for each multiplier. There are
    /// none if the pattern has no counter there, or has been tried.
    pub fn collisions_in(
        &mut self,
        parent: &Pattern,
        random: &mut Random,
        context: &mut Context,
    ) -> Result<Vec<Pattern>> {
        let counters = parent
            .units()
            .flat_map(|(_, unit)| unit)
            .filter(|symbol| symbol.number().is_some_and(|it| it.span.is_none()));
        let Some(&&counter) = random.pick(&Vec::from_iter(counters)) else { return Ok(Vec::new()) };
        let with = |key: &[Symbol]| {
            let replace = |place, symbol: &Symbol| {
                if is_unit(place) && *symbol == counter { key.to_vec() } else { vec![*symbol] }
            };
            Pattern::new(
                parent
                    .places()
                    .iter()
                    .enumerate()
                    .map(|(place, part)| part.iter().flat_map(|it| replace(place, it)).collect()),
            )
        };
        if !self.collided.insert(with(&[])) {
            return Ok(Vec::new());
        }
        let inputs = PROBING_KEYS.map(|key| with(&part_of(key)).expand(2));
        for multiplier in multipliers_in(&inputs, context)? {
            self.learned_blocks.entry(multiplier).or_insert_with(|| pattern::colliding_blocks(multiplier));
        }
        let blocks = pattern::common_colliding_blocks().iter().chain(self.learned_blocks.values().flatten());
        Ok(blocks.map(|&blocks| with(&[Symbol::Mark(Mark::Bits(blocks))])).collect())
    }
}

/// Whether the target tells a pattern's units apart by their counters, as it would by their keys in a table.
pub fn has_keys(pattern: &Pattern, rounds: usize, runner: &mut CostRunner) -> Result<bool> {
    if !pattern.units().flat_map(|(_, unit)| unit).any(|symbol| symbol.number().is_some()) {
        return Ok(false);
    }
    let readings = runner.read_all(&[(pattern, rounds), (&pattern.without_counters(rounds), rounds)])?;
    Ok(matches!(&readings[..], [(distinct, _), (alike, _)] if distinct.path() != alike.path()))
}

fn is_text(byte: &u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}

/// Those of some offsets at which changing the input's byte changes what the target does.
fn bytes_that_matter(input: &[u8], offsets: &[usize], runner: &mut CostRunner) -> Result<FxHashSet<usize>> {
    let changed = |&at: &usize| {
        let mut changed = input.to_vec();
        changed[at] ^= 1;
        Pattern::new([part_of(&changed)])
    };
    let variants =
        Vec::from_iter([Pattern::new([part_of(input)])].into_iter().chain(offsets.iter().map(changed)));
    let readings = runner.read_all(&Vec::from_iter(variants.iter().map(|variant| (variant, 0))))?;
    let Some(((unchanged, _), others)) = readings.split_first() else { return Ok(FxHashSet::default()) };
    let differs = |(reading, _): &(Reading, _)| {
        reading.path() != unchanged.path() || reading.work() != unchanged.work()
    };
    Ok(offsets.iter().zip(others).filter(|(_, other)| differs(other)).map(|(&at, _)| at).collect())
}

/// The multipliers of the hashes that the target compares, given an input for each of `PROBING_KEYS` that has it twice.
fn multipliers_in(inputs: &[Vec<u8>; 4], context: &mut Context) -> Result<Vec<u32>> {
    let mut by_site: BTreeMap<u32, [Vec<u32>; 4]> = BTreeMap::new();
    for (index, input) in inputs.iter().enumerate() {
        for pair in log_operands_of(input, context)?.integers.iter().filter(|pair| !pair.differs()) {
            let hashes = &mut by_site.entry(pair.site).or_default()[index];
            hashes.extend((hashes.len() < MOST_HASHES_PER_SITE).then_some(pair.a as u32));
        }
    }
    let of_site = |hashes: [Vec<u32>; 4]| {
        let count = hashes.iter().map(Vec::len).min().unwrap_or(0);
        (0..count).filter_map(move |nth| pattern::multiplier_of(hashes.each_ref().map(|of_key| of_key[nth])))
    };
    Ok(by_site.into_values().flat_map(of_site).collect())
}
