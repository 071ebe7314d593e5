//! Names the frames of a stack.

use crate::elf::{self, Functions};
use crate::failure::Stack;
use rustc_hash::FxHashMap;
use std::path::Path;
use wayfuzz_core::location::Location;
use wayfuzz_protocol::channel::SOURCE_FRAME_MARK;
use wayfuzz_protocol::probes::BINARY_FRAME_MARK;

/// The function through which a harness gets its input.
pub const HARNESS: &str = "LLVMFuzzerTestOneInput";
/// What the kernel adds to the path of an open file that has lost its name.
pub(crate) const DELETED: &str = " (deleted)";
/// How far before an instruction with no line we look for one of the same function that has a line.
const LINE_SEARCH_BYTES: u64 = 512;
/// What stands between the innermost and the outermost frames of a stack that is too deep to have them all.
const GAP: &str = "\n\n";
/// How the names of the runtime's inner functions start.
const RUNTIME_NAMESPACE: &str = "fuzzer::";
/// The runtime's functions that lie under a harness or its mutator. The last is from targets of an earlier release.
const DRIVER_FUNCTIONS: [&str; 5] =
    ["fuzzer::call_harness", "fuzzer::custom::", "fuzzer::runner::", "fuzzer::driver", "wayfuzz_harness"];
/// The runtime's own frames are among this many at the top of a stack.
const RUNTIME_DEPTH: usize = 12;

/// One call in a stack.
#[derive(Clone, Default)]
pub struct Frame {
    /// Its address in its module.
    pub address: u64,
    /// The path of the program or library that it is in.
    pub module: String,
    /// Its source line.
    pub location: Location,
    /// Its column in that line, or zero.
    pub column: u32,
    /// The symbol that its address is in, unless the call was inlined. Line tables have no namespaces or classes.
    pub symbol: String,
    /// Whether it is the user's code in a target that has no instrumentation.
    pub is_in_binary: bool,
    /// The address of its function, if it is such code and the module tells that.
    pub function_start: Option<u64>,
}

impl Frame {
    /// Its place by its module and its offset, with its function's name if that is known.
    pub(crate) fn place_by_offset(&self) -> Location {
        let offset = self.offset_of(self.address);
        let name = &self.location.function;
        Location {
            function: if name.is_empty() { offset } else { format!("{name} ({offset})") },
            ..Location::default()
        }
    }

    /// The place of its whole function, by the name or else by the offset.
    pub(crate) fn place_by_function(&self) -> Location {
        let name = &self.location.function;
        let offset = || self.offset_of(self.function_start.unwrap_or(self.address));
        Location { function: if name.is_empty() { offset() } else { name.clone() }, ..Location::default() }
    }

    fn offset_of(&self, address: u64) -> String {
        format!("{}+{address:#x}", self.module.rsplit('/').next().unwrap_or_default())
    }

    /// Whether it is in wayfuzz's runtime, which has no lines.
    pub(crate) fn is_the_runtimes(&self) -> bool {
        let Location { file, function, .. } = &self.location;
        function.starts_with("wayfuzz") || (function.starts_with(RUNTIME_NAMESPACE) && file.is_empty())
    }

    /// Whether it is the runtime's call of the target's own code.
    pub(crate) fn is_the_drivers(&self) -> bool {
        DRIVER_FUNCTIONS.iter().any(|name| self.location.function.starts_with(name))
    }
}

/// What is known of a program or a library.
#[derive(Default)]
struct Module {
    loader: Option<addr2line::Loader>,
    functions: Functions,
}

impl Module {
    /// Only the user's code in a target with no source gets more than the file's own debug information. Lines in libc
    /// would otherwise be blamed where an instrumented target has none.
    fn open(path: &str, is_in_binary: bool) -> Option<Module> {
        let path = Some(Path::new(path)).filter(|path| path.is_file())?;
        if !is_in_binary {
            return Some(Module { loader: addr2line::Loader::new(path).ok(), ..Module::default() });
        }
        let bytes = std::fs::read(path).ok()?;
        let file = object::File::parse(&bytes[..]).ok()?;
        Some(Module { loader: elf::debug_information(path, &file), functions: Functions::of(&file) })
    }
}

