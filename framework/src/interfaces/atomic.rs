//! The atomic framework: how a remote word is updated.

use std::sync::Arc;

use crate::bridge::interface;
use crate::{Amo, Arena, Channel, Remote, SpanMut};

interface! {
    /// A way to update words atomically. One serves the whole job, every PE's own words included,
    /// since the atomics of a CPU and a NIC need not be atomic against each other.
    pub trait Atomic through AtomicTable {
        /// Called once it is selected, after its transport has started.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// Whether the runtime may use the CPU's atomics on this mapped arena of `pe`. Say yes
        /// only if they are atomic against everything this component does there, from any PE.
        fn grants_direct(&self, pe: u32, arena: Arena) -> Result<bool> {
            Ok(false)
        }

        /// Whether the transport's `fence` orders these operations against its puts. If not, a
        /// fence has to wait for both to complete.
        fn ordered_with_transport(&self) -> Result<bool> {
            Ok(false)
        }

        /// Makes the channel of one context, beside that context's channel of
        /// [`Host::transport`](crate::Host::transport). The same threads use both.
        fn open_channel(&self, transport: Arc<dyn Channel>) -> Result<Arc<dyn AtomicChannel>>;
    }
}

interface! {
    /// One context's stream of atomic operations.
    ///
    /// A target is aligned and 4 or 8 bytes long, and no other byte is touched. `fence`, `quiet`
    /// and `progress` are called before the transport's, so a channel that leaves nothing
    /// outstanding outside the transport needs none of them. Any error ends the job.
    pub trait AtomicChannel through AtomicChannelTable {
        /// Performs `amo` and returns the word's old value.
        requires(matches!(target.len(), 4 | 8))
        fn fetch(&self, target: Remote<'_>, amo: Amo) -> Result<u64>;

        /// Performs `amo` by the time the next `quiet` returns.
        requires(matches!(target.len(), 4 | 8))
        fn post(&self, target: Remote<'_>, amo: Amo) -> Result<()> {
            self.fetch(target, amo).map(drop)
        }

        /// The same, and stores the old value in `result`.
        ///
        /// # Safety
        /// `result` stays valid and otherwise unused until this channel's next `quiet`, and then the
        /// transport's, have returned.
        unsafe fn fetch_nbi(&self, result: SpanMut<'_>, target: Remote<'_>, amo: Amo) -> Result<()> {
            self.fetch(target, amo).map(|old| result.store_word(old))
        }

        /// Makes earlier operations reach each PE before later ones.
        fn fence(&self) -> Result<()> {
            self.quiet()
        }

        /// Returns once everything issued is complete, or left to the transport's `quiet`.
        fn quiet(&self) -> Result<()> {
            Ok(())
        }

        /// Moves outstanding work along without blocking.
        fn progress(&self) -> Result<()> {
            Ok(())
        }
    }
}
