//! What the functions of libc do to labels. A traced copy calls this after each of them.

use super::calls::wayfuzz_flow_store;
use super::nodes::Label;
use super::{Tracer, trace};
use crate::shared::Bytes;
use core::ffi::CStr;
use wayfuzz_protocol::data_flow::Operation::*;

/// The kinds of function, as labels.cpp numbers them.
const COMPARE_BYTES: u64 = 1;
const COMPARE_STRINGS: u64 = 2;
const COMPARE_PREFIXES: u64 = 3;
const FIND_IN_STRING: u64 = 4;
const FIND_IN_BYTES: u64 = 5;
const COPY: u64 = 6;
const COPY_STRING: u64 = 7;
const FILL: u64 = 8;
const REALLOCATE: u64 = 9;
const READ: u64 = 10;
const READ_AT: u64 = 11;
const READ_ITEMS: u64 = 12;
const READ_LINE: u64 = 13;
const READ_BYTE: u64 = 14;
const MAP: u64 = 15;
const CLASSIFY: u64 = 16;
const READ_NUMBER: u64 = 17;

/// Longer operands of a comparison or a search get no label.
const LONGEST_OPERAND: u64 = 256;

/// `a` to `d` are the call's arguments, and `label` is that of `b`. labels.cpp says where a function differs.
///
/// # Safety
/// The call must just have returned `result`, so that its pointers are valid for what it has read or written.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_flow_libc(
    function: u64,
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    label: u64,
    result: u64,
) -> u64 {
    if function == FILL {
        return wayfuzz_flow_store(a, c, 0);
    }
    // SAFETY: each arm reads only what the call has, and asks only the file that the call has used. The program may yet read `errno`.
    unsafe {
        let errno = *libc::__errno_location();
        let length_of = |text: u64| CStr::from_ptr(text as *const _).count_bytes() as u64;
        let offset_of = |stream: u64| libc::ftell(stream as *mut _) as u64;
        let label = trace(|tracer| match function {
            COMPARE_BYTES => tracer.compare([a, b], c, false, result),
            COMPARE_STRINGS => tracer.compare([a, b], u64::MAX, true, result),
            COMPARE_PREFIXES => tracer.compare([a, b], c, true, result),
            FIND_IN_STRING if label != 0 => tracer.find(a, length_of(a) + 1, label as Label, result),
            FIND_IN_BYTES if label != 0 => tracer.find(a, c, label as Label, result),
            COPY => tracer.copy(a, b, c),
            COPY_STRING => tracer.copy(a, b, length_of(a) + 1),
            REALLOCATE if a != 0 && result != 0 && a != result => tracer.copy(result, a, b),
            READ => tracer.label_if_input(b, result, libc::lseek(a as i32, 0, libc::SEEK_CUR) as u64),
            READ_AT => tracer.label_if_input(b, result, d.wrapping_add(result)),
            READ_ITEMS => tracer.label_if_input(a, b * result, offset_of(d)),
            READ_LINE if result != 0 => tracer.label_if_input(a, length_of(a), offset_of(c)),
            READ_BYTE => tracer.label_byte_if_input(offset_of(a).wrapping_sub(1), result),
            MAP if result != u64::MAX && c as i32 & libc::PROT_READ != 0 => {
                tracer.label_if_mapped(result, b, d)
            }
            CLASSIFY if label != 0 => tracer.classify(a, label as Label, result),
            READ_NUMBER => tracer.read_number(a, b, c as u32, result),
            _ => 0,
        });
        *libc::__errno_location() = errno;
        label
    }
}

impl Tracer {
    fn copy(&mut self, to: u64, from: u64, length: u64) -> Label {
        self.memory.copy(to, from, length);
        0
    }

