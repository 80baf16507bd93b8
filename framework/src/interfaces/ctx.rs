//! The ctx framework: how a context's operations are ordered and completed.

use std::sync::Arc;

use crate::bridge::interface;
use crate::{AtomicChannel, Channel};

interface! {
    /// A maker of contexts for the program's threads.
    ///
    /// # Safety
    /// Its contexts' `quiet` and `quiet_pe` complete the channels that they were made from: the
    /// runtime then lets go of the buffers of non-blocking operations.
    pub unsafe trait Ctx through CtxTable {
        /// Called once it is selected.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// Whether a context whose operations are all the CPU's own loads, stores and atomics may
        /// do without this component, and fence and quiet with the CPU's fences.
        fn grants_direct(&self) -> Result<bool> {
            Ok(false)
        }

        /// Makes a context from its channels: one for each selected spml, and one for atomics.
        fn create(&self, channels: Vec<Arc<dyn Channel>>, atomics: Arc<dyn AtomicChannel>) -> Result<Arc<dyn Context>>;
    }
}

interface! {
    /// Orders and completes what was issued on a context's channels, and the calling thread's own
    /// stores. Several threads may call at once. Any error ends the job.
    pub trait Context through ContextTable {
        /// An operation has just been issued to a PE that puts and atomics reach by different
        /// paths. No channel can order it against the other path, so the next fence must complete
        /// it.
        fn note_second_path(&self) -> Result<()>;

        /// Makes earlier puts, atomics and stores reach each PE before later ones.
        fn fence(&self) -> Result<()>;

        /// Returns once everything issued is complete and visible to all PEs.
        fn quiet(&self) -> Result<()>;

        /// The same for what was issued to `pe`.
        fn quiet_pe(&self, pe: u32) -> Result<()> {
            self.quiet()
        }

        /// Moves every channel along without blocking.
        fn progress(&self) -> Result<()>;
    }
}
