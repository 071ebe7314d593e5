//! The macros that AFL++'s compiler defines, so that its harnesses build unchanged.

use std::ffi::OsString;

/// Returns an expression that declares a C function and calls it. The `asm` label stops C++ from mangling
/// the function's name.
fn call(result: &str, name: &str, parameter: &str, argument: &str) -> String {
    let declaration = format!(
        "__attribute__((visibility(\"default\"))) extern {result} {name}({parameter}) __asm__(\"{name}\")"
    );
    format!("__extension__({{ {declaration}; {name}({argument}); }})")
}

/// Returns a `-D` flag for each macro. Those that control coverage do nothing.
pub fn macro_flags() -> impl Iterator<Item = OsString> {
    let implemented = [
        ("COMPILER", "1".into()),
        ("HAVE_MANUAL_CONTROL", "1".into()),
        ("INIT()", call("void", "wayfuzz_afl_init", "void", "")),
        ("LOOP(most)", call("int", "wayfuzz_afl_loop", "unsigned", "most")),
        ("FUZZ_TESTCASE_BUF", call("unsigned char *", "wayfuzz_afl_buffer", "void", "")),
        ("FUZZ_TESTCASE_LEN", call("unsigned", "wayfuzz_afl_length", "void", "")),
    ];
    let declarations =
        ["FUZZ_INIT()", "COVERAGE()", "COVERAGE_START_OFF()"].map(|name| (name, String::new()));
    let statements = ["COVERAGE_ON()", "COVERAGE_OFF()", "COVERAGE_DISCARD()", "COVERAGE_SKIP()"]
        .map(|name| (name, "((void)0)".into()));
    implemented
        .into_iter()
        .chain(declarations)
        .chain(statements)
        .map(|(name, text)| format!("-D__AFL_{name}={text}").into())
}
