//! Hands a harness in Python to the runtime, as driver.c does one in C.

use crate::cpython::*;
use crate::edge::while_paused;
use crate::object::{Global, Text, Value, global, parse};
use crate::runtime::*;
use crate::{domains, heap, stack};
use std::ffi::{CString, c_char, c_int, c_uint};
use std::io::Write;
use std::ptr::null;
use wayfuzz_protocol::channel::NOTE_MARK;

/// The room for the note of an exception.
const NOTE_BYTES: usize = 512;

/// The harness's functions, and two of the package's.
#[derive(Clone, Copy)]
struct Functions {
    test: Object,
    mutate: Option<Object>,
    cross_over: Option<Object>,
    /// Prints an exception, and returns the name of its type and its frames.
    describe: Object,
    /// Does what Python would as it exits.
    finish: Object,
}

static FUNCTIONS: Global<Option<Functions>> = global(None);
/// The first exception that has ended another thread since the last run.
static THREADS_EXCEPTION: Global<Option<Object>> = global(None);

fn functions() -> Functions {
    FUNCTIONS.get().expect("they are set before the runtime is called")
}

/// Implements `fuzz`, which returns only if its arguments are wrong.
pub extern "C" fn fuzz(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the types are those of the format.
    let (words, directory, engine, test, mutate, cross_over, describe, finish) = unsafe {
        parse!(arguments, c"OyOOOOOO", words: Object, directory: *const c_char, engine: Object, test: Object,
            mutate: Object, cross_over: Object, describe: Object, finish: Object)
    };
    let (mutate, cross_over) = (mutate.unless_none(), cross_over.unless_none());
    FUNCTIONS.set(Some(Functions { test, mutate, cross_over, describe, finish }));
    let words = words.as_bytes()?.split(|&byte| byte == 0).flat_map(CString::new);
    let mut argv = Vec::from_iter(words.map(|word| word.into_raw().cast_const()).chain([null()]));
    let engine = engine.as_bytes()?.as_ptr_range();
    let harness = Box::leak(Box::new(Harness {
        test: run,
        initialize: do_nothing,
        mutate: mutate.and(Some(call_mutator)),
        cross_over: cross_over.and(Some(call_crossover)),
        extra_counters: [0; 2],
        first_directory: directory,
        engine: [engine.start, engine.end],
    }));
    wayfuzz_on_run_end(domains::end_run);
    // SAFETY: the runtime never returns, so the arguments stay alive. The module is never unloaded.
    unsafe {
        libc::atexit(at_exit);
        harness_main(&mut (argv.len() as c_int - 1), &mut argv.as_mut_ptr(), harness);
    }
    unreachable!("the runtime ends the process")
}

extern "C" fn do_nothing(_: *mut c_int, _: *mut *mut *const c_char) {}

extern "C" fn at_exit() {
    // During a run it is an extension that exits, and it may not hold the GIL.
    if !wayfuzz_heap_is_watched() {
        // SAFETY: the function takes no arguments.
        unsafe { PyObject_CallFunction(functions().finish, null()) };
    }
}

unsafe extern "C" fn run(data: *const u8, size: usize) -> c_int {
    domains::start_run();
    heap::start_run();
    // SAFETY: the runtime passes that many bytes.
    let result = unsafe { PyObject_CallFunction(functions().test, c"y#".as_ptr(), data, size) };
    let own = match result {
        Some(result) => {
            result.release();
            None
        }
        None => PyErr_GetRaisedException(),
    };
    if let Some(exception) = own.or(THREADS_EXCEPTION.take()) {
        while_paused(|| report_exception(exception));
    }
    0
}

/// Implements `fail_run`.
pub extern "C" fn fail_run(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (exception,) = unsafe { parse!(arguments, c"O", exception: Object) };
    THREADS_EXCEPTION.set(THREADS_EXCEPTION.get().or_else(|| Some(exception.retained())));
    Some(Object::none())
}

