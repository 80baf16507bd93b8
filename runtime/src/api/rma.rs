//! Put and get.

use std::slice;

use bytemuck::Pod;

use super::sym::start_of;
use super::{Context, Holds, Sink, Sym, check_lengths, number, racy};
use crate::direct::{Purpose, acquiring};
use crate::raw::Call;
use crate::raw::amo::{self, AmoKind};
use crate::raw::rma::{self, PUT, get_slowly, transfer_slowly};

/// What a put-with-signal does to its signal word once the data has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// Stores this value.
    Set(u64),
    /// Adds it, atomically.
    Add(u64),
}

/// The shape of a strided transfer, in elements.
///
/// ```
/// use oxshmem::{Local, Strides};
///
/// oxshmem::run(|job| {
///     let matrix = job.array::<u8>(2 * 3)?;
///     let column = Strides { dest: 3, source: 1, block: 1, blocks: 2 };
///     job.put_strided(&matrix[1..], &[7, 8], column, job.pe());
///     job.quiet();
///     assert_eq!(matrix.read_vec(), [0, 7, 0, 0, 8, 0]);
///     oxshmem::Result::Ok(())
/// });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    /// From the start of one block to the next in the destination.
    pub dest: usize,
    /// The same in the source.
    pub source: usize,
    /// The length of a block.
    pub block: usize,
    /// How many blocks there are.
    pub blocks: usize,
}

impl Strides {
    /// Panics unless all blocks lie within buffers of these lengths.
    #[track_caller]
    #[inline]
    pub(super) fn check(self, dest: usize, source: usize) {
        let sides = [
            ("destination", self.dest, dest),
            ("source", self.source, source),
        ];
        for (side, stride, len) in sides {
            let last = self.blocks.saturating_sub(1).saturating_mul(stride);
            assert!(
                self.block == 0 || self.blocks == 0 || last.saturating_add(self.block) <= len,
                "{self:?} runs past the {len} elements of the {side}"
            );
        }
    }

    /// A stride too large to fit is never taken, or [`Strides::check`] would have refused it.
    #[inline]
    pub(super) fn of<T>(self) -> rma::Strided {
        rma::Strided {
            size: size_of::<T>(),
            dest_stride: self.dest.try_into().unwrap_or(1),
            source_stride: self.source.try_into().unwrap_or(1),
            block: self.block,
            blocks: self.blocks,
        }
    }
}

impl Context<'_> {
    /// Copies `source` to `dest` of `pe`. It has arrived after the next [`quiet`](Self::quiet) or
    /// barrier. Panics if the lengths differ.
    ///
    /// ```
    /// use oxshmem::Local;
    ///
    /// oxshmem::run(|job| {
    ///     let inbox = job.array::<f64>(2)?;
    ///     job.put(&inbox, &[1.5, 2.5], (job.pe() + 1) % job.n_pes());
    ///     job.barrier();
    ///     assert_eq!(inbox.read_vec(), [1.5, 2.5]);
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    ///
    /// Only symmetric memory can be a target:
    ///
    /// ```compile_fail,E0308
    /// oxshmem::run(|job| job.put(&[0u8; 2], &[1u8, 2], 0));
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn put<T: Pod, S: Holds<T>>(&self, dest: &[Sym<T>], source: &[S], pe: usize) {
        // SAFETY: it is done with `source` when it returns.
        unsafe { put::<T, S, false>(self.call(routine!("Context::put")), dest, source, pe) }
    }

    /// Copies `source` of `pe` to `dest`. Panics if the lengths differ.
    ///
    /// ```
    /// oxshmem::run(|job| {
    ///     let array = job.array::<i32>(4)?;
    ///     array[2].set(-1);
    ///     job.barrier();
    ///     let mut half = [0; 2];
    ///     job.get(&mut half, &array[2..], 0);
    ///     assert_eq!(half, [-1, 0]);
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn get<T: Pod>(&self, dest: impl Sink<T>, source: &[Sym<T>], pe: usize) {
        // SAFETY: it is done with `dest` when it returns.
        unsafe { get::<T, false>(self.call(routine!("Context::get")), dest, source, pe) }
    }

    /// Puts one element.
    #[inline(always)]
    pub fn store<T: Pod>(&self, dest: &Sym<T>, value: T, pe: usize) {
        #[cold]
        #[inline(never)]
        fn slowly<T: Pod>(call: Call, dest: &Sym<T>, value: T, pe: usize) {
            // SAFETY: it is done with `value` when it returns.
            unsafe { put::<T, T, false>(call, slice::from_ref(dest), &[value], pe) }
        }
        let call = self.call(routine!("Context::store"));
        match call.mapped(Purpose::Other, dest.as_ptr(), number(pe)) {
            // SAFETY: it is that PE's copy, which is aligned as ours is.
            Some(mapped) => unsafe { racy::store(mapped, value) },
            None => slowly(call, dest, value, pe),
        }
    }

    /// Gets one element.
    #[inline(always)]
    pub fn load<T: Pod>(&self, source: &Sym<T>, pe: usize) -> T {
        #[cold]
        #[inline(never)]
        fn slowly<T: Pod>(call: Call, source: &Sym<T>, pe: usize) -> T {
            let mut value = [T::zeroed()];
            // SAFETY: it is done with `value` when it returns.
            unsafe { get::<T, false>(call, &mut value, slice::from_ref(source), pe) };
            value[0]
        }
        let call = self.call(routine!("Context::load"));
        match call.mapped(Purpose::Read, source.as_ptr(), number(pe)) {
            // SAFETY: it is that PE's copy, which is aligned as ours is.
            Some(mapped) => acquiring(|| unsafe { racy::load(mapped) }),
            None => slowly(call, source, pe),
        }
    }

    /// A put of blocks that lie apart. Panics if one runs past its buffer.
    #[inline]
    #[track_caller]
    pub fn put_strided<T: Pod, S: Holds<T>>(
        &self,
        dest: &[Sym<T>],
        source: &[S],
        strides: Strides,
        pe: usize,
    ) {
        let call = self.call(routine!("Context::put_strided"));
        strides.check(dest.len(), source.len());
        let (dest, source) = (start_of(dest).cast(), source.as_ptr().cast());
        // SAFETY: every block is within its buffer.
        unsafe { rma::put_strided(call, dest, source, strides.of::<T>(), number(pe)) }
    }

    /// A get of blocks that lie apart. Panics if one runs past its buffer.
    #[inline]
    #[track_caller]
    pub fn get_strided<T: Pod>(
        &self,
        dest: impl Sink<T>,
        source: &[Sym<T>],
        strides: Strides,
        pe: usize,
    ) {
        let (call, dest) = (self.call(routine!("Context::get_strided")), dest.into_raw());
        strides.check(dest.len(), source.len());
        let (dest, source) = (dest.cast(), start_of(source).cast());
        // SAFETY: every block is within its buffer.
        unsafe { rma::get_strided(call, dest, source, strides.of::<T>(), number(pe)) };
        racy::launder(dest);
    }

    /// A put, and then an update of `word` on the same PE: whoever sees that has the data too.
    /// Panics if the lengths differ.
    ///
    /// ```
    /// use oxshmem::{Cmp, Local, Signal};
    ///
    /// oxshmem::run(|job| {
    ///     let (inbox, arrived) = (job.array::<u8>(5)?, job.cell(0)?);
    ///     let next = (job.pe() + 1) % job.n_pes();
    ///     job.put_signal(&inbox, b"hello", &arrived, Signal::Set(1), next);
    ///     arrived.wait_until(Cmp::Eq, 1);
    ///     assert_eq!(inbox.read_vec(), b"hello");
    ///     oxshmem::Result::Ok(())
    /// });
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn put_signal<T: Pod, S: Holds<T>>(
        &self,
        dest: &[Sym<T>],
        source: &[S],
        word: &Sym<u64>,
        signal: Signal,
        pe: usize,
    ) {
        let call = self.call(routine!("Context::put_signal"));
        // SAFETY: it is done with `source` when it returns.
        unsafe { put_signal::<T, S, false>(call, dest, source, word, signal, pe) }
    }

    /// Updates a signal word, with no data.
    #[inline(always)]
    pub fn signal(&self, word: &Sym<u64>, signal: Signal, pe: usize) {
        let call = self.call(routine!("Context::signal"));
        let (kind, value) = match signal {
            Signal::Set(value) => (AmoKind::Swap, value),
            Signal::Add(value) => (AmoKind::Add, value),
        };
        // SAFETY: the context lives, and the word is symmetric.
        unsafe { amo::post(call, kind, word.as_ptr(), value, number(pe)) }
    }
}

