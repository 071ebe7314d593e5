//! Records a run's stack in the channel: when it crashes or exits, and when the engine asks for a sample.

use crate::channel::{channel, progress};
use crate::shared::{Bytes, Shared, field};
use crate::support::zeroed_pages;
use crate::sync::{AtomicRef, leak};
use crate::{fork_role, run_state};
use alloc::ffi::CString;
use core::ffi::{CStr, c_int, c_void};
use core::fmt::Write;
use core::ptr::null_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};
use libc::{REG_RIP, REG_RSP, siginfo_t, ucontext_t};
use wayfuzz_protocol::channel::{Stack, cause};
use wayfuzz_protocol::message::SAMPLE_SIGNAL;

const FATAL_SIGNALS: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
/// The standard signals have numbers below this.
const SIGNAL_COUNT: usize = 32;
const MAX_FRAMES: usize = 96;
/// The size of the stack that handlers run on, so that they work after a stack overflow.
const SIGNAL_STACK_BYTES: usize = 1 << 20;
/// A fault nearer than this to the stack pointer is taken for a stack overflow.
const STACK_OVERFLOW_DISTANCE: usize = 64 << 10;
/// No code is mapped below this address, so a jump there came from a null pointer.
const LOWEST_CODE_ADDRESS: usize = 64 << 10;

/// A signal handler of the kind that `SA_SIGINFO` asks for.
type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// For each signal, the address of the handler that ours replaced, or else `SIG_DFL` or `SIG_IGN`.
static PREVIOUS_HANDLERS: [AtomicUsize; SIGNAL_COUNT] = [const { AtomicUsize::new(libc::SIG_DFL) }; _];
static PROGRAM_PATH: AtomicRef<CString> = AtomicRef::empty();
/// A function that reports a failed run and ends the process, in place of a fatal signal's default action.
pub static ON_DEATH: AtomicRef<fn() -> !> = AtomicRef::empty();

unsafe extern "C" {
    safe fn wayfuzz_on_sanitizer_death(callback: extern "C" fn());
}

/// Returns the path of this program's executable. Only the first call allocates.
pub fn program_path() -> &'static CStr {
    PROGRAM_PATH.get().unwrap_or_else(read_program_path)
}

/// It is not inlined, so that its buffer is not on the stack of a signal handler.
#[inline(never)]
fn read_program_path() -> &'static CString {
    let mut bytes = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the link's name is a C string, and the length is less than that of `bytes`.
    unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), bytes.as_mut_ptr().cast(), bytes.len() - 1) };
    let path = leak(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().into());
    PROGRAM_PATH.set(path);
    path
}

/// Installs the handlers for fatal signals, for the engine's sample signal, and for a sanitizer's report.
pub fn install_handlers() {
    // The handlers need the path, and must not allocate.
    program_path();
    let pages = zeroed_pages(SIGNAL_STACK_BYTES, libc::MAP_PRIVATE);
    let stack = libc::stack_t { ss_sp: pages.start().cast(), ss_flags: 0, ss_size: pages.len() };
    // SAFETY: the pages are used for nothing else, and are never unmapped.
    unsafe { libc::sigaltstack(&stack, null_mut()) };
    for signal in FATAL_SIGNALS {
        set_handler(signal, on_fatal_signal);
    }
    set_handler(SAMPLE_SIGNAL, on_sample_signal);
    wayfuzz_on_sanitizer_death(on_sanitizer_death);
}

/// Has glibc load its unwinder. It would otherwise do so at the first capture, when the heap may be damaged.
pub fn load_unwinder() {
    // SAFETY: the array has room for the one frame that is asked for.
    unsafe { libc::backtrace([null_mut()].as_mut_ptr(), 1) };
}

/// Installs a signal handler, and remembers the one that it replaces.
pub fn set_handler(signal: c_int, handler: Handler) {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the type that `SA_SIGINFO` asks for.
    let previous = unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        let mut previous: libc::sigaction = core::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(signal, &action, &mut previous);
        previous
    };
    PREVIOUS_HANDLERS[signal as usize].store(previous.sa_sigaction, Relaxed);
}

