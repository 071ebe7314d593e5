//! Makes patterns in which each unit defines a name, and uses the name that the unit before it defined.
//!
//! If it uses that name twice, a target that expands names takes exponential time. A word that an input has in
//! two places is taken for a name: one of them defines it, and the other uses it.

use super::draft::{Draft, Unit};
use super::encoding::Encoding;
use super::mark::Number;
use super::parts::{Part, Pattern, Symbol, part_of};
use crate::mutate::Random;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The most tokens that a definition has before its name, and after it.
const MOST_BEFORE_NAME: usize = 6;
const MOST_AFTER_NAME: usize = 16;
/// The numbers of tokens that a use has on a side of the name. A number is as likely as it is frequent here.
const USE_REACHES: [usize; 6] = [0, 0, 1, 1, 1, 2];
/// The bytes that a definition may start with, each with the one that it then ends with.
const ENCLOSURES: [[u8; 2]; 4] = [*b"<>", *b"[]", *b"{}", *b"()"];
/// The bytes that may end each of a series of definitions.
const TERMINATORS: [u8; 3] = *b"\n;,";

/// An input as words and single other bytes.
struct Tokens<'a> {
    input: &'a [u8],
    /// The offset of each token, and then the input's length.
    starts: Vec<usize>,
}

fn is_of_a_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

