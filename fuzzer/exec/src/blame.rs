//! Chooses the frame that a failure is known by.

use crate::failure::{Failure, Stack};
use crate::symbols::{Frame, HARNESS, Symbols};
use wayfuzz_core::keys::Keys;
use wayfuzz_core::location::Location;
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::FEWEST_HANG_SAMPLES;
use wayfuzz_protocol::unit::{REGEX_FILE, is_standard_library};

/// A frame that is in a stack more often than this is a part of a recursion.
const MOST_REPEATS: usize = 2;
/// A hang is a regular expression's if one in this many of its samples is inside that.
const EXPRESSION_ONE_IN: usize = 3;
/// The frames of the runtime and of a sanitizer are among this many at the top of a stack.
const REPORTER_DEPTH: usize = 16;
/// The folders of the system's libraries.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"];
/// The ends of the paths of headers from which the C library inlines functions.
const LIBC_HEADERS: [&str; 5] = [
    "/usr/include/ctype.h",
    "/usr/include/inttypes.h",
    "/usr/include/stdio.h",
    "/usr/include/stdlib.h",
    "/usr/include/wchar.h",
];
/// Parts of the paths of other headers that come with the compiler and its libraries.
const TOOLCHAIN_FOLDERS: [&str; 3] = ["-linux-gnu/c++/", "/lib/clang/", "/usr/include/bits/"];
/// A part of the paths of the crate that calls a Rust harness. Its frames say nothing of the failure.
const RUST_DRIVER: &str = "/libfuzzer-sys";
/// How the names start by which a target calls a sanitizer. Even a stripped program exports them.
const ENTRY_PREFIXES: [&str; 8] = [
    "__asan_",
    "__msan_",
    "__tsan_",
    "__ubsan_",
    "__interceptor_",
    "___interceptor_",
    "operator new",
    "operator delete",
];
/// The functions of libc that lead into the runtime.
const ENTRIES: [&str; 16] = [
    "malloc",
    "calloc",
    "realloc",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "valloc",
    "free",
    "exit",
    "_exit",
    "_Exit",
    "fork",
    "__fork",
    "__libc_fork",
    "raise",
    "kill",
];

impl Symbols {
    /// The innermost line of the user's own code that is to blame. If no frame has a line, the result has no file,
    /// and a module and an offset for its function. It is unknown only if nothing is left of the stack.
    pub fn locate(&mut self, failure: &Failure, keys: &Keys) -> Location {
        if let Stack::Frames(frames) = failure.stack() {
            return frames.first().cloned().unwrap_or_default();
        }
        if let Some(caller) = self.callers_of_a_recursion(failure, keys).into_iter().next() {
            return caller;
        }
        let stacks: Vec<_> = match failure {
            Failure::Hang { samples } => samples.iter().map(|sample| self.frames(sample)).collect(),
            _ => vec![self.frames(failure.stack())],
        };
        let lines = stacks.iter().map(|frames| own_lines(frames, failure, keys)).collect();
        let offsets = || stacks.iter().map(|frames| own_offsets(frames, failure)).collect();
        choose(lines, failure, keys).or_else(|| choose(offsets(), failure, keys)).unwrap_or_default()
    }

    /// The frames of a failure's stack that are the user's own, as `locate` names them. The innermost is first.
    pub fn own_frames(&mut self, failure: &Failure, keys: &Keys) -> Vec<Location> {
        if let Stack::Frames(frames) = failure.stack() {
            return frames.clone();
        }
        let frames = self.frames(failure.stack());
        let mut lines = self.callers_of_a_recursion(failure, keys);
        if lines.is_empty() {
            lines = own_lines(&frames, failure, keys);
        }
        let mut own = if lines.is_empty() { own_offsets(&frames, failure) } else { lines };
        if let Some(harness) = own.iter().position(|frame| frame.function.starts_with(HARNESS)) {
            own.truncate(harness + 1);
        }
        if let Some(driver) = own.iter().position(|frame| frame.file.contains(RUST_DRIVER)) {
            own.truncate(driver.max(1));
        }
        own
    }

