//! Puts the models in front of the methods of `re.Pattern`.
//!
//! The functions are replaced in that type's table of methods. So every call is seen, even one through a bound method
//! that was stored before, and the patterns stay what they were.

use super::matcher::Matcher;
use super::model::Model;
use crate::cpython::*;
use crate::domains;
use crate::edge::{MODE, Mode, while_paused};
use crate::object::{Global, UnderGil, global, parse};
use crate::runtime::wayfuzz_heap_is_watched;
use crate::stack::EXPRESSION;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int};
use std::rc::Rc;

/// The most patterns that are remembered beside the target's own.
const MOST_OTHER_PATTERNS: usize = 1024;

/// What a method does with its text.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Match,
    FullMatch,
    Search,
    FindAll,
    FindIter,
    Scanner,
    Split,
    Substitute,
}

const HOOKED: [(&CStr, Use); 10] = [
    (c"match", Use::Match),
    (c"prefixmatch", Use::Match),
    (c"fullmatch", Use::FullMatch),
    (c"search", Use::Search),
    (c"findall", Use::FindAll),
    (c"finditer", Use::FindIter),
    (c"scanner", Use::Scanner),
    (c"split", Use::Split),
    (c"sub", Use::Substitute),
    (c"subn", Use::Substitute),
];

type Method = unsafe extern "C" fn(Object, *const Object, usize, Option<Object>) -> Option<Object>;
type MethodWithClass =
    unsafe extern "C" fn(Object, Object, *const Object, usize, Option<Object>) -> Option<Object>;

/// The functions that the hooks replaced, in the order of `HOOKED`.
static ORIGINALS: UnderGil<[Cell<*const ()>; HOOKED.len()]> =
    UnderGil([const { Cell::new(std::ptr::null()) }; _]);
/// The package's function that describes a pattern, and the one that wraps the result of `finditer` or `scanner`.
static HELPERS: Global<Option<(Object, Object)>> = global(None);
/// Each pattern that has been used, as a reference, with its model unless it has none that agrees with `re`.
static MODELS: UnderGil<RefCell<FxHashMap<Object, Option<Rc<Model>>>>> =
    UnderGil(RefCell::new(FxHashMap::with_hasher(FxBuildHasher)));
static OTHER_PATTERNS: UnderGil<RefCell<Vec<Object>>> = UnderGil(RefCell::new(Vec::new()));

fn model_of(pattern: Object) -> Option<Rc<Model>> {
    let known = MODELS.borrow().get(&pattern).cloned();
    known.unwrap_or_else(|| while_paused(|| make_model(pattern)))
}

#[cold]
fn make_model(pattern: Object) -> Option<Rc<Model>> {
    // SAFETY: the format is that of the argument.
    let Some(description) = (unsafe { PyObject_CallFunction(HELPERS.get()?.0, c"(O)".as_ptr(), pattern) })
    else {
        // The stack may be nearly full, which need not be so next time.
        PyErr_Clear();
        return None;
    };
    let model = description.as_bytes().and_then(|json| serde_json::from_slice(json).ok());
    let model = model.map(|model| Rc::new(Model::load(model)));
    description.release();
    if !model.as_ref().is_some_and(|model| model.is_constant) {
        if OTHER_PATTERNS.borrow().len() == MOST_OTHER_PATTERNS {
            for other in OTHER_PATTERNS.take() {
                MODELS.borrow_mut().remove(&other);
                other.release();
            }
        }
        OTHER_PATTERNS.borrow_mut().push(pattern);
    }
    MODELS.borrow_mut().insert(pattern.retained(), model.clone());
    model
}

/// Does some work with a pattern's text as the top frame of any stack that is taken.
fn in_expression<T>(model: &Model, work: impl FnOnce() -> T) -> T {
    // SAFETY: the text is taken out again before the model can be dropped.
    let outer = EXPRESSION.replace(Some(unsafe { &*std::ptr::from_ref(model.text.as_str()) }));
    let result = work();
    EXPRESSION.set(outer);
    result
}

