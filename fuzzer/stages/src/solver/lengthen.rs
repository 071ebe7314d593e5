//! Lengthens the fields that a branch's condition derives from.
//!
//! A trace fixes the number of digits in a number, or of bytes in a varint, and Z3 can only choose their values. A
//! longer field can hold whatever a shorter one can.

use super::slice::Cone;
use anyhow::Result;
use wayfuzz_engine::Context;

/// The most traces of one call.
const MOST_TRACES: usize = 24;
/// A condition that derives from this many bytes is left as it is.
const ENOUGH_BYTES: usize = 48;

/// Inserts bytes until the condition of an untaken edge derives from half as many more. Returns `None` if none adds to it.
pub fn lengthened(input: &[u8], edge: u32, context: &mut Context) -> Result<Option<Vec<u8>>> {
    let Some(mut cone) = Cone::of_edge(&context.data_flow(input)?, edge) else { return Ok(None) };
    let wanted = (cone.bytes.len() * 3).div_ceil(2).min(ENOUGH_BYTES);
    let mut longest = input.to_vec();
    for _ in 0..MOST_TRACES {
        if cone.bytes.len() >= wanted || longest.len() >= context.max_len() || context.is_stopped() {
            break;
        }
        let offsets = Vec::from_iter(cone.bytes.iter().map(|&offset| offset as usize));
        // A field is chosen first, since a long one would otherwise get most of the new bytes.
        let fields = Vec::from_iter(offsets.chunk_by(|a, b| a + 1 == *b));
        let random = context.random();
        let field = fields[random.below(fields.len())];
        let offset = field[random.below(field.len())];
        let Some(&old) = longest.get(offset) else { break };
        let mut longer = longest.clone();
        longer.insert(offset, if random.one_in(2) { old } else { random.bits() as u8 });
        let wider = Cone::of_edge(&context.data_flow(&longer)?, edge);
        if let Some(wider) = wider.filter(|it| it.bytes.len() > cone.bytes.len()) {
            (longest, cone) = (longer, wider);
        }
    }
    Ok((longest.len() > input.len()).then_some(longest))
}
