//! Writes a pattern as an expression for people to read.

use super::mark::{Mark, Number};
use super::parts::{Pattern, Symbol, is_unit};
use std::fmt;

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let describe = |(place, part): (usize, &[Symbol])| {
            if !is_unit(place) {
                return self.terms(part, "n").join(" + ");
            }
            match &self.terms(part, "i")[..] {
                [term] if !term.contains('×') => format!("{term} × n"),
                terms => format!("({}) × n", terms.join(" + ")),
            }
        };
        let parts: Vec<_> = self.parts().map(describe).collect();
        f.write_str(&parts.join(" + "))
    }
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii().to_string().replace("\\'", "'"))
}

impl Pattern {
    /// Describes a part as terms to be concatenated: quoted strings, and functions of the variable `counter`.
    fn terms(&self, part: &[Symbol], counter: &str) -> Vec<String> {
        let mut terms = Vec::new();
        let mut text = Vec::new();
        for symbol in part {
            let term = match *symbol {
                Symbol::Byte(byte) => {
                    text.push(byte);
                    continue;
                }
                Symbol::Mark(Mark::Number(number)) => {
                    format!("{}({})", number.encoding, self.formula(number, counter))
                }
                Symbol::Mark(Mark::Lengthen) => {
                    format!("{} × ({counter} + 1)", quoted(text.pop().as_slice()))
                }
                Symbol::Mark(Mark::Bits(blocks)) => {
                    format!("bits({counter}, {})", blocks.both().map(quoted).join(", "))
                }
                Symbol::Mark(Mark::Checksum(checksum)) => {
                    let algorithm = format!("{:?}", checksum.algorithm).to_lowercase();
                    format!("{}({algorithm}(start{1}..end{1}))", checksum.encoding(), checksum.span)
                }
                Symbol::Mark(Mark::Start(span)) => format!("start{span}"),
                Symbol::Mark(Mark::End(span)) => format!("end{span}"),
            };
            if !text.is_empty() {
                terms.push(quoted(&text));
                text.clear();
            }
            terms.push(term);
        }
        if !text.is_empty() {
            terms.push(quoted(&text));
        }
        terms
    }

    /// A number as a sum, such as `8n - 8i + 4`.
    fn formula(&self, number: Number, counter: &str) -> String {
        let length = match number.span {
            Some(span) if self.all_symbols().any(|&symbol| symbol == Symbol::Mark(Mark::End(span))) => {
                format!("bytes to end{span}")
            }
            _ => "bytes left".to_owned(),
        };
        let [per_round, per_total] = [number.per_round, number.per_total].map(i64::from);
        let [of_n, of_i] = if counter == "n" { [per_total + per_round, 0] } else { [per_total, per_round] };
        let terms = [
            (number.span.is_some().into(), &*length),
            (of_n, "n"),
            (of_i, "i"),
            (number.constant.into(), ""),
        ];
        let mut formula = String::new();
        for (factor, name) in terms.into_iter().filter(|&(factor, _)| factor != 0) {
            formula += match (formula.is_empty(), factor < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            if factor.abs() != 1 || name.is_empty() {
                formula += &factor.abs().to_string();
            }
            formula += name;
        }
        if formula.is_empty() { "0".to_owned() } else { formula }
    }
}

#[cfg(test)]
mod tests {
    use super::super::encoding::Encoding::*;
    use super::super::parts::part_of;
    use super::*;

    #[test]
    fn a_pattern_reads_as_an_expression() {
        let unit = [part_of(b" k"), vec![Number::counter(Decimal).into()], part_of(b"=\"\x1b")].concat();
        let pattern = Pattern::new([part_of(b"<a"), unit, Vec::new(), part_of(b">"), Vec::new()]);
        assert_eq!(pattern.to_string(), r#""<a" + (" k" + decimal(i) + "=\"\x1b") × n + ">" × n"#);
    }

    #[test]
    fn a_number_reads_as_a_sum() {
        let header = vec![Number::counter(Leb128).plus(2).into(), Number::length(BigEndian(4), 1).into()];
        let unit =
            vec![Number::countdown(Hex).times(8).plus(-4).into(), Number::length(Ber, 0).plus(1).into()];
        assert_eq!(
            Pattern::new([header, unit, vec![Symbol::Mark(Mark::End(1))]]).to_string(),
            "leb128(n + 2) + be32(bytes to end1) + (hex(8n - 8i - 4) + ber(bytes left + 1)) × n + end1"
        );
    }
}
