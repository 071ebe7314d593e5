//! The ids of findings, in today's format and in format 1.

use crate::place::Place;
use wayfuzz_core::function_name::unqualified;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_exec::sources::read_source;
use wayfuzz_protocol::line_hashes::hash_lines;

const ID_DIGITS: usize = 8;

/// The id of a finding: a hash of `label`, which names the error, and of what stays the same of its place and its
/// callers when lines move, which is each one's function and the text of its line.
pub fn id_at(place: &Place, label: &str, keys: &Keys) -> String {
    let exact = |at: &Location| match line_hash(at, keys) {
        Some(hash) => format!("{} {} {hash:x}", at.file_name(), unqualified(&at.function)),
        None => format!("{} {} line {}", at.file_name(), at.function, at.line),
    };
    let Place { location, .. } = place;
    let first = if place.is_exact {
        exact(location)
    } else {
        format!("{} {}", location.file_name(), location.function)
    };
    let parts = [label.to_owned(), first].into_iter().chain(place.callers.iter().map(exact));
    hashed(parts.chain(place.expression.clone()).collect())
}

/// The compiler's hash of a line. For code that it did not hash, the source may still be there.
fn line_hash(at: &Location, keys: &Keys) -> Option<u32> {
    keys.line_hash(at)
        .or_else(|| hash_lines(read_source(at)?.iter()).get(at.line.checked_sub(1)? as usize).copied())
}

/// The id that format 1 gives a finding. It knew no callers, and `label` names only the kind.
pub fn legacy_id_at(location: &Location, is_exact: bool, label: &str) -> String {
    let line =
        if is_exact { line_text(location).unwrap_or(location.line.to_string()) } else { String::new() };
    hashed(vec![label.to_owned(), location.file_name().to_owned(), location.function.clone(), line])
}

/// The line without its spaces, and how many earlier lines read the same.
fn line_text(location: &Location) -> Option<String> {
    let mut lines = read_source(location)?;
    if lines.len() < location.line as usize {
        return None;
    }
    lines.truncate(location.line as usize);
    lines.iter_mut().for_each(|line| line.retain(|letter| !letter.is_whitespace()));
    let line = lines.pop()?;
    Some(format!("{line} {}", lines.iter().filter(|earlier| **earlier == line).count()))
}

fn hashed(parts: Vec<String>) -> String {
    sha1_smol::Sha1::from(parts.join("\n")).digest().to_string()[..ID_DIGITS].to_owned()
}
