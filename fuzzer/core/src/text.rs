//! Formats numbers, paths and untrusted text for people, and decodes the text files that they save.

use std::path::Path;

/// Escapes the control characters that a terminal would obey, except line ends and tabs.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !matches!(letter, '\n' | '\t') {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// Does the same for bytes, and writes those that are not UTF-8 in hex.
pub fn printable_bytes(bytes: &[u8]) -> String {
    let shown =
        |chunk: std::str::Utf8Chunk| printable(chunk.valid()) + &chunk.invalid().escape_ascii().to_string();
    bytes.utf8_chunks().map(shown).collect()
}

/// Quotes a path so that it is one word of a shell command.
pub fn quoted(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().to_string_lossy();
    shlex::try_quote(&text).unwrap_or_default().into_owned()
}

/// Writes a number in groups of three digits: 1234567 is "1,234,567".
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Writes a number in two or three digits and a metric prefix: 16384 bytes is "16 kB".
pub fn abbreviated(number: f64, unit: &str) -> String {
    let thousands = (number.max(1.0).log10() / 3.0 + 1e-9) as usize;
    let scaled = number / 1e3f64.powi(thousands as i32);
    let prefix = ["", "k", "M", "G", "T", "P", "E"][thousands.min(6)];
    let digits = if scaled < 10.0 { (scaled * 10.0).round() / 10.0 } else { scaled.round() };
    format!("{digits} {prefix}{unit}").trim_end().to_owned()
}

/// Writes a number and a noun that agrees with it: "1 finding", "2 findings".
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number as u64), if number == 1 { "" } else { "s" })
}

/// Decodes a file that a user saved, as UTF-8 unless its BOM names another encoding.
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
        assert_eq!(printable_bytes(b"\xc3\xa9\x9b\x07\xc3"), "é\\x9b\\u{7}\\xc3");
    }

    #[test]
    fn numbers_are_grouped_in_threes() {
        assert_eq!([0, 999, 1000, 2147483633].map(grouped), ["0", "999", "1,000", "2,147,483,633"]);
    }
}
