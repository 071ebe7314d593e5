//! The sanitizer that a build needs to show a finding.

use super::finding::StoredFinding;
use wayfuzz_engine::Kind;

#[derive(Clone, Copy, PartialEq)]
pub enum Sanitizer {
    Address,
    Memory,
    Thread,
    Undefined,
}

impl Sanitizer {
    pub const ALL: [Sanitizer; 4] =
        [Sanitizer::Address, Sanitizer::Memory, Sanitizer::Thread, Sanitizer::Undefined];

    /// Its name after `-fsanitize=`.
    pub fn name(self) -> &'static str {
        match self {
            Sanitizer::Address => "address",
            Sanitizer::Memory => "memory",
            Sanitizer::Thread => "thread",
            Sanitizer::Undefined => "undefined",
        }
    }

    /// A function that every program with it has. The other sanitizers bring that of `Undefined` too.
    pub fn symbol(self) -> &'static str {
        match self {
            Sanitizer::Address => "__asan_init",
            Sanitizer::Memory => "__msan_init",
            Sanitizer::Thread => "__tsan_init",
            Sanitizer::Undefined => "__ubsan_handle_add_overflow",
        }
    }
}

impl StoredFinding {
    /// The sanitizer without which its error may pass unseen, if there is one.
    pub fn sanitizer(&self) -> Option<Sanitizer> {
        // A sanitizer also reports the signals that end any build.
        if self.diagnosis.error.starts_with("SIG") || self.diagnosis.error == "stack-overflow" {
            return None;
        }
        match self.summary.split_once("Sanitizer: ").map(|(name, _)| name) {
            Some("Address") => Some(Sanitizer::Address),
            Some("Memory") => Some(Sanitizer::Memory),
            Some("Thread") => Some(Sanitizer::Thread),
            Some("UndefinedBehavior") => Some(Sanitizer::Undefined),
            _ if self.kind == Kind::Leak || self.summary == "a sanitizer's report" => {
                Some(Sanitizer::Address)
            }
            _ => None,
        }
    }
}
