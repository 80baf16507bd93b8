//! One element of symmetric memory, and this PE's access to its own copy.

use std::cell::UnsafeCell;
use std::{fmt, ptr};

use bytemuck::Pod;

use super::{SymArray, check_lengths, racy};
use crate::kinds::has_devices;

/// One element of symmetric memory: a place that exists on every PE, and that any may write.
///
/// It is only met by reference, out of a [`SymArray`] or a [`SymCell`](crate::SymCell). A
/// `&[Sym<T>]` is an ordinary slice, so indexing, ranges and `chunks` name parts of an array.
///
/// ```
/// oxshmem::run(|job| {
///     let array = job.array::<u32>(8)?;
///     array[3].set(7);
///     assert_eq!(job.load(&array[3], job.pe()), 7);
///     oxshmem::Result::Ok(())
/// });
/// ```
#[repr(transparent)]
pub struct Sym<T>(UnsafeCell<T>);

// SAFETY: every access goes through `racy`, or is made outside this program.
unsafe impl<T: Pod> Sync for Sym<T> {}

impl<T: Pod> Sym<T> {
    /// Reads this PE's copy. To wait for another PE's write, use [`wait_until`](Self::wait_until).
    #[inline]
    pub fn get(&self) -> T {
        if has_devices() {
            let mut value = T::zeroed();
            // SAFETY: both hold one element.
            unsafe { copy_any_kind(&raw mut value, self.as_ptr(), 1) };
            return value;
        }
        // SAFETY: it is host memory, since there is no other.
        unsafe { racy::load(self.as_ptr()) }
    }

    /// Writes this PE's copy.
    #[inline]
    pub fn set(&self, value: T) {
        // SAFETY: both hold one element, in host memory if there is no other.
        unsafe {
            match has_devices() {
                true => copy_any_kind(self.as_ptr(), &{ value }, 1),
                false => racy::store(self.as_ptr(), value),
            }
        }
    }

    /// The address of this PE's copy, which may be on a device.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Sym<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

#[inline(always)]
pub(super) fn start_of<T>(slice: &[Sym<T>]) -> *mut T {
    slice.as_ptr().cast_mut().cast()
}

/// # Safety
/// Both ranges are valid, in memory of any kind.
#[cold]
unsafe fn copy_any_kind<T>(dest: *mut T, source: *const T, count: usize) {
    if let len @ 1.. = count * size_of::<T>() {
        // SAFETY: as the caller promises.
        routine!("a copy within the PE")
            .run(|op| unsafe { op.world.copy_any_kind(dest.cast(), source.cast(), len) });
    }
    racy::launder(dest);
}

/// # Safety
/// The same.
#[inline]
unsafe fn copy<T: Pod>(dest: *mut T, source: *const T, count: usize) {
    // SAFETY: as the caller promises, and it is host memory if there is no other.
    unsafe {
        match has_devices() {
            true => copy_any_kind(dest, source, count),
            false => racy::copy(dest, source, count),
        }
    }
}

/// Copies to and from this PE's own part of a symmetric slice, in memory of any kind.
///
/// ```
/// use oxshmem::Local;
///
/// oxshmem::run(|job| {
///     let array = job.array::<u8>(4)?;
///     array[1..3].write(&[5, 6]);
///     assert_eq!(array.read_vec(), [0, 5, 6, 0]);
///     oxshmem::Result::Ok(())
/// });
/// ```
pub trait Local<T: Pod>: sealed::Slice {
    /// Copies it into `dest`. Panics if the lengths differ.
    #[track_caller]
    fn read(&self, dest: &mut [T]);

    /// Fills it from `source`, which may be symmetric. Panics if the lengths differ.
    #[track_caller]
    fn write<S: Holds<T>>(&self, source: &[S]);

    /// Copies it into a new vector.
    fn read_vec(&self) -> Vec<T>;
}

impl<T: Pod> Local<T> for [Sym<T>] {
    #[inline]
    fn read(&self, dest: &mut [T]) {
        check_lengths(dest.len(), self.len());
        // SAFETY: both have this length.
        unsafe { copy(dest.as_mut_ptr(), start_of(self), self.len()) }
    }

    #[inline]
    fn write<S: Holds<T>>(&self, source: &[S]) {
        check_lengths(self.len(), source.len());
        // SAFETY: both have this length.
        unsafe { copy(start_of(self), source.as_ptr().cast(), self.len()) }
    }

    fn read_vec(&self) -> Vec<T> {
        let mut values = vec![T::zeroed(); self.len()];
        self.read(&mut values);
        values
    }
}

/// An element that a put can read: `T` itself, or a [`Sym<T>`].
pub trait Holds<T>: sealed::Holds<T> {}

impl<T: Pod> Holds<T> for T {}
impl<T: Pod> Holds<T> for Sym<T> {}

/// A buffer that a get can fill: `&mut` of a slice, an array or a vector, or symmetric memory.
pub trait Sink<T>: sealed::Sink<T> {}

impl<T, S: sealed::Sink<T>> Sink<T> for S {}

pub(super) mod sealed {
    use super::{Pod, Sym, SymArray, ptr, start_of};

    pub trait Slice {}

    impl<T> Slice for [Sym<T>] {}

    /// It has the layout of `T`.
    pub trait Holds<T> {}

    impl<T: Pod> Holds<T> for T {}
    impl<T: Pod> Holds<T> for Sym<T> {}

    pub trait Sink<T> {
        /// Writable for as long as `Self` could live.
        fn into_raw(self) -> *mut [T];
    }

    macro_rules! sinks {
        ($([$($extra:tt)*] $type:ty: |$it:ident| $start:expr;)*) => {$(
            impl<T: Pod, $($extra)*> Sink<T> for $type {
                #[inline(always)]
                fn into_raw(self) -> *mut [T] {
                    let (len, $it) = (self.len(), self);
                    ptr::slice_from_raw_parts_mut($start, len)
                }
            }
        )*};
    }

    sinks! {
        [] &mut [T]: |it| it.as_mut_ptr();
        [const N: usize] &mut [T; N]: |it| it.as_mut_ptr();
        [] &mut Vec<T>: |it| it.as_mut_ptr();
        [] &[Sym<T>]: |it| start_of(it);
        [] &SymArray<'_, T>: |it| start_of(it);
    }
}
