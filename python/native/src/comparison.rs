//! The domain `cmp`: the probe that watches the two operands of a comparison, of `in`, of `startswith` and the like.
//!
//! `a == b` becomes `probe @ a == probe[b]`. Both operators give back what they get, so Python still does the
//! comparison itself. If an operand is a constant, the probe has it from the start, and watches only the other.

use crate::cpython::*;
use crate::edge::{Edge, MODE, Mode};
use crate::object::{Class, Instance, Text, Value};
use crate::runtime::{wayfuzz_offer_bytes, wayfuzz_offer_integers};
use std::cell::Cell;
use std::hash::BuildHasher;
use wayfuzz_protocol::channel::MAX_OPERAND_BYTES;
use wayfuzz_protocol::unit::{gate, traits};

/// Only this much of a longer text is scored, or searched for the start of another.
const MOST_SCORED: usize = 64;
const MOST_SEARCHED: usize = 256;
/// So many of a container's members are scored, or are offered at one time.
const FEW_MEMBERS: usize = 8;
/// A larger container is not copied for the sake of its members.
const MOST_MEMBERS: usize = 8192;
/// Closeness has 16 steps for each halving of the gap between two floats, as in domains/cmp.cpp.
const STEP_BITS: u32 = 4;
const MAX_CLOSENESS: u64 = 1000;
/// The `dsf_predicate` of `<`, which stands for all tests of order.
const ORDER: u32 = 2;

/// What is done with the operands. The first is the one that is evaluated first, or else the one that is no constant.
#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    Equality,
    Order,
    /// The first is in the second.
    Within,
    /// The first has the second, as for `find` or `split`.
    Has,
    /// The first is a dict, in which the second is looked up.
    Key,
    Prefix,
    Suffix,
}

impl Test {
    pub fn named(name: &[u8]) -> Option<Test> {
        Some(match name {
            b"equality" => Test::Equality,
            b"order" => Test::Order,
            b"within" => Test::Within,
            b"has" => Test::Has,
            b"key" => Test::Key,
            b"prefix" => Test::Prefix,
            b"suffix" => Test::Suffix,
            _ => return None,
        })
    }
}

/// One site in a module's list of comparisons.
pub struct Comparison {
    test: Test,
    /// The edge of its statement.
    statement: Edge,
    index: usize,
    gate: &'static Cell<u8>,
    /// Whether its integers may be characters, which an input has as UTF-8.
    has_code_points: bool,
    /// The second operand, if that is a constant.
    constant: Option<Object>,
    /// The first operand, until the second comes. It is a reference.
    first: Cell<Option<Object>>,
}

impl Comparison {
    pub fn probe(
        test: Test,
        statement: Edge,
        index: usize,
        has_code_points: bool,
        constant: Option<Object>,
    ) -> Option<Object> {
        static CLASS: Class = Class::new(c"wayfuzz.ComparisonProbe");
        let (gate, constant) = (&statement.unit.gates[index], constant.map(Object::retained));
        let site =
            Comparison { test, statement, index, gate, has_code_points, constant, first: Cell::new(None) };
        CLASS.instance(&[(MATRIX_MULTIPLY, see_first as *const ()), (SUBSCRIPT, see_last as *const ())], site)
    }

    #[inline]
    fn is_open(&self) -> bool {
        self.gate.get() & gate::SHUT == 0 && MODE.get() != Mode::Paused
    }

    fn is_logging(&self) -> bool {
        self.gate.get() & (gate::LOGGING | gate::SHUT) == gate::LOGGING
    }

    /// Marks it as solved, as `dsf_site_rest` does.
    fn rest(&self) {
        if self.gate.get() == 0 {
            self.gate.set(gate::SHUT | gate::SOLVED);
        }
    }

    fn raise<T: Copy + Ord>(&self, cells: &[Cell<T>], value: T) {
        cells[self.index].set(cells[self.index].get().max(value));
        self.statement.flag.set(1);
    }

    fn see(&self, first: Object, second: Object) {
        match (self.test, second.value()) {
            (Test::Within, _) => self.see_container(second, first),
            (Test::Has, _) => self.see_container(first, second),
            (Test::Key, _) if first.is(&raw const PyDict_Type) => self.see_container(first, second),
            (Test::Key, _) => self.rest(),
            (Test::Prefix | Test::Suffix, Value::Sequence { .. }) => self.see_container(second, first),
            (_, value) if self.see_pair(first.value(), value) => self.rest(),
            _ => {}
        }
    }

