//! The device side of the ctx framework: contexts whose operations kernels issue.

use std::sync::Arc;

use crate::bridge::interface;
use crate::{Amo, Device, Span, SpanMut};

/// The size of [`Members::scratch`].
pub const SCRATCH_BYTES: usize = 256;

interface! {
    /// A maker of contexts for kernels. It has the name of the device class whose spaces it serves.
    ///
    /// # Safety
    /// Kernels follow the addresses in a context's handle, so those are valid until it is closed.
    pub unsafe trait DeviceCtx through DeviceCtxTable {
        /// Called before it makes a context.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// Makes a context, without talking to other PEs. `version` is that of the structures in
        /// the program's headers.
        fn create(&self, members: Arc<dyn Members>, version: u32) -> Result<Arc<dyn DeviceContext>>;
    }
}

interface! {
    /// The members of a space, as one device context reaches them. PEs are numbered as in the
    /// space's team, and offsets count from a member's base.
    ///
    /// One thread at a time issues operations, and it need not be one of the program's. Local
    /// buffers are host memory or the device's. Errors name the PE.
    ///
    /// # Safety
    /// `size` bytes of device memory are at each base that `mapped` gives, and the scratch bytes are
    /// among them, until the device context is closed.
    pub unsafe trait Members through MembersTable {
        /// The device of this PE's segment.
        fn device(&self) -> Result<Arc<dyn Device>>;

        /// This PE's number.
        fn own(&self) -> Result<u32>;

        /// How many members there are.
        fn count(&self) -> Result<u32>;

        /// The size that all the segments have.
        fn size(&self) -> Result<usize>;

        /// The base of the segment of `pe`, if kernels may load, store and use atomics there.
        /// This PE's own always has one.
        fn mapped(&self, pe: u32) -> Result<Option<usize>>;

        /// The offset of [`SCRATCH_BYTES`] that are this context's on every member, and zero at
        /// first.
        fn scratch(&self) -> Result<usize>;

        /// Starts a put.
        ///
        /// # Safety
        /// `source` stays valid and unchanged until the next `quiet` returns.
        unsafe fn put(&self, pe: u32, offset: usize, source: Span<'_>) -> Result<()>;

        /// Starts a get, which has filled `dest` when the next `quiet` returns.
        ///
        /// # Safety
        /// `dest` stays valid and otherwise unused until then.
        unsafe fn get(&self, pe: u32, offset: usize, dest: SpanMut<'_>) -> Result<()>;

        /// Starts `amo` on a word of `width` bytes.
        fn post(&self, pe: u32, offset: usize, width: usize, amo: Amo) -> Result<()>;

        /// Performs it and returns the old value.
        fn fetch(&self, pe: u32, offset: usize, width: usize, amo: Amo) -> Result<u64>;

        /// Makes earlier puts and atomics reach each PE before later ones.
        fn fence(&self) -> Result<()>;

        /// Returns once everything issued is complete and visible to all PEs.
        fn quiet(&self) -> Result<()>;
    }
}

interface! {
    /// A context for kernels. It is closed before it is dropped.
    pub trait DeviceContext through DeviceContextTable {
        /// The bytes that a program passes to its kernels. No other context ever has the same.
        fn handle(&self) -> Result<Vec<u8>>;

        /// Completes what kernels have issued, and stops using the members. It may be called
        /// again.
        fn close(&self) -> Result<()>;
    }
}
