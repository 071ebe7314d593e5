//! The constant strings of a module. A parser's keywords and magic numbers are among them.

use crate::shim;
use inkwell::module::Module;

/// A longer array that is not text is a table, and no magic number.
const LONGEST_MAGIC: usize = 16;
const LONGEST_TEXT: usize = 4096;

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

fn split(array: &[u8]) -> Vec<Vec<u8>> {
    let is_text = array.iter().all(|byte| matches!(byte, 0 | b'\t' | b'\n' | b'\r' | b' '..=b'~'));
    match is_text {
        true => array
            .split(|&byte| byte == 0)
            .flat_map(|text| text.chunks(LONGEST_TEXT))
            .filter(|text| text.len() > 1)
            .map(Vec::from)
            .collect(),
        false => Vec::from_iter((array.len() <= LONGEST_MAGIC).then(|| array.to_vec())),
    }
}
