//! One element of symmetric memory, and this PE's access to its own copy.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, ptr, slice};

use bytemuck::Pod;

use super::{SymArray, check_lengths};
use crate::routines::rma::{Word, copy_locally, is_on_host};
use crate::routines::{Dest, Source, Target};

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

// SAFETY: every access is atomic or an opaque copy, or is made outside this program.
unsafe impl<T: Pod> Sync for Sym<T> {}

impl<T: Pod> Sym<T> {
    /// Reads this PE's copy. To wait for another PE's write, use [`wait_until`](Self::wait_until).
    #[inline]
    pub fn get(&self) -> T {
        self.on_host()
            .map_or_else(|| self.get_slowly(), |word| word.load(Relaxed))
    }

    #[cold]
    fn get_slowly(&self) -> T {
        let mut value = [T::zeroed()];
        slice::from_ref(self).read(&mut value);
        value[0]
    }

    #[inline(always)]
    fn on_host(&self) -> Option<Word<'_, T>> {
        // SAFETY: it is valid, and not on a device.
        is_on_host(self.as_ptr().addr()).then(|| unsafe { Word::new(self.as_ptr()) })
    }

    /// Writes this PE's copy.
    #[inline]
    pub fn set(&self, value: T) {
        match self.on_host() {
            Some(word) => word.store(value),
            None => slice::from_ref(self).write(&[value]),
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
fn start_of<T>(slice: &[Sym<T>]) -> *mut T {
    slice.as_ptr().cast_mut().cast()
}

/// For a call that touches no more than the slice.
#[inline(always)]
pub(super) fn target<T>(slice: &[Sym<T>]) -> Target<true> {
    // SAFETY: it is aligned, and in a block.
    unsafe { Target::in_block(slice.as_ptr()) }
}

#[inline(always)]
pub(super) fn one<T>(element: &Sym<T>) -> Target<true> {
    target(slice::from_ref(element))
}

/// A buffer that lasts, if `NBI`, for as long as it is borrowed. Only a scope asks for that.
#[inline(always)]
pub(super) fn source<T, S: Holds<T>, const NBI: bool>(slice: &[S]) -> Source<'_, NBI> {
    // SAFETY: it is borrowed, by a scope until the quiet that ends that.
    unsafe { Source::new(slice.as_ptr(), slice.len()) }
}

/// The same for one that is filled, with its count of elements.
#[inline(always)]
pub(super) fn dest<'a, T, const NBI: bool>(sink: impl Sink<T> + 'a) -> (Dest<'a, NBI>, usize) {
    let slice = sink.into_raw();
    // SAFETY: as for a source.
    (
        unsafe { Dest::new(slice.cast::<T>(), slice.len()) },
        slice.len(),
    )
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
    fn read(&self, into: &mut [T]) {
        check_lengths(into.len(), self.len());
        copy_locally(dest(into).0, source::<T, _, false>(self));
    }

    #[inline]
    fn write<S: Holds<T>>(&self, from: &[S]) {
        check_lengths(self.len(), from.len());
        copy_locally(dest(self).0, source(from));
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