/// The arguments of one call.
struct Call<'a> {
    /// Those by position, and then those by name.
    values: &'a [Object],
    positional: usize,
    names: Option<Object>,
}

impl Call<'_> {
    /// # Safety
    /// The arguments must be those of a vectorcall.
    unsafe fn new(values: *const Object, positional: usize, names: Option<Object>) -> Self {
        let count = positional + names.map_or(0, |names| PyObject_Size(names) as usize);
        // SAFETY: the caller vouches for that many, and the pointer is null only if there are none.
        let values = if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(values, count) } };
        Call { values, positional, names }
    }

    fn get(&self, position: usize, name: &CStr) -> Option<Object> {
        if position < self.positional {
            return Some(self.values[position]);
        }
        let names = self.names?;
        // SAFETY: the name is a C string.
        let has_name = |&index: &usize| unsafe { PyUnicode_CompareWithASCIIString(names.item(index), name.as_ptr()) } == 0;
        (0..self.values.len() - self.positional)
            .find(has_name)
            .map(|index| self.values[self.positional + index])
    }

    fn count(&self, position: usize, name: &CStr) -> Option<usize> {
        Some(self.get(position, name)?.clamped_integer()?.max(0) as usize)
    }
}

/// Has the model do what a call asks for. Returns whether it finds a match, if `re`'s result will tell that too.
fn predict(model: &Model, method: Use, call: &Call) -> Option<bool> {
    let first = usize::from(method == Use::Substitute);
    let text = call.get(first, c"string")?.text()?;
    if matches!(method, Use::Split | Use::Substitute) {
        let most = call.count(first + 1, if method == Use::Split { c"maxsplit" } else { c"count" });
        Matcher::new(model, text, text.len())
            .search_all(0, most.filter(|&most| most > 0).unwrap_or(usize::MAX));
        return None;
    }
    let start = call.count(1, c"pos").unwrap_or(0).min(text.len());
    let end = call.count(2, c"endpos").unwrap_or(usize::MAX).min(text.len());
    let mut matcher = Matcher::new(model, text, end);
    let has_match = match method {
        Use::Search => matcher.search(start, false).is_some(),
        Use::FindAll => {
            matcher.search_all(start, usize::MAX);
            return None;
        }
        _ => matcher.matches(start, method == Use::FullMatch),
    };
    // Releases of Python differ on `\B` in an empty text.
    (start < end).then_some(has_match)
}

#[inline]
fn intercept(
    method: Use,
    pattern: Object,
    call: &Call,
    original: impl FnOnce() -> Option<Object>,
) -> Option<Object> {
    let is_in_a_run = wayfuzz_heap_is_watched() && MODE.get() != Mode::Paused;
    let Some(model) = is_in_a_run.then(|| model_of(pattern)).flatten() else { return original() };
    if matches!(method, Use::FindIter | Use::Scanner) {
        let (start, end) =
            (call.count(1, c"pos").unwrap_or(0), call.count(2, c"endpos").unwrap_or(isize::MAX as usize));
        let (result, text) = (original()?, call.get(0, c"string")?);
        // SAFETY: the format is that of the arguments, and takes over the reference to the first.
        return unsafe {
            PyObject_CallFunction(HELPERS.get()?.1, c"NOOnn".as_ptr(), result, pattern, text, start, end)
        };
    }
    let prediction = in_expression(&model, || predict(&model, method, call));
    let calls_back =
        method == Use::Substitute && call.get(0, c"repl").is_some_and(|it| PyCallable_Check(it) != 0);
    let result = if calls_back { original() } else { in_expression(&model, original) }?;
    if prediction == Some(result == Object::none()) {
        MODELS.borrow_mut().insert(pattern, None);
    }
    Some(result)
}

unsafe extern "C" fn hook<const NUMBER: usize>(
    pattern: Object,
    values: *const Object,
    positional: usize,
    names: Option<Object>,
) -> Option<Object> {
    // SAFETY: CPython calls it as it would the original, whose flags say that it has this type.
    unsafe {
        let original = std::mem::transmute::<*const (), Method>(ORIGINALS[NUMBER].get());
        let call = Call::new(values, positional, names);
        intercept(HOOKED[NUMBER].1, pattern, &call, || original(pattern, values, positional, names))
    }
}

