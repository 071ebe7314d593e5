//! The format of a pack, which is the object that carries a parcel of inputs from one node to the others.
//!
//! A pack is a magic string with the format's version, a checksum of the body, and the body in postcard.

use anyhow::{Context, Result, ensure};
use wayfuzz_stages::Parcel;
use xxhash_rust::xxh3::xxh3_64;

/// The bytes that every pack starts with.
const MAGIC: &[u8] = b"wayfuzz pack 1\n";

/// The body of a pack: the parcel's inputs, its failures, and its patterns as JSON.
type Body = (Vec<Vec<u8>>, Vec<Vec<Vec<u8>>>, String);

/// Serialises a parcel as a pack.
pub fn encode(parcel: &Parcel) -> Result<Vec<u8>> {
    let body = (&parcel.inputs, &parcel.failures, serde_json::to_string(&parcel.patterns)?);
    Ok(seal(&postcard::to_allocvec(&body)?))
}

/// Puts the magic string and the checksum before a body.
pub fn seal(body: &[u8]) -> Vec<u8> {
    [MAGIC, &xxh3_64(body).to_le_bytes(), body].concat()
}

/// Reads a pack. Fails if it is damaged, has another version, or holds a failure that is too large to run.
pub fn decode(bytes: &[u8]) -> Result<Parcel> {
    let parts = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
    let (checksum, body) = parts.context("it is damaged, or from a later wayfuzz")?;
    ensure!(u64::from_le_bytes(*checksum) == xxh3_64(body), "it is damaged");
    let (inputs, failures, patterns): Body = postcard::from_bytes(body)?;
    let parcel = Parcel { inputs, failures, patterns: serde_json::from_str(&patterns)? };
    let fits = |input: &Vec<u8>| input.len() <= wayfuzz_protocol::channel::MAX_INPUT;
    ensure!(parcel.failures.iter().flatten().all(fits), "an input is over 64 MiB");
    Ok(parcel)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn a_parcel_comes_back_whole_or_not_at_all(
            inputs in vec(vec(any::<u8>(), 0..9), 0..5),
            patterns in vec(wayfuzz_core::testing::any_pattern(), 0..2),
            place: proptest::sample::Index,
        ) {
            let mut bytes = encode(&Parcel { failures: vec![inputs.clone()], inputs: inputs.clone(), patterns: patterns.clone() }).unwrap();
            let parcel = decode(&bytes).unwrap();
            prop_assert_eq!((&parcel.inputs, &parcel.failures[0]), (&inputs, &inputs));
            prop_assert!(parcel.patterns.iter().map(|pattern| pattern.expand(3)).eq(patterns.iter().map(|pattern| pattern.expand(3))));
            let place = place.index(bytes.len());
            prop_assert!(decode(&bytes[..place]).is_err());
            bytes[place] ^= 1;
            prop_assert!(decode(&bytes).is_err());
        }
    }
}
