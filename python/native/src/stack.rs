//! Gives the runtime Python's frames, in a signal handler or in the allocator.
//!
//! Only `faulthandler` may read the frames there. So the package has it answer a signal of ours by writing them to a
//! file in memory, and we raise that signal and read the file.

use crate::cpython::Py_IncRef;
use crate::method_names;
use crate::object::{Global, UnderGil, global};
use crate::runtime::wayfuzz_set_interpreter;
use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wayfuzz_protocol::channel::SOURCE_FRAME_MARK;
use wayfuzz_protocol::interpreter::{Code, Interpreter};
use wayfuzz_protocol::unit::REGEX_FILE;

/// The room for the text of some frames. It leaves room in the channel for native ones.
pub const FRAME_BYTES: usize = 24 << 10;
/// The function of the package that calls the harness.
const DRIVER: &[u8] = b"Fuzz";

static SIGNAL: Global<c_int> = global(0);
static FILE: Global<c_int> = global(-1);
/// The package's folder. Its frames are left out.
static PACKAGE: Global<&[u8]> = global(&[]);
/// The regular expression that is being matched.
pub static EXPRESSION: Global<Option<&str>> = global(None);

/// Starts to give the runtime frames. Returns the signal and the file for `faulthandler`.
pub fn prepare(package: &[u8]) -> (c_int, c_int) {
    /// glibc and some libraries use the first real-time signals.
    const SIGNAL_OFFSET: c_int = 11;
    static INTERPRETER: Interpreter = Interpreter { code_at, frames };
    PACKAGE.set(package.to_vec().leak());
    SIGNAL.set(libc::SIGRTMIN() + SIGNAL_OFFSET);
    // SAFETY: the name is a C string.
    FILE.set(unsafe { libc::memfd_create(c"wayfuzz-frames".as_ptr(), libc::MFD_CLOEXEC) });
    wayfuzz_set_interpreter(&INTERPRETER);
    (SIGNAL.get(), FILE.get())
}

extern "C" fn code_at(address: usize) -> Code {
    let file_of = |address: usize| {
        // SAFETY: all zeros is a valid `Dl_info`, which the call fills in if some file has the address.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address as *const _, &mut found);
            found.dli_fbase
        }
    };
    match file_of(address) {
        file if file == file_of(Py_IncRef as *const () as usize) => Code::Interpreter,
        file if file == file_of(code_at as *const () as usize) => Code::Runtime,
        _ => Code::Other,
    }
}

/// Writes the line of one frame, unless it is the package's own or there is no room. Returns whether its callers are wanted.
pub fn write_frame(room: &mut &mut [u8], file: &[u8], line: u32, function: &[u8]) -> bool {
    const MOST_OTHER_BYTES: usize = 16;
    if file.starts_with(PACKAGE.get()) {
        return function != DRIVER;
    }
    let function = method_names::name_of(file, line, function);
    if room.len() < file.len() + function.len() + MOST_OTHER_BYTES {
        return false;
    }
    let _ = write!(room, "{SOURCE_FRAME_MARK}{line}");
    for name in [function, file] {
        let plain = name.iter().map(|&byte| if byte.is_ascii_control() { b'?' } else { byte });
        [b'\t'].into_iter().chain(plain).for_each(|byte| _ = room.write(&[byte]));
    }
    room.write(b"\n").is_ok()
}

/// Undoes the escapes by which `faulthandler` keeps to ASCII, in place. A character is never longer than its escape.
fn unescape(text: &mut [u8]) -> &[u8] {
    let (mut read, mut written) = (0, 0);
    while read < text.len() {
        let digits = match text[read..] {
            [b'\\', b'x', ..] => 2,
            [b'\\', b'u', ..] => 4,
            [b'\\', b'U', ..] => 8,
            _ => 0,
        };
        let number = text.get(read + 2..read + 2 + digits).and_then(|digits| str::from_utf8(digits).ok());
        let letter = number.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        if let Some(letter) = letter.filter(|letter| !letter.is_ascii()) {
            written += letter.encode_utf8(&mut text[written..]).len();
            read += 2 + digits;
        } else {
            text[written] = text[read];
            (read, written) = (read + 1, written + 1);
        }
    }
    &text[..written]
}

/// The file, the line and the function in a line such as `  File "a.py", line 3 in parse`.
fn parse_frame(text: &str) -> Option<(&str, u32, &str)> {
    let (file, rest) = text.strip_prefix("  File \"")?.rsplit_once("\", line ")?;
    let (line, function) = rest.split_once(" in ")?;
    Some((file, line.parse().unwrap_or(0), function))
}

extern "C" fn frames(length: &mut usize) -> *const u8 {
    static BUFFERS: UnderGil<UnsafeCell<[[u8; FRAME_BYTES]; 2]>> = UnderGil(UnsafeCell::new([[0; _]; 2]));
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    if IS_BUSY.swap(true, Relaxed) {
        return c"".as_ptr().cast();
    }
    // SAFETY: `IS_BUSY` keeps other threads and handlers out.
    let [dump, text] = unsafe { &mut *BUFFERS.get() };
    // SAFETY: the calls take integers, and the pointer and length of `dump`.
    let dumped = unsafe {
        libc::lseek(FILE.get(), 0, libc::SEEK_SET);
        libc::raise(SIGNAL.get());
        let end = libc::lseek(FILE.get(), 0, libc::SEEK_CUR).max(0) as usize;
        libc::pread(FILE.get(), dump.as_mut_ptr().cast(), end.min(dump.len()), 0).max(0) as usize
    };
    let mut room = &mut text[..];
    if let Some(expression) = EXPRESSION.get() {
        write_frame(&mut room, REGEX_FILE.as_bytes(), 0, expression.as_bytes());
    }
    let dump = str::from_utf8(unescape(&mut dump[..dumped])).unwrap_or_default();
    let mut found = dump.lines().filter_map(parse_frame);
    found.all(|(file, line, function)| write_frame(&mut room, file.as_bytes(), line, function.as_bytes()));
    *length = FRAME_BYTES - room.len();
    IS_BUSY.store(false, Relaxed);
    text.as_ptr()
}
