//! Labels the results of libc's functions that classify a character, or read a number from text.

use super::Tracer;
use super::nodes::Label;
use core::ffi::c_int;
use wayfuzz_protocol::data_flow::Operation::*;

/// The value of a byte that is a digit in no base.
const NO_DIGIT: u64 = 255;
/// No table is at this address, so it can stand for the table of digits.
const DIGIT_TABLE: u64 = 0;

fn digit_value(byte: u8) -> u64 {
    char::from(byte).to_digit(36).map_or(NO_DIGIT, u64::from)
}

impl Tracer {
    /// Labels the result of a function of <ctype.h>, as a look-up by its argument.
    ///
    /// # Safety
    /// `function` must be the address of such a function.
    pub(super) unsafe fn classify(&mut self, function: u64, argument: Label, result: u64) -> Label {
        // SAFETY: the caller vouches for the address.
        let call = unsafe { core::mem::transmute::<u64, extern "C" fn(c_int) -> c_int>(function) };
        let entries = || (0..=u8::MAX).map(|byte| u64::from(call(byte.into()) as u32)).collect();
        let is_a_byte = self.nodes.with_constant(Below, argument, 256);
        self.nodes.add_fact(is_a_byte);
        let index = self.nodes.extract(argument, 0, 8);
        self.nodes.look_up([function, 0, 0], index, 32, result, entries)
    }

    /// Labels the result of `strtol` or its kin, which has `bits` bits. The number keeps its sign, its base and its length.
    ///
    /// # Safety
    /// `text` must be a string, or have a byte that ends the number.
    pub(super) unsafe fn read_number(&mut self, text: u64, base: u64, bits: u32, result: u64) -> Label {
        // SAFETY: each caller below stops at the first byte that cannot be part of a number.
        let byte_at = |address: u64| unsafe { *(address as *const u8) };
        let mut at = text;
        while matches!(byte_at(at), b'\t'..=b'\r' | b' ') {
            at += 1;
        }
        let is_negative = byte_at(at) == b'-';
        at += u64::from(is_negative || byte_at(at) == b'+');
        let has_prefix = matches!(base, 0 | 16) && byte_at(at) == b'0' && byte_at(at + 1) | 0x20 == b'x';
        let base = match base {
            _ if has_prefix => 16,
            0 if byte_at(at) == b'0' => 8,
            0 => 10,
            2..=36 => base,
            _ => return 0,
        };
        at += if has_prefix { 2 } else { 0 };
        if self.memory.get(at).is_none() {
            return 0;
        }

        let mut number = self.nodes.or_constant(0, 64, 0);
        // libc gives the largest number for one that overflows, where a formula would wrap.
        for _ in 0..=(1u128 << 64).ilog(base.into()) {
            let digit = self.digit_at(at, byte_at(at));
            let is_digit = self.nodes.with_constant(Below, digit, base);
            self.nodes.add_fact(is_digit);
            if self.nodes.get(is_digit).value == 0 {
                let signed =
                    if is_negative { self.nodes.with_constant(Multiply, number, u64::MAX) } else { number };
                let label = self.nodes.extract(signed, 0, bits);
                return if self.nodes.get(label).value == result { label } else { 0 };
            }
            let (shifted, wide) =
                (self.nodes.with_constant(Multiply, number, base), self.nodes.resize(digit, 64, false));
            number = self.nodes.binary(Add, shifted, wide);
            at += 1;
        }
        0
    }

    /// The label of a byte's value as a digit. It is that of a constant if the byte is not from the input.
    fn digit_at(&mut self, address: u64, byte: u8) -> Label {
        let Some(known) = self.memory.get(address).filter(|it| it.value == byte) else {
            return self.nodes.or_constant(0, 8, digit_value(byte));
        };
        let index = known.label(&mut self.nodes);
        let entries = || (0..=u8::MAX).map(digit_value).collect();
        self.nodes.look_up([DIGIT_TABLE, 0, 0], index, 8, digit_value(byte), entries)
    }
}
