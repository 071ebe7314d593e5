//! What the binding to an interpreter gives the runtime.

/// Whose code an address is in.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    Interpreter,
    /// The runtime, or its binding to the interpreter.
    Runtime,
    /// An extension, or a library.
    Other,
}

/// The functions of the binding to an interpreter. Signal handlers and the allocator call them.
#[repr(C)]
pub struct Interpreter {
    pub code_at: extern "C" fn(address: usize) -> Code,
    /// Returns this thread's interpreted frames as lines of a `Stack`, and sets their length.
    pub frames: extern "C" fn(length: &mut usize) -> *const u8,
}
