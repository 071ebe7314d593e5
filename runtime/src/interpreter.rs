//! Lets a harness in an interpreted language give its own stacks.

use crate::sync::AtomicRef;
use wayfuzz_protocol::interpreter::{Code, Interpreter};

static INTERPRETER: AtomicRef<Interpreter> = AtomicRef::empty();

/// The interpreter that runs the harness, if one does.
pub fn get() -> Option<&'static Interpreter> {
    INTERPRETER.get()
}

/// The text of this thread's interpreted frames. The next call writes over it.
pub fn frames(interpreter: &Interpreter) -> &[u8] {
    let mut length = 0;
    let start = (interpreter.frames)(&mut length);
    // SAFETY: the binding returns that many bytes of a static buffer.
    unsafe { core::slice::from_raw_parts(start, length) }
}

/// Those of a stack's addresses that a user wants to see: extensions and libraries that the harness has called.
pub fn native_frames(
    interpreter: &Interpreter,
    addresses: impl Iterator<Item = usize>,
) -> impl Iterator<Item = usize> {
    let mut is_inside = false;
    let until_the_driver = addresses.map_while(move |address| {
        let code = (interpreter.code_at)(address);
        is_inside |= code == Code::Interpreter;
        if is_inside && code == Code::Runtime { None } else { Some((address, code)) }
    });
    until_the_driver.filter(|&(_, code)| code == Code::Other).map(|(address, _)| address)
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_set_interpreter(interpreter: &'static Interpreter) {
    INTERPRETER.set(interpreter);
}