unsafe extern "C" fn hook_with_class<const NUMBER: usize>(
    pattern: Object,
    class: Object,
    values: *const Object,
    positional: usize,
    names: Option<Object>,
) -> Option<Object> {
    // SAFETY: as in `hook`.
    unsafe {
        let original = std::mem::transmute::<*const (), MethodWithClass>(ORIGINALS[NUMBER].get());
        let call = Call::new(values, positional, names);
        intercept(HOOKED[NUMBER].1, pattern, &call, || original(pattern, class, values, positional, names))
    }
}

/// The hook for a method with some flags, if we know how such a one is called.
fn hook_for(number: usize, flags: c_int) -> Option<*const ()> {
    macro_rules! hooks {
        ($($number:literal)*) => { [$((hook::<$number> as Method, hook_with_class::<$number> as MethodWithClass)),*] };
    }
    let hooks: [_; HOOKED.len()] = hooks!(0 1 2 3 4 5 6 7 8 9);
    match (flags & !TAKES_CLASS, flags & TAKES_CLASS) {
        (FASTCALL_WITH_KEYWORDS, 0) => Some(hooks[number].0 as *const ()),
        (FASTCALL_WITH_KEYWORDS, _) => Some(hooks[number].1 as *const ()),
        _ => None,
    }
}

/// Implements `watch_regexes`.
pub extern "C" fn watch(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the types are those of the format.
    let (class, describe, wrap) =
        unsafe { parse!(arguments, c"OOO", class: Object, describe: Object, wrap: Object) };
    if !domains::watch_regexes() || HELPERS.get().is_some() {
        return Some(Object::none());
    }
    HELPERS.set(Some((describe.retained(), wrap.retained())));
    let mut next = PyType_GetSlot(class, METHODS).cast::<MethodDef>();
    // SAFETY: the table is a variable of `re`'s, which ends with a method that has no name.
    while let Some(method) = unsafe { next.as_mut() }.filter(|method| !method.name.is_null()) {
        // SAFETY: a method's name is a C string.
        let name = unsafe { CStr::from_ptr(method.name) };
        if let Some(number) = HOOKED.iter().position(|&(hooked, _)| hooked == name)
            && let Some(hook) = hook_for(number, method.flags)
        {
            ORIGINALS[number].set(std::mem::replace(&mut method.function, hook));
        }
        next = next.wrapping_add(1);
    }
    Some(Object::none())
}

/// Implements `load_regex`.
pub extern "C" fn load(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (pattern,) = unsafe { parse!(arguments, c"O", pattern: Object) };
    model_of(pattern);
    Some(Object::none())
}

/// Implements `is_modelled`.
pub extern "C" fn is_modelled(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the type is that of the format.
    let (pattern,) = unsafe { parse!(arguments, c"O", pattern: Object) };
    Some(Object::truth(model_of(pattern).is_some()))
}

/// Implements `next_match`.
pub extern "C" fn next_match(_: Object, arguments: Object) -> Option<Object> {
    // SAFETY: the types are those of the format.
    let (step, is_search, pattern, text, start, end, follows_empty_match) = unsafe {
        parse!(arguments, c"OpOOnnp", step: Object, is_search: c_int, pattern: Object, text: Object, start: usize,
            end: usize, follows_empty_match: c_int)
    };
    // SAFETY: the function takes no arguments.
    let take_step = || unsafe { PyObject_CallFunction(step, std::ptr::null()) };
    let Some((model, text)) = model_of(pattern).zip(text.text()) else { return take_step() };
    in_expression(&model, || {
        let mut matcher = Matcher::new(&model, text, end.min(text.len()));
        if is_search != 0 {
            matcher.search(start, follows_empty_match != 0);
        } else {
            matcher.matches(start.min(text.len()), false);
        }
        take_step()
    })
}
