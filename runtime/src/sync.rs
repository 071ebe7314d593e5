//! Containers for statics that threads, hooks and signal handlers may reach at the same time.

use crate::support::has_threads;
use alloc::boxed::Box;
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize, compiler_fence};

/// Moves a value to the heap for the rest of the process's life.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// An optional `&'static T` that any thread can read or replace.
pub struct AtomicRef<T: 'static> {
    pointer: AtomicPtr<T>,
    /// Makes the container `Sync` only if `T` is.
    referent: PhantomData<&'static T>,
}

impl<T> AtomicRef<T> {
    pub const fn empty() -> Self {
        AtomicRef { pointer: AtomicPtr::new(null_mut()), referent: PhantomData }
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: a pointer that is not null came from a `&'static T`, and was stored with release ordering.
        unsafe { self.pointer.load(Acquire).as_ref() }
    }

    pub fn set(&self, value: &'static T) {
        self.pointer.store(core::ptr::from_ref(value).cast_mut(), Release);
    }

    /// Stores the reference unless there already is one, and returns whether it did.
    fn set_if_empty(&self, value: &'static T) -> bool {
        let pointer = core::ptr::from_ref(value).cast_mut();
        self.pointer.compare_exchange(null_mut(), pointer, Release, Relaxed).is_ok()
    }
}

/// A list that can grow while it is being read. Its items never move, change or go away.
///
/// It has no lock, so a hook may add to the list that it was called from, and a fork finds it whole.
pub struct AppendOnly<T: 'static> {
    first: AtomicRef<Node<T>>,
    /// A node at or near the end, which saves `push` a walk from the start.
    recent: AtomicRef<Node<T>>,
}

struct Node<T: 'static> {
    item: T,
    next: AtomicRef<Node<T>>,
}

impl<T> AppendOnly<T> {
    pub const fn new() -> Self {
        AppendOnly { first: AtomicRef::empty(), recent: AtomicRef::empty() }
    }

    pub fn push(&self, item: T) -> &'static T {
        let node = leak(Node { item, next: AtomicRef::empty() });
        let mut end = self.recent.get().map_or(&self.first, |recent| &recent.next);
        while !end.set_if_empty(node) {
            end = end.get().map_or(end, |later| &later.next);
        }
        self.recent.set(node);
        &node.item
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.first.get().is_none()
    }

    #[inline(always)]
    pub fn iter(&'static self) -> Cursor<T> {
        Cursor { next: &self.first }
    }
}

/// An iterator over an `AppendOnly`, at one atomic load for each step. After it has returned `None`,
/// it goes on with any items that are added later.
pub struct Cursor<T: 'static> {
    next: &'static AtomicRef<Node<T>>,
}

impl<T> Iterator for Cursor<T> {
    type Item = &'static T;

    #[inline(always)]
    fn next(&mut self) -> Option<&'static T> {
        let node = self.next.get()?;
        self.next = &node.next;
        Some(&node.item)
    }
}

/// A value that one caller at a time may change. It is like a `RefCell` until the process starts
/// a second thread, and like a spin lock from then on.
pub struct Exclusive<T> {
    /// The `thread_id` of the current borrower, or `UNBORROWED`.
    borrower: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: `with` is the only way to the value, and it lets in one caller at a time.
unsafe impl<T: Send> Sync for Exclusive<T> {}

const UNBORROWED: usize = 0;
/// The bits of a `thread_id` from here up hold `FORK_DEPTH`. No address has them set.
const FORK_DEPTH_SHIFT: u32 = 56;

/// How many forks lie between the process that the engine started and this one.
static FORK_DEPTH: AtomicUsize = AtomicUsize::new(0);

/// Records that this process was just forked, and so has lost all its other threads.
pub fn note_fork() {
    FORK_DEPTH.fetch_add(1, Relaxed);
}

/// A number that tells the calling thread from the others, and from those of the parent process.
#[inline(always)]
fn thread_id() -> usize {
    let control_block: usize;
    // SAFETY: the x86-64 ABI keeps the address of the thread's control block readable at `fs:0`.
    unsafe { core::arch::asm!("mov {}, fs:0", out(reg) control_block, options(nostack, pure, readonly)) };
    control_block | FORK_DEPTH.load(Relaxed) << FORK_DEPTH_SHIFT
}

impl<T> Exclusive<T> {
    pub const fn new(value: T) -> Self {
        Exclusive { borrower: AtomicUsize::new(UNBORROWED), value: UnsafeCell::new(value) }
    }

    /// Lends the value to `work`, after waiting for any other thread that has it.
    ///
    /// Returns `None` where the wait would never end: this thread has the value further up its
    /// stack, or the borrower was lost in a fork.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        if has_threads() {
            self.borrow_among_threads()?;
        } else if self.borrower.load(Relaxed) == UNBORROWED {
            // A signal handler that comes between the load and the store is done before the store.
            self.borrower.store(thread_id(), Relaxed);
            compiler_fence(SeqCst);
        } else {
            return None;
        }
        // SAFETY: this call set `borrower`, which keeps out every other caller until it is cleared below.
        let result = work(unsafe { &mut *self.value.get() });
        self.borrower.store(UNBORROWED, Release);
        Some(result)
    }

    fn borrow_among_threads(&self) -> Option<()> {
        let caller = thread_id();
        while let Err(borrower) = self.borrower.compare_exchange(UNBORROWED, caller, Acquire, Relaxed) {
            let is_lost = borrower >> FORK_DEPTH_SHIFT != caller >> FORK_DEPTH_SHIFT;
            if borrower == caller || is_lost {
                return None;
            }
            // SAFETY: `sched_yield` takes no arguments, and touches no memory.
            unsafe { libc::sched_yield() };
        }
        Some(())
    }
}