    /// Labels the result of a comparison, as far as whether it is zero.
    ///
    /// # Safety
    /// Both sides must have `length` bytes, or with `are_strings` end before that.
    unsafe fn compare(&mut self, sides: [u64; 2], length: u64, are_strings: bool, result: u64) -> Label {
        let (mut all_equal, mut has_ended) = (0, [false; 2]);
        for offset in 0..length {
            let mut bytes = [(0, 0); 2];
            for ((side, has_ended), byte) in sides.into_iter().zip(&mut has_ended).zip(&mut bytes) {
                let known = self.memory.get(side + offset);
                // SAFETY: the caller vouches for the bytes up to the end. Past that, only labels are read.
                let read = (!*has_ended).then(|| unsafe { *((side + offset) as *const u8) });
                let Some(value) = read.or(known.map(|it| it.value)).filter(|_| offset < LONGEST_OPERAND)
                else {
                    return 0;
                };
                *byte =
                    (known.filter(|it| it.value == value).map_or(0, |it| it.label(&mut self.nodes)), value);
                *has_ended |= are_strings && value == 0;
            }
            if bytes.iter().any(|&(label, _)| label != 0) {
                let [a, b] = bytes.map(|(label, value)| self.nodes.or_constant(label, 8, value.into()));
                let is_equal = self.nodes.binary(Equal, a, b);
                all_equal =
                    if all_equal == 0 { is_equal } else { self.nodes.binary(And, all_equal, is_equal) };
            } else if bytes[0] != bytes[1] {
                return 0;
            }
            if (are_strings && bytes.contains(&(0, 0))) || has_ended == [true; 2] {
                break;
            }
        }
        if all_equal == 0 || (self.nodes.get(all_equal).value != 0) != (result == 0) {
            return 0;
        }
        let [same, different] = [0, result.max(1)].map(|value| self.nodes.or_constant(0, 32, value));
        self.nodes.select(all_equal, same, different)
    }

    /// Labels the address at which a labelled byte was found, as a look-up by that byte.
    ///
    /// # Safety
    /// `start` must have `length` bytes.
    unsafe fn find(&mut self, start: u64, length: u64, wanted: Label, result: u64) -> Label {
        if length > LONGEST_OPERAND {
            return 0;
        }
        // SAFETY: the caller vouches for the bytes.
        let bytes = unsafe { crate::shared::slice(start as *mut u8, length as usize) }.read();
        let place =
            |byte| bytes.iter().position(|&other| other == byte).map_or(0, |offset| offset as u64 + 1);
        let index = self.nodes.extract(wanted, 0, 8);
        let found = place(self.nodes.get(index).value as u8);
        let place =
            self.nodes.look_up([start, 0, length], index, 16, found, || (0..=u8::MAX).map(place).collect());
        let (is_absent, wide) =
            (self.nodes.with_constant(Equal, place, 0), self.nodes.resize(place, 64, false));
        let (null, address) =
            (self.nodes.or_constant(0, 64, 0), self.nodes.with_constant(Add, wide, start.wrapping_sub(1)));
        Some(self.nodes.select(is_absent, null, address))
            .filter(|&it| self.nodes.get(it).value == result)
            .unwrap_or(0)
    }

    /// Labels what has been read from a file, if the input has the same bytes before the offset `end`.
    ///
    /// # Safety
    /// `address` must have `length` bytes, unless that is the -1 of a failure.
    unsafe fn label_if_input(&mut self, address: u64, length: u64, end: u64) -> Label {
        let Some(start) = end.checked_sub(length).filter(|_| length as i64 > 0) else { return 0 };
        let Some(part) = self.input.get(start as usize..end as usize) else { return 0 };
        // SAFETY: the caller vouches for the bytes.
        let read = unsafe { crate::shared::slice(address as *mut u8, length as usize) };
        if read.read() == part.read() { self.label_input(address, start as usize, part.len()) } else { 0 }
    }

    /// A mapping is not read, since its file may be shorter. A byte that is not the input's loses its label when it is loaded.
    fn label_if_mapped(&mut self, address: u64, length: u64, offset: u64) -> Label {
        if offset == 0 && length == self.input.len() as u64 {
            self.label_input(address, 0, self.input.len())
        } else {
            0
        }
    }

    fn label_byte_if_input(&mut self, offset: u64, value: u64) -> Label {
        if self.input.get(offset as usize).is_none_or(|byte| u64::from(byte.get()) != value) {
            return 0;
        }
        let byte = self.nodes.add(Input, 8, [offset as u32, 0, 0], value);
        self.nodes.resize(byte, 32, false)
    }
}
