//! Unwinds a thread's stack, even a damaged one, and writes it to the channel.

use crate::interpreter;
use crate::shared::{Bytes, Shared, field};
use crate::support::zeroed_pages;
use crate::sync::AtomicRef;
use core::ffi::{CStr, c_int, c_void};
use core::fmt::Write;
use core::ptr::null_mut;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release};
use libc::{REG_CR2, REG_ERR, REG_RAX, REG_RIP, REG_RSP, REG_TRAPNO, ucontext_t};
use wayfuzz_protocol::channel::{NOTE_MARK, Stack, cause};
use wayfuzz_protocol::probes::BINARY_FRAME_MARK;

const MAX_FRAMES: usize = 96;
/// How many of the outermost frames are kept of a stack that has overflowed, if it has fewer than the second number.
const OUTER_FRAMES: usize = 96;
const MAX_DEPTH: usize = 1 << 20;
/// A fault nearer than this to the stack pointer is taken for a stack overflow.
const STACK_OVERFLOW_DISTANCE: usize = 64 << 10;
/// No code is mapped below this address, so a jump there came from a null pointer.
const LOWEST_CODE_ADDRESS: usize = 64 << 10;
/// How far below the stack pointer we look for the last call of a function that has returned to nowhere.
const SEARCHED_STACK_BYTES: usize = 64 << 10;
/// The processor's number for a page fault, and the bit of its error code that says that it was a write.
const PAGE_FAULT: usize = 14;
const WRITE_FAULT: usize = 2;
/// The first byte and the length of the instruction that calls a function directly.
const CALL_OPCODE: u8 = 0xe8;
const CALL_BYTES: usize = 5;
/// By the ABI, a function may use this much below its stack pointer, and aligns that pointer so for a call.
const RED_ZONE_BYTES: usize = 128;
const STACK_ALIGNMENT: usize = 16;

type PathBytes = [u8; libc::PATH_MAX as usize];

static PROGRAM_PATH: AtomicRef<PathBytes> = AtomicRef::empty();
static IS_BINARY: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    /// The top of the first thread's stack.
    safe static __libc_stack_end: usize;
    fn wayfuzz_call_risky(function: unsafe extern "C" fn(*mut c_void), argument: *mut c_void) -> bool;
}

/// Returns the path of this program's executable. Only the first call makes system calls.
pub fn program_path() -> &'static CStr {
    let bytes = PROGRAM_PATH.get().unwrap_or_else(read_program_path);
    CStr::from_bytes_until_nul(bytes).unwrap_or_default()
}

/// The path gets a read-only page. On the heap a target could write over it, and every later stack of that process
/// would then name another module, and be a finding of its own.
#[cold]
fn read_program_path() -> &'static PathBytes {
    let page = zeroed_pages(size_of::<PathBytes>(), libc::MAP_PRIVATE).start();
    // SAFETY: the link's name is a C string, and the page is longer than the length. It is never unmapped, and
    // nothing can write to it afterwards.
    let path = unsafe {
        libc::readlink(c"/proc/self/exe".as_ptr(), page.cast(), size_of::<PathBytes>() - 1);
        libc::mprotect(page.cast(), size_of::<PathBytes>(), libc::PROT_READ);
        &*page.cast::<PathBytes>()
    };
    PROGRAM_PATH.set(path);
    path
}

/// Has stacks say that the program has no instrumentation, and leave out the frames of the preloaded runtime.
pub fn mark_frames_as_binary() {
    IS_BINARY.store(true, Relaxed);
    load_unwinder();
}

/// Has glibc load its unwinder. It would otherwise do so at the first capture, when the heap may be damaged.
pub fn load_unwinder() {
    // SAFETY: the array has room for the one frame that is asked for.
    unsafe { libc::backtrace([null_mut()].as_mut_ptr(), 1) };
}

