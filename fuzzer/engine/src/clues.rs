//! What a failure shows of its cause, beside its place: the callers behind its helpers, and the block that it misused.

use serde::{Deserialize, Serialize};
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_exec::Stack;
use wayfuzz_exec::symbols::{HARNESS, Symbols};

/// A function whose sites lie within this many lines is taken for a helper, which only does as its caller says.
const LONGEST_HELPER_LINES: u32 = 8;
/// The most callers that are looked at behind helpers.
const MOST_CALLERS: usize = 4;

/// The facts by which findings are grouped. Its fields are those of the JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clues {
    /// If the finding's place is in a helper, its callers up to the first that is no helper.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub helper_callers: Vec<Location>,
    /// The global variable that ASan names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub global: Option<String>,
    /// The line that allocated the block that ASan names, and its callers while it is in a helper.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allocated_at: Vec<Location>,
    /// The same for the line that freed it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub freed_at: Vec<Location>,
}

impl Clues {
    /// `frames` are the finding's place and its callers.
    pub(crate) fn of(frames: Vec<Location>, printed: &str, symbols: &mut Symbols, keys: &Keys) -> Clues {
        let mut lines_after = |heading: &str| {
            let calls =
                through_helpers(symbols.instrumented_frames(&stack_after(heading, printed), keys), keys);
            // Without frame pointers the stack may end in a helper, which all of a program's blocks come from.
            let is_cut_short = |last: &Location| is_in_a_helper(last, keys) && !is_in_the_entry(last);
            if calls.len() <= MOST_CALLERS && calls.last().is_some_and(is_cut_short) {
                Vec::new()
            } else {
                calls
            }
        };
        let global = printed.split_once(" global variable '").and_then(|(_, rest)| rest.split_once('\''));
        Clues {
            helper_callers: through_helpers(frames, keys).into_iter().skip(1).collect(),
            global: global.map(|(name, _)| name.to_owned()),
            allocated_at: lines_after("allocated by thread "),
            freed_at: lines_after("freed by thread "),
        }
    }
}

/// Whether a line is in the function through which the target gets its input.
pub fn is_in_the_entry(at: &Location) -> bool {
    at.function.starts_with(HARNESS) || at.function == "main"
}

/// Whether a line is in a function so short that it only does as its caller says.
pub fn is_in_a_helper(at: &Location, keys: &Keys) -> bool {
    keys.function_span(at) <= LONGEST_HELPER_LINES
}

/// The frames up to the first that is not in a helper.
fn through_helpers(mut frames: Vec<Location>, keys: &Keys) -> Vec<Location> {
    frames.truncate(1 + MOST_CALLERS);
    if let Some(index) = frames.iter().position(|frame| !is_in_a_helper(frame, keys)) {
        frames.truncate(index + 1);
    }
    frames
}

/// The stack under a heading of a sanitizer's report, whose lines end in `(module+0x12)` and perhaps a build's id.
pub fn stack_after(heading: &str, printed: &str) -> Stack {
    let lines = printed.lines().skip_while(|line| !line.contains(heading)).skip(1);
    let frame = |line: &str| {
        let (module, offset) = line.split_once(" (")?.1.rsplit_once("+0x")?;
        Some(format!("{} {module}\n", offset.split_once(')')?.0))
    };
    Stack::Addresses(lines.take_while(|line| line.trim_start().starts_with('#')).filter_map(frame).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn a_reports_stack_is_read_whatever_its_module_is_called(module in "/[a-zé ()+]{1,12}", offset: u32) {
            let frame = format!("    #0 0x55  ({module}+{offset:#x}) (BuildId: 12ab)\n");
            let report = format!("freed by thread T0 here:\n{frame}{frame}\nallocated by thread T0 here:\n{frame}");
            let expected = format!("{offset:x} {module}\n");
            prop_assert_eq!(stack_after("freed by", &report), Stack::Addresses(expected.repeat(2)));
            prop_assert_eq!(stack_after("allocated by", &report), Stack::Addresses(expected));
        }
    }
}
