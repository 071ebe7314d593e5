//! Text for and from people. Paths, symbols and input bytes come from users and targets, and stay text.

use std::io::Write;
use std::path::Path;

/// Prints to standard output. A reader that has gone, such as `head`, is no error.
pub fn print(text: &str) {
    let _ = writeln!(std::io::stdout().lock(), "{}", printable(text));
}

/// Prints to standard error.
pub fn note(text: &str) {
    let _ = writeln!(std::io::stderr().lock(), "{}", printable(text));
}

/// The first few, and how many more there are.
pub fn note_some(mut lines: impl Iterator<Item = String>) {
    lines.by_ref().take(8).for_each(|line| note(&line));
    if let more @ 1.. = lines.count() {
        note(&format!("and {} more like that", grouped(more as u64)));
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let _ = writeln!(std::io::stdout().lock(), "{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

/// Escapes what a terminal would obey, but for line ends.
pub fn printable(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\n' | '\t' => letter.to_string(),
        _ if letter.is_control() => letter.escape_default().to_string(),
        _ => letter.to_string(),
    };
    text.chars().map(escape).collect()
}

/// A path as one word of a shell command.
pub fn quoted(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    shlex::try_quote(&text).unwrap_or_default().into_owned()
}

/// 1234567 as "1,234,567".
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Two or three digits and a prefix: 16384 bytes as "16 kB".
pub fn abbreviated(number: f64, unit: &str) -> String {
    let thousands = (number.max(1.0).log10() / 3.0 + 1e-9) as usize;
    let (scaled, prefix) =
        (number / 1e3f64.powi(thousands as i32), ["", "k", "M", "G", "T", "P", "E"][thousands.min(6)]);
    let digits = if scaled < 10.0 { (scaled * 10.0).round() / 10.0 } else { scaled.round() };
    format!("{digits} {prefix}{unit}").trim_end().to_owned()
}

/// "1 finding", "2 findings".
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number as u64), if number == 1 { "" } else { "s" })
}

/// A file that a user saved, in whichever encoding its BOM names.
pub fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Undoes the escapes of a C string. The error is the escape that is wrong.
pub fn unescape(mut text: &[u8]) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    while let Some(&byte) = text.split_off_first() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        let number = |digits: &[u8], radix| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
        let octal = text.iter().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
        let (value, length) = match text {
            [b'x' | b'X', high, low, ..] if high.is_ascii_hexdigit() => (number(&[*high, *low], 16), 3),
            _ if octal > 0 => (number(&text[..octal], 8), octal),
            [letter, ..] => (
                b"abtnvfr\\\"'?"
                    .iter()
                    .position(|known| known == letter)
                    .map(|at| b"\x07\x08\t\n\x0b\x0c\r\\\"'?"[at]),
                1,
            ),
            [] => (None, 0),
        };
        bytes.push(value.ok_or_else(|| format!("\\{}", String::from_utf8_lossy(&text[..length])))?);
        text = &text[length..];
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_are_shown_and_not_obeyed() {
        assert_eq!(printable("é\x1b[2J\r\u{9b}\n"), "é\\u{1b}[2J\\r\\u{9b}\n");
    }

    #[test]
    fn numbers_are_grouped_in_threes() {
        assert_eq!([0, 999, 1000, 2147483633].map(grouped), ["0", "999", "1,000", "2,147,483,633"]);
    }
}
