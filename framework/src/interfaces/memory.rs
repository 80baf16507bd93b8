//! The memory that components are handed: local spans and remote targets.
//!
//! Other PEs may write these bytes at any time, so they are never Rust slices. None of the three
//! types can leave its thread, so safe code cannot race through a copy of one.

use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use oxshmem_abi::{Amo, AmoKind, RawRemote, RawSpan, RemoteRef, Strided};

use super::copy;
use crate::bridge::{Argument, Cross, cross, items};
use crate::{Error, Result};

/// Local bytes to read.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a>(RawSpan, PhantomData<&'a ()>);

/// Local bytes to read and write.
#[derive(Clone, Copy, Debug)]
pub struct SpanMut<'a>(RawSpan, PhantomData<&'a ()>);

/// Bytes of one PE, all within one registered region.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Remote<'a>(RawRemote, PhantomData<&'a ()>);

/// A [`Span`], [`SpanMut`] or [`Remote`] that may outlive its call and change threads.
#[derive(Clone, Copy, Debug)]
pub struct Kept<T>(T);

// SAFETY: only `keep` makes one, and its caller answers for what every thread does with it.
unsafe impl<T> Send for Kept<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Kept<T> {}

impl<T> Deref for Kept<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

macro_rules! borrowed_memory {
    ($($name:ident),*) => {$(
        impl $name<'_> {
            /// Its length in bytes.
            #[inline]
            pub fn len(self) -> usize {
                self.0.len
            }

            /// Whether its length is 0.
            #[inline]
            pub fn is_empty(self) -> bool {
                self.0.len == 0
            }

            /// Keeps this past the call that passed it, or for another thread.
            ///
            /// # Safety
            /// Use it only for as long as that call's documentation says it stays valid, and
            /// order the uses of different threads if one of them writes.
            #[inline]
            pub unsafe fn keep(self) -> Kept<$name<'static>> {
                Kept($name(self.0, PhantomData))
            }
        }
    )*};
}

borrowed_memory!(Span, SpanMut, Remote);

cross! {
    [] Span<'_> as RawSpan, |span| span.0, |abi| Self(abi, PhantomData);
    [] SpanMut<'_> as RawSpan, |span| span.0, |abi| Self(abi, PhantomData);
}

impl Argument for Remote<'_> {
    type Abi = RemoteRef;

    #[inline]
    unsafe fn pass(&self) -> Self::Abi {
        // SAFETY: the caller keeps it in place for the call, and the receiver copies it.
        unsafe { &*std::ptr::from_ref(&self.0) }
    }

    #[inline]
    unsafe fn receive(abi: Self::Abi) -> Result<Self> {
        Ok(Self(*abi, PhantomData))
    }
}

macro_rules! parts {
    ($($name:ident),*) => {$(
        impl $name<'_> {
            /// Some of its bytes.
            ///
            /// # Panics
            /// If the range is not within it.
            #[inline]
            pub fn part(self, range: Range<usize>) -> Self {
                assert!(range.start <= range.end && range.end <= self.len(), "not a part");
                let (address, len) = (self.0.address.wrapping_add(range.start), range.len());
                Self(RawSpan { address, len }, PhantomData)
            }
        }
    )*};
}

parts!(Span, SpanMut);

impl Span<'_> {
    /// # Safety
    /// `len` bytes at `address` can be read for the span's lifetime.
    #[inline]
    pub unsafe fn new(address: *const u8, len: usize) -> Self {
        let address = address.cast_mut();
        Self(RawSpan { address, len }, PhantomData)
    }

    /// Its first byte.
    #[inline]
    pub fn as_ptr(self) -> *const u8 {
        self.0.address
    }

    /// Copies it into a new vector.
    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len()];
        SpanMut::from(&mut bytes[..]).copy_from(self);
        bytes
    }
}

impl<'a> From<&'a [u8]> for Span<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes.into_abi(), PhantomData)
    }
}

macro_rules! apply_to {
    ($word:expr, $int:ty, $amo:expr) => {{
        let (word, operand) = ($word, $amo.operand as $int);
        match $amo.kind {
            AmoKind::Fetch => word.load(SeqCst),
            AmoKind::Swap => word.swap(operand, SeqCst),
            AmoKind::CompareSwap => word
                .compare_exchange($amo.compare as $int, operand, SeqCst, SeqCst)
                .unwrap_or_else(|found| found),
            AmoKind::Add => word.fetch_add(operand, SeqCst),
            AmoKind::And => word.fetch_and(operand, SeqCst),
            AmoKind::Or => word.fetch_or(operand, SeqCst),
            AmoKind::Xor => word.fetch_xor(operand, SeqCst),
        }
    }};
}

impl<'a> SpanMut<'a> {
    /// # Safety
    /// `len` bytes at `address` can be read and written for the span's lifetime, and no Rust
    /// reference to them is in use meanwhile.
    #[inline]
    pub unsafe fn new(address: *mut u8, len: usize) -> Self {
        Self(RawSpan { address, len }, PhantomData)
    }

    /// Its first byte.
    #[inline]
    pub fn as_ptr(self) -> *mut u8 {
        self.0.address
    }