/// The saved registers of the code that a signal interrupted.
#[derive(Clone, Copy)]
pub struct Interrupted {
    /// The unwinder reads the registers from here too, so no reference to them is kept.
    context: *mut ucontext_t,
}

impl Interrupted {
    /// # Safety
    /// `context` must be the third argument of a signal handler that returns only after the last use of the result.
    pub unsafe fn new(context: *mut c_void) -> Interrupted {
        Interrupted { context: context.cast() }
    }

    pub fn register(&self, number: c_int) -> usize {
        // SAFETY: the kernel's context stays on the stack while its handler runs.
        unsafe { (*self.context).uc_mcontext.gregs[number as usize] as usize }
    }

    pub fn set_register(&self, number: c_int, value: usize) {
        // SAFETY: the context belongs to this thread's handler, and the kernel lets a handler change it.
        unsafe { (*self.context).uc_mcontext.gregs[number as usize] = value as i64 };
    }

    /// Has the handler return into a function, as if the interrupted code had called it.
    pub fn resume_in(&self, function: unsafe extern "C" fn() -> !) {
        let aligned = (self.stack_pointer() - RED_ZONE_BYTES) & !(STACK_ALIGNMENT - 1);
        self.set_register(REG_RSP, aligned - size_of::<usize>());
        self.set_register(REG_RIP, function as usize);
    }

    /// Where the registers are saved.
    pub fn address(&self) -> usize {
        self.context.addr()
    }

    pub fn stack_pointer(&self) -> usize {
        self.register(REG_RSP)
    }

    /// Whether the signal made a system call, such as a sleep, return early.
    pub fn has_ended_a_wait(&self) -> bool {
        self.register(REG_RAX) as isize == -(libc::EINTR as isize)
    }

    /// What a bad access to this address means, as one of the protocol's causes.
    pub fn cause_of_fault_at(&self, address: usize) -> u32 {
        let stack_pointer = self.stack_pointer();
        if address.abs_diff(stack_pointer) >= STACK_OVERFLOW_DISTANCE || self.has_jumped_to_nowhere() {
            return cause::SIGNAL;
        }
        // The descriptor of any thread but the first lies just above its stack.
        // SAFETY: `pthread_self` takes no arguments, and cannot fail.
        let tops = [__libc_stack_end, unsafe { libc::pthread_self() } as usize];
        if !tops.iter().any(|top| (stack_pointer..=address).contains(top)) {
            cause::STACK_OVERFLOW
        } else if self.register(REG_ERR) & WRITE_FAULT != 0 {
            cause::SMASHED_STACK
        } else {
            cause::SIGNAL
        }
    }

    /// What a page fault was for, which is `read`, `write` or `jump`, and its address.
    pub fn faulting_access(&self) -> Option<(&'static str, usize)> {
        if self.has_jumped_to_nowhere() {
            return Some(("jump", self.register(REG_RIP)));
        }
        let access = if self.register(REG_ERR) & WRITE_FAULT != 0 { "write" } else { "read" };
        if self.register(REG_TRAPNO) == PAGE_FAULT { Some((access, self.register(REG_CR2))) } else { None }
    }

    /// Whether the fault was in fetching an instruction.
    fn has_jumped_to_nowhere(&self) -> bool {
        let instruction = self.register(REG_RIP);
        instruction < LOWEST_CODE_ADDRESS
            || (self.register(REG_TRAPNO) == PAGE_FAULT && self.register(REG_CR2) == instruction)
    }

    /// Fills `frames` as `backtrace` does. Returns the address of the instruction to blame, and whether the stack is whole.
    fn backtrace(&self, frames: &mut [*mut c_void]) -> (usize, bool) {
        let instruction = self.register(REG_RIP);
        if !self.has_jumped_to_nowhere() {
            return (instruction, backtrace(frames));
        }
        let stack_pointer = self.stack_pointer();
        let Some(return_address) = read::<usize>(stack_pointer).filter(|&word| is_in_a_file(word)) else {
            return (last_call_below(stack_pointer).unwrap_or(instruction), false);
        };
        // After a call through a bad pointer there is no code to unwind from, so the call is undone
        // while the unwinder looks.
        self.set_register(REG_RIP, return_address - 1);
        self.set_register(REG_RSP, stack_pointer + size_of::<usize>());
        let is_whole = backtrace(frames);
        self.set_register(REG_RIP, instruction);
        self.set_register(REG_RSP, stack_pointer);
        (return_address - 1, is_whole)
    }
}

