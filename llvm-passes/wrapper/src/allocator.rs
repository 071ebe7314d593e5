//! Reads symbol tables, to find an allocator whose requests the runtime cannot see.

use object::{Object, ObjectSymbol};
use std::path::Path;

/// The symbol at the address of a sanitizer's `malloc`, which leads into the runtime.
const SANITIZER_MALLOC: &str = "__interceptor_trampoline_malloc";

/// Whether the runtime sees a program's calls of `malloc`.
pub enum Heap {
    Seen,
    Unseen,
    /// The program has no symbols to tell by.
    Unknown,
}

/// The symbols of an ELF file that have to do with `malloc`, with their addresses.
struct Symbols(Vec<(String, u64)>);

impl Symbols {
    /// Returns `None` for what is no ELF file, such as a linker script or `/dev/null`.
    fn read(path: &Path) -> Option<Symbols> {
        if !path.is_file() {
            return None;
        }
        let bytes = std::fs::read(path).ok()?;
        let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&bytes[..]).ok()?;
        let defined = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| !symbol.is_undefined());
        let named = defined.filter_map(|symbol| Some((symbol.name().ok()?, symbol.address())));
        let wanted = named.filter(|(name, _)| name.ends_with("malloc") || *name == "gnu_get_libc_version");
        Some(Symbols(wanted.map(|(name, address)| (name.to_owned(), address)).collect()))
    }

    fn addresses(&self, wanted: &str) -> impl Iterator<Item = u64> {
        let Symbols(symbols) = self;
        symbols.iter().filter(move |(name, _)| name == wanted).map(|&(_, address)| address)
    }

    fn has(&self, name: &str) -> bool {
        self.addresses(name).next().is_some()
    }

    fn are_aliases(&self, first: &str, second: &str) -> bool {
        self.addresses(first).any(|address| self.addresses(second).any(|other| other == address))
    }
}

/// Returns whether a shared library defines `malloc`, and is neither glibc nor a sanitizer.
pub fn is_allocator(library: &Path) -> bool {
    Symbols::read(library).is_some_and(|symbols| {
        symbols.has("malloc") && !symbols.has("gnu_get_libc_version") && !symbols.has(SANITIZER_MALLOC)
    })
}

/// Examines a linked program. runtime/c/heap.c and static_heap.c define the symbols of ours.
pub fn heap_of(program: &Path, is_static: bool) -> Option<Heap> {
    let symbols = Symbols::read(program)?;
    let is_seen = if is_static {
        symbols.has("__malloc") && symbols.are_aliases("__wrap_malloc", "wayfuzz_wrap_malloc")
    } else {
        symbols.are_aliases("malloc", "wayfuzz_malloc") || symbols.are_aliases("malloc", SANITIZER_MALLOC)
    };
    Some(if is_seen {
        Heap::Seen
    } else if symbols.has("wayfuzz_malloc") {
        Heap::Unseen
    } else {
        Heap::Unknown
    })
}