/// Looks addresses up in the target's debug information, and remembers the answers.
#[derive(Default)]
pub struct Symbols {
    modules: FxHashMap<String, Module>,
    /// The frames of each line of a stack that has been looked up.
    known: FxHashMap<String, Vec<Frame>>,
}

impl Symbols {
    /// The frames of a stack, the innermost first. Inlined calls are frames of their own.
    pub fn frames(&mut self, stack: &Stack) -> Vec<Frame> {
        match stack {
            Stack::Addresses(lines) => {
                self.frames_at(lines.split_once(GAP).map_or(lines, |(inner, _)| inner))
            }
            Stack::Frames(places) => {
                places.iter().map(|at| Frame { location: at.clone(), ..Frame::default() }).collect()
            }
        }
    }

    /// The outermost frames of a deep stack. Only the replay of an overflow, and one sample of a hang, take the time to find them.
    pub(crate) fn outer_frames(&mut self, stack: &Stack) -> Vec<Frame> {
        let Stack::Addresses(lines) = stack else { return Vec::new() };
        self.frames_at(lines.split_once(GAP).map_or("", |(_, outer)| outer))
    }

    fn frames_at(&mut self, stack: &str) -> Vec<Frame> {
        let mut frames = Vec::new();
        for line in stack.lines() {
            if !self.known.contains_key(line) {
                let found = self.look_up(line).unwrap_or_default();
                self.known.insert(line.to_owned(), found);
            }
            frames.extend_from_slice(&self.known[line]);
        }
        // Rust marks where a panic began. The hook that runs after it may be instrumented code too.
        let mark =
            frames.iter().rposition(|frame| frame.location.function.contains("__rust_end_short_backtrace"));
        frames.drain(..mark.map_or(0, |index| index + 1));
        frames
    }

    fn look_up(&mut self, line: &str) -> Option<Vec<Frame>> {
        if let Some(frame) = line.strip_prefix(SOURCE_FRAME_MARK) {
            let [line, function, file] = Vec::from_iter(frame.splitn(3, '\t'))[..] else { return None };
            let location =
                Location { file: file.into(), line: line.parse().ok()?, function: function.into() };
            return Some(vec![Frame { location, ..Frame::default() }]);
        }
        let (address, module) = line.split_once(' ')?;
        let marked = address.strip_prefix(BINARY_FRAME_MARK);
        let address = u64::from_str_radix(marked.unwrap_or(address), 16).ok()?;
        Some(self.frames_in(module, address, marked.is_some() && !elf::is_runtime_library(module)))
    }

    /// The line at an address of a program with no source, or else its offset.
    pub(crate) fn place_in_binary(&mut self, module: &str, address: u64) -> Location {
        let innermost = self.frames_in(module, address, true).swap_remove(0);
        if innermost.location.line > 0 { innermost.location } else { innermost.place_by_offset() }
    }

    /// The calls that are inlined at an address, the innermost first. There is at least one.
    fn frames_in(&mut self, module: &str, address: u64, is_in_binary: bool) -> Vec<Frame> {
        let open = || Module::open(module, is_in_binary).unwrap_or_default();
        let Module { loader, functions } = self.modules.entry(module.to_owned()).or_insert_with(open);
        let (loader, function_start) = (loader.as_ref(), functions.start_of(address));
        let unknown =
            Frame { address, module: name_of(module), is_in_binary, function_start, ..Frame::default() };
        let mut frames = Vec::new();
        if let Some(loader) = loader {
            for (mut location, column) in lines_at(loader, address) {
                if location.line == 0 {
                    location = line_before(loader, address, &location).unwrap_or(location);
                }
                frames.push(Frame { location, column, ..unknown.clone() });
            }
        }
        if frames.is_empty() {
            frames.push(unknown);
        }
        if let Some(outermost) = frames.last_mut() {
            let symbol = loader.and_then(|loader| loader.find_symbol(address)).unwrap_or_default();
            // A C function called `f` would be demangled as the type `float`.
            let is_mangled = symbol.starts_with('_');
            outermost.symbol =
                if is_mangled { addr2line::demangle_auto(symbol.into(), None).into() } else { symbol.into() };
            // Line tables alone name no function in which nothing was inlined.
            if outermost.location.function.is_empty() {
                outermost.location.function = outermost.symbol.clone();
            }
        }
        frames
    }
}

