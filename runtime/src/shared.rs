//! Access to memory that others write too: the target's threads, its forked runs, and the engine.
//!
//! No `&T` or `&mut T` into such memory is ever made. Values are copied in and out, as with a `Cell`.
//! Integers are copied with relaxed atomics, which cost no more than plain moves. Larger values and
//! runs of bytes are not copied atomically, since the instrumented code that writes them is not
//! atomic either. A copy that races with a write may so be torn. Any bytes are valid for these types,
//! and whatever is used as an index is bounds-checked after the copy.

use alloc::vec::Vec;
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};
use wayfuzz_protocol::channel::{IntegerOperands, ParentRecord, Progress, Report, StringOperands};
use wayfuzz_protocol::choices::Mark;
use wayfuzz_protocol::kernel::Block;

/// A value in memory that others may write at any time.
#[repr(transparent)]
pub struct Shared<T> {
    value: UnsafeCell<T>,
}

// SAFETY: the value is only copied, and only if it is `Plain`, so no write can invalidate what a reader has.
unsafe impl<T: Send> Sync for Shared<T> {}

/// A type that can be copied to and from shared memory.
///
/// # Safety
/// Any bytes must be a valid value of the type.
pub unsafe trait Plain: Copy {
    #[inline(always)]
    fn load(place: &Shared<Self>) -> Self {
        // SAFETY: the reference shows that the place is mapped and aligned, and any bytes there are valid.
        unsafe { place.as_ptr().read() }
    }

    #[inline(always)]
    fn store(self, place: &Shared<Self>) {
        // SAFETY: the place is in an `UnsafeCell`, and no reference to its contents exists.
        unsafe { place.as_ptr().write(self) }
    }
}

macro_rules! plain_integers {
    ($($integer:ty: $atomic:ty),*) => {$(
        // SAFETY: every bit pattern is an integer.
        unsafe impl Plain for $integer {
            #[inline(always)]
            fn load(place: &Shared<Self>) -> Self {
                // SAFETY: on x86-64 an integer has its atomic's alignment, and the place outlives the load.
                unsafe { <$atomic>::from_ptr(place.as_ptr()) }.load(Relaxed)
            }

            #[inline(always)]
            fn store(self, place: &Shared<Self>) {
                // SAFETY: on x86-64 an integer has its atomic's alignment, and the place outlives the store.
                unsafe { <$atomic>::from_ptr(place.as_ptr()) }.store(self, Relaxed)
            }
        }
    )*};
}
plain_integers!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);

macro_rules! plain_structs {
    ($($name:ty),*) => {$(
        // SAFETY: each of these holds only integers and arrays of them.
        unsafe impl Plain for $name {}
    )*};
}
plain_structs!(
    Block,
    IntegerOperands,
    Mark,
    wayfuzz_protocol::data_flow::Node,
    ParentRecord,
    Report,
    StringOperands,
    [u32; 2]
);

impl<T> Shared<T> {
    pub const fn new(value: T) -> Self {
        Shared { value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.value.get()
    }

    /// Narrows the reference to one field. Use it through `field!`.
    ///
    /// # Safety
    /// `select` must return a pointer to a field of the value that it is given a pointer to.
    #[inline(always)]
    pub unsafe fn project<F>(&self, select: impl FnOnce(*mut T) -> *mut F) -> &Shared<F> {
        // SAFETY: the field lives as long as `self`, and `Shared<F>` has the layout of `F`.
        unsafe { &*select(self.as_ptr()).cast() }
    }
}

/// `field!(shared, a.b)` is the field `a.b` of a `&Shared` struct, as a `&Shared` of its own.
macro_rules! field {
    ($shared:expr, $($name:ident).+) => {{
        let shared = $shared;
        // SAFETY: the closure only adds a field's offset to the pointer.
        unsafe { shared.project(|whole| &raw mut (*whole)$(.$name)+) }
    }};
}
pub(crate) use field;

impl<T: Plain> Shared<T> {
    #[inline(always)]
    pub fn get(&self) -> T {
        T::load(self)
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        value.store(self);
    }
}

impl<T, const N: usize> Shared<[T; N]> {
    #[inline(always)]
    pub fn elements(&self) -> &[Shared<T>; N] {
        // SAFETY: `Shared` is transparent, so a shared array has the layout of an array of shared elements.
        unsafe { &*self.as_ptr().cast() }
    }
}

impl Shared<AtomicU32> {
    pub fn atomic(&self) -> &AtomicU32 {
        // SAFETY: an atomic is made to be written through shared references.
        unsafe { &*self.as_ptr() }
    }
}

impl Shared<Progress> {
    #[inline(always)]
    pub fn atomics(&self) -> &Progress {
        // SAFETY: every field of `Progress` is an atomic, which others may write while it is borrowed.
        unsafe { &*self.as_ptr() }
    }
}

/// Views `length` values at `start` as shared. A null `start` gives an empty slice.
///
/// # Safety
/// Unless `start` is null, it must be aligned, and the values must stay mapped for `'a`.
#[inline(always)]
pub unsafe fn slice<'a, T: Plain>(start: *mut T, length: usize) -> &'a [Shared<T>] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for the memory, and `Shared<T>` has the layout of `T`.
    unsafe { core::slice::from_raw_parts(start.cast(), length) }
}

