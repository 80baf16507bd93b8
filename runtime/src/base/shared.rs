//! Structures in memory that other processes write.

use std::any::Any;
use std::cell::UnsafeCell;
use std::ops::Deref;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

use oxshmem_framework::SpanMut;

/// What may lie in such memory. [`shared!`] makes structures of it.
///
/// # Safety
/// Any bits are a value, and may change at any time.
pub(crate) unsafe trait Plain: Sync {}

macro_rules! plain {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        // SAFETY: it is reached only by atomics, or by the opaque copy.
        unsafe impl<$($generics)*> Plain for $type {}
    )*};
}

plain!([] AtomicI32, [] AtomicU32, [] AtomicU64, [] AtomicUsize);
plain!([const N: usize] Bytes<N>, [T: Plain, const N: usize] [T; N]);

/// Defines structures with C's layout whose fields are all [`Plain`].
macro_rules! shared {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$doc:meta])* $field_vis:vis $field:ident: $type:ty,)*
    })*) => {$(
        #[repr(C)]
        $(#[$meta])*
        $vis struct $name {
            $($(#[$doc])* $field_vis $field: $type,)*
        }

        // SAFETY: every field is.
        unsafe impl $crate::base::Plain for $name where $($type: $crate::base::Plain),* {}
    )*};
}
pub(crate) use shared;

pub(crate) const fn zeroed<T: Plain>() -> T {
    // SAFETY: any bits are a value.
    unsafe { std::mem::zeroed() }
}

/// Bytes that are only ever copied.
#[repr(transparent)]
pub(crate) struct Bytes<const N: usize>(UnsafeCell<[u8; N]>);

// SAFETY: a race in a span's copy gives unspecified bytes and nothing worse.
unsafe impl<const N: usize> Sync for Bytes<N> {}

impl<const N: usize> Bytes<N> {
    #[inline(always)]
    pub fn first(&self, len: usize) -> SpanMut<'_> {
        // SAFETY: no reference to the cell's contents is ever made.
        unsafe { SpanMut::new(self.0.get().cast(), N) }.part(0..len)
    }
}

/// Host memory, with whatever keeps it mapped.
#[derive(Clone)]
pub(crate) struct SharedMemory {
    address: usize,
    len: usize,
    keeper: Arc<dyn Any + Send + Sync>,
}

impl SharedMemory {
    /// # Safety
    /// The bytes are readable and writable while `keeper` lives, and no reference to them is made.
    pub unsafe fn new(address: usize, len: usize, keeper: impl Any + Send + Sync) -> Self {
        let keeper = Arc::new(keeper);
        Self {
            address,
            len,
            keeper,
        }
    }

    /// Panics unless a `T` fits at `offset`.
    pub fn at<T: Plain>(&self, offset: usize) -> Shared<T> {
        let place = ptr::with_exposed_provenance::<T>(self.address + offset);
        assert!(offset <= self.len && size_of::<T>() <= self.len - offset && place.is_aligned());
        Shared(place, self.keeper.clone())
    }
}

/// A `T` in [`SharedMemory`].
pub(crate) struct Shared<T>(*const T, Arc<dyn Any + Send + Sync>);

// SAFETY: it is a `&T`, with its owner.
unsafe impl<T: Plain> Send for Shared<T> {}
// SAFETY: the same.
unsafe impl<T: Plain> Sync for Shared<T> {}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0, self.1.clone())
    }
}

impl<T: Plain> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `at` checked the place, which stays mapped.
        unsafe { &*self.0 }
    }
}
