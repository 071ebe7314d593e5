//! Names the class of a crash's error, from what the runtime noted and from what the target printed.

use serde::{Deserialize, Serialize};
use wayfuzz_exec::Failure;
use wayfuzz_protocol::channel::cause;

/// The signals that the runtime notes, by number.
const SIGNALS: [(&str, &str); 7] = [
    ("4", "SIGILL"),
    ("5", "SIGTRAP"),
    ("6", "SIGABRT"),
    ("7", "SIGBUS"),
    ("8", "SIGFPE"),
    ("11", "SIGSEGV"),
    ("31", "SIGSYS"),
];
/// The class of a crash whose summary starts with some words.
const BY_SUMMARY: [(&str, &str); 8] = [
    ("stack overflow", "stack-overflow"),
    ("a smashed stack", "smashed-stack"),
    ("a wild write", "wild-write"),
    ("the harness wrote to its input", "write-to-input"),
    ("more than ", "too-many-forks"),
    ("exit status", "exit"),
    ("a sanitizer's report", "sanitizer-report"),
    ("UndefinedBehaviorSanitizer", "undefined-behavior"),
];
/// The class of an abort before which glibc printed some words.
const BY_GLIBC: [(&str, &str); 11] = [
    ("*** stack smashing detected ***", "smashed-stack"),
    ("*** buffer overflow detected ***", "buffer-overflow"),
    ("free(): double free", "double-free"),
    ("double free or corruption", "heap-corruption"),
    ("free(): ", "heap-corruption"),
    ("malloc(): ", "heap-corruption"),
    ("realloc(): ", "heap-corruption"),
    ("malloc_consolidate(): ", "heap-corruption"),
    ("munmap_chunk(): ", "heap-corruption"),
    ("corrupted size vs. prev_size", "heap-corruption"),
    ("corrupted double-linked list", "heap-corruption"),
];
/// The type of a panic whose message has some words.
const PANICS: [(&str, &str); 12] = [
    ("index out of bounds", "index out of bounds"),
    ("out of range for slice", "index out of bounds"),
    ("slice index starts at", "index out of bounds"),
    ("is out of bounds of", "index out of bounds"),
    ("is not a char boundary", "char boundary"),
    (" with overflow", "arithmetic overflow"),
    ("attempt to divide by zero", "division by zero"),
    ("with a divisor of zero", "division by zero"),
    ("::unwrap()` on ", "unwrap"),
    ("entered unreachable code", "unreachable"),
    ("capacity overflow", "capacity overflow"),
    ("assertion ", "assertion"),
];

/// What a bad access to memory did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// It read.
    Read,
    /// It wrote.
    Write,
}

impl Access {
    /// The word for it in messages and in JSON.
    pub fn name(self) -> &'static str {
        if self == Access::Read { "read" } else { "write" }
    }
}

/// The class of a crash's error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ErrorClass {
    /// A sanitizer's name for it, a signal's name, or the type of an exception or a panic.
    pub name: String,
    /// What the bad access did, if there is one.
    pub access: Option<Access>,
    /// Whether the bad address is a null pointer, or near one.
    pub is_null: bool,
    /// Whether the bad address was jumped to.
    pub is_jump: bool,
    /// Whether `name` is the type of an exception.
    pub is_exception: bool,
}

impl ErrorClass {
    /// What a summary alone says.
    pub fn from_summary(summary: &str) -> ErrorClass {
        let exception = summary.strip_prefix("uncaught ");
        let name = if let Some(exception) = exception {
            exception.split(": ").next().unwrap_or_default().to_owned()
        } else if let Some(message) = summary.strip_prefix("panic: ") {
            let known = PANICS.iter().find(|(words, _)| message.contains(words));
            known.map_or("panic".to_owned(), |(_, kind)| format!("panic: {kind}"))
        } else if let Some((_, name)) = BY_SUMMARY.iter().find(|(start, _)| summary.starts_with(start)) {
            (*name).to_owned()
        } else if let Some((_, error)) = summary.split_once("Sanitizer: ") {
            let signal = SIGNALS.iter().find(|(_, name)| name["SIG".len()..] == *error);
            signal.map_or(error.split(" (").next().unwrap_or_default().replace(' ', "-"), |found| {
                found.1.into()
            })
        } else if let Some((_, signal)) =
            summary.strip_prefix("signal: ").and_then(|rest| rest.split_once('('))
        {
            signal.split(')').next().unwrap_or_default().to_owned()
        } else {
            "crash".to_owned()
        };
        ErrorClass { name, is_exception: exception.is_some(), ..ErrorClass::default() }
    }