/// Views bytes of our own as shared, for as long as they are borrowed.
#[inline(always)]
pub fn from_mut(bytes: &mut [u8]) -> &[Shared<u8>] {
    // SAFETY: the result keeps the slice borrowed, and so allocated and out of other use.
    unsafe { slice(bytes.as_mut_ptr(), bytes.len()) }
}

/// Operations on a whole run of shared bytes.
pub trait Bytes {
    /// The address of the first byte, to give to C code.
    fn start(&self) -> *mut u8;
    /// Views the bytes as values of a wider type. Panics unless they are aligned for it.
    fn cast<T: Plain>(&self) -> &[Shared<T>];
    /// Overwrites the bytes with a source of the same length.
    fn write(&self, source: &[u8]);
    /// Overwrites the bytes with a shared source of the same length.
    fn copy_from(&self, source: &Self);
    /// Replaces the contents of `copy` with the bytes.
    fn read_into(&self, copy: &mut Vec<u8>);
    fn equals(&self, other: &Self) -> bool;
    /// Replaces each byte with a function of it, in a loop that the compiler can vectorise.
    fn update(&self, change: impl Fn(u8) -> u8);

    #[inline(always)]
    fn set_all(&self, byte: u8) {
        self.update(|_| byte);
    }

    fn read(&self) -> Vec<u8> {
        let mut copy = Vec::new();
        self.read_into(&mut copy);
        copy
    }
}

impl Bytes for [Shared<u8>] {
    #[inline(always)]
    fn start(&self) -> *mut u8 {
        self.as_ptr().cast_mut().cast()
    }

    #[inline(always)]
    fn cast<T: Plain>(&self) -> &[Shared<T>] {
        let start = self.as_ptr().cast::<Shared<T>>();
        assert!(start.is_aligned());
        // SAFETY: the values are aligned and lie within `self`, and any bytes are a valid `T`.
        unsafe { core::slice::from_raw_parts(start, self.len() / size_of::<T>()) }
    }

    #[inline(always)]
    fn write(&self, source: &[u8]) {
        assert!(self.len() == source.len());
        // SAFETY: the lengths are equal, and a `&[u8]` never points into shared bytes.
        unsafe { self.start().copy_from_nonoverlapping(source.as_ptr(), self.len()) };
    }

    #[inline(always)]
    fn copy_from(&self, source: &Self) {
        assert!(self.len() == source.len());
        // SAFETY: the lengths are equal, and this kind of copy allows an overlap.
        unsafe { self.start().copy_from(source.start(), self.len()) };
    }

    #[inline(always)]
    fn read_into(&self, copy: &mut Vec<u8>) {
        copy.clear();
        copy.reserve(self.len());
        // SAFETY: the vector has room for the bytes, and they are written before its length covers them.
        unsafe {
            copy.as_mut_ptr().copy_from_nonoverlapping(self.start(), self.len());
            copy.set_len(self.len());
        }
    }

    #[inline(always)]
    fn equals(&self, other: &Self) -> bool {
        if self.len() != other.len() {
            return false;
        }
        // SAFETY: both slices have the length that is compared.
        unsafe { libc::memcmp(self.start().cast(), other.start().cast(), self.len()) == 0 }
    }

    #[inline(always)]
    fn update(&self, change: impl Fn(u8) -> u8) {
        for byte in self {
            // SAFETY: the byte is in an `UnsafeCell`, and no reference to its contents exists.
            unsafe { byte.as_ptr().write(change(byte.as_ptr().read())) };
        }
    }
}
