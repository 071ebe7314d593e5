//! Prints text for people. Paths, symbols and input bytes come from users and targets, so they are escaped.

use std::io::Write;
pub use wayfuzz_core::text::{
    abbreviated, count, decode, grouped, printable, printable_bytes, quoted, unescape,
};

/// How many lines of a long list `note_some` prints.
const LINES_SHOWN: usize = 8;

/// Prints to standard output. A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout().lock(), "{}", printable(text));
}

/// Prints to standard error.
pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr().lock(), "{}", printable(text));
}

/// Prints the first few lines to standard error, and then how many more there are.
pub fn note_some(mut lines: impl Iterator<Item = String>) {
    lines.by_ref().take(LINES_SHOWN).for_each(|line| note(&line));
    if let more @ 1.. = lines.count() {
        note(&format!("and {} more like that", grouped(more as u64)));
    }
}

/// Prints a value to standard output as indented JSON.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let _ = writeln!(std::io::stdout().lock(), "{}", printable_json(&serde_json::to_string_pretty(value)?));
    Ok(())
}

/// Escapes the control characters that JSON allows in a string, since a terminal obeys some of them.
fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for letter in json.chars() {
        if letter.is_control() && letter != '\n' {
            shown += &format!("\\u{:04x}", u32::from(letter));
        } else {
            shown.push(letter);
        }
    }
    shown
}
