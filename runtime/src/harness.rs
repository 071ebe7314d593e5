//! The `main` of a program that has only `LLVMFuzzerTestOneInput`.

use crate::custom::{MUTATORS, Mutators};
use crate::link::{self, Link, channel};
use crate::runner::{Ending, Runner};
use crate::support::{exit, print_error, read_file};
use crate::{leaks, replay, run, stack};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::{Checks, ENGINE_NAME, REPLAY_VARIABLE, TargetInfo};

/// libFuzzer looks for a change in this many bytes at each end of the input.
const GUARDED_BYTES: usize = 32;

/// Filled in by driver.c.
#[repr(C)]
pub struct Harness {
    test: extern "C" fn(data: *const u8, size: usize) -> c_int,
    initialize: extern "C" fn(argc: &mut c_int, argv: &mut *mut *mut c_char),
    mutators: Mutators,
    engine_start: *const u8,
    engine_end: *const u8,
}

unsafe extern "C" {
    safe fn wayfuzz_has_sanitizer_heap() -> bool;
}

fn arguments(argc: c_int, argv: *mut *mut c_char) -> Vec<&'static CStr> {
    // SAFETY: these are `main`'s arguments.
    (1..argc as usize).map(|index| unsafe { CStr::from_ptr(*argv.add(index)) }).collect()
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_harness_main(
    argc: &mut c_int,
    argv: &mut *mut *mut c_char,
    harness: &'static Harness,
) -> c_int {
    let link = link::get();
    // SAFETY: the name is a C string.
    let is_told_to_replay = !unsafe { libc::getenv(REPLAY_VARIABLE.as_ptr()) }.is_null();
    let start_engine_unless_replaying = |arguments: &[&CStr]| {
        if !is_told_to_replay && !replay::is_wanted(arguments) {
            harness.start_engine_on_command_line();
        }
    };
    if link.is_none() {
        link::use_private_channel();
        start_engine_unless_replaying(&arguments(*argc, *argv));
    }
    (harness.initialize)(argc, argv);
    let arguments = arguments(*argc, *argv);
    run::prepare_process(on_exit);
    if let Some(link) = link {
        harness.serve(link, &arguments);
    }
    start_engine_unless_replaying(&arguments);
    replay::replay(harness, arguments)
}

extern "C" fn on_exit() {
    stack::record_death(cause::EXIT, None);
    if let Some(on_death) = stack::ON_DEATH.get().filter(|_| run::is_running()) {
        on_death();
    }
}

/// The channel has the cause.
#[cold]
fn fail() -> ! {
    match stack::ON_DEATH.get() {
        Some(on_death) => on_death(),
        None => exit(1),
    }
}

impl Harness {
    fn serve(&self, link: &'static mut Link, arguments: &[&CStr]) -> ! {
        *MUTATORS.get() = self.mutators;
        let greeting = TargetInfo {
            has_main: false,
            has_custom_mutator: self.mutators.mutate.is_some(),
            has_custom_crossover: self.mutators.cross.is_some(),
            arguments: arguments.iter().map(|word| word.to_bytes().to_vec()).collect(),
        };
        let (mut runner, mut copy) = (Runner::start(link, greeting), Vec::with_capacity(4096));
        let is_sanitized = wayfuzz_has_sanitizer_heap();
        loop {
            let input = runner.next_input();
            let ending = if is_sanitized {
                self.run_exact_copy(input, &runner.request.checks)
            } else {
                copy.clear();
                copy.extend_from_slice(input);
                self.run(copy.as_mut_ptr(), input, &runner.request.checks)
            };
            runner.conclude(ending);
        }
    }

    #[inline(always)]
    fn run(&self, copy: *mut u8, input: &[u8], checks: &Checks) -> Ending {
        run::start();
        let rejected = (self.test)(copy, input.len()) == -1;
        if !run::is_running() {
            // The harness forked, and this is its child.
            exit(0);
        }
        // SAFETY: the copy has the input's length.
        if checks.changed_input
            && is_changed(unsafe { core::slice::from_raw_parts(copy, input.len()) }, input)
        {
            stack::record_death(cause::CHANGED_INPUT, None);
            fail();
        }
        if rejected {
            run::invalidate();
        }
        match run::end() {
            true => Ending::Valid,
            false if rejected => Ending::Rejected,
            false => Ending::Invalid,
        }
    }

    /// In a block of exactly the input's size, a sanitizer sees a read of one byte too many.
    #[inline(never)]
    pub fn run_exact_copy(&self, input: &[u8], checks: &Checks) -> Ending {
        // SAFETY: the block has the input's size, and is freed after its last use.
        let ending = unsafe {
            let block = libc::malloc(input.len()).cast::<u8>();
            block.copy_from_nonoverlapping(input.as_ptr(), input.len());
            let ending = self.run(block, input, checks);
            libc::free(block.cast());
            ending
        };
        if checks.leaks && channel().progress.refused_bytes.load(Relaxed) == 0 && leaks::has_leaked() {
            fail();
        }
        ending
    }

    /// The engine starts the harness as the user did, whatever its own `main` has made of the arguments.
    fn start_engine_on_command_line(&self) -> ! {
        let line = read_file(c"/proc/self/cmdline").unwrap_or_default();
        let words = line.split_inclusive(|&byte| byte == 0).skip(1).flat_map(CStr::from_bytes_with_nul);
        self.start_engine([stack::program()].into_iter().chain(words))
    }

    /// Replaces this process with the engine that the wrapper embedded, run from memory.
    pub fn start_engine<'a>(&self, arguments: impl Iterator<Item = &'a CStr>) -> ! {
        let words = [ENGINE_NAME].into_iter().chain(arguments);
        let argv: Vec<_> = words.map(CStr::as_ptr).chain([core::ptr::null()]).collect();
        // SAFETY: the engine's bytes lie between the two symbols, and `argv` ends with null.
        unsafe {
            let size = self.engine_end.offset_from(self.engine_start);
            let fd = libc::memfd_create(ENGINE_NAME.as_ptr(), libc::MFD_CLOEXEC);
            if libc::write(fd, self.engine_start.cast(), size as usize) == size {
                libc::fexecve(fd, argv.as_ptr(), libc::environ.cast());
            }
        }
        print_error(
            "wayfuzz: this system does not run programs from memory; use `wayfuzz run -o OUT -- TARGET`\n",
        );
        exit(1)
    }
}

fn is_changed(copy: &[u8], input: &[u8]) -> bool {
    let (head, tail) = (..input.len().min(GUARDED_BYTES), input.len().saturating_sub(GUARDED_BYTES)..);
    copy[head] != input[head] || copy[tail.clone()] != input[tail]
}