    /// The same bytes, to read.
    #[inline]
    pub fn read_only(self) -> Span<'a> {
        Span(self.0, PhantomData)
    }

    /// Copies `source` here. The two may overlap. The compiler cannot see into the copy, so a race
    /// with another PE gives unspecified bytes and nothing worse. 1, 2, 4 or 8 bytes move by one
    /// load and one store.
    ///
    /// # Panics
    /// If their lengths differ.
    #[inline(always)]
    pub fn copy_from(self, source: Span<'_>) {
        assert!(self.len() == source.len(), "spans differ in length");
        // SAFETY: both spans are valid for this length.
        unsafe { copy::bytes(self.as_ptr(), source.as_ptr(), self.len()) }
    }

    /// Copies each block of `shape` in the same way, in order.
    ///
    /// # Panics
    /// If either span is shorter than its [extent](Strided::extent).
    #[inline]
    pub fn copy_strided(self, source: Span<'_>, shape: Strided) {
        let fits = shape.fits(self.len(), source.len());
        assert!(fits, "the blocks run past their span");
        // SAFETY: every block is within its span.
        unsafe { copy::blocks(self.as_ptr(), source.as_ptr(), shape) }
    }

    /// Performs `amo` on these 4 or 8 bytes with the CPU's atomics, and returns their old value.
    #[inline(always)]
    pub fn apply(self, amo: Amo) -> Result<u64> {
        let address = self.as_ptr();
        match self.len() {
            4 if address.addr().is_multiple_of(4) => {
                // SAFETY: the word is valid and aligned.
                let word = unsafe { AtomicU32::from_ptr(address.cast()) };
                Ok(apply_to!(word, u32, amo).into())
            }
            8 if address.addr().is_multiple_of(8) => {
                // SAFETY: the word is valid and aligned.
                let word = unsafe { AtomicU64::from_ptr(address.cast()) };
                Ok(apply_to!(word, u64, amo))
            }
            len => Err(not_a_word(address, len)),
        }
    }

    /// Stores the result of an atomic operation, touching these 4 or 8 bytes only.
    ///
    /// # Panics
    /// If the span has another length.
    pub fn store_word(self, value: u64) {
        match self.len() {
            4 => self.copy_from((value as u32).to_ne_bytes()[..].into()),
            _ => self.copy_from(value.to_ne_bytes()[..].into()),
        }
    }
}

#[cold]
fn not_a_word(address: *mut u8, len: usize) -> Error {
    Error::failed(format_args!(
        "{len} bytes at {address:p} are not an aligned word of 4 or 8 bytes"
    ))
}

impl<'a> From<&'a mut [u8]> for SpanMut<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        // SAFETY: the span takes over the exclusive borrow.
        unsafe { Self::new(bytes.as_mut_ptr(), bytes.len()) }
    }
}

impl<'a> Remote<'a> {
    /// # Safety
    /// `len` bytes at `address` lie in the region that `pe` registered with this number and `key`,
    /// and at `mapped` in this process unless that is null, for the value's lifetime and until every
    /// channel that is given it has been quieted.
    #[inline]
    pub unsafe fn new(
        pe: u32,
        region: u32,
        key: &'a [u8],
        address: u64,
        len: usize,
        mapped: *mut u8,
    ) -> Self {
        let key = key.into_abi();
        let raw = RawRemote {
            pe,
            region,
            address,
            len,
            key,
            mapped,
        };
        Self(raw, PhantomData)
    }

    /// Some of its bytes.
    ///
    /// # Panics
    /// If the range is not within it.
    #[inline]
    pub fn part(mut self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len(),
            "not a part"
        );
        self.0.len = range.len();
        if self.0.address != 0 {
            self.0.address += range.start as u64;
        }
        if !self.0.mapped.is_null() {
            self.0.mapped = self.0.mapped.wrapping_add(range.start);
        }
        self
    }

    /// The owner's number in the job.
    #[inline]
    pub fn pe(self) -> u32 {
        self.0.pe
    }

    /// The number under which the owner registered the region. Numbers are small and are never
    /// reused, so `(pe, region)` suits a cache of unpacked keys. It is known only where the key is.
    #[inline]
    pub fn region(self) -> u32 {
        self.0.region
    }

    /// What the owner's [`Spml::register`](crate::Spml::register) returned. Only an spml that
    /// reaches [`Everywhere`](crate::Reach::Everywhere) or [asks](crate::Offers::keys), and atomics
    /// over it, get keys.
    #[inline]
    pub fn key(self) -> &'a [u8] {
        // SAFETY: `new` took it from a slice that lives for `'a`.
        unsafe { items(self.0.key.address, self.0.key.len) }
    }

    /// The address in the owner's process. It is known only where the key is.
    #[inline]
    pub fn address(self) -> Result<u64> {
        match self.0.address {
            0 => Err(Error::unsupported(
                "a target's address is not known to an spml that serves only the node; set Offers::keys",
            )),
            address => Ok(address),
        }
    }

    /// The same bytes in this process, if the owner is on this node.
    #[inline]
    pub fn mapped(self) -> Result<SpanMut<'a>> {
        if self.0.mapped.is_null() {
            let pe = self.pe();
            return Err(Error::unsupported(format_args!(
                "the memory of PE {pe} is not mapped into this process"
            )));
        }
        // SAFETY: `new` requires the mapping to be valid for `'a`.
        Ok(unsafe { SpanMut::new(self.0.mapped, self.len()) })
    }
}
