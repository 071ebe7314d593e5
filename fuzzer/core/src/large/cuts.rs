//! The shorter versions of a large input that are worth a run.

use crate::lengths::CUT_LENGTH;

/// Returns the starts of an input, of doubling lengths, and the same lengths taken from both its ends. A file
/// that is cut short often parses nearly as well, and one with a trailer may do without its middle.
///
/// The shortest come first, and together they are at most four times as long as the input.
pub fn cuts(input: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    lengths_below(input.len()).flat_map(|length| {
        let ends = [&input[..length / 2], &input[input.len() - length / 2..]];
        [input[..length].to_vec(), ends.concat()]
    })
}

/// The number of cuts of an input of some length.
pub fn cut_count(length: usize) -> usize {
    2 * lengths_below(length).count()
}

fn lengths_below(end: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(CUT_LENGTH), |length| Some(2 * length)).take_while(move |&length| length < end)
}
