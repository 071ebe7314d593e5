//! Writes a pattern as source code, in Python, Rust and C. The templates have the code that expands it.

use wayfuzz_core::pattern::{Encoding, Mark, Number, Pattern, Symbol};

/// A run of literal bytes, or one mark.
enum Piece {
    Bytes(Vec<u8>),
    Mark(Mark),
}

fn pieces(part: &[Symbol]) -> impl Iterator<Item = Piece> {
    part.chunk_by(|one, next| one.byte().is_some() && next.byte().is_some()).map(|run| match run[0] {
        Symbol::Mark(mark) => Piece::Mark(mark),
        Symbol::Byte(_) => Piece::Bytes(run.iter().filter_map(Symbol::byte).collect()),
    })
}

/// A literal that Python and Rust read alike.
fn literal(bytes: &[u8]) -> String {
    format!("b\"{}\"", bytes.escape_ascii())
}

/// A piece's kind, and its arguments as Python and Rust read them alike. `some` writes a span that may be missing.
fn kind_and_arguments(piece: Piece, some: fn(u8) -> String) -> (&'static str, Vec<String>) {
    let quoted = |name: String| format!("{:?}", name.to_lowercase());
    match piece {
        Piece::Bytes(bytes) => ("Bytes", vec![literal(&bytes)]),
        Piece::Mark(Mark::Number(Number { encoding, per_round, per_total, constant, span })) => {
            let factors = format!("{per_round}, {per_total}, {constant}");
            ("Number", vec![quoted(encoding.to_string()), factors, span.map_or("None".to_owned(), some)])
        }
        Piece::Mark(Mark::Lengthen) => ("Lengthen", Vec::new()),
        Piece::Mark(Mark::Bits(blocks)) => ("Bits", blocks.both().map(literal).into()),
        Piece::Mark(Mark::Checksum(it)) => {
            let names = [format!("{:?}", it.algorithm), it.encoding().to_string()].map(quoted);
            ("Checksum", vec![names.join(", "), it.span.to_string()])
        }
        Piece::Mark(Mark::Start(span)) => ("Start", vec![span.to_string()]),
        Piece::Mark(Mark::End(span)) => ("End", vec![span.to_string()]),
    }
}

/// The parts, one on each line, each as a list that starts with `opening`.
fn lines(pattern: &Pattern, opening: &str, write: impl Fn(Piece) -> String) -> String {
    let line = |part: &Vec<Symbol>| {
        format!("    {opening}{}],\n", Vec::from_iter(pieces(part).map(&write)).join(", "))
    };
    pattern.places().iter().map(line).collect()
}

/// A list of lists.
pub fn in_python(pattern: &Pattern) -> String {
    let write = |piece| match kind_and_arguments(piece, |span| span.to_string()) {
        ("Bytes", arguments) => arguments.concat(),
        (kind, arguments) => format!("({:?}, {})", kind.to_lowercase(), arguments.join(", ")),
    };
    format!("[\n{}]", lines(pattern, "[", write))
}

/// The constant `PARTS`, and the function `expand`.
pub fn in_rust(pattern: &Pattern) -> String {
    let write = |piece| match kind_and_arguments(piece, |span| format!("Some({span})")) {
        (kind, arguments) if arguments.is_empty() => format!("Piece::{kind}"),
        (kind, arguments) => format!("Piece::{kind}({})", arguments.join(", ")),
    };
    format!(
        "/// The pattern. Its parts come once and are repeated in turn: a prefix, a unit, a middle and so on.\n\
         const PARTS: &[&[Piece]] = &[\n{}];\n\n{}",
        lines(pattern, "&[", write),
        include_str!("templates/expand.rs.in")
    )
}

/// The array `PIECES`, and the function `expand`.
pub fn in_c(pattern: &Pattern) -> String {
    let rows =
        pattern.parts().flat_map(|(place, part)| pieces(part).map(move |piece| row_in_c(place, piece)));
    format!(
        "{}static const struct piece PIECES[] = {{\n{}}};\n\n{}",
        include_str!("templates/pieces.c.in"),
        String::from_iter(rows),
        include_str!("templates/expand.c.in")
    )
}

