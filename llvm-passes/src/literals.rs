//! Collects the constant strings of a module. A parser's keywords and magic numbers are among them.

use crate::shim;
use inkwell::module::Module;

/// The longest binary array that counts as a magic number. A longer one is taken to be a table.
const LONGEST_MAGIC: usize = 16;
/// The length at which text is cut into pieces.
const LONGEST_TEXT: usize = 4096;

/// Returns the module's literals, sorted and without repeats.
pub fn of(module: &Module) -> Vec<Vec<u8>> {
    // Clang keeps a local array's first value under `__const`.
    let is_the_targets = |name: &str| {
        name.starts_with("__const.")
            || !["wayfuzz", "llvm.", "__"].iter().any(|start| name.starts_with(start))
    };
    let globals = module.get_globals().filter(|global| is_the_targets(&global.get_name().to_string_lossy()));
    let mut literals: Vec<_> = globals.flat_map(shim::byte_arrays).flat_map(|array| split(&array)).collect();
    literals.sort();
    literals.dedup();
    literals
}

/// Returns the literals in one array: each C string if it is text, and the whole of it if it is short.
fn split(array: &[u8]) -> Vec<Vec<u8>> {
    let is_text = array.iter().all(|byte| matches!(byte, 0 | b'\t' | b'\n' | b'\r' | b' '..=b'~'));
    if is_text {
        let strings = array.split(|&byte| byte == 0).flat_map(|text| text.chunks(LONGEST_TEXT));
        strings.filter(|text| text.len() > 1).map(Vec::from).collect()
    } else if array.len() <= LONGEST_MAGIC {
        vec![array.to_vec()]
    } else {
        Vec::new()
    }
}
