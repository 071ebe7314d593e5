//! Rates an error: how bad it may be, why, and which weakness of the CWE list it is.

use crate::error_class::{Access, ErrorClass};
use serde::{Deserialize, Serialize};
use wayfuzz_core::growth::Resource;

/// How much harm a finding's class of error can do. Whether this one can be exploited is for a person to say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// It stops or slows the program.
    #[default]
    Low,
    /// It may disclose memory, or lead to a worse error.
    Medium,
    /// It misuses the heap in a way that is often exploitable.
    High,
    /// It corrupts memory, or takes control of the program.
    Critical,
}

impl Severity {
    /// The word for it in messages and in JSON.
    pub fn name(self) -> &'static str {
        ["low", "medium", "high", "critical"][self as usize]
    }
}

/// A finding's error, and its rating. Its fields are those of the JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    /// The error's class.
    pub error: String,
    /// What the bad access did, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// How bad the error may be.
    pub severity: Severity,
    /// Why it has that severity.
    pub severity_reason: String,
    /// The number of its weakness in the CWE list.
    pub cwe: u32,
}

/// A severity, a number of the CWE list, and the reason.
type Rating = (Severity, u32, &'static str);

impl Diagnosis {
    fn new(error: &str, access: Option<Access>, (severity, cwe, reason): Rating) -> Diagnosis {
        Diagnosis { error: error.to_owned(), access, severity, severity_reason: reason.to_owned(), cwe }
    }

    pub(crate) fn of_crash(class: &ErrorClass) -> Diagnosis {
        Diagnosis::new(&class.name, class.access, rate(class))
    }

    pub(crate) fn of_hang() -> Diagnosis {
        Diagnosis::new("hang", None, (Severity::Low, 400, "one input keeps the program busy or waiting"))
    }

    pub(crate) fn of_oom() -> Diagnosis {
        Diagnosis::new("oom", None, (Severity::Low, 770, "one input can use up the program's memory"))
    }

    pub(crate) fn of_leak() -> Diagnosis {
        Diagnosis::new("leak", None, (Severity::Low, 401, "repeated inputs use up the program's memory"))
    }

    pub(crate) fn of_limit() -> Diagnosis {
        let reason = "one input passes a limit, and the harm depends on what that limit stands for";
        Diagnosis::new("limit", None, (Severity::Low, 754, reason))
    }

    pub(crate) fn of_growth(resource: Resource) -> Diagnosis {
        let rating = match resource {
            Resource::Time => (Severity::Low, 407, "a larger input keeps the program busy for far longer"),
            Resource::Memory => (Severity::Low, 770, "a larger input can use up the program's memory"),
            Resource::Stack => RECURSION,
            Resource::Declared(_) => (Severity::Low, 400, "a larger input uses far more of it"),
        };
        Diagnosis::new(&format!("superlinear-{}", resource.name()), None, rating)
    }

    /// Whether it is an access outside a block, or to one that is gone.
    pub fn is_a_bad_access(&self) -> bool {
        matches!(self.cwe, 119 | 125 | 416 | 562 | 787)
    }
}

const RECURSION: Rating = (Severity::Low, 674, "a deep recursion ends the program");

fn rate(class: &ErrorClass) -> Rating {
    use Severity::{Critical, High, Low, Medium};
    let out_of_bounds = match class.access {
        Some(Access::Write) => (Critical, 787, "it writes outside its block, which corrupts other data"),
        Some(Access::Read) => (Medium, 125, "it reads outside its block, which may disclose other data"),
        None => (High, 119, "it goes outside its block, and may write there"),
    };
    let writes = class.access == Some(Access::Write);
    match class.name.as_str() {
        _ if class.is_exception => (Low, 248, "an exception that nothing catches ends the program"),
        "SIGSEGV" | "SIGBUS" if class.is_null => (Low, 476, "a null pointer ends the program"),
        "SIGSEGV" | "SIGBUS" if class.is_jump => {
            (Critical, 822, "it jumps to a bad address, which the input may control")
        }
        "SIGSEGV" | "SIGBUS" => match class.access {
            Some(Access::Write) => (Critical, 787, "it writes to a bad address, which the input may control"),
            Some(Access::Read) => (Medium, 125, "it reads a bad address, which the input may control"),
            None => (High, 119, "it uses a bad address, and may write there"),
        },
        "heap-use-after-free" if writes => {
            (Critical, 416, "it writes to a freed block, which may be in new use")
        }
        "heap-use-after-free" => (High, 416, "it uses a freed block, which the input may fill anew"),
        "stack-use-after-return" | "stack-use-after-scope" => {
            (if writes { Critical } else { High }, 562, "it uses a local variable that is gone")
        }
        "smashed-stack" => (Critical, 121, "it wrote over the stack, where the return addresses are"),
        "buffer-overflow" | "wild-write" => {
            (Critical, 787, "it writes outside its block, which corrupts other data")
        }
        "heap-corruption" => {
            (High, 787, "the allocator found its data overwritten, or was given a bad block")
        }
        "double-free" => (High, 415, "a block that is freed twice can be handed out twice"),
        "bad-free" => (High, 763, "it frees what the allocator did not hand out"),
        "negative-size-param" => (High, 805, "it copies or fills with a negative size"),
        "bad-vptr" | "dynamic-type-mismatch" | "function-type-mismatch" | "cfi-bad-type" => {
            (High, 843, "it uses an object or a function as one of another type")
        }
        "alloc-dealloc-mismatch" | "new-delete-type-mismatch" => {
            (Medium, 762, "it frees a block by a function that does not match its allocation")
        }
        "use-of-uninitialized-value" => {
            (Medium, 457, "it uses memory that was never set, which may disclose old data")
        }
        "data-race" => (Medium, 362, "two threads use the same memory without a lock"),
        "out-of-bounds-index" => (Medium, 129, "it indexes outside an array"),
        "stack-overflow" => RECURSION,
        "SIGFPE" | "integer-divide-by-zero" | "float-divide-by-zero" | "panic: division by zero" => {
            (Low, 369, "a division by zero, or one that overflows, ends the program")
        }
        "SIGABRT" | "SIGILL" | "SIGTRAP" | "panic: assertion" | "panic: unreachable" => {
            (Low, 617, "a check of the program's own ends it")
        }
        "signed-integer-overflow" | "unsigned-integer-overflow" | "panic: arithmetic overflow" => {
            (Low, 190, "an integer overflows, which harms only if it is then used as a size or an index")
        }
        "null-pointer-use" => (Low, 476, "a null pointer ends the program"),
        "lock-order-inversion" => (Low, 833, "two threads can wait for each other for ever"),
        "write-to-input" => (Low, 471, "it changes an input that its caller takes to be constant"),
        "too-many-forks" => (Low, 400, "one input can use up the machine's processes"),
        "exit" => (Low, 705, "one input makes the program exit"),
        name if name.starts_with("panic") => (Low, 248, "a panic ends the program"),
        name if name.ends_with("-param-overlap") => (Medium, 475, "it copies between blocks that overlap"),
        "pointer-overflow" | "float-cast-overflow" | "calloc-overflow" | "allocation-size-too-big" => {
            UNDEFINED
        }
        name if name.ends_with("-overflow") || name.ends_with("-underflow") => out_of_bounds,
        "unknown-crash" | "use-after-poison" | "insufficient-object-size" => out_of_bounds,
        name if name == "crash" || name.starts_with("SIG") => (Low, 703, "one input ends the program"),
        _ => UNDEFINED,
    }
}

const UNDEFINED: Rating = (Severity::Low, 758, "it does what the language or a library leaves undefined");

#[cfg(test)]
mod tests {
    use super::*;

    fn rated(name: &str, access: Option<Access>) -> (Severity, u32) {
        let Diagnosis { severity, cwe, .. } =
            Diagnosis::of_crash(&ErrorClass { name: name.into(), access, ..ErrorClass::default() });
        (severity, cwe)
    }

    #[test]
    fn a_write_is_worse_than_a_read_and_an_unknown_access_is_not_taken_for_a_read() {
        for name in ["heap-buffer-overflow", "stack-buffer-underflow", "SIGSEGV", "heap-use-after-free"] {
            let (read, write) = (rated(name, Some(Access::Read)), rated(name, Some(Access::Write)));
            assert!(write.0 > read.0 && read.0 > Severity::Low, "{name}");
            assert_eq!(rated(name, None).0, Severity::High, "{name}");
        }
    }

    #[test]
    fn not_every_overflow_is_of_a_buffer() {
        assert_eq!(rated("stack-overflow", None), (Severity::Low, 674));
        assert_eq!(rated("signed-integer-overflow", None), (Severity::Low, 190));
        assert_eq!(rated("pointer-overflow", None), (Severity::Low, 758));
    }
}