fn row_in_c(place: usize, piece: Piece) -> String {
    let mut bytes = Vec::new();
    let mut size = 0;
    let mut algorithm = "0".to_owned();
    let mut number = Number::counter(Encoding::Decimal).times(0);
    let kind = match piece {
        Piece::Bytes(literal) => {
            (size, bytes) = (literal.len(), literal);
            "BYTES"
        }
        Piece::Mark(Mark::Number(own)) => {
            number = own;
            "NUMBER"
        }
        Piece::Mark(Mark::Lengthen) => "LENGTHEN",
        Piece::Mark(Mark::Bits(blocks)) => {
            (size, bytes) = (blocks.both()[0].len(), blocks.both().concat());
            "BITS"
        }
        Piece::Mark(Mark::Checksum(checksum)) => {
            algorithm = format!("{:?}", checksum.algorithm).to_uppercase();
            number = Number::length(checksum.encoding(), checksum.span);
            "CHECKSUM"
        }
        Piece::Mark(mark @ (Mark::Start(span) | Mark::End(span))) => {
            number.span = Some(span);
            if mark == Mark::Start(span) { "SPAN_START" } else { "SPAN_END" }
        }
    };
    let Number { encoding, per_round, per_total, constant, span } = number;
    let size = encoding.fixed_width().unwrap_or(size);
    let encoding = match encoding {
        Encoding::BigEndian(_) => "HIGHEST_FIRST".to_owned(),
        Encoding::LittleEndian(_) => "LOWEST_FIRST".to_owned(),
        other => other.to_string().to_uppercase(),
    };
    // Three octal digits cannot run into the next byte, as hex digits do, and no trigraph can form.
    let escape = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("\\{byte:03o}") }
    };
    let text = String::from_iter(bytes.iter().map(escape));
    let span = span.map_or(-1, i32::from);
    format!(
        "    {{{place}, {kind}, \"{text}\", {size}, {encoding}, {algorithm}, {per_round}, {per_total}, {constant}, {span}}},\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::strategy::{Strategy, ValueTree};
    use proptest::test_runner::TestRunner;
    use std::process::Command;
    use wayfuzz_core::testing::{any_pattern, seeded};

    const ROUNDS: usize = 150;

    /// One pattern that is many random ones in a row, so that each language is compiled once.
    fn long_pattern() -> Pattern {
        let runner = &mut TestRunner::new(seeded());
        let patterns = (0..80).map(|_| any_pattern().new_tree(runner).unwrap().current());
        Pattern::new(patterns.flat_map(|pattern| [pattern.places(), &[Vec::new()]].concat()))
    }

    /// What a shell command prints in a folder that has one file.
    fn output(name: &str, source: String, command: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), source).unwrap();
        let done = Command::new("sh").args(["-c", command]).current_dir(folder.path()).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        done.stdout
    }

    #[test]
    fn python_expands_every_mark_as_wayfuzz_does() {
        let pattern = long_pattern();
        let source =
            format!("{}\nPATTERN = {}", include_str!("templates/make_input.py"), in_python(&pattern));
        let command =
            format!("python3 -c 'from a import *; sys.stdout.buffer.write(expand(PATTERN, {ROUNDS}))'");
        assert!(output("a.py", source, &command) == pattern.expand(ROUNDS));
    }

    #[test]
    fn rust_expands_every_mark_as_wayfuzz_does() {
        let pattern = long_pattern();
        let main = format!(
            "fn main() {{ std::io::Write::write_all(&mut std::io::stdout(), &expand({ROUNDS})).unwrap() }}"
        );
        let command = "rustc --edition 2021 -D warnings a.rs && ./a";
        assert!(output("a.rs", in_rust(&pattern) + &main, command) == pattern.expand(ROUNDS));
    }

    #[test]
    fn c_and_cpp_expand_every_mark_as_wayfuzz_does() {
        let pattern = long_pattern();
        let source = format!(
            "#include <stdio.h>\n#include <string.h>\n#include <sys/mman.h>\n{}static unsigned char out[1 << 24];\n\
             int main(void) {{ size_t size = expand({ROUNDS}, NULL); expand({ROUNDS}, out); return !fwrite(out, size, 1, stdout); }}",
            in_c(&pattern)
        );
        for compiler in ["cc", "c++"] {
            let command = format!("{compiler} -O1 -Wall -Wextra -Werror a.c -o a && ./a");
            assert!(output("a.c", source.clone(), &command) == pattern.expand(ROUNDS));
        }
    }
}
