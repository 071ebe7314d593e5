//! Names the frames of a stack, and chooses the one that a failure is known by.

use crate::failure::{Failure, Stack};
use rustc_hash::FxHashMap;
use std::path::Path;
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;

/// A frame that is in a stack more often than this is a part of a recursion.
const MOST_REPEATS: usize = 2;
/// The runtime's own frames are among this many at the top of a stack.
const RUNTIME_DEPTH: usize = 8;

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
            Stack::Addresses(lines) => self.frames_at(lines),
            Stack::Frames(places) => {
                places.iter().map(|at| Frame { location: at.clone(), ..Frame::default() }).collect()
            }
        }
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
        let unknown = Frame { address, module: module.to_owned(), location: Location::default(), column: 0 };
        let mut frames = Vec::new();
        let mut inlined = loader.and_then(|loader| loader.find_frames(address).ok());
        while let Some(frame) = inlined.as_mut().and_then(|frames| frames.next().ok()?) {
            let at = frame.location.as_ref();
            let function = frame.function.as_ref().and_then(|name| name.demangle().ok());
            let location = Location {
                file: at.and_then(|at| at.file).unwrap_or_default().to_owned(),
                line: at.and_then(|at| at.line).unwrap_or(0),
                function: function.unwrap_or_default().into_owned(),
            };
            frames.push(Frame {
                location,
                column: at.and_then(|at| at.column).unwrap_or(0),
                ..unknown.clone()
            });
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

    /// The innermost line of the user's own code that is to blame.
    pub fn locate(&mut self, failure: &Failure, keys: &Keys) -> Location {
        let mut own = |stack: &Stack| -> Vec<Location> {
            // An executor that gives source lines has chosen its frames itself.
            if let Stack::Frames(frames) = stack {
                return frames.clone();
            }
            let all: Vec<_> = self.frames(stack).into_iter().map(|frame| frame.location).collect();
            // Code that another compiler built has lines, but no sites.
            let has_sites = all.iter().any(|location| keys.is_own_code(location));
            let is_own = |at: &Location| if has_sites { keys.is_own_code(at) } else { at.line > 0 };
            all.into_iter().filter(is_own).collect()
        };
        let found = match failure {
            Failure::Crash { stack, .. } if failure.is_stack_overflow() => in_recursion(own(stack)),
            Failure::Crash { stack, .. } => own(stack).into_iter().next(),
            Failure::Oom { stack, .. } | Failure::Leak { stack } => {
                let frames = own(stack);
                frames.iter().find(|frame| !keys.forwards(frame)).or(frames.first()).cloned()
            }
            Failure::Hang { samples } => in_every_sample(samples.iter().map(own).collect()),
        };
        found.unwrap_or_default()
    }
}

/// The place of a stack overflow. The stack may run out at any point of a cycle of calls, so it is the cycle's least frame.
fn in_recursion(frames: Vec<Location>) -> Option<Location> {
    let repeats = |frame: &&Location| frames.iter().filter(|other| other == frame).count() > MOST_REPEATS;
    frames.iter().filter(repeats).min().or(frames.first()).cloned()
}

/// The place of a hang. The slow loop is in the innermost function that the run never left.
fn in_every_sample(mut samples: Vec<Vec<Location>>) -> Option<Location> {
    samples.retain(|sample| !sample.is_empty());
    let line_in = |sample: &[Location], function: &Location| {
        sample
            .iter()
            .find(|frame| frame.function == function.function && frame.file == function.file)
            .map(|frame| frame.line)
    };
    let first = samples.first()?;
    let function = first.iter().find(|frame| samples.iter().all(|sample| line_in(sample, frame).is_some()));
    let function = function.unwrap_or(&first[0]);
    let line = samples.iter().filter_map(|sample| line_in(sample, function)).filter(|&line| line > 0).min();
    Some(Location { line: line.unwrap_or(0), ..function.clone() })
}

/// Writes one frame a line, in the form that sanitizers use, without the runtime's own frames.
pub fn render(frames: &[Frame]) -> String {
    let is_runtime = |frame: &Frame| frame.location.function.starts_with("wayfuzz");
    let harness = frames.iter().position(|frame| frame.location.function == "LLVMFuzzerTestOneInput");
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
