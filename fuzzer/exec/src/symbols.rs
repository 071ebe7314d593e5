//! Names the frames of a stack.

use crate::failure::Stack;
use crate::native::DELETED;
use rustc_hash::FxHashMap;
use std::path::Path;
use wayfuzz_core::location::Location;

/// The function through which a harness gets its input.
pub const HARNESS: &str = "LLVMFuzzerTestOneInput";
/// How far before an instruction with no line we look for one of the same function that has a line.
const LINE_SEARCH_BYTES: u64 = 512;
/// What stands between the innermost and the outermost frames of a stack that is too deep to have them all.
const GAP: &str = "\n\n";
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
}

/// Looks addresses up in the target's debug information, and remembers the answers.
#[derive(Default)]
pub struct Symbols {
    modules: FxHashMap<String, Option<addr2line::Loader>>,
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

    /// The outermost frames of a stack that has overflowed. Only a replay takes the time to find them.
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
        let (address, module) = line.split_once(' ')?;
        let address = u64::from_str_radix(address, 16).ok()?;
        let open = || if Path::new(module).is_file() { addr2line::Loader::new(module).ok() } else { None };
        let loader = self.modules.entry(module.to_owned()).or_insert_with(open).as_ref();
        let unknown = Frame { address, module: name_of(module), location: Location::default(), column: 0 };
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
        // Line tables alone name no function in which nothing was inlined.
        if let Some(outermost) = frames.last_mut().filter(|frame| frame.location.function.is_empty()) {
            let symbol = loader.and_then(|loader| loader.find_symbol(address)).unwrap_or_default();
            outermost.location.function = addr2line::demangle_auto(symbol.into(), None).into_owned();
        }
        Some(frames)
    }
}

/// The path by which a user knows a module. A program that has been replaced is reached through a descriptor.
fn name_of(module: &str) -> String {
    match std::fs::read_link(module) {
        Ok(path) if module.starts_with("/proc/") => {
            path.to_string_lossy().trim_end_matches(DELETED).to_owned()
        }
        _ => module.to_owned(),
    }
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

/// Writes one frame a line, in the form that sanitizers use, without the runtime's own frames.
pub fn render(frames: &[Frame]) -> String {
    let is_runtime = |frame: &Frame| frame.location.function.starts_with("wayfuzz");
    let harness = frames.iter().position(|frame| frame.location.function == HARNESS);
    let frames = &frames[..harness.map_or(frames.len(), |index| index + 1)];
    let first = frames.iter().take(RUNTIME_DEPTH).rposition(is_runtime).map_or(0, |index| index + 1);
    let line = |(number, Frame { address, module, location, column }): (usize, &Frame)| {
        let Location { file, line, function } = location;
        let place = if file.is_empty() {
            format!("({module}+{address:#x})")
        } else {
            format!("{file}:{line}:{column}")
        };
        let function = if function.is_empty() { String::new() } else { format!("in {function}") };
        format!("    #{number} {address:#x} {function} {place}")
    };
    frames[first..].iter().enumerate().map(line).collect::<Vec<_>>().join("\n")
}
