//! The format of a server's input: messages, each of which is ended by `<<>>` and a line end.
//!
//! Any bytes are an input, and the last message needs no ending. A message has no length field, so mutations and
//! patterns can work on an input's bytes and still make whole messages.

use alloc::vec::Vec;

/// The ending that we write. One with CRLF is read too.
pub const ENDING: &[u8] = b"<<>>\n";
const MARK: &[u8] = b"<<>>";

/// The messages of an input, in order.
pub fn split(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    core::iter::from_fn(move || {
        if input.is_empty() {
            return None;
        }
        let ending_at = |at: usize| {
            let after = input[at..].strip_prefix(MARK)?;
            Some((at, after.strip_prefix(b"\n").or_else(|| after.strip_prefix(b"\r\n"))?))
        };
        let (length, rest) = (0..input.len()).find_map(ending_at).unwrap_or((input.len(), &[]));
        let message = &input[..length];
        input = rest;
        Some(message)
    })
}

/// The input that has these messages. The last one gets an ending only if it is empty.
pub fn join(messages: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut input = Vec::new();
    for (index, message) in messages.iter().map(AsRef::as_ref).enumerate() {
        input.extend(message);
        if index + 1 < messages.len() || message.is_empty() {
            input.extend(ENDING);
        }
    }
    input
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    #[test]
    fn an_ending_may_have_either_line_end_and_the_last_is_optional() {
        let read = |input: &'static [u8]| Vec::from_iter(split(input));
        assert_eq!(read(b"a\r\n<<>>\r\nb<<>>\n"), [&b"a\r\n"[..], b"b"]);
        assert_eq!(read(b"<<>>\n\n<<>>x"), [&b""[..], b"\n<<>>x"]);
        assert!(read(b"").is_empty());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_messages_of_any_input_survive_being_joined(input in vec(proptest::sample::select(b"<<<>>>\r\na"), 0..60)) {
            let messages = Vec::from_iter(split(&input));
            let joined = join(&messages);
            prop_assert_eq!(Vec::from_iter(split(&joined)), messages);
        }
    }
}