    /// The regular expression that a hang spends its time in, if there is one, and the hang with only those samples.
    pub fn slow_expression(&mut self, failure: &Failure) -> Option<(String, Failure)> {
        let Failure::Hang { samples } = failure else { return None };
        let mut by_expression = std::collections::BTreeMap::<String, Vec<Stack>>::new();
        for sample in samples {
            if let Some(frame) = self.frames(sample).into_iter().find(|it| it.location.file == REGEX_FILE) {
                by_expression.entry(frame.location.function).or_default().push(sample.clone());
            }
        }
        let (expression, inside) = by_expression.into_iter().max_by_key(|(_, inside)| inside.len())?;
        let is_slow = EXPRESSION_ONE_IN * inside.len() >= samples.len();
        is_slow.then_some((expression, Failure::Hang { samples: inside }))
    }

    /// The lines of a stack that have sites of the user's code, the innermost first.
    pub fn instrumented_frames(&mut self, stack: &Stack, keys: &Keys) -> Vec<Location> {
        let lines = self.frames(stack).into_iter().map(|frame| frame.location);
        lines.filter(|at| keys.is_own_code(at) && !comes_with_the_compiler(&at.file)).collect()
    }

    /// Whether the failure is a recursion in the standard library, whose caller only a replay's stack shows.
    pub fn overflows_in_a_library(&mut self, failure: &Failure) -> bool {
        failure.is_stack_overflow() && self.is_deep_in_a_library(failure.stack())
    }

    /// If a run overflowed its stack or hung in a recursion of the standard library, the user's lines that led there.
    fn callers_of_a_recursion(&mut self, failure: &Failure, keys: &Keys) -> Vec<Location> {
        let stacks = match failure {
            Failure::Hang { samples } => &samples[..],
            _ if failure.is_stack_overflow() => std::slice::from_ref(failure.stack()),
            _ => &[],
        };
        if !stacks.iter().any(|stack| self.is_deep_in_a_library(stack)) {
            return Vec::new();
        }
        let callers = |stack: &Stack| {
            let mut frames =
                if self.is_deep_in_a_library(stack) { self.outer_frames(stack) } else { self.frames(stack) };
            frames.retain(|frame| !is_a_librarys(frame));
            own_lines(&frames, failure, keys)
        };
        stacks.iter().map(callers).find(|lines| !lines.is_empty()).unwrap_or_default()
    }

    fn is_deep_in_a_library(&mut self, stack: &Stack) -> bool {
        let frames = self.frames(stack);
        // The innermost frames may be the allocator's, or a sanitizer's.
        let has_line_of_users = frames.iter().any(|frame| frame.location.line > 0 && !is_a_librarys(frame));
        frames.len() > REPORTER_DEPTH
            && !has_line_of_users
            && frames[REPORTER_DEPTH..].iter().all(is_a_librarys)
    }
}

fn is_a_librarys(frame: &Frame) -> bool {
    let file = &frame.location.file;
    if file.is_empty() {
        is_in_a_system_library(frame) && !frame.is_in_binary
    } else {
        comes_with_the_compiler(file)
    }
}

fn is_in_a_system_library(frame: &Frame) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| frame.module.starts_with(folder))
}

/// Chooses among the frames of each of a failure's stacks.
fn choose(mut stacks: Vec<Vec<Location>>, failure: &Failure, keys: &Keys) -> Option<Location> {
    if failure.is_hang() {
        return in_every_sample(stacks);
    }
    let mut frames = stacks.pop()?;
    if frames.iter().any(|frame| frame.line > 0) {
        frames.retain(|frame| frame.line > 0 || frame.file.is_empty());
    }
    match failure {
        Failure::Crash { .. } if failure.is_stack_overflow() => in_recursion(frames),
        Failure::Oom { .. } | Failure::Leak { .. } => {
            frames.iter().find(|frame| !keys.forwards(frame)).or(frames.first()).cloned()
        }
        _ => frames.into_iter().next(),
    }
}