/// Fails the run with an exception, and releases that.
#[cold]
fn report_exception(exception: Object) {
    // SAFETY: CPython sets the class before it loads any module.
    wayfuzz_end_by_exception(PyErr_GivenExceptionMatches(exception, unsafe { PyExc_RecursionError }) != 0);
    let mut text = vec![0; stack::FRAME_BYTES];
    // SAFETY: the format is that of the argument.
    let description = unsafe { PyObject_CallFunction(functions().describe, c"(O)".as_ptr(), exception) };
    if description.and_then(|description| write_description(description, &mut text)).is_none() {
        PyErr_Print();
        text.clear();
    }
    // SAFETY: the pointer and length are those of `text`.
    unsafe { wayfuzz_describe_exception(text.as_ptr(), text.len()) };
    description.inspect(|description| description.release());
    exception.release();
}

/// Writes an exception's frames and its note as the lines of a stack, and cuts the text to their length.
fn write_description(description: Object, text: &mut Vec<u8>) -> Option<()> {
    // SAFETY: the types are those of the format.
    let (name, frames) = unsafe { parse!(description, c"OO", name: Object, frames: Object) };
    let Value::Sequence { length } = frames.value() else { return None };
    let mut room = &mut text[..];
    for index in 0..length {
        // SAFETY: the types are those of the format.
        let (file, line, function) =
            unsafe { parse!(frames.item(index), c"OIO", file: Object, line: c_uint, function: Object) };
        if !stack::write_frame(&mut room, file.as_bytes()?, line, function.as_bytes()?) {
            break;
        }
    }
    let unused = room.len();
    text.truncate(text.len() - unused);
    writeln!(text, "{NOTE_MARK} exception={:.NOTE_BYTES$}", String::from_utf8_lossy(name.as_bytes()?)).ok()
}

/// Copies what a mutator has returned to its room, and returns the length. One that fails ends the process.
///
/// # Safety
/// `out` must have room for `room` bytes.
unsafe fn take_mutant(result: Option<Object>, out: *mut u8, room: usize) -> usize {
    let Some((result, Text::Bytes(bytes))) = result.and_then(|result| Some((result, result.text()?))) else {
        match PyErr_Occurred() {
            Some(_) => PyErr_Print(),
            None => eprintln!("a custom mutator or crossover has to return bytes"),
        }
        std::process::abort();
    };
    let length = bytes.len().min(room);
    // SAFETY: the caller vouches for the room.
    unsafe { out.copy_from(bytes.as_ptr(), length) };
    result.release();
    length
}

unsafe extern "C" fn call_mutator(data: *mut u8, size: usize, room: usize, seed: c_uint) -> usize {
    let mutate = functions().mutate.expect("the runtime was told of it");
    // SAFETY: the format is that of the arguments, and the runtime passes a buffer with that room.
    unsafe {
        take_mutant(PyObject_CallFunction(mutate, c"y#nI".as_ptr(), data, size, room, seed), data, room)
    }
}

unsafe extern "C" fn call_crossover(
    first: *const u8,
    first_size: usize,
    second: *const u8,
    second_size: usize,
    out: *mut u8,
    room: usize,
    seed: c_uint,
) -> usize {
    let cross_over = functions().cross_over.expect("the runtime was told of it");
    let format = c"y#y#nI".as_ptr();
    // SAFETY: the format is that of the arguments, and the runtime passes each buffer with its length.
    unsafe {
        let result =
            PyObject_CallFunction(cross_over, format, first, first_size, second, second_size, room, seed);
        take_mutant(result, out, room)
    }
}

/// Implements `mutate`, which is `LLVMFuzzerMutate`.
pub extern "C" fn mutate(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the types are those of the format.
    let (data, room) = unsafe { parse!(arguments, c"On", data: Object, room: isize) };
    let room = (room.max(0) as usize).min(wayfuzz_protocol::channel::MAX_INPUT);
    let mut buffer = data.as_bytes()?.to_vec();
    let size = buffer.len().min(room);
    buffer.resize(room, 0);
    // SAFETY: the buffer has that room.
    let size = unsafe { wayfuzz_mutate(buffer.as_mut_ptr(), size, room) };
    Object::bytes(&buffer[..size])
}
