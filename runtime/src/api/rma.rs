//! Put and get.

use bytemuck::Pod;

use super::sym::{self, one, target};
use super::{Context, Holds, Sink, Sym, check_lengths, number};
use crate::routines::amo::{self, AmoKind};
use crate::routines::{Call, Shape, Strided, rma};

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
    pub(super) fn of<T>(self) -> Strided {
        let strides = [self.dest, self.source].map(|stride| stride.try_into().unwrap_or(1));
        Strided::of(size_of::<T>(), self.block, self.blocks, strides)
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
    #[inline(always)]
    #[track_caller]
    pub fn put<T: Pod, S: Holds<T>>(&self, dest: &[Sym<T>], source: &[S], pe: usize) {
        put::<T, S, false>(self.call(routine!("Context::put")), dest, source, pe);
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
        get::<T, false>(self.call(routine!("Context::get")), dest, source, pe);
    }

    /// Puts one element.
    #[inline(always)]
    pub fn store<T: Pod>(&self, dest: &Sym<T>, value: T, pe: usize) {
        rma::store(
            self.call(routine!("Context::store")),
            one(dest),
            value,
            number(pe),
        );
    }

    /// Gets one element.
    #[inline(always)]
    pub fn load<T: Pod>(&self, source: &Sym<T>, pe: usize) -> T {
        rma::load(
            self.call(routine!("Context::load")),
            one(source),
            number(pe),
        )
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
        rma::transfer_strided(
            call,
            target(dest).unchecked(),
            sym::source(source),
            strides.of::<T>(),
            number(pe),
        );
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
        let (call, (dest, len)) = (self.call(routine!("Context::get_strided")), sym::dest(dest));
        strides.check(len, source.len());
        rma::transfer_strided(
            call,
            target(source).unchecked(),
            dest,
            strides.of::<T>(),
            number(pe),
        );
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
        put_signal::<T, S, false>(call, dest, source, word, signal, pe);
    }

    /// Updates a signal word, with no data.
    #[inline(always)]
    pub fn signal(&self, word: &Sym<u64>, signal: Signal, pe: usize) {
        let call = self.call(routine!("Context::signal"));
        let (kind, value) = match signal {
            Signal::Set(value) => (AmoKind::Swap, value),
            Signal::Add(value) => (AmoKind::Add, value),
        };
        amo::post(call, kind, one(word), value, number(pe));
    }
}

#[inline(always)]
#[track_caller]
pub(super) fn put<T: Pod, S: Holds<T>, const NBI: bool>(
    call: Call,
    dest: &[Sym<T>],
    source: &[S],
    pe: usize,
) {
    check_lengths(dest.len(), source.len());
    rma::transfer(
        call,
        target(dest),
        sym::source::<T, S, NBI>(source),
        number(pe),
    );
}

#[inline(always)]
#[track_caller]
pub(super) fn get<T: Pod, const NBI: bool>(
    call: Call,
    dest: impl Sink<T>,
    source: &[Sym<T>],
    pe: usize,
) {
    let (dest, len) = sym::dest::<T, NBI>(dest);
    check_lengths(len, source.len());
    rma::transfer(call, target(source), dest, number(pe));
}

#[inline(always)]
#[track_caller]
pub(super) fn put_signal<T: Pod, S: Holds<T>, const NBI: bool>(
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
        word: one(word).unchecked(),
        value,
        operation,
    };
    rma::put_signal::<NBI>(
        call,
        target(dest).unchecked(),
        sym::source(source),
        signal,
        number(pe),
    );
}