/// Records why and where the run is dying, unless a cause is already known. The first cause is the
/// real one: a sanitizer, for example, goes on to abort.
pub fn record_death(cause: u32, interrupted: Option<Interrupted>) {
    if run_state::is_running()
        && progress().cause.compare_exchange(cause::NONE, cause, Relaxed, Relaxed).is_ok()
    {
        capture(field!(channel(), stack), interrupted);
    }
}

extern "C" fn on_sanitizer_death() {
    record_death(cause::SANITIZER, None);
}

/// The saved registers of the code that a signal interrupted.
pub struct Interrupted {
    /// The unwinder reads the registers from here too, so no reference to them is kept.
    context: *mut ucontext_t,
}

impl Interrupted {
    /// # Safety
    /// `context` must be the third argument of a signal handler that returns only after the result is dropped.
    unsafe fn new(context: *mut c_void) -> Interrupted {
        Interrupted { context: context.cast() }
    }

    fn register(&self, number: c_int) -> usize {
        // SAFETY: the kernel's context stays on the stack while its handler runs.
        unsafe { (*self.context).uc_mcontext.gregs[number as usize] as usize }
    }

    fn set_register(&self, number: c_int, value: usize) {
        // SAFETY: the context belongs to this thread's handler, and the kernel lets a handler change it.
        unsafe { (*self.context).uc_mcontext.gregs[number as usize] = value as i64 };
    }

    /// Fills `frames` as `backtrace` does. Returns their number, and the interrupted instruction's address.
    fn backtrace(&self, frames: &mut [*mut c_void]) -> (usize, usize) {
        let instruction = self.register(REG_RIP);
        if instruction >= LOWEST_CODE_ADDRESS {
            return (backtrace(frames), instruction);
        }
        // After a call through a null pointer there is no code to unwind from, so the call is undone
        // while the unwinder looks.
        let stack_pointer = self.register(REG_RSP);
        // SAFETY: the call has just pushed its return address at the stack pointer.
        let call = unsafe { *(stack_pointer as *const usize) }.wrapping_sub(1);
        self.set_register(REG_RIP, call);
        self.set_register(REG_RSP, stack_pointer + size_of::<usize>());
        let count = backtrace(frames);
        self.set_register(REG_RIP, instruction);
        self.set_register(REG_RSP, stack_pointer);
        (count, call)
    }
}

/// Records where the run is. The engine asks for that when a run takes too much time or memory.
///
/// # Safety
/// The arguments must be those that the kernel gives to a signal handler.
pub unsafe extern "C" fn on_sample_signal(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    // The signal goes to the whole process group, but a fork server's stack is of no use.
    if run_state::is_running() && !fork_role::is_server() && progress().cause.load(Relaxed) == cause::NONE {
        // SAFETY: the context is the kernel's, and `capture` is done with it before this handler returns.
        capture(field!(channel(), stack), Some(unsafe { Interrupted::new(context) }));
    }
}

/// Records a crash, and then lets the signal take the course that it would have without us.
///
/// # Safety
/// The arguments must be those that the kernel gives to a signal handler.
unsafe extern "C" fn on_fatal_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the context is the kernel's, and `record_death` is done with it before this handler returns.
    let interrupted = unsafe { Interrupted::new(context) };
    // SAFETY: the kernel passes a whole `siginfo_t`. The address in it is only used as a number.
    let fault_address = unsafe { (*info).si_addr() }.addr();
    let is_near_stack = fault_address.abs_diff(interrupted.register(REG_RSP)) < STACK_OVERFLOW_DISTANCE;
    let cause = if signal == libc::SIGSEGV && is_near_stack { cause::STACK_OVERFLOW } else { cause::SIGNAL };
    record_death(cause, Some(interrupted));

    let previous = PREVIOUS_HANDLERS[signal as usize].load(Relaxed);
    if previous > libc::SIG_IGN {
        // SAFETY: `sigaction` gave this address as a handler. One that takes only the signal's number
        // ignores the other two registers.
        unsafe { core::mem::transmute::<usize, Handler>(previous)(signal, info, context) };
        // A sanitizer's handler would have exited. The target's own has dealt with the fault.
        progress().cause.store(cause::NONE, Relaxed);
    } else if let Some(on_death) = ON_DEATH.get() {
        on_death();
    } else {
        // SAFETY: both calls take only integers, and are allowed in a signal handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// Fills `frames` with the return addresses on this thread's stack, and returns their number.
#[inline(always)]
fn backtrace(frames: &mut [*mut c_void]) -> usize {
    // SAFETY: the pointer and length are those of `frames`.
    unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) as usize }
}

