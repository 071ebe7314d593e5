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
    hash_of(global.get_name().to_bytes(), module, global)
}

/// Returns the same for a function of the source. C++ gives a constructor or a destructor two symbols: callers use
/// that of a complete object, and the code is under that of a base.
pub fn source_symbol(module: &Module, function: GlobalValue) -> u64 {
    let mut name = function.get_name().to_bytes().to_vec();
    let of_complete_object = |part: &[u8]| matches!(part, [b'C' | b'D', b'1', b'E' | b'I']);
    if let Some(at) = name.windows(3).position(of_complete_object).filter(|_| name.starts_with(b"_ZN")) {
        name[at + 1] = b'2';
    }
    hash_of(&name, module, function)
}

fn hash_of(name: &[u8], module: &Module, global: GlobalValue) -> u64 {
    let scope = if is_local(global) { xxh3_64(module.get_source_file_name().to_bytes()) } else { 0 };
    xxh3_64_with_seed(name, scope)
}
