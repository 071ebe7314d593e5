//! Reads the counters that a harness keeps in the section `__libfuzzer_extra_counters`, as Go's harnesses and
//! interpreters do. Each is a key in a map of the target's annotations.

use crate::maps::Map;
use crate::shared::{self, Bytes, Shared};
use crate::sync::{AtomicRef, leak};
use crate::{map_abi, run};
use core::ffi::c_int;
use wayfuzz_protocol::reducer::Reducer;
use wayfuzz_protocol::unit::MAX_KEYS;

/// The bounds of the section, which are null if there is none. driver.c fills it in.
#[repr(C)]
pub struct ExtraCounters {
    start: *mut u8,
    end: *mut u8,
}

struct Declared {
    counters: &'static [Shared<u8>],
    map: &'static Map,
}

static DECLARED: AtomicRef<Declared> = AtomicRef::empty();

impl ExtraCounters {
    /// Has the counters cleared before each run, and read after it.
    pub fn declare(&self) {
        let length = self.end.addr() - self.start.addr();
        if length == 0 {
            return;
        }
        // SAFETY: the section is a part of the program's own data.
        let counters = unsafe { shared::slice(self.start, length) };
        let keys = MAX_KEYS.min(length as u64);
        // SAFETY: the name is a C string.
        let map = unsafe {
            map_abi::wayfuzz_map_new(c"extra_counters".as_ptr(), keys, Reducer::LogBucket as c_int, 0, 8)
        };
        DECLARED.set(leak(Declared { counters, map }));
        run::wayfuzz_on_run_start(clear);
        run::wayfuzz_on_run_end(copy_to_map);
    }
}

extern "C" fn clear() {
    if let Some(declared) = DECLARED.get() {
        declared.counters.set_all(0);
    }
}

extern "C" fn copy_to_map() {
    const WORD: usize = size_of::<u64>();
    let Some(Declared { counters, map }) = DECLARED.get() else { return };
    let copy = |first_key: usize, counters: &[Shared<u8>]| {
        for (key, counter) in (first_key as u64..).zip(counters).filter(|(_, counter)| counter.get() != 0) {
            map.write(key, counter.get().into(), u64::max);
        }
    };
    // Most counters are zero, so they are tested a word at a time.
    let start = counters.start().align_offset(WORD).min(counters.len());
    let end = counters.len() - (counters.len() - start) % WORD;
    copy(0, &counters[..start]);
    if start < end {
        for (index, word) in counters[start..end].cast::<u64>().iter().enumerate() {
            if word.get() != 0 {
                let first_key = start + index * WORD;
                copy(first_key, &counters[first_key..][..WORD]);
            }
        }
    }
    copy(end, &counters[end..]);
}