/// The path by which a user knows a module. A program that has been replaced is reached through a descriptor.
fn name_of(module: &str) -> String {
    let linked = if module.starts_with("/proc/") { std::fs::read_link(module).ok() } else { None };
    linked.map_or(module.to_owned(), |path| path.to_string_lossy().trim_end_matches(DELETED).to_owned())
}

/// The line and the column of each call that is inlined at an address, the innermost first.
fn lines_at(loader: &addr2line::Loader, address: u64) -> Vec<(Location, u32)> {
    let mut lines = Vec::new();
    let mut inlined = loader.find_frames(address).ok();
    while let Some(frame) = inlined.as_mut().and_then(|frames| frames.next().ok()?) {
        let at = frame.location.as_ref();
        let location = Location {
            file: at.and_then(|at| at.file).unwrap_or_default().to_owned(),
            line: at.and_then(|at| at.line).unwrap_or(0),
            function: frame.function.as_ref().and_then(function_name).unwrap_or_default(),
        };
        lines.push((location, at.and_then(|at| at.column).unwrap_or(0)));
    }
    lines
}

fn function_name(name: &addr2line::FunctionName<impl addr2line::gimli::Reader>) -> Option<String> {
    let raw = name.raw_name().ok()?;
    // Split DWARF does not give the language, and a C function called `f` would be demangled as the type `float`.
    Some(if raw.starts_with('_') { name.demangle().ok()? } else { raw }.into_owned())
}

/// The nearest earlier line of a function, for code that the compiler made up or merged from several lines.
fn line_before(loader: &addr2line::Loader, address: u64, lineless: &Location) -> Option<Location> {
    let start = loader.find_symbol_info(address).map_or(0, |symbol| symbol.address());
    let earlier = (start.max(address.saturating_sub(LINE_SEARCH_BYTES))..address).rev();
    let mut lines = earlier.flat_map(|address| lines_at(loader, address)).map(|(location, _)| location);
    lines.find(|at| {
        at.line > 0
            && at.function == lineless.function
            && (at.file == lineless.file || lineless.file.is_empty())
    })
}

/// Writes one frame a line, in the form that sanitizers use. It ends at the harness, and has no frame of the runtime's.
pub fn render(frames: &[Frame]) -> String {
    let frames = &frames[reporter_depth(frames)..];
    let harness = frames.iter().position(|frame| frame.location.function == HARNESS).map(|index| index + 1);
    let end = harness.or(frames.iter().position(Frame::is_the_drivers)).unwrap_or(frames.len());
    numbered(frames[..end].iter().map(|frame| (frame, frame.location.function.clone())))
}

/// Writes a stack as a sanitizer would print it for libFuzzer: down to `main`, and with its symbolizer's names.
pub fn render_as_sanitizer(frames: &[Frame]) -> String {
    let name = |frame: &Frame| {
        let name = if frame.symbol.is_empty() { &frame.location.function } else { &frame.symbol };
        name.replace("> >", ">>").replace("> >", ">>")
    };
    let own = frames[reporter_depth(frames)..].iter().filter(|frame| !frame.is_the_runtimes());
    numbered(own.map(|frame| (frame, name(frame))))
}

/// How many frames at the top of a stack are there because the runtime has taken it.
fn reporter_depth(frames: &[Frame]) -> usize {
    let is_outside = |frame: &Frame| frame.location.function == HARNESS || frame.is_the_drivers();
    let inside = frames.iter().take(RUNTIME_DEPTH).take_while(|frame| !is_outside(frame)).count();
    frames[..inside].iter().rposition(Frame::is_the_runtimes).map_or(0, |index| index + 1)
}

/// Writes a line for each frame, which comes with the name of its function.
fn numbered<'a>(frames: impl Iterator<Item = (&'a Frame, String)>) -> String {
    let line = |(number, (frame, function)): (usize, (&Frame, String))| {
        let Frame { address, module, location: Location { file, line, .. }, column, .. } = frame;
        let place = if file.is_empty() {
            format!("({module}+{address:#x})")
        } else {
            format!("{file}:{line}:{column}")
        };
        let function = if function.is_empty() { String::new() } else { format!("in {function}") };
        format!("    #{number} {address:#x} {function} {place}")
    };
    frames.enumerate().map(line).collect::<Vec<_>>().join("\n")
}
