//! What an ELF file says of its functions, and where its debug information is.

use addr2line::gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where Debian's `-dbgsym` packages put their files.
const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The end of each function, by its start.
#[derive(Default)]
pub struct Functions(pub BTreeMap<u64, u64>);

impl Functions {
    /// Those that have a symbol, or an entry in the table for unwinding. Even a stripped file keeps that.
    pub fn of(file: &object::File) -> Functions {
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let symbols = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition());
        let extents =
            symbols.map(|symbol| (symbol.address(), symbol.size())).chain(unwound(file).unwrap_or_default());
        Functions(
            extents
                .filter(|&(_, bytes)| bytes > 0)
                .map(|(start, bytes)| (start, start.saturating_add(bytes)))
                .collect(),
        )
    }

    /// The start of the function that an address is in.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        self.0.range(..=address).next_back().filter(|(_, end)| address < **end).map(|(start, _)| *start)
    }
}

/// The start and the length of the code of each entry in `.eh_frame`.
fn unwound(file: &object::File) -> Option<Vec<(u64, u64)>> {
    let section = file.section_by_name(".eh_frame")?;
    let table = EhFrame::new(section.data().ok()?, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let mut entries = table.entries(&bases);
    let mut extents = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        // The entry of a signal's return starts a byte before its code.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
            && !entry.is_signal_trampoline()
        {
            extents.push((entry.initial_address(), entry.len()));
        }
    }
    Some(extents)
}

/// Opens a module's debug information, which may be in a file of its own. That is looked for where gdb looks.
pub fn debug_information(path: &Path, file: &object::File) -> Option<addr2line::Loader> {
    let Some((separate, bytes)) = debug_file(path, file) else { return addr2line::Loader::new(path).ok() };
    // The files of one Debian package share a further one.
    let shared = object::File::parse(&bytes[..]).ok()?.gnu_debugaltlink().ok().flatten();
    let shared = shared.map(|(name, _)| separate.with_file_name(std::ffi::OsStr::from_bytes(name)));
    addr2line::Loader::new_with_sup(&separate, shared.filter(|path| path.is_file())).ok()
}

/// The path and the contents of the debug file of this very build.
fn debug_file(path: &Path, file: &object::File) -> Option<(PathBuf, Vec<u8>)> {
    let id = file.build_id().ok()?;
    let by_id = id.and_then(<[u8]>::split_first).map(|(first, rest)| {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug"))
    });
    let folder = path.canonicalize().ok()?.parent()?.to_owned();
    let folders =
        [folder.join(".debug"), Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?), folder];
    let link = file.gnu_debuglink().ok()?.map(|(name, _)| std::ffi::OsStr::from_bytes(name));
    let linked = link.into_iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    by_id.into_iter().chain(linked).filter(|path| path.is_file()).find_map(|path| {
        let bytes = std::fs::read(&path).ok()?;
        let is_of_this_build = object::File::parse(&bytes[..]).ok()?.build_id().ok()? == id;
        is_of_this_build.then_some((path, bytes))
    })
}

/// Whether a file is one of the C or C++ runtime, or of a sanitizer's. A failure there is its caller's fault.
pub fn is_runtime_library(path: &str) -> bool {
    const NAMES: [&str; 16] = [
        "ld-linux-x86-64",
        "linux-vdso",
        "libc",
        "libm",
        "libdl",
        "librt",
        "libpthread",
        "libgcc_s",
        "libstdc++",
        "libc++",
        "libc++abi",
        "libunwind",
        "libasan",
        "libubsan",
        "liblsan",
        "libtsan",
    ];
    let name = path.rsplit('/').next().unwrap_or_default();
    name.split_once(".so").is_some_and(|(stem, _)| NAMES.contains(&stem))
}