/// Calls a function that may read a bad address, and that has nothing to drop. Returns false if it did.
fn survives(mut function: &mut dyn FnMut()) -> bool {
    unsafe extern "C" fn call(function: *mut c_void) {
        // SAFETY: `survives` passes the address of its argument.
        unsafe { (*function.cast::<&mut dyn FnMut()>())() }
    }
    // SAFETY: the argument is what `call` expects, and outlives the call.
    unsafe { wayfuzz_call_risky(call, (&raw mut function).cast()) }
}

/// Reads an integer from an address that may be bad.
fn read<T: Copy>(address: usize) -> Option<T> {
    let mut value = None;
    // SAFETY: a fault ends the read, and callers ask only for integers.
    survives(&mut || value = Some(unsafe { (address as *const T).read_volatile() }));
    value
}

/// The last call that a function made before it returned. That call's return address is still below the stack pointer.
fn last_call_below(stack_pointer: usize) -> Option<usize> {
    let slots =
        (stack_pointer.saturating_sub(SEARCHED_STACK_BYTES)..stack_pointer).step_by(size_of::<usize>());
    let follows_a_call =
        |&word: &usize| is_in_a_file(word) && read(word.wrapping_sub(CALL_BYTES)) == Some(CALL_OPCODE);
    slots.rev().map_while(read::<usize>).find(follows_a_call).map(|return_address| return_address - 1)
}

fn is_in_a_file(address: usize) -> bool {
    FrameWriter { text: &[], length: 0, address: 0 }.add(address)
}

/// Fills the start of `frames`, which are null, with the return addresses on this thread's stack.
/// Returns false if it ends at one that has been overwritten.
#[inline(always)]
fn backtrace(frames: &mut [*mut c_void]) -> bool {
    let has_returned = survives(&mut || {
        // SAFETY: the pointer and length are those of `frames`.
        unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    });
    // An unwinder that fails before its first frame could not be loaded, which says nothing of the stack.
    has_returned || frames[0].is_null()
}

/// Writes this thread's stack to the channel. In a signal handler it starts at the interrupted instruction.
/// Returns false if it ends at a return address that has been overwritten.
pub fn capture(stack: &Shared<Stack>, interrupted: Option<Interrupted>) -> bool {
    capture_up_to(stack, interrupted, 0)
}

/// Does the same. If the stack is too deep to write whole, and has fewer frames than `max_depth`, its outermost
/// frames are written too.
pub fn capture_up_to(stack: &Shared<Stack>, interrupted: Option<Interrupted>, max_depth: usize) -> bool {
    let mut frames = [null_mut(); MAX_FRAMES];
    let (instruction, is_whole) = match interrupted {
        Some(interrupted) => {
            let (instruction, is_whole) = interrupted.backtrace(&mut frames);
            (Some(instruction), is_whole)
        }
        None => (None, backtrace(&mut frames)),
    };
    let first_caller = match frames.iter().position(|frame| Some(frame.addr()) == instruction) {
        Some(index) => index + 1,
        None if instruction.is_some() && !is_whole => MAX_FRAMES,
        None => 0,
    };
    // A return address may belong to the line after the call, so the byte before it is used.
    let callers = frames[first_caller..].iter().map_while(|frame| frame.addr().checked_sub(1));
    let mut writer = FrameWriter { text: field!(stack, text).elements(), length: 0, address: 0 };
    let addresses = instruction.into_iter().chain(callers);
    if let Some(interpreter) = interpreter::get() {
        interpreter::native_frames(interpreter, addresses).for_each(|address| _ = writer.add(address));
        writer.push(interpreter::frames(interpreter));
    } else {
        addresses.for_each(|address| _ = writer.add(address));
        if max_depth > MAX_FRAMES && !frames[MAX_FRAMES - 1].is_null() {
            writer.add_outer_frames(max_depth);
        }
    }
    field!(stack, length).atomic().store(writer.length as u32, Release);
    is_whole
}

