//! Finds the summary of a crash in what the target printed.

/// The most characters that are kept of a panic's or an exception's text.
const MOST_CHARACTERS: usize = 200;

/// UBSan's sentence, a panic's message, an exception's type and text, or "AddressSanitizer: heap-buffer-overflow".
pub fn summary_in(printed: &str) -> Option<String> {
    python_exception(printed)
        .or_else(|| undefined_behaviour(printed))
        .or_else(|| panic(printed))
        .or_else(|| exception(printed))
        .or_else(|| sanitizer(printed))
}

/// The type and the text of a Python exception, which follow the line that ClusterFuzz looks for.
fn python_exception(printed: &str) -> Option<String> {
    let line = printed.rsplit_once(" === Uncaught Python exception: ===\n")?.1.lines().next()?;
    Some(format!("uncaught {:.MOST_CHARACTERS$}", line.trim_end_matches(": ")))
}

fn undefined_behaviour(printed: &str) -> Option<String> {
    let (_, sentence) = printed.lines().find_map(|line| line.split_once(" runtime error: "))?;
    Some(format!("UndefinedBehaviorSanitizer: {sentence}"))
}

fn panic(printed: &str) -> Option<String> {
    let mut from_panic =
        printed.lines().skip_while(|line| !(line.starts_with("thread '") && line.contains(" panicked at ")));
    from_panic.nth(1).map(|message| format!("panic: {message:.MOST_CHARACTERS$}"))
}

/// What libstdc++ or libc++ says of an exception that nothing caught.
fn exception(printed: &str) -> Option<String> {
    let (name, text) = match printed.rsplit_once("terminate called after throwing an instance of '") {
        Some((_, rest)) => {
            let mut lines = rest.lines();
            (
                lines.next()?.trim_end_matches('\''),
                lines.next().and_then(|line| line.strip_prefix("  what():  ")),
            )
        }
        None => {
            let line = printed.rsplit_once(" uncaught exception of type ")?.1.lines().next()?;
            line.split_once(": ").map_or((line, None), |(name, text)| (name, Some(text)))
        }
    };
    Some(match text {
        None | Some("") => format!("uncaught {name:.MOST_CHARACTERS$}"),
        Some(text) => format!("uncaught {name:.MOST_CHARACTERS$}: {text:.MOST_CHARACTERS$}"),
    })
}

/// A sanitizer's name and its error. Only TSan's errors have more than one word.
fn sanitizer(printed: &str) -> Option<String> {
    let line = printed.lines().find_map(|line| line.strip_prefix("SUMMARY: "))?;
    let Some(error) = line.strip_prefix("ThreadSanitizer: ") else {
        return Some(line.split(' ').take(2).collect::<Vec<_>>().join(" "));
    };
    // The place follows, as `(module+0x12)` or as `path:line`.
    let error = error
        .split_once("+0x")
        .and_then(|(start, _)| start.rsplit_once(" ("))
        .map_or(error, |(error, _)| error);
    let words: Vec<_> = error.split(' ').take_while(|word| !word.contains(['/', ':'])).collect();
    Some(format!("ThreadSanitizer: {}", words.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn an_exception_is_read_in_either_librarys_words(noise in "[a-z \n]{0,20}", name in "[a-z]{1,5}(::[a-z<>]{1,9})?", text in "[ -~é]{1,40}") {
            for printed in [
                format!("{noise}terminate called after throwing an instance of '{name}'\n  what():  {text}\n{noise}"),
                format!("{noise}libc++abi: terminating due to uncaught exception of type {name}: {text}\n{noise}"),
            ] {
                prop_assert_eq!(summary_in(&printed), Some(format!("uncaught {name}: {text}")));
            }
        }

        #[test]
        fn tsans_error_is_whole_and_has_no_place(
            error in r"[a-z-]{1,9}( [a-z]{1,9}){0,3}( \([a-z]{1,9} [a-z]{1,9}\))?",
            place in r"\([a-z/ é]{1,9}\+0x1f\) \(BuildId: 12\)|/?[a-z]{1,9}\.c:3:1",
        ) {
            let printed = format!("SUMMARY: ThreadSanitizer: {error} {place} in f\n");
            prop_assert_eq!(summary_in(&printed), Some(format!("ThreadSanitizer: {error}")));
        }
    }
}
