//! The description of one call of a hook: its place, its site and its arguments.

use inkwell::values::{BasicValueEnum, FloatValue, InstructionValue, IntValue};

/// A value to pass to a hook, and how to convert it to the parameter's type.
#[derive(Clone)]
pub enum Argument<'c> {
    /// A value that is passed as it is, so the hook must declare its type.
    Exact(BasicValueEnum<'c>),
    /// An integer or a pointer, widened with zeros where the hook takes an integer.
    Unsigned(BasicValueEnum<'c>),
    /// An integer, widened with its sign.
    Signed(BasicValueEnum<'c>),
    /// The exclusive-or of integers of one type, widened with zeros.
    Xor([IntValue<'c>; 3]),
    /// A float of any width, converted to a double.
    Double(FloatValue<'c>),
    /// The same, with the other sign.
    NegatedDouble(FloatValue<'c>),
    /// Any value, passed by the address of a copy.
    InMemory(BasicValueEnum<'c>),
    /// A constant. Zero also stands for a null pointer.
    Number(u64),
    /// An array of constants, passed by its address.
    Numbers(Vec<u64>),
}

/// The site that a hook call reports.
#[derive(Clone, Copy)]
pub enum SiteRef {
    /// A site of this module, by its index in the list for its kind.
    Own { index: u32, traits: u32 },
    /// The site that the function's caller recorded.
    Caller,
}

/// A place where a hook is to be called.
pub struct HookCall<'c> {
    pub event: &'static str,
    pub site: SiteRef,
    /// The instruction before which the call goes.
    pub before: InstructionValue<'c>,
    pub arguments: Vec<Argument<'c>>,
}