/// Adds the outermost frames of this thread's stack to those that `capture` has written, if it left any out.
pub fn add_outer_frames(stack: &Shared<Stack>) {
    append(stack, |writer| writer.add_outer_frames(MAX_DEPTH));
}

/// Adds the line on which a dying run describes its error.
pub fn add_note(stack: &Shared<Stack>, describe: impl FnOnce(&mut dyn Write) -> core::fmt::Result) {
    append(stack, |writer| {
        writer.push(NOTE_MARK.as_bytes());
        let _ = describe(writer);
        writer.push(b"\n");
    });
}

fn append(stack: &Shared<Stack>, add: impl FnOnce(&mut FrameWriter)) {
    let length = field!(stack, length).atomic();
    let mut writer = FrameWriter {
        text: field!(stack, text).elements(),
        length: length.load(Relaxed) as usize,
        address: 0,
    };
    add(&mut writer);
    length.store(writer.length as u32, Release);
}

/// Writes a stack to the channel, with a line for each address that is in a loaded file.
pub fn write(stack: &Shared<Stack>, addresses: impl Iterator<Item = usize>) {
    let mut writer = FrameWriter { text: field!(stack, text).elements(), length: 0, address: 0 };
    for address in addresses {
        writer.add(address);
    }
    field!(stack, length).atomic().store(writer.length as u32, Release);
}

/// Writes a stack that is text already to the channel.
pub fn write_text(stack: &Shared<Stack>, text: &[u8]) {
    field!(stack, length).atomic().store(0, Relaxed);
    append(stack, |writer| writer.push(text));
}

/// Writes the lines of a `Stack` without allocating. What does not fit is dropped.
struct FrameWriter<'a> {
    text: &'a [Shared<u8>],
    length: usize,
    /// The address of the frame to write next.
    address: usize,
}

impl FrameWriter<'_> {
    /// Writes the line of a frame, if it is in a loaded file. Returns whether it is.
    fn add(&mut self, address: usize) -> bool {
        self.address = address;
        // SAFETY: the callback expects a `FrameWriter`, and nothing else uses this one during the call.
        unsafe { libc::dl_iterate_phdr(Some(write_frame_if_in_file), (&raw mut *self).cast()) != 0 }
    }

    fn add_outer_frames(&mut self, max_depth: usize) {
        let pages = zeroed_pages(max_depth * size_of::<usize>(), libc::MAP_PRIVATE);
        // SAFETY: the pages are new, aligned and of that size, and nothing else uses them.
        let frames = unsafe { core::slice::from_raw_parts_mut(pages.start().cast(), max_depth) };
        backtrace(frames);
        let depth = frames.iter().take_while(|frame| !frame.is_null()).count();
        if (MAX_FRAMES..max_depth).contains(&depth) {
            self.push(b"\n");
            for frame in &frames[depth.saturating_sub(OUTER_FRAMES)..depth] {
                self.add(frame.addr() - 1);
            }
        }
    }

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
    // SAFETY: `add` passes its writer, and does not touch it until the search is over.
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
    if IS_BINARY.load(Relaxed) {
        if name.to_bytes().starts_with(b"/proc/self/fd/") {
            return 1;
        }
        writer.push(BINARY_FRAME_MARK.as_bytes());
    }
    let _ = write!(writer, "{address:x} ");
    writer.push(if name.is_empty() { program_path() } else { name }.to_bytes());
    writer.push(b"\n");
    1
}
