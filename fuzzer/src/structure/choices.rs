//! The outline of a generator's input, from the marks of one run, and the holes to draw afresh in it.

use super::outline::{List, Outline, Part};
use crate::mutate::Random;
use wayfuzz_protocol::choices::{Mark, Redraw, kind};

const MOST_DRAWS: usize = 512;

/// A part that has not ended yet.
#[derive(Default)]
struct Open {
    part: Option<usize>,
    /// The choices that are directly in it.
    choices: Vec<usize>,
    /// The last answer of each loop in it, and the last length, if no other choice came after that.
    loops: Vec<Mark>,
    length: Option<usize>,
}

pub fn outline(marks: &[Mark], length: usize) -> Outline {
    let (mut parts, mut choices) = (Vec::<Part>::new(), Vec::<(usize, u32, usize)>::new());
    let (mut open, mut around, mut at) = (Open::default(), Vec::new(), 0);
    for mark in marks {
        // Whatever the target wrote, offsets only go forwards.
        let start = (mark.start as usize).clamp(at, length);
        at = (mark.end as usize).clamp(start, length);
        match mark.kind {
            kind::ENTER => {
                let list = open.length.map_or(List::No, List::Counted);
                parts.push(Part { label: mark.label, bytes: start..length, parent: open.part, list });
                around.push(std::mem::replace(
                    &mut open,
                    Open { part: Some(parts.len() - 1), ..Open::default() },
                ));
            }
            kind::LEAVE => {
                let Some((outer, part)) = around.pop().zip(open.part) else { break };
                parts[part].bytes.end = start;
                let ended = std::mem::replace(&mut open, outer);
                ended.choices.into_iter().for_each(|choice| choices[choice].2 = start);
            }
            _ => {
                open.choices.push(choices.len());
                choices.push((start, around.len() as u32, length));
                open.length = (mark.kind == kind::LENGTH && at > start).then_some(start);
                if mark.kind == kind::MORE {
                    if let Some(index) = open.loops.iter().rposition(|last| last.label == mark.label) {
                        let bytes = open.loops[index].start as usize..start;
                        parts.extend((!bytes.is_empty()).then_some(Part {
                            label: mark.label,
                            bytes,
                            parent: open.part,
                            list: List::Open,
                        }));
                        open.loops.truncate(index);
                    }
                    open.loops.push(Mark { start: start as u32, ..*mark });
                }
            }
        }
    }
    Outline::new(parts, choices)
}

/// From one choice to the end of its part, or with a chance of one in `whole` the whole input.
pub fn hole(outline: &Outline, length: usize, max_len: usize, whole: usize, random: &mut Random) -> Redraw {
    let of_part = outline.pick(random).filter(|_| random.one_in(2));
    let first = of_part.and_then(|part| {
        outline.choices.get(outline.choices.partition_point(|choice| choice.0 < part.bytes.start))
    });
    let choice = first.or(random.pick(&outline.choices)).filter(|_| !random.one_in(whole));
    let (start, depth, end) = choice.copied().unwrap_or((0, 0, length));
    let draws = if choice.is_some() { 4 + random.length(MOST_DRAWS) } else { 16 + random.below(MOST_DRAWS) };
    Redraw {
        seed: random.word(),
        start: start as u32,
        end: end as u32,
        depth,
        draws: draws as u32,
        room: max_len.min(length + 4 * draws + 64) as u32,
        ..Redraw::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::structure::{Pool, edit::Editor};
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_marks_give_edits_that_fit(marks in proptest::collection::vec((0..5u32, 0..3u32, 0..3u32), 0..40), seed: u64) {
            let mark = |(at, (kind, label, width)): (u32, _)| Mark { kind, label, start: at, end: at + width };
            let (marks, input): (Vec<_>, _) = ((0..).zip(marks).map(mark).collect(), [1; 30]);
            let (outline, random, mut pool) = (outline(&marks, input.len()), &mut Random::new(seed), Pool::default());
            pool.add(&input, &outline, random);
            let editor = Editor { input: &input, outline: &outline, pool: &pool, grammar: None, max_len: 40 };
            prop_assert!((0..9).filter_map(|_| editor.mutant(random)).all(|mutant| mutant.len() <= 40));
            prop_assert!(outline.pattern(&input, random).is_none_or(|pattern| pattern.expand(1) == input));
            let hole = hole(&outline, input.len(), 40, 4, random);
            prop_assert!(hole.start <= hole.end && hole.end <= 30 && hole.room <= 40);
        }
    }
}
