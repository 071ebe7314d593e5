//! Structure for targets that decode their input with a generator.
//!
//! A generator reads its input as a sequence of choices. In a marked run it reports each choice, and
//! each part that it enters and leaves. This module builds the parse tree from those marks, and picks
//! the stretches of an input that the generator is to fill with new random choices.

use super::outline::{Choice, List, Outline, Part};
use crate::mutate::Random;
use wayfuzz_protocol::choices::{Mark, Redraw, kind};

/// The most random choices that are allowed for one stretch, beyond the minimum.
const MAX_EXTRA_DRAWS: usize = 512;
/// The fewest random choices that are allowed for the rest of one part.
const MIN_DRAWS_FOR_PART: usize = 4;
/// The fewest random choices that are allowed for a whole input.
const MIN_DRAWS_FOR_INPUT: usize = 16;
/// The number of bytes by which each new choice may lengthen the input.
const BYTES_PER_DRAW: usize = 4;
/// The number of bytes by which the input may grow in addition to that.
const SPARE_BYTES: usize = 64;

/// A part that the generator has entered and not yet left, or the top level.
#[derive(Default)]
struct OpenPart {
    /// The index of the part. It is `None` at the top level.
    index: Option<usize>,
    /// The indices of the choices that are directly in the part.
    choices: Vec<usize>,
    /// For each loop that is running in the part, its latest choice of whether to go on.
    loops: Vec<Mark>,
    /// The offset of the latest choice, if that was the length of a list.
    length_at: Option<usize>,
}

/// Builds the parse tree of an input of `length` bytes, from the marks of a run on it.
pub fn outline(marks: &[Mark], length: usize) -> Outline {
    let mut parts: Vec<Part> = Vec::new();
    let mut choices: Vec<Choice> = Vec::new();
    let mut open = OpenPart::default();
    let mut enclosing = Vec::new();
    let mut end = 0;
    for mark in marks {
        // The marks come from the target, so their offsets are forced to be in order and in the input.
        let start = (mark.start as usize).clamp(end, length);
        end = (mark.end as usize).clamp(start, length);
        match mark.kind {
            kind::ENTER => {
                let list = open.length_at.map_or(List::No, List::Counted);
                let entered = OpenPart { index: Some(parts.len()), ..OpenPart::default() };
                parts.push(Part { label: mark.label, bytes: start..length, parent: open.index, list });
                enclosing.push(std::mem::replace(&mut open, entered));
            }
            kind::LEAVE => {
                let Some((outer, index)) = enclosing.pop().zip(open.index) else { break };
                parts[index].bytes.end = start;
                for &choice in &open.choices {
                    choices[choice].part_end = start;
                }
                open = outer;
            }
            _ => {
                open.choices.push(choices.len());
                choices.push(Choice { start, depth: enclosing.len() as u32, part_end: length });
                open.length_at = if mark.kind == kind::LENGTH && end > start { Some(start) } else { None };
                if mark.kind == kind::MORE {
                    // The bytes since the same loop last went on are one item of its list.
                    if let Some(index) = open.loops.iter().rposition(|last| last.label == mark.label) {
                        let bytes = open.loops[index].start as usize..start;
                        if !bytes.is_empty() {
                            parts.push(Part {
                                label: mark.label,
                                bytes,
                                parent: open.index,
                                list: List::Open,
                            });
                        }
                        open.loops.truncate(index);
                    }
                    open.loops.push(Mark { start: start as u32, ..*mark });
                }
            }
        }
    }
    Outline::new(parts, choices)
}

/// Picks a stretch of an input of `length` bytes for the generator to fill with new random choices.
///
/// The stretch runs from one choice to the end of its part. With a probability of one in
/// `whole_one_in`, it is the whole input instead.
pub fn pick_redraw(
    outline: &Outline,
    length: usize,
    max_len: usize,
    whole_one_in: usize,
    random: &mut Random,
) -> Redraw {
    let first_of_part = match outline.pick(random) {
        Some(part) if random.one_in(2) => {
            outline.choices.get(outline.choices.partition_point(|choice| choice.start < part.bytes.start))
        }
        _ => None,
    };
    let any_choice = random.pick(&outline.choices);
    let (choice, draws) = match first_of_part.or(any_choice) {
        Some(&choice) if !random.one_in(whole_one_in) => {
            (choice, MIN_DRAWS_FOR_PART + random.length(MAX_EXTRA_DRAWS))
        }
        _ => (
            Choice { start: 0, depth: 0, part_end: length },
            MIN_DRAWS_FOR_INPUT + random.below(MAX_EXTRA_DRAWS),
        ),
    };
    Redraw {
        seed: random.bits(),
        start: choice.start as u32,
        end: choice.part_end as u32,
        depth: choice.depth,
        draws: draws as u32,
        room: max_len.min(length + BYTES_PER_DRAW * draws + SPARE_BYTES) as u32,
        ..Redraw::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::structure::{Pool, edit::Editor};
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_marks_give_edits_that_fit(marks in proptest::collection::vec((0..5u32, 0..3u32, 0..3u32), 0..40), seed: u64) {
            let mark = |(at, (kind, label, width)): (u32, _)| Mark { kind, label, start: at, end: at + width };
            let marks: Vec<_> = (0..).zip(marks).map(mark).collect();
            let input = [1; 30];
            let outline = outline(&marks, input.len());
            let random = &mut Random::new(seed);
            let mut pool = Pool::default();
            pool.add(&input, &outline, random);
            let editor = Editor { input: &input, outline: &outline, pool: &pool, grammar: None, max_len: 40 };
            prop_assert!((0..9).filter_map(|_| editor.mutant(random)).all(|mutant| mutant.len() <= 40));
            prop_assert!(outline.pattern(&input, random).is_none_or(|pattern| pattern.expand(1) == input));
            let redraw = pick_redraw(&outline, input.len(), 40, 4, random);
            prop_assert!(redraw.start <= redraw.end && redraw.end <= 30 && redraw.room <= 40);
        }
    }
}