    /// The class of a crash. `summary` is its finding's, and `printed` is empty unless it has been replayed.
    pub fn of(failure: &Failure, summary: &str, printed: &str) -> ErrorClass {
        if let Some(class) = ErrorClass::from_note(failure) {
            return class;
        }
        let mut class = ErrorClass::from_summary(summary);
        if failure.noted("signal") == Some("6") && ["exit", "crash"].contains(&class.name.as_str()) {
            class.name = "SIGABRT".into();
        }
        if class.name == "SIGABRT"
            && let Some(last) = printed.lines().last()
            && let Some((_, name)) = BY_GLIBC.iter().find(|(start, _)| last.starts_with(start))
        {
            class.name = (*name).to_owned();
        }
        if let Some((_, rest)) = printed.rsplit_once("SUMMARY: UndefinedBehaviorSanitizer: ")
            && class.name == "undefined-behavior"
        {
            class.name = rest.split_whitespace().next().unwrap_or(&class.name).to_owned();
        }
        let says = |words: [&str; 3]| words.iter().any(|words| printed.contains(words));
        if summary.contains("Sanitizer: ") && class.name != "data-race" {
            if says(["\nWRITE of size", "by a WRITE memory access", "runtime error: store to"]) {
                class.access = Some(Access::Write);
            } else if says(["\nREAD of size", "by a READ memory access", "runtime error: load of"]) {
                class.access = Some(Access::Read);
            }
            class.is_null = printed.contains("address points to the zero page");
        }
        class
    }

    /// The class of a crash, if that does not depend on what the target printed.
    pub fn from_note(failure: &Failure) -> Option<ErrorClass> {
        let Failure::Crash { cause, message, .. } = failure else { return None };
        let name = match *cause {
            cause::STACK_OVERFLOW => return Some(ErrorClass::from_summary("stack overflow")),
            cause::SMASHED_STACK => return Some(ErrorClass::from_summary("a smashed stack")),
            _ if message.is_some() => "crash",
            cause::EXCEPTION => failure.noted("exception")?,
            cause::SANITIZER => failure.noted("asan")?,
            // Exceptions, panics and glibc's checks all end in SIGABRT.
            cause::SIGNAL => {
                let noted = SIGNALS.iter().find(|(number, _)| failure.noted("signal") == Some(number));
                noted.map(|(_, name)| *name).filter(|&name| name != "SIGABRT")?
            }
            _ => return None,
        };
        Some(ErrorClass {
            name: name.to_owned(),
            access: [Access::Read, Access::Write]
                .into_iter()
                .find(|it| failure.noted("access") == Some(it.name())),
            is_null: failure.noted("address") == Some("null"),
            is_jump: failure.noted("access") == Some("jump"),
            is_exception: *cause == cause::EXCEPTION,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use wayfuzz_exec::Stack;

    fn crash(cause: u32, note: Option<&str>) -> Failure {
        let stack = Stack::Addresses(String::new());
        Failure::Crash { status: 1 << 8, cause, stack, message: None, note: note.map(str::to_owned) }
    }

    #[test]
    fn a_summary_names_its_class() {
        for (summary, name) in [
            ("AddressSanitizer: heap-use-after-free", "heap-use-after-free"),
            ("AddressSanitizer: SEGV", "SIGSEGV"),
            ("ThreadSanitizer: data race", "data-race"),
            ("ThreadSanitizer: lock-order-inversion (potential deadlock)", "lock-order-inversion"),
            ("signal: 8 (SIGFPE) (core dumped)", "SIGFPE"),
            ("uncaught std::out_of_range: stoi: no", "std::out_of_range"),
            ("panic: attempt to add with overflow", "panic: arithmetic overflow"),
            ("panic: AddressSanitizer: no", "panic"),
            ("exit status: 3", "exit"),
        ] {
            assert_eq!(ErrorClass::from_summary(summary).name, name);
        }
    }

    #[test]
    fn a_report_gives_the_class_that_a_note_does() {
        let noted = crash(cause::SIGNAL, Some("# signal=11 access=write address=null"));
        let report = "caused by a WRITE memory access.\nHint: address points to the zero page.";
        assert_eq!(
            ErrorClass::of(&crash(cause::SIGNAL, None), "AddressSanitizer: SEGV", report),
            ErrorClass::of(&noted, "", "")
        );
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn any_text_is_of_some_class(text in "(uncaught |panic: |signal: |Sanitizer: |[(): é\n]|SEGV){0,8}") {
            let class = ErrorClass::of(&crash(cause::SANITIZER, Some(&text)), &text, &text);
            prop_assert_eq!(class.is_exception, text.starts_with("uncaught "));
        }
    }
}