    /// Scores two operands, and offers them. Returns whether they are equal.
    fn see_pair(&self, first: Value, second: Value) -> bool {
        match (first, second) {
            (Value::Integer(a), Value::Integer(b)) => {
                self.raise(self.statement.unit.integer_bits, (a ^ b).count_zeros() as u8);
                self.offer_integers(a, b);
                a == b
            }
            (Value::Text(a), Value::Text(b)) => self.see_texts(a, b),
            (Value::Float(a), Value::Float(b)) => self.see_floats(a, b),
            (Value::Float(a), Value::Integer(b)) => self.see_floats(a, b as i64 as f64),
            (Value::Integer(a), Value::Float(b)) => self.see_floats(a as i64 as f64, b),
            _ => false,
        }
    }

    fn see_floats(&self, a: f64, b: f64) -> bool {
        // A double's position among all doubles, in order.
        let position = |value: f64| match value.to_bits() as i64 {
            bits @ ..0 => i64::MIN.wrapping_sub(bits),
            bits => bits,
        };
        let gap = position(a).abs_diff(position(b));
        let halvings = (gap >> STEP_BITS | 1).ilog2();
        let distance = (u64::from(halvings) << STEP_BITS) + (gap >> halvings);
        self.raise(self.statement.unit.float_closeness, MAX_CLOSENESS.saturating_sub(distance) as u16);
        if self.is_logging() {
            wayfuzz_offer_integers(self.gate, a.to_bits(), b.to_bits(), 8, self.traits() | traits::DOUBLES);
        }
        gap == 0
    }

    /// The score is the bits of the characters that agree, from the start or for a suffix from the end.
    fn see_texts(&self, given: Text, wanted: Text) -> bool {
        let is_part = matches!(self.test, Test::Prefix | Test::Suffix);
        let length = if is_part { given.len().min(wanted.len()) } else { given.len() };
        let start = if self.test == Test::Suffix { given.len() - length } else { 0 };
        let agrees = |&index: &usize| match self.test {
            Test::Suffix => given.at(given.len() - 1 - index) == wanted.at(wanted.len() - 1 - index),
            _ => given.at(index) == wanted.at(index),
        };
        let agreeing = (0..length.min(wanted.len()).min(MOST_SCORED)).take_while(agrees).count();
        // Between two parts of an input, a longer common start is no progress.
        if self.constant.is_some() || wanted.len() < MOST_SCORED {
            self.raise(self.statement.unit.string_bits, 8 * agreeing as u16);
        }
        if self.is_logging() {
            self.offer_texts(utf8_of(given, start..start + length), utf8_of(wanted, 0..wanted.len()));
        }
        agreeing == length && agreeing == wanted.len()
    }

    fn see_container(&self, container: Object, member: Object) {
        let sought = member.value();
        match (container.value(), sought) {
            (Value::Text(text), Value::Text(part)) if part.len() > 1 => self.see_search(text, part),
            (Value::Sequence { length: length @ ..=FEW_MEMBERS }, Value::Text(_)) => {
                let members = (0..length).filter_map(|index| container.item(index).text());
                if members.map(|other| self.see_pair(sought, Value::Text(other))).fold(false, |a, b| a | b) {
                    self.rest();
                }
            }
            (Value::Other, _) | (_, Value::Other) => {}
            (members, _) if self.is_logging() => self.offer_members(container, members, sought),
            // There is nothing to score, so only an operand log needs it.
            _ => self.rest(),
        }
    }

    /// Scores the longest start of a part that a text has.
    fn see_search(&self, text: Text, part: Text) {
        let agreeing = |start: usize| {
            let most = part.len().min(text.len() - start).min(MOST_SCORED);
            (0..most).take_while(|&index| text.at(start + index) == part.at(index)).count()
        };
        let starts = 0..text.len().min(MOST_SEARCHED);
        let (length, start) = starts.map(|start| (agreeing(start), start)).max().unwrap_or_default();
        self.raise(self.statement.unit.string_bits, 8 * length as u16);
        if self.is_logging() {
            let given = utf8_of(text, start..text.len().min(start + part.len()));
            self.offer_texts(given, utf8_of(part, 0..part.len()));
        }
        if length == part.len() {
            self.rest();
        }
    }