/// The lines of the frames that are the user's, or else of those that have any. In a target with no source, a frame
/// of the user's that has no line has its offset.
fn own_lines(frames: &[Frame], failure: &Failure, keys: &Keys) -> Vec<Location> {
    if frames.iter().any(|frame| frame.is_in_binary) {
        let own = frames
            .iter()
            .filter(|frame| frame.is_in_binary && !comes_with_the_compiler(&frame.location.file));
        let place = |frame: &Frame| match frame.location.line {
            0 if failure.is_hang() => frame.place_by_function(),
            0 => frame.place_by_offset(),
            _ => frame.location.clone(),
        };
        return own.map(place).collect();
    }
    let those = |is_wanted: &dyn Fn(&Location) -> bool| -> Option<Vec<Location>> {
        let found: Vec<_> =
            frames.iter().map(|frame| &frame.location).filter(|at| is_wanted(at)).cloned().collect();
        if found.is_empty() { None } else { Some(found) }
    };
    those(&|at| keys.is_own_code(at) && !comes_with_the_compiler(&at.file))
        // Code that another compiler built has lines, but no sites.
        .or_else(|| those(&|at| at.line > 0 && !comes_with_the_compiler(&at.file)))
        .or_else(|| those(&|at| at.line > 0))
        .unwrap_or_default()
}

fn comes_with_the_compiler(file: &str) -> bool {
    is_standard_library(file)
        || LIBC_HEADERS.iter().any(|header| file.ends_with(header))
        || TOOLCHAIN_FOLDERS.iter().any(|folder| file.contains(folder))
}

/// The modules and offsets of the frames that are the user's, or else of all.
fn own_offsets(frames: &[Frame], failure: &Failure) -> Vec<Location> {
    let is_entry = |frame: &Frame| {
        let name = frame.location.function.as_str();
        frame.is_the_runtimes()
            || ENTRIES.contains(&name)
            || ENTRY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    // The runtime's loop lies under the harness, so the search for the outermost entry ends there.
    let after_entry = frames.iter().take(REPORTER_DEPTH).take_while(|frame| !frame.is_the_drivers());
    let after_entry =
        after_entry.enumerate().filter(|(_, frame)| is_entry(frame)).last().map_or(0, |(index, _)| index + 1);
    let is_own = |frame: &&Frame| frame.module.contains('/') && !is_in_a_system_library(frame);
    // A hang's innermost address differs from one sample to the next, unless a symbol names its function.
    let varies = failure.is_hang() && frames.first().is_some_and(|frame| frame.location.function.is_empty());
    let own: Vec<_> = frames.iter().skip(after_entry.max(varies.into())).filter(is_own).collect();
    // What is left of a smashed stack may be the frame of an earlier call, in the runtime or in libc.
    let is_stray = |frame: &Frame| !is_own(&frame) || !frame.location.function.is_empty();
    if matches!(failure, Failure::Crash { cause: cause::SMASHED_STACK, .. }) && frames.iter().all(is_stray) {
        return Vec::new();
    }
    let chosen =
        if own.is_empty() { frames.iter().filter(|frame| !frame.module.is_empty()).collect() } else { own };
    let place =
        |frame: &Frame| if failure.is_hang() { frame.place_by_function() } else { frame.place_by_offset() };
    chosen.into_iter().map(place).collect()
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
        sample.iter().find(|frame| frame.is_in_function_of(function)).map(|frame| frame.line)
    };
    // A slow loop may end while it is being sampled. One that a loop calls is left too, but is entered again.
    let has_lasted = |frame: &&Location| {
        let is_in = |sample: &Vec<Location>| line_in(sample, frame).is_some();
        let lasted = samples.iter().take_while(|sample| is_in(sample)).count();
        lasted >= FEWEST_HANG_SAMPLES.min(samples.len()) && !samples[lasted..].iter().any(is_in)
    };
    let first = samples.first()?;
    let function = first.iter().find(has_lasted).unwrap_or(&first[0]);
    let line = samples.iter().filter_map(|sample| line_in(sample, function)).filter(|&line| line > 0).min();
    Some(Location { line: line.unwrap_or(0), ..function.clone() })
}
