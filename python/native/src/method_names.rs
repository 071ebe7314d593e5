//! Gives a method's frames its class. `faulthandler` names none, and many classes of one file have a `parse`.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

/// A method's first and last line, and its name with its class.
pub type Method = (u32, u32, String);

/// The methods of one unit. These form a list that only grows, so a signal handler may read it at any moment.
struct Methods {
    file: String,
    methods: Vec<Method>,
    earlier: Option<&'static Methods>,
}

static LATEST: AtomicPtr<Methods> = AtomicPtr::new(null_mut());

fn latest() -> Option<&'static Methods> {
    // SAFETY: the pointer is null, or to a value that is whole and stays for good.
    unsafe { LATEST.load(Ordering::Acquire).as_ref() }
}

pub fn register(file: String, methods: Vec<Method>) {
    LATEST.store(Box::leak(Box::new(Methods { file, methods, earlier: latest() })), Ordering::Release);
}

/// The name that the sites of a frame's function have.
pub fn name_of<'a>(file: &[u8], line: u32, function: &'a [u8]) -> &'a [u8] {
    let units = std::iter::successors(latest(), |unit| unit.earlier);
    let mut methods = units.filter(|unit| unit.file.as_bytes() == file).flat_map(|unit| &unit.methods);
    let is_it = |(first, last, name): &&Method| {
        (first..=last).contains(&&line)
            && name.as_bytes().strip_suffix(function).is_some_and(|class| class.ends_with(b"."))
    };
    methods.find(is_it).map_or(function, |(.., name)| name.as_bytes())
}
