//! Shortens the names of C++ and Rust functions and types, which may fill a screen.

/// A name longer than this keeps only its last two parts.
const MOST_CHARACTERS: usize = 48;
const ELLIPSIS: &str = "…";

/// The name without its return type, parameters and template arguments.
pub fn abbreviated(name: &str) -> String {
    let mut parts = parts_of(name);
    if parts.join("::").chars().count() > MOST_CHARACTERS {
        parts.drain(..parts.len().saturating_sub(2));
    }
    let short = parts.join("::");
    if short.is_empty() { cut(name, MOST_CHARACTERS) } else { cut(&short, MOST_CHARACTERS) }
}

/// The last part of the name. Unlike the whole, it does not depend on how much debug information a build has.
pub fn unqualified(name: &str) -> String {
    parts_of(name).pop().unwrap_or_default()
}

/// The text, or its start and an ellipsis if it has more characters than `most`.
pub fn cut(text: &str, most: usize) -> String {
    if text.chars().count() <= most { text.to_owned() } else { format!("{text:.0$}{ELLIPSIS}", most - 1) }
}

/// The parts between the `::` of a name, without what is in brackets.
fn parts_of(name: &str) -> Vec<String> {
    let mut parts = vec![String::new()];
    let mut depth = 0usize;
    let mut rest = name;
    // Rust writes a method as `<Type as Trait>::method`.
    if let Some((inside, method)) = name.strip_prefix('<').and_then(|rest| rest.rsplit_once(">::")) {
        parts = parts_of(inside.trim_start_matches('<').split(" as ").next().unwrap_or_default());
        parts.push(String::new());
        rest = method;
    }
    let mut has_parameters = false;
    while let Some(letter) = rest.chars().next() {
        let part = parts.last_mut().expect("there is one from the start");
        let mut used = letter.len_utf8();
        if depth == 0 && part == "operator" && !(letter.is_alphanumeric() || letter == '_') {
            used = rest.strip_prefix("()").map_or(rest.find(['(', ' ']).unwrap_or(rest.len()), |_| 2);
            // The name of `operator new` follows a space.
            used = if used == 0 { rest.find('(').unwrap_or(rest.len()).max(1) } else { used };
            part.push_str(&rest[..used]);
        } else if matches!(letter, '<' | '(' | '[') {
            has_parameters |= depth == 0 && letter == '(' && !part.is_empty();
            depth += 1;
        } else if matches!(letter, '>' | ')' | ']') {
            depth = depth.saturating_sub(1);
        } else if depth > 0 {
        } else if rest.starts_with("::") {
            parts.push(String::new());
            has_parameters = false;
            used = 2;
        } else if letter == ' ' && !has_parameters && !part.starts_with("operator") {
            // What came before was the return type.
            parts = vec![String::new()];
        } else if !has_parameters && letter != ' ' || letter == '}' {
            part.push(letter);
        }
        rest = &rest[used..];
    }
    parts.retain(|part| !part.is_empty());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_name_loses_its_types() {
        for (whole, short) in [
            ("parse_header", "parse_header"),
            ("int json::Reader<std::pair<int, char>>::next<true>(char const*&) const", "json::Reader::next"),
            ("(anonymous namespace)::skip(unsigned long)", "skip"),
            ("Grid::operator()(int, int) const", "Grid::operator()"),
            ("bool operator< <int>(A<int> const&)", "operator<"),
            ("Table::operator[](unsigned long)", "Table::operator[]"),
            ("operator new(unsigned long)", "operator new"),
            ("<png::Decoder<R> as std::io::Read>::read", "png::Decoder::read"),
            ("a_long_namespace::another_long_namespace::Parser::parse()", "Parser::parse"),
        ] {
            assert_eq!(abbreviated(whole), short);
        }
        assert_eq!(unqualified("json::Reader<int>::next(char)"), unqualified("next<true>"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_gives_a_short_name(name in "(operator|::|>::| as |[<>()é a\\[\\]{}]){0,60}") {
            prop_assert!(abbreviated(&name).chars().count() <= MOST_CHARACTERS);
        }
    }
}