/// # Safety
/// If `NBI`, the buffers stay borrowed until the context's next quiet.
#[inline(always)]
#[track_caller]
pub(super) unsafe fn put<T: Pod, S: Holds<T>, const NBI: bool>(
    call: Call,
    dest: &[Sym<T>],
    source: &[S],
    pe: usize,
) {
    check_lengths(dest.len(), source.len());
    let (count, pe) = (dest.len(), number(pe));
    let (dest, source) = (start_of(dest), source.as_ptr().cast::<T>());
    // SAFETY: both hold `count` elements, and only host memory is on the fast path.
    unsafe {
        match call.mapped(Purpose::Other, dest, pe) {
            Some(mapped) => racy::copy(mapped, source, count),
            None => {
                let len = count * size_of::<T>();
                transfer_slowly::<PUT, NBI>(call, dest.cast(), source.cast(), len, pe);
            }
        }
    }
}

/// # Safety
/// As for [`put`].
#[inline(always)]
#[track_caller]
pub(super) unsafe fn get<T: Pod, const NBI: bool>(
    call: Call,
    dest: impl Sink<T>,
    source: &[Sym<T>],
    pe: usize,
) {
    let (dest, count, pe) = (dest.into_raw(), source.len(), number(pe));
    check_lengths(dest.len(), count);
    let (dest, source) = (dest.cast::<T>(), start_of(source));
    // SAFETY: both hold `count` elements, and only host memory is on the fast path.
    unsafe {
        match call.mapped(Purpose::Read, source, pe) {
            Some(mapped) => acquiring(|| racy::copy(dest, mapped, count)),
            None => {
                let len = count * size_of::<T>();
                get_slowly::<NBI>(call, dest.cast(), source.cast(), len, pe);
                racy::launder(dest);
            }
        }
    }
}

/// # Safety
/// As for [`put`].
#[inline(always)]
#[track_caller]
pub(super) unsafe fn put_signal<T: Pod, S: Holds<T>, const NBI: bool>(
    call: Call,
    dest: &[Sym<T>],
    source: &[S],
    word: &Sym<u64>,
    signal: Signal,
    pe: usize,
) {
    check_lengths(dest.len(), source.len());
    let (operation, value) = match signal {
        Signal::Set(value) => (rma::SIGNAL_SET, value),
        Signal::Add(value) => (rma::SIGNAL_ADD, value),
    };
    let signal = rma::Signal {
        address: word.as_ptr(),
        value,
        operation,
    };
    let (len, source) = (size_of_val(dest), source.as_ptr().cast());
    // SAFETY: both have `len` bytes.
    unsafe { rma::put_signal::<NBI>(call, start_of(dest).cast(), source, len, signal, number(pe)) }
}
