//! Tells from a program's symbols what is linked into it.

use object::{Object, ObjectSymbol};
use std::path::Path;

/// A function of wayfuzz's runtime that every instrumented program has, even if it is stripped.
const RUNTIME_SYMBOL: &str = "wayfuzz_register_unit";

/// Whether a program has wayfuzz's runtime. A script that starts such a program does not.
pub fn has_runtime(program: &Path) -> bool {
    has_symbol(program, RUNTIME_SYMBOL)
}

/// Whether a program defines a symbol, or needs it from a shared library.
pub fn has_symbol(program: &Path, name: &str) -> bool {
    let Ok(file) = std::fs::File::open(program) else { return false };
    let cache = object::ReadCache::new(file);
    let Ok(program) = object::File::parse(&cache) else { return false };
    let mut symbols = program.dynamic_symbols().chain(program.symbols());
    symbols.any(|symbol| symbol.name() == Ok(name) && !(symbol.is_undefined() && symbol.is_weak()))
}
