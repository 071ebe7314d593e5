//! Hooks CPython's allocators: for the memory limit, and for the domain `mem`.

use crate::cpython::*;
use crate::domains;
use crate::edge::{Edge, MODE, Mode, STATEMENT};
use crate::object::{Global, UnderGil, global};
use crate::runtime::{
    wayfuzz_heap_grant, wayfuzz_heap_is_watched, wayfuzz_heap_release, wayfuzz_heap_request,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Mutex;

/// The size of each block, by its address.
type Blocks = FxHashMap<usize, usize>;

/// What is told of an allocator's requests.
trait Watcher {
    /// Whether the request may be granted.
    fn allows(bytes: usize) -> bool;
    /// It is called after each request that was allowed. The address is zero if that failed.
    fn granted(address: usize, bytes: usize);
    fn freed(address: usize);
}

/// Passes raw blocks and arenas on to the runtime, as its own `malloc` would. Small objects then cost nothing.
struct Limit;

/// The blocks that runs have allocated. Raw memory is allocated without the GIL too.
static LIMITED_BLOCKS: Mutex<Blocks> = Mutex::new(Blocks::with_hasher(FxBuildHasher));

impl Watcher for Limit {
    fn allows(bytes: usize) -> bool {
        !wayfuzz_heap_is_watched() || wayfuzz_heap_request(bytes as u64)
    }

    fn granted(address: usize, bytes: usize) {
        if address != 0 && wayfuzz_heap_is_watched() {
            LIMITED_BLOCKS.lock().unwrap().insert(address, bytes);
            wayfuzz_heap_grant(address, bytes as u64, bytes as u64);
        }
    }

    fn freed(address: usize) {
        if let Some(bytes) = LIMITED_BLOCKS.lock().unwrap().remove(&address) {
            wayfuzz_heap_release(address, bytes as u64);
        }
    }
}

/// Counts every object and buffer for the statement that asks for it.
struct Mem;

/// The blocks that the current run has allocated and not freed, and their sum.
static RUN_BLOCKS: UnderGil<RefCell<Blocks>> = UnderGil(RefCell::new(Blocks::with_hasher(FxBuildHasher)));
static LIVE: Global<u64> = global(0);

impl Mem {
    fn statement() -> Option<Edge> {
        STATEMENT.get().filter(|_| MODE.get() == Mode::AllDomains && wayfuzz_heap_is_watched())
    }
}

impl Watcher for Mem {
    fn allows(bytes: usize) -> bool {
        if let Some(Edge { unit, index, flag }) = Mem::statement() {
            let bytes = bytes as u64;
            unit.largest_request[index].update(|largest| largest.max(bytes));
            unit.total_requested[index].update(|total| total.saturating_add(bytes));
            flag.set(1);
            domains::PEAK.update(|peak| peak.max(LIVE.get().saturating_add(bytes)));
        }
        true
    }

    fn granted(address: usize, bytes: usize) {
        if address != 0 && Mem::statement().is_some() {
            RUN_BLOCKS.borrow_mut().insert(address, bytes);
            LIVE.update(|live| live + bytes as u64);
        }
    }

    fn freed(address: usize) {
        if let Some(bytes) = RUN_BLOCKS.borrow_mut().remove(&address) {
            LIVE.update(|live| live - bytes as u64);
        }
    }
}

pub fn start_run() {
    /// Emptying a table takes as long as it is large, so one large run must not slow all later ones.
    const KEPT_CAPACITY: usize = 4096;
    STATEMENT.set(None);
    if LIVE.replace(0) > 0 {
        let mut blocks = RUN_BLOCKS.borrow_mut();
        blocks.clear();
        blocks.shrink_to(KEPT_CAPACITY);
    }
}

/// The allocator that a hook stands in front of, which is the hook's context.
fn inner<T>(context: *mut c_void) -> &'static T {
    // SAFETY: the hook was installed with a leaked `T` as its context.
    unsafe { &*context.cast() }
}

#[inline]
fn watched<W: Watcher>(bytes: usize, allocate: impl FnOnce() -> usize) -> usize {
    if !W::allows(bytes) {
        return 0;
    }
    let address = allocate();
    W::granted(address, bytes);
    address
}

extern "C" fn malloc<W: Watcher>(context: *mut c_void, bytes: usize) -> usize {
    let inner: &Allocator = inner(context);
    watched::<W>(bytes, || (inner.malloc)(inner.context, bytes))
}

extern "C" fn calloc<W: Watcher>(context: *mut c_void, count: usize, size: usize) -> usize {
    let inner: &Allocator = inner(context);
    watched::<W>(count.saturating_mul(size), || (inner.calloc)(inner.context, count, size))
}

extern "C" fn realloc<W: Watcher>(context: *mut c_void, old: usize, bytes: usize) -> usize {
    let inner: &Allocator = inner(context);
    W::freed(old);
    watched::<W>(bytes, || (inner.realloc)(inner.context, old, bytes))
}

extern "C" fn free<W: Watcher>(context: *mut c_void, address: usize) {
    let inner: &Allocator = inner(context);
    W::freed(address);
    (inner.free)(inner.context, address);
}

extern "C" fn allocate_arena(context: *mut c_void, bytes: usize) -> usize {
    let inner: &ArenaAllocator = inner(context);
    watched::<Limit>(bytes, || (inner.allocate)(inner.context, bytes))
}

extern "C" fn free_arena(context: *mut c_void, address: usize, bytes: usize) {
    let inner: &ArenaAllocator = inner(context);
    Limit::freed(address);
    (inner.free)(inner.context, address, bytes);
}

fn hook<W: Watcher>(which: c_int) {
    let inner = Box::leak(Box::new(MaybeUninit::<Allocator>::uninit())).as_mut_ptr();
    let (malloc, calloc, realloc, free) = (malloc::<W>, calloc::<W>, realloc::<W>, free::<W>);
    // SAFETY: CPython fills in the first, and allows a hook at any time if it calls the allocator that it replaces.
    unsafe {
        PyMem_GetAllocator(which, inner);
        PyMem_SetAllocator(which, &Allocator { context: inner.cast(), malloc, calloc, realloc, free });
    }
}

/// Installs the hooks. If the runtime is preloaded, its own `malloc` sees the raw blocks.
pub fn watch(is_preloaded: bool) {
    if !is_preloaded {
        hook::<Limit>(RAW_ALLOCATOR);
    }
    let inner = Box::leak(Box::new(MaybeUninit::<ArenaAllocator>::uninit())).as_mut_ptr();
    // SAFETY: as in `hook`.
    unsafe {
        PyObject_GetArenaAllocator(inner);
        PyObject_SetArenaAllocator(&ArenaAllocator {
            context: inner.cast(),
            allocate: allocate_arena,
            free: free_arena,
        });
    }
    if domains::is_on(&wayfuzz_protocol::built_in::LARGEST_REQUEST) {
        hook::<Mem>(BUFFER_ALLOCATOR);
        hook::<Mem>(OBJECT_ALLOCATOR);
    }
}
