//! Records where a run was when it crashed, exited, or was asked by the engine.

use crate::link::channel;
use crate::run;
use crate::support::{Global, zeroed_pages};
use core::ffi::{CStr, c_int, c_void};
use core::fmt::Write;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, Release};
use libc::{REG_RIP, REG_RSP, siginfo_t, ucontext_t};
use wayfuzz_protocol::channel::{Stack, cause};
use wayfuzz_protocol::message::SAMPLE_SIGNAL;

const DEADLY: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
const MAX_FRAMES: usize = 96;
const SIGNAL_STACK: usize = 1 << 20;

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

// SAFETY: all zeros is the default action.
static PREVIOUS: Global<[libc::sigaction; 32]> = Global::new(unsafe { core::mem::zeroed() });
static PROGRAM: Global<[u8; 4096]> = Global::new([0; 4096]);
static UNSAMPLED: Global<libc::pid_t> = Global::new(0);
/// Takes over from the default action of a deadly signal.
pub static ON_DEATH: Global<Option<fn() -> !>> = Global::new(None);

unsafe extern "C" {
    safe fn wayfuzz_on_sanitizer_death(callback: extern "C" fn());
}

pub fn program() -> &'static CStr {
    if PROGRAM.get()[0] == 0 {
        // SAFETY: the buffer is one byte longer.
        unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), PROGRAM.get().as_mut_ptr().cast(), 4095) };
    }
    CStr::from_bytes_until_nul(PROGRAM.get()).unwrap_or_default()
}

pub fn install_handlers() {
    // SAFETY: libc calls on buffers that live for ever.
    unsafe {
        let stack =
            libc::stack_t { ss_sp: zeroed_pages(SIGNAL_STACK).cast(), ss_flags: 0, ss_size: SIGNAL_STACK };
        libc::sigaltstack(&stack, null_mut());
    }
    DEADLY.into_iter().for_each(|signal| handle(signal, on_deadly_signal));
    handle(SAMPLE_SIGNAL, on_sample_signal);
    wayfuzz_on_sanitizer_death(on_sanitizer_death);
}

/// The first capture loads the unwinder, which a damaged heap might not survive.
pub fn load_unwinder() {
    // SAFETY: the buffer has room for one frame.
    unsafe { libc::backtrace([null_mut()].as_mut_ptr(), 1) };
}

pub fn handle(signal: c_int, handler: Handler) {
    // SAFETY: the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(signal, &action, &mut PREVIOUS.get()[signal as usize]);
    }
}

/// The first cause is the real one: a sanitizer, say, goes on to abort.
pub fn record_death(cause: u32, context: Option<&mut ucontext_t>) {
    if run::is_running()
        && channel().progress.cause.compare_exchange(cause::NONE, cause, Relaxed, Relaxed).is_ok()
    {
        capture(&mut channel().stack, context);
    }
}

extern "C" fn on_sanitizer_death() {
    record_death(cause::SANITIZER, None);
}

/// For the parent of forked runs, which gets the signal too.
pub fn ignore_samples_in_this_process() {
    // SAFETY: always sound.
    *UNSAMPLED.get() = unsafe { libc::getpid() };
}

pub extern "C" fn on_sample_signal(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: always sound.
    let is_wanted = run::is_running() && unsafe { libc::getpid() } != *UNSAMPLED.get();
    if is_wanted && channel().progress.cause.load(Relaxed) == cause::NONE {
        // SAFETY: the kernel passes a context.
        capture(&mut channel().stack, unsafe { context.cast::<ucontext_t>().as_mut() });
    }
}

extern "C" fn on_deadly_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and the previous handler has the type that its flags say.
    unsafe {
        let state = &mut *context.cast::<ucontext_t>();
        let from_stack_pointer =
            (*info).si_addr().addr().abs_diff(state.uc_mcontext.gregs[REG_RSP as usize] as usize);
        let overflowed = signal == libc::SIGSEGV && from_stack_pointer < 1 << 16;
        record_death(if overflowed { cause::STACK_OVERFLOW } else { cause::SIGNAL }, Some(state));

        let previous = PREVIOUS.get()[signal as usize];
        if previous.sa_sigaction > libc::SIG_IGN {
            // A sanitizer reports and exits. A handler of the target's own may mend the fault.
            core::mem::transmute::<usize, Handler>(previous.sa_sigaction)(signal, info, context);
            channel().progress.cause.store(cause::NONE, Relaxed);
        } else if let Some(on_death) = *ON_DEATH.get() {
            on_death();
        } else {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// With a context, the stack starts at the interrupted instruction.
pub fn capture(stack: &mut Stack, context: Option<&mut ucontext_t>) {
    let mut frames = [null_mut(); MAX_FRAMES];
    let mut interrupted = None;
    // SAFETY: the buffer has that many frames, and an interrupted stack pointer is readable after a call.
    let count = unsafe {
        let mut registers = context.map(|context| &mut context.uc_mcontext.gregs);
        let saved = registers.as_deref().copied();
        if let Some(registers) = &mut registers {
            // After a call through a null pointer there is no code to unwind from, so undo the call.
            if (registers[REG_RIP as usize] as usize) < 1 << 16 {
                registers[REG_RIP as usize] = *(registers[REG_RSP as usize] as *const i64) - 1;
                registers[REG_RSP as usize] += 8;
            }
            interrupted = Some(registers[REG_RIP as usize] as usize);
        }
        let count = libc::backtrace(frames.as_mut_ptr(), MAX_FRAMES as c_int);
        if let Some((registers, saved)) = registers.zip(saved) {
            *registers = saved;
        }
        count as usize
    };
    let first = frames[..count].iter().position(|frame| Some(frame.addr()) == interrupted).unwrap_or(0);
    // A return address belongs to the line after the call.
    let address = |frame: &*mut c_void| frame.addr() - usize::from(Some(frame.addr()) != interrupted);
    write(stack, frames[first..count].iter().map(address));
}

pub fn write(stack: &mut Stack, addresses: impl Iterator<Item = usize>) {
    let mut text = Text { bytes: &mut stack.text, length: 0 };
    for address in addresses {
        let mut search = Search { address, text: &mut text };
        // SAFETY: the callback takes a `Search`.
        unsafe { libc::dl_iterate_phdr(Some(write_if_inside), (&raw mut search).cast()) };
    }
    let length = text.length as u32;
    stack.length.store(length, Release);
}

struct Text<'a> {
    bytes: &'a mut [u8],
    length: usize,
}

impl Text<'_> {
    fn push(&mut self, bytes: &[u8]) {
        if let Some(room) = self.bytes.get_mut(self.length..self.length + bytes.len()) {
            room.copy_from_slice(bytes);
            self.length += bytes.len();
        }
    }
}

impl Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

struct Search<'a, 'b> {
    address: usize,
    text: &'a mut Text<'b>,
}

unsafe extern "C" fn write_if_inside(file: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader describes a loaded file, and `write` passes the search.
    let (file, search) = unsafe { (&*file, &mut *search.cast::<Search>()) };
    let segments = unsafe { core::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()) };
    let address = (search.address as u64).wrapping_sub(file.dlpi_addr);
    if !segments
        .iter()
        .any(|part| part.p_type == libc::PT_LOAD && address.wrapping_sub(part.p_vaddr) < part.p_memsz)
    {
        return 0;
    }
    let name = unsafe { CStr::from_ptr(file.dlpi_name) };
    let _ = write!(search.text, "{address:x} ");
    search.text.push(if name.is_empty() { program() } else { name }.to_bytes());
    search.text.push(b"\n");
    1
}