    /// Offers a few of a container's members in the place of a value. They differ with the value, and from call to call.
    #[cold]
    fn offer_members(&self, container: Object, members: Value, sought: Value) {
        let own = match sought {
            Value::Text(text) => utf8_of(text, 0..text.len()),
            Value::Integer(integer) => integer.to_le_bytes().to_vec(),
            _ => return,
        };
        let start = rustc_hash::FxBuildHasher.hash_one((&own, self.gate.get())) as usize >> 1;
        let chosen = |length: usize| (0..length.min(FEW_MEMBERS)).map(move |index| (start + index) % length);
        let offer = |member: Value| match (sought, member) {
            (Value::Integer(a), Value::Integer(b)) => self.offer_integers(a, b),
            (Value::Text(_), Value::Text(text)) => {
                self.offer_texts(own.clone(), utf8_of(text, 0..text.len()))
            }
            _ => {}
        };
        match members {
            Value::Text(text) => chosen(text.len()).for_each(|index| match sought {
                Value::Integer(a) => self.offer_integers(a, text.at(index).into()),
                _ => self.offer_texts(own.clone(), utf8_of(text, index..index + 1)),
            }),
            Value::Sequence { length } => {
                chosen(length).for_each(|index| offer(container.item(index).value()))
            }
            Value::Hashed { length: length @ ..=MOST_MEMBERS } => {
                let Some(all) = PySequence_Tuple(container) else { return PyErr_Clear() };
                chosen(length).for_each(|index| offer(all.item(index).value()));
                all.release();
            }
            _ => {}
        }
    }

    fn traits(&self) -> u32 {
        let is_constant = self.constant.is_some() || !matches!(self.test, Test::Equality | Test::Order);
        let predicate = if self.test == Test::Order { ORDER } else { traits::EQUAL };
        predicate | traits::SIGNED | if is_constant { traits::CONSTANT } else { 0 }
    }

    fn offer_integers(&self, a: u64, b: u64) {
        if !self.is_logging() {
            return;
        }
        wayfuzz_offer_integers(self.gate, a, b, size_of::<u64>(), self.traits());
        let letter = |value: u64| char::from_u32(value.try_into().ok()?);
        if let Some((a, b)) = letter(a).zip(letter(b)).filter(|_| self.has_code_points && a | b > 127) {
            self.offer_texts(a.to_string().into(), b.to_string().into());
        }
    }

    fn offer_texts(&self, mut a: Vec<u8>, mut b: Vec<u8>) {
        let length = a.len().max(b.len());
        a.resize(length, 0);
        b.resize(length, 0);
        if self.is_logging() {
            // SAFETY: both have that length.
            unsafe { wayfuzz_offer_bytes(self.gate, a.as_ptr(), b.as_ptr(), length) };
        }
    }
}

/// As much of a part of a text as an operand has room for.
fn utf8_of(text: Text, part: std::ops::Range<usize>) -> Vec<u8> {
    let part = part.start..part.end.min(part.start + MAX_OPERAND_BYTES);
    match text {
        Text::Bytes(bytes) => bytes[part].to_vec(),
        Text::Str { .. } => String::from_iter(part.filter_map(|index| char::from_u32(text.at(index)))).into(),
    }
}

extern "C" fn see_first(probe: &Instance<Comparison>, operand: Object) -> Object {
    let site = &probe.value;
    // Keeping any other object could put off its `__del__`, if the second operand raised an exception.
    if site.is_open() && !matches!(operand.value(), Value::Other) {
        site.first.replace(Some(operand.retained())).inspect(|stale| stale.release());
    }
    operand.retained()
}

extern "C" fn see_last(probe: &Instance<Comparison>, operand: Object) -> Object {
    let site = &probe.value;
    if let Some(first) = site.first.take() {
        if site.is_open() {
            site.see(first, operand);
        }
        first.release();
    } else if let Some(constant) = site.constant.filter(|_| site.is_open()) {
        site.see(operand, constant);
    }
    operand.retained()
}
