//! Runs inputs through a libFuzzer harness's `LLVMFuzzerTestOneInput`, and starts the engine that the
//! harness carries.

use crate::channel::progress;
use crate::custom::Mutators;
use crate::extra_counters::ExtraCounters;
use crate::link::Link;
use crate::runner::{Ending, Runner};
use crate::shared::{self, Bytes, Shared};
use crate::support::{exit, print_error, read_file};
use crate::target_buffer::TargetBuffer;
use crate::{death, heap, leaks, quarantine, run, run_state, stack, survival};
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::message::{Checks, ENGINE_NAME, TargetInfo};

/// Like libFuzzer, we check this many bytes at each end of the input for a change by the harness.
const CHECKED_BYTES: usize = 32;
/// The first size of the buffer that inputs are copied to. It grows with them.
const FIRST_BUFFER_BYTES: usize = 4096;
/// What a harness returns to keep an input out of the corpus.
const REJECT: c_int = -1;

/// The harness's functions, and the engine that is embedded in it. driver.c fills it in.
#[repr(C)]
pub struct Harness {
    test: unsafe extern "C" fn(data: *const u8, size: usize) -> c_int,
    pub initialize: unsafe extern "C" fn(argc: *mut c_int, argv: *mut *mut *mut c_char),
    mutators: Mutators,
    pub extra_counters: ExtraCounters,
    /// The folder that the process was started in, as a C string.
    first_directory: *const c_char,
    engine_start: *const u8,
    engine_end: *const u8,
}

// SAFETY: the struct is a constant, and its raw pointers lead to the same memory on every thread.
unsafe impl Sync for Harness {}

impl Harness {
    /// Runs the engine's batches until the process ends.
    pub fn serve(&self, link: &'static Link, arguments: &[&CStr]) -> ! {
        let info = TargetInfo {
            has_main: false,
            has_custom_mutator: self.mutators.mutate.is_some(),
            has_custom_crossover: self.mutators.cross_over.is_some(),
            arguments: arguments.iter().map(|word| word.to_bytes().to_vec()).collect(),
            ..TargetInfo::default()
        };
        if heap::wayfuzz_has_sanitizer_heap() {
            quarantine::offer();
            self.serve_sanitized(Runner::start(link, info, self.mutators));
        }
        let mut runner = Runner::start(link, info, self.mutators);
        let mut copy = Vec::with_capacity(FIRST_BUFFER_BYTES);
        loop {
            let input = runner.next_input();
            if !runner.deltas.update(shared::from_mut(&mut copy)) {
                input.read_into(&mut copy);
            }
            let ending = self.run(shared::from_mut(&mut copy), input, &runner.request.checks);
            runner.finish_run(ending);
        }
    }

    /// Does the same with each input in a heap block of its own size, whose ends the sanitizer guards.
    fn serve_sanitized(&self, mut runner: Runner) -> ! {
        let mut copy_of_base = TargetBuffer::new(0);
        loop {
            let input = runner.next_input();
            quarantine::start_run();
            let ending = if runner.deltas.base().is_some() {
                if !runner.deltas.update(copy_of_base.bytes()) {
                    if copy_of_base.bytes().len() != input.len() {
                        copy_of_base = TargetBuffer::new(input.len());
                    }
                    copy_of_base.bytes().copy_from(input);
                }
                let ending = self.run(copy_of_base.bytes(), input, &runner.request.checks);
                check_for_leaks(&runner.request.checks);
                ending
            } else {
                self.run_exact_copy(input, &runner.request.checks)
            };
            runner.needs_restart |= quarantine::is_outgrown();
            runner.finish_run(ending);
        }
    }

    /// Runs the harness on `copy`, which has the same bytes as `input`.
    #[inline(always)]
    fn run(&self, copy: &[Shared<u8>], input: &[Shared<u8>], checks: &Checks) -> Ending {
        crate::data_flow::label_input(copy);
        run::start();
        // SAFETY: the pointer and length are those of `copy`.
        let is_rejected = unsafe { (self.test)(copy.start(), copy.len()) } == REJECT;
        if !run_state::is_running() {
            // Unless the run has crashed, the harness forked, and this is its child.
            return Ending::Crashed(survival::take_status().unwrap_or_else(|| exit(0)));
        }
        if checks.acts_as_libfuzzer && is_changed(copy, input) {
            death::record(cause::CHANGED_INPUT);
            death::fail();
        }
        if is_rejected {
            run::invalidate();
        }
        match run::end() {
            true => Ending::Valid,
            false if is_rejected => Ending::Rejected,
            false => Ending::Invalid,
        }
    }

    /// Runs the harness on a heap block of exactly the input's size, in which a sanitizer sees a
    /// read of one byte too many. It then checks for leaks.
    #[inline(never)]
    pub fn run_exact_copy(&self, input: &[Shared<u8>], checks: &Checks) -> Ending {
        let copy = TargetBuffer::new(input.len());
        copy.bytes().copy_from(input);
        let ending = self.run(copy.bytes(), input, checks);
        drop(copy);
        check_for_leaks(checks);
        ending
    }

    /// Starts the engine with the command line as the user typed it and in the user's folder, whatever the
    /// program has made of them since. The engine starts the harness in the same way.
    pub fn start_engine_with_command_line(&self) -> ! {
        let line = read_file(c"/proc/self/cmdline").unwrap_or_default();
        let words = line.split_inclusive(|&byte| byte == 0).flat_map(CStr::from_bytes_with_nul);
        // SAFETY: driver.c gives a C string.
        unsafe { libc::chdir(self.first_directory) };
        self.start_engine([stack::program_path()].into_iter().chain(words))
    }

    /// Replaces this process with the engine that the wrapper embedded, which is run from memory.
    pub fn start_engine<'a>(&self, arguments: impl Iterator<Item = &'a CStr>) -> ! {
        let words = [ENGINE_NAME].into_iter().chain(arguments);
        let argv: Vec<_> = words.map(CStr::as_ptr).chain([core::ptr::null()]).collect();
        // SAFETY: the engine's bytes lie between the two symbols, and `argv` is C strings that end with null.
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

/// Ends the process if the last run leaked.
#[inline(always)]
fn check_for_leaks(checks: &Checks) {
    let has_failed =
        progress().refused_bytes.load(Relaxed) > 0 || progress().cause.load(Relaxed) != cause::NONE;
    if checks.leaks && !has_failed && leaks::has_leaked() {
        death::fail();
    }
}

/// Whether the harness has written to either end of its copy of the input.
fn is_changed(copy: &[Shared<u8>], input: &[Shared<u8>]) -> bool {
    if input.len() <= CHECKED_BYTES {
        return !copy.equals(input);
    }
    let tail = input.len() - CHECKED_BYTES;
    !copy[..CHECKED_BYTES].equals(&input[..CHECKED_BYTES]) || !copy[tail..].equals(&input[tail..])
}
