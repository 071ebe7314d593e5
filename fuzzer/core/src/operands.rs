//! The operands of a target's comparisons.

use wayfuzz_protocol::channel::{IntegerOperands, StringOperands};

/// An operand log: what the comparisons of one run were given.
///
/// For a batch that observes one site, `integers` instead has that site's operands for each input.
#[derive(Clone, Default)]
pub struct Operands {
    /// The operands of integer comparisons and of switches, in the order in which they ran.
    pub integers: Vec<IntegerOperands>,
    /// The operands of `memcmp`, `strcmp` and similar calls.
    pub strings: Vec<StringOperands>,
}