impl<'a> Tokens<'a> {
    fn of(input: &'a [u8]) -> Tokens<'a> {
        let continues = |at: usize| at > 0 && at < input.len() && input[at - 1..=at].iter().all(is_of_a_word);
        Tokens { input, starts: (0..=input.len()).filter(|&at| !continues(at)).collect() }
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn bytes(&self, tokens: Range<usize>) -> Range<usize> {
        self.starts[tokens.start]..self.starts[tokens.end]
    }

    fn text(&self, token: usize) -> &'a [u8] {
        &self.input[self.bytes(token..token + 1)]
    }

    fn is_word(&self, token: usize) -> bool {
        is_of_a_word(&self.text(token)[0])
    }

    /// The places of each word that comes more than once, in the order of their first ones.
    fn repeated_words(&self) -> Vec<Vec<usize>> {
        let mut places: FxHashMap<&[u8], Vec<usize>> = FxHashMap::default();
        for token in (0..self.len()).filter(|&token| self.is_word(token)) {
            places.entry(self.text(token)).or_default().push(token);
        }
        let mut repeated = Vec::from_iter(places.into_values().filter(|places| places.len() > 1));
        repeated.sort_unstable();
        repeated
    }

    /// Chooses the tokens of the definition that has a name at a token.
    fn choose_definition(&self, name: usize, random: &mut Random) -> Range<usize> {
        let before = |byte: u8| (0..name).rfind(|&token| self.text(token) == [byte]);
        let after = |byte: u8| (name + 1..self.len()).find(|&token| self.text(token) == [byte]);
        let enclosed = ENCLOSURES.iter().filter_map(|&[open, close]| Some(before(open)?..after(close)? + 1));
        let terminated =
            TERMINATORS.iter().filter_map(|&end| Some(before(end).map_or(0, |at| at + 1)..after(end)? + 1));
        match random.pick(&Vec::from_iter(enclosed.chain(terminated))) {
            Some(tokens) if !random.one_in(3) => tokens.clone(),
            _ => {
                let start = name.saturating_sub(random.below(MOST_BEFORE_NAME + 1));
                start..self.len().min(name + 2 + random.below(MOST_AFTER_NAME))
            }
        }
    }
}

/// Returns a random chain of definitions that starts from one of the input's, or `None` if this try led to none.
pub fn chain_references(input: &[u8], random: &mut Random) -> Option<Pattern> {
    let tokens = Tokens::of(input);
    let repeated = tokens.repeated_words();
    let places = random.pick(&repeated)?;
    let name = if random.one_in(4) { *random.pick(places)? } else { places[0] };
    let definition = tokens.choose_definition(name, random);
    let uses = Vec::from_iter(places.iter().copied().filter(|token| !definition.contains(token)));
    let used = *random.pick(&uses)?;
    let word = tokens.text(name);
    let encoding = if random.one_in(4) { Encoding::Letters } else { Encoding::Decimal };
    // A target whose names have one byte can still have dozens of them.
    let is_one_byte = word.len() == 1 && random.one_in(6);
    let name_of = |number: Number| -> Part {
        if is_one_byte {
            return vec![Number { encoding: Encoding::BigEndian(1), ..number }.plus(word[0].into()).into()];
        }
        [part_of(word), vec![Number { encoding, ..number }.into()]].concat()
    };
    let counter = Number::counter(encoding);

    let mut unit = Draft::new(input, vec![Unit::once(tokens.bytes(definition.clone()))]);
    let mut rest = Draft::new(input, vec![Unit::once(tokens.bytes(definition.end..definition.end))]);
    let first_name = Pattern::new([name_of(counter)]).expand(0);
    for &token in places {
        let bytes = tokens.bytes(token..token + 1);
        if definition.contains(&token) {
            unit.replace(bytes.clone(), name_of(counter.plus(1)));
            rest.replace(bytes, part_of(&first_name));
        } else {
            rest.replace(bytes, name_of(counter));
        }
    }
    let body = Vec::from_iter(
        (name + 1..definition.end).filter(|&token| tokens.is_word(token) && !places.contains(&token)),
    );
    let chosen = random.pick(&body).copied();
    let copies = Vec::from_iter(
        body.iter().filter(|&&token| Some(tokens.text(token)) == chosen.map(|it| tokens.text(it))),
    );
    if copies.len() > 1 && !random.one_in(4) {
        // The definition uses another name twice already.
        copies.iter().for_each(|&&token| unit.replace(tokens.bytes(token..token + 1), name_of(counter)));
    } else {
        let twice = two_uses(&tokens, used, name_of(counter), random);
        match chosen {
            Some(token) if !random.one_in(3) => {
                // What is around the word may be a use already.
                let reach = if random.one_in(2) { [0, 0] } else { choose_reach(random) };
                let replaced =
                    (token - reach[0].min(token - name - 1))..(token + 1 + reach[1]).min(definition.end);
                unit.replace(tokens.bytes(replaced), twice);
            }
            _ => unit.insert_after(tokens.starts[name + 1 + random.below(definition.end - name)], twice),
        }
    }
    let mut pattern = rest.finish();
    *pattern.part_mut(Pattern::FIRST_UNIT) = unit.finish().part(Pattern::FIRST_UNIT).to_vec();
    Some(pattern)
}

fn choose_reach(random: &mut Random) -> [usize; 2] {
    [(); 2].map(|()| USE_REACHES[random.below(USE_REACHES.len())])
}

/// A name with what is around it at the token `used`, twice, and perhaps one of the input's separators between.
fn two_uses(tokens: &Tokens, used: usize, name: Part, random: &mut Random) -> Part {
    let [before, after] = choose_reach(random);
    let around = |around: Range<usize>| part_of(&tokens.input[tokens.bytes(around)]);
    let once = [
        around(used.saturating_sub(before)..used),
        name,
        around(used + 1..tokens.len().min(used + 1 + after)),
    ]
    .concat();
    let any = tokens.input[random.below(tokens.input.len())];
    let separator = [None, None, Some(b','), Some(b' '), Some(any)][random.below(5)];
    [&once, &Part::from_iter(separator.map(Symbol::Byte))[..], &once].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn is_guessed(input: &str, two_rounds: &str) -> bool {
        let random = &mut Random::new(1);
        let mut guesses = (0..5000).filter_map(|_| chain_references(input.as_bytes(), random));
        guesses.any(|pattern| pattern.expand(2) == two_rounds.as_bytes())
    }

    #[test]
    fn a_definition_that_uses_no_name_gets_two_uses_of_the_one_before() {
        assert!(is_guessed(
            "<def e 'x'><p>$e;</p>",
            "<def e0 'x'><def e1 '$e0;$e0;'><def e2 '$e1;$e1;'><p>$e2;</p>"
        ));
        assert!(is_guessed(
            "k: &v [1]\nuse: *v\n",
            "k: &v0 [1]\nk: &v1 [*v0,*v0]\nk: &v2 [*v1,*v1]\nuse: *v2\n"
        ));
    }

    #[test]
    fn a_definition_that_uses_a_name_twice_is_continued() {
        assert!(is_guessed("a=1;b=a+a;?b", "a=1;b0=a+a;b1=b0+b0;b2=b1+b1;?b2"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_guess_grows(input in "[ab<>;\n ]{0,30}", seed in any::<u64>()) {
            let random = &mut Random::new(seed);
            prop_assert!((0..20).filter_map(|_| chain_references(input.as_bytes(), random)).all(|it| it.grows()));
        }
    }
}
