//! The hashes that stand for functions and global variables in a unit's tables.

use inkwell::module::{Linkage, Module};
use inkwell::values::GlobalValue;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Returns whether only its own module can name a global.
pub fn is_local(global: GlobalValue) -> bool {
    matches!(global.get_linkage(), Linkage::Internal | Linkage::Private)
}

/// Returns the hash that stands for a global in every unit. That of a local one includes its file's name.
pub fn symbol(module: &Module, global: GlobalValue) -> u64 {
    let scope = if is_local(global) { xxh3_64(module.get_source_file_name().to_bytes()) } else { 0 };
    xxh3_64_with_seed(global.get_name().to_bytes(), scope)
}