/// Writes this thread's stack to the channel. In a signal handler it starts at the interrupted instruction.
pub fn capture(stack: &Shared<Stack>, interrupted: Option<Interrupted>) {
    let mut frames = [null_mut(); MAX_FRAMES];
    let mut instruction = None;
    let count = match interrupted {
        Some(interrupted) => {
            let (count, address) = interrupted.backtrace(&mut frames);
            instruction = Some(address);
            count
        }
        None => backtrace(&mut frames),
    };
    let is_interrupted = |frame: &*mut c_void| Some(frame.addr()) == instruction;
    let first = frames[..count].iter().position(is_interrupted).unwrap_or(0);
    // A return address may belong to the line after the call, so the byte before it is used.
    let address =
        |frame: &*mut c_void| if is_interrupted(frame) { frame.addr() } else { frame.addr().wrapping_sub(1) };
    write(stack, frames[first..count].iter().map(address));
}

/// Writes a stack to the channel, with a line for each address that is in a loaded file.
pub fn write(stack: &Shared<Stack>, addresses: impl Iterator<Item = usize>) {
    let mut writer = FrameWriter { text: field!(stack, text).elements(), length: 0, address: 0 };
    for address in addresses {
        writer.address = address;
        // SAFETY: the callback expects a `FrameWriter`, and nothing else uses this one during the call.
        unsafe { libc::dl_iterate_phdr(Some(write_frame_if_in_file), (&raw mut writer).cast()) };
    }
    field!(stack, length).atomic().store(writer.length as u32, Release);
}

/// Writes the lines of a `Stack` without allocating. What does not fit is dropped.
struct FrameWriter<'a> {
    text: &'a [Shared<u8>],
    length: usize,
    /// The address of the frame to write next.
    address: usize,
}

impl FrameWriter<'_> {
    fn push(&mut self, bytes: &[u8]) {
        if let Some(free) = self.text.get(self.length..self.length + bytes.len()) {
            free.write(bytes);
            self.length += bytes.len();
        }
    }
}

impl Write for FrameWriter<'_> {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// Writes the writer's frame if it is in this file, and then returns 1 to end the search.
///
/// # Safety
/// Only `dl_iterate_phdr` may call it, and its data must be a `FrameWriter`.
unsafe extern "C" fn write_frame_if_in_file(
    file: *mut libc::dl_phdr_info,
    _: usize,
    writer: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a description that is valid during this call.
    let file = unsafe { &*file };
    // SAFETY: `write` passes its writer, and does not touch it until the search is over.
    let writer = unsafe { &mut *writer.cast::<FrameWriter>() };
    // SAFETY: the loader gives the address and the number of the file's program headers.
    let segments = unsafe { core::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()) };
    let address = (writer.address as u64).wrapping_sub(file.dlpi_addr);
    let has_address = |segment: &libc::Elf64_Phdr| {
        segment.p_type == libc::PT_LOAD && address.wrapping_sub(segment.p_vaddr) < segment.p_memsz
    };
    if !segments.iter().any(has_address) {
        return 0;
    }
    // SAFETY: the loader gives each file's name as a C string, which is empty for the program itself.
    let name = unsafe { CStr::from_ptr(file.dlpi_name) };
    let _ = write!(writer, "{address:x} ");
    writer.push(if name.is_empty() { program_path() } else { name }.to_bytes());
    writer.push(b"\n");
    1
}
