//! Adds wayfuzz's defaults to the sanitizers' variables, in such a way that each choice of the user's wins.
//!
//! A program may have several sanitizers. They share most flags, and read their `__*_default_options` functions and
//! then their variables in turn. So a default at the front of one variable would still override a choice that was
//! read earlier, and has to be left out. Only the target can call those functions, so the engine marks its defaults,
//! and the target takes out any more that have to go.

use alloc::vec::Vec;

/// The sanitizers' variables. sanitizers.c lists their functions in the same order.
pub const VARIABLES: [&str; 5] =
    ["ASAN_OPTIONS", "LSAN_OPTIONS", "MSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"];
/// The default that makes a sanitizer's first report end the run. Each sanitizer has a flag of its own by this name.
pub const HALT: &str = "halt_on_error=1";

/// How the option starts that names a file of suppressions. They match names of functions, so they need symbols.
pub const SUPPRESSIONS: &[u8] = b"suppressions=";

/// Stands before and after our defaults. To a sanitizer it is only separators.
const MARK: &[u8] = b":\t:";
const SEPARATORS: &[u8] = b" ,:\n\t\r";

/// Some options for each of `VARIABLES`.
pub type PerSanitizer = [Vec<u8>; VARIABLES.len()];

/// A variable's value, split at the marks.
struct Parts<'a> {
    before: &'a [u8],
    ours: &'a [u8],
    after: &'a [u8],
}

impl Parts<'_> {
    fn of(value: &[u8]) -> Parts<'_> {
        fn split(text: &[u8]) -> Option<(&[u8], &[u8])> {
            let at = text.windows(MARK.len()).position(|window| window == MARK)?;
            Some((&text[..at], &text[at + MARK.len()..]))
        }
        match split(value).and_then(|(before, rest)| Some((before, split(rest)?))) {
            Some((before, (ours, after))) => Parts { before, ours, after },
            None => Parts { before: b"", ours: b"", after: value },
        }
    }

    fn with_ours(&self, ours: &[u8]) -> Vec<u8> {
        // The space keeps the marks apart from a colon or a tab beside them.
        [self.before.trim_ascii_end(), b" ", MARK, b" ", ours, b" ", MARK, self.after].concat()
    }
}

/// Whether a variable has defaults of ours.
pub fn has_defaults(value: &[u8]) -> bool {
    !Parts::of(value).ours.is_empty()
}

/// Returns the variables with these defaults, in place of any earlier ones of ours.
pub fn with_defaults(variables: &PerSanitizer, defaults: &str) -> PerSanitizer {
    variables.each_ref().map(|value| Parts::of(value).with_ours(defaults.as_bytes()))
}

/// Returns the variables without the defaults that would override a choice of the user's. `compiled` has what the
/// target's `__*_default_options` return.
pub fn yield_to_user(variables: &PerSanitizer, compiled: &PerSanitizer) -> PerSanitizer {
    let parts = variables.each_ref().map(|value| Parts::of(value));
    let mut all_flags = variables.iter().chain(compiled).flat_map(|text| flags(text));
    let needs_symbols = all_flags.any(|flag| flag.starts_with(SUPPRESSIONS));
    core::array::from_fn(|own| {
        let is_overriding = |default: &[u8]| {
            if needs_symbols && default == b"symbolize=0" {
                return true;
            }
            let rivals = (0..VARIABLES.len()).filter(|&other| other == own || default != HALT.as_bytes());
            rivals.into_iter().any(|other| {
                let Parts { before, after, .. } = parts[other];
                // What follows a default in its own variable wins anyway.
                let after = if other == own { &[] } else { after };
                [&compiled[other][..], before, after].into_iter().any(|text| contradicts(text, default))
            })
        };
        let kept: Vec<_> = flags(parts[own].ours).filter(|default| !is_overriding(default)).collect();
        if kept.len() == flags(parts[own].ours).count() {
            return variables[own].clone();
        }
        parts[own].with_ours(&kept.join(&b':'))
    })
}

fn flags(options: &[u8]) -> impl Iterator<Item = &[u8]> {
    options.split(|byte| SEPARATORS.contains(byte)).filter(|flag| !flag.is_empty())
}

/// Whether some options give a default's flag another value, or name a file of options that might. Such a file is no
/// reason to drop `HALT`, without which findings would be missed.
fn contradicts(options: &[u8], default: &[u8]) -> bool {
    let name = default.split_inclusive(|&byte| byte == b'=').next().unwrap_or_default();
    flags(options).any(|flag| {
        let value = flag.strip_prefix(name).map(|value| match value {
            b"true" | b"yes" => b"1",
            b"false" | b"no" => b"0",
            other => other,
        });
        value.is_some_and(|value| value != &default[name.len()..])
            || (flag.starts_with(b"include") && default != HALT.as_bytes())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// The value that wins for a flag that is read from all of these, in this order.
    fn winner(sources: &[&Vec<u8>], name: &str) -> Option<u8> {
        let all = sources.iter().flat_map(|options| flags(options));
        all.filter_map(|flag| flag.strip_prefix(name.as_bytes())?.last().copied()).last()
    }

    fn options() -> impl Strategy<Value = PerSanitizer> {
        let text = || "((symbolize|halt_on_error|other)=[01][:, ]){0,2}".prop_map(String::into_bytes);
        [text(), text(), text(), text(), text()]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_users_choices_win_wherever_they_are_made(users in options(), compiled in options()) {
            let from_engine = yield_to_user(&with_defaults(&users, "symbolize=0:halt_on_error=1"), &Default::default());
            let settled = yield_to_user(&from_engine, &compiled);
            prop_assert_eq!(&yield_to_user(&settled, &compiled), &settled);
            let shared = |variables: &PerSanitizer| winner(&Vec::from_iter(compiled.iter().chain(variables)), "symbolize");
            prop_assert_eq!(shared(&settled), shared(&users).or(Some(b'0')));
            for own in 0..VARIABLES.len() {
                let halts = |variables: &PerSanitizer| winner(&[&compiled[own], &variables[own]], "halt_on_error");
                prop_assert_eq!(halts(&settled), halts(&users).or(Some(b'1')));
            }
        }

        #[test]
        fn any_bytes_get_defaults_and_then_stay_as_they_are(users in proptest::array::uniform5("[:\t a=]{0,12}")) {
            let settled = yield_to_user(&with_defaults(&users.map(String::into_bytes), HALT), &Default::default());
            prop_assert!(settled.iter().all(|value| has_defaults(value)));
            prop_assert_eq!(&yield_to_user(&settled, &Default::default()), &settled);
        }
    }
}
