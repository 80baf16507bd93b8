//! The device side of the ctx framework: contexts whose operations kernels issue.

use std::sync::Arc;

use crate::bridge::interface;
use crate::{Device, Task, Work};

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

        /// How many bytes of symmetric device memory each of its contexts needs beside the space.
        fn scratch_len(&self) -> Result<usize>;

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
    /// `size` bytes of device memory are at each base that `mapped` gives, and the scratch memory at
    /// each that `scratch` gives, until the device context is closed.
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

        /// The same for its [scratch memory](DeviceCtx::scratch_len), which is this context's alone,
        /// and zero at first.
        fn scratch(&self, pe: u32) -> Result<Option<usize>>;

        /// Starts operations on `pe`. Many at once cost far less than as many calls. Those of an
        /// earlier call are not ordered with them.
        ///
        /// # Safety
        /// Their local bytes stay valid, and nothing else writes them or reads what they fill, until
        /// the next `quiet` returns.
        unsafe fn issue(&self, pe: u32, work: &[Work]) -> Result<()>;

        /// Returns once everything issued is complete and visible to all PEs.
        fn quiet(&self) -> Result<()>;

        /// For a thread that polls: serves what other PEs have sent, sooner than a sleeping one would.
        fn progress(&self) -> Result<()>;

        /// Ends the job as `shmem_global_exit` does. In a job it does not return.
        fn exit(&self, status: i32) -> Result<()>;
    }
}

interface! {
    /// A context for kernels. It is closed before it is dropped.
    pub trait DeviceContext through DeviceContextTable {
        /// The bytes that a program passes to its kernels. No other context ever has the same.
        fn handle(&self) -> Result<Vec<u8>>;

        /// Tells kernels of a team whose members are all the context's. By rank, `pes` has their numbers
        /// here, and `slots` a number that no other team of that member has. Slots are mostly small.
        fn add_team(&self, handle: usize, pes: Vec<u32>, slots: Vec<u32>) -> Result<()>;

        /// All members have finished with a team, which it may never have been told of.
        fn remove_team(&self, handle: usize) -> Result<()>;

        /// Starts a call other than a collective that moves data, in the order of the program's stream.
        ///
        /// # Safety
        /// `stream` is one of the device's, and the task's local buffer is valid until it is done.
        unsafe fn enqueue(&self, task: Task, stream: usize) -> Result<()>;

        /// Returns once all that kernels which have ended left to it is complete.
        fn quiet(&self) -> Result<()>;

        /// Completes what kernels have issued, and stops using the members. It may be called
        /// again.
        fn close(&self) -> Result<()>;
    }
}
