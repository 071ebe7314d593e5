//! The probe that counts the bytes which Python's built-in types copy or search, as `DSF_ON_SCAN` does for libc.
//!
//! It watches operands as a comparison's probe does. A count is never more than the work that is really done, since
//! a proof rests on it. Work that it misses can still be proven by processor time.

use crate::cpython::*;
use crate::domains;
use crate::edge::{Edge, MODE, Mode};
use crate::object::{Class, Instance, Text, Value};
use std::cell::Cell;

/// The bytes that an item counts for when it is moved or copied, and when it is compared or hashed.
const MOVED_BYTES: usize = size_of::<usize>();
const COMPARED_BYTES: usize = 64;
/// The parts of a result with so few are looked at too, as for `partition`.
const MOST_PARTS: usize = 3;

/// What is done with the operands.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// The only operand is the result of a copy.
    Copy,
    /// Every item of the only operand is read.
    Read,
    /// The first is searched for in the second.
    Within,
    /// The second is searched for in the first.
    Search,
    /// The second is counted in the first.
    Count,
    /// The first is a list, whose items move from the index in the second on.
    Shift,
    /// A variable had the first before `+=`, and has the second after it.
    Append,
    /// The probe does a `+=` itself, since the target is no variable.
    Add,
}

impl Work {
    pub fn named(name: &[u8]) -> Option<Work> {
        Some(match name {
            b"copy" => Work::Copy,
            b"read" => Work::Read,
            b"search_within" => Work::Within,
            b"search" => Work::Search,
            b"count" => Work::Count,
            b"shift" => Work::Shift,
            b"append" => Work::Append,
            b"add" => Work::Add,
            _ => return None,
        })
    }
}

pub struct Scan {
    work: Work,
    statement: Edge,
    /// The first operand, until the second comes. It is a reference, except for `Work::Append`: CPython extends a
    /// string in place only if nothing else refers to it.
    first: Cell<Option<Object>>,
}

impl Scan {
    pub fn probe(work: Work, statement: Edge) -> Option<Object> {
        static CLASS: Class = Class::new(c"wayfuzz.ScanProbe");
        let slots = [(MATRIX_MULTIPLY, see_first as *const ()), (SUBSCRIPT, see_last as *const ())];
        CLASS.instance(&slots, Scan { work, statement, first: Cell::new(None) })
    }

    fn count(&self, bytes: usize) {
        if bytes > 0 && MODE.get() != Mode::Paused {
            let Edge { unit, index, flag } = self.statement;
            unit.bytes_scanned.get(index).inspect(|cell| cell.set(cell.get().saturating_add(bytes as u64)));
            flag.set(1);
            domains::SCANNED.update(|scanned| scanned.saturating_add(bytes as u64));
        }
    }

    /// Does the `+=` of a pair.
    fn add(&self, pair: Object) -> Option<Object> {
        let sum = PyNumber_InPlaceAdd(pair.item(0), pair.item(1))?;
        if sum != pair.item(0) && sum.is_unshared() {
            self.count(size_of_copy(sum));
        }
        Some(sum)
    }
}

/// The bytes that it takes to make an object, apart from its items.
fn size_of_copy(object: Object) -> usize {
    match object.value() {
        Value::Text(text) => text.len(),
        Value::Sequence { length } | Value::Hashed { length } => MOVED_BYTES * length,
        _ => 0,
    }
}

/// The same for a result, which may be an older object, and for its few parts if they are new too.
fn size_of_result(result: Object) -> usize {
    if !result.is_unshared() {
        return 0;
    }
    let parts =
        if let Value::Sequence { length: length @ ..=MOST_PARTS } = result.value() { length } else { 0 };
    let new_parts = (0..parts).map(|index| result.item(index)).filter(|part| part.is_unshared());
    size_of_copy(result) + new_parts.filter_map(Object::text).map(Text::len).sum::<usize>()
}

/// Whether comparing it runs none of the target's code.
fn is_plain(object: Object) -> bool {
    let is_scalar = |object: Object| {
        [&raw const PyLong_Type, &raw const PyUnicode_Type, &raw const PyBytes_Type, &raw const PyFloat_Type]
            .into_iter()
            .any(|class| object.is(class))
            || object.compares_by_identity()
    };
    is_scalar(object)
        || object.is(&raw const PyTuple_Type)
            && (0..PyObject_Size(object) as usize).all(|index| is_scalar(object.item(index)))
}

/// The bytes that are searched before a member is found.
fn size_of_search(container: Object, member: Object) -> usize {
    match (container.value(), member.value()) {
        (Value::Text(Text::Str { length, .. }), Value::Text(Text::Str { .. })) => {
            usize::try_from(PyUnicode_Find(container, member, 0, length, 1)).unwrap_or(length)
        }
        (Value::Text(Text::Bytes(bytes)), Value::Text(Text::Bytes(part))) => {
            memchr::memmem::find(bytes, part).unwrap_or(bytes.len())
        }
        (Value::Sequence { length }, _) if is_plain(member) => {
            let is_passed =
                |item: Object| is_plain(item) && PyObject_RichCompareBool(item, member, EQUAL) == 0;
            let passed = (0..length).take_while(|&index| is_passed(container.item(index))).count();
            // Under `-bb`, comparing bytes with a string is an error. The target's own search raises it again.
            PyErr_Clear();
            COMPARED_BYTES * passed
        }
        _ => 0,
    }
}

fn size_of_reading(container: Object) -> usize {
    match container.value() {
        Value::Text(text) => text.len(),
        Value::Sequence { length } | Value::Hashed { length } => COMPARED_BYTES * length,
        _ => 0,
    }
}

fn size_of_shift(list: Object, index: Object) -> usize {
    let Some(index) = index.clamped_integer().filter(|_| list.is(&raw const PyList_Type)) else { return 0 };
    let length = PyObject_Size(list) as i64;
    MOVED_BYTES * (if index < 0 { index.saturating_neg() } else { length - index }).clamp(0, length) as usize
}

extern "C" fn see_first(probe: &Instance<Scan>, operand: Object) -> Object {
    let scan = &probe.value;
    if scan.work == Work::Append {
        scan.first.set(Some(operand));
    } else if scan.work == Work::Within || !matches!(operand.value(), Value::Other) {
        scan.first.replace(Some(operand.retained())).inspect(|stale| stale.release());
    }
    operand.retained()
}

extern "C" fn see_last(probe: &Instance<Scan>, operand: Object) -> Option<Object> {
    let scan = &probe.value;
    let first = scan.first.take();
    scan.count(match (scan.work, first) {
        (Work::Add, _) => return scan.add(operand),
        // What an instrumented function returns may be older, and its own statements have counted their work.
        (Work::Copy, _) if scan.statement.is_running() => size_of_result(operand),
        (Work::Read, _) => size_of_reading(operand),
        (Work::Within, Some(member)) => size_of_search(operand, member),
        (Work::Search, Some(container)) => size_of_search(container, operand),
        (Work::Count, Some(container)) => size_of_reading(container),
        (Work::Shift, Some(list)) => size_of_shift(list, operand),
        (Work::Append, Some(before)) if before != operand => size_of_copy(operand),
        _ => 0,
    });
    if scan.work != Work::Append {
        first.inspect(|first| first.release());
    }
    Some(operand.retained())
}
