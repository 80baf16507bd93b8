//! The spml framework: how bytes reach a PE.

use std::sync::Arc;

use crate::bridge::interface;
use crate::{Error, Reach, Remote, Segment, Sharing, Span, SpanMut};

interface! {
    /// A transport. Each peer is served by the selected spml of highest priority that reaches it.
    pub trait Spml through SpmlTable {
        /// Which PEs it can serve.
        fn reach(&self) -> Result<Reach>;

        /// Called once it is selected: the time to publish an address and start a thread.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// Whether a thread of its own serves other PEs while the program computes.
        fn has_progress_thread(&self) -> Result<bool> {
            Ok(false)
        }

        /// Whether the runtime may reach this mapped segment of `pe` with plain loads and stores,
        /// without calling the component.
        fn grants_direct(&self, pe: u32, segment: Segment) -> Result<bool> {
            Ok(false)
        }

        /// Opens `memory`, which stays valid until `deregister`, to other PEs. Returns the key
        /// that they need, of at most 1 KiB.
        fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
            Ok(Vec::new())
        }

        /// The program is creating kind number `kind` on a device of `class`. An error refuses it.
        fn kind_created(&self, kind: u32, class: &str, device: u32) -> Result<()> {
            Ok(())
        }

        /// A kind that it did not refuse is gone, and so are its regions.
        fn kind_destroyed(&self, kind: u32) -> Result<()> {
            Ok(())
        }

        /// Like `register`, for device memory of `kind`. `None` means that it cannot reach the
        /// memory, and the runtime stages it. Channels see no device address, as a target or as a
        /// local buffer, outside the regions that were accepted here.
        fn register_device(&self, region: u32, memory: SpanMut<'_>, kind: u32) -> Result<Option<Vec<u8>>> {
            Ok(None)
        }

        /// Closes a region. No PE has an operation on it outstanding.
        fn deregister(&self, region: u32) -> Result<()> {
            Ok(())
        }

        /// Makes the channel of one context. It is quieted before it is dropped, and dropped
        /// before the component is.
        fn open_channel(&self, sharing: Sharing) -> Result<Arc<dyn Channel>>;
    }
}

interface! {
    /// One context's stream of transfers.
    ///
    /// Source and destination have the same length, never zero. Local buffers are not registered.
    /// A [`Remote`] stays valid until the next `quiet` returns. What was issued must arrive even if
    /// neither PE makes another call. Any error ends the job.
    pub trait Channel through ChannelTable {
        /// Returns once `source` may be reused.
        fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()>;

        /// Returns once `dest` is filled.
        fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()>;

        /// May return at once: `source` stays valid until the next `quiet` returns.
        fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
            self.put(dest, source)
        }

        /// May return at once: `dest` stays valid until the next `quiet` returns.
        fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
            self.get(dest, source)
        }

        /// Has `pe` pass `message` to [`Host::serve`](crate::Host::serve), even while its program
        /// computes, and returns the answer. Each is at most 256 bytes. It is not ordered with
        /// transfers.
        fn request(&self, pe: u32, message: &[u8]) -> Result<Vec<u8>> {
            Err(Error::unsupported("this spml does not carry requests"))
        }

        /// Makes earlier puts arrive at each PE before later ones.
        fn fence(&self) -> Result<()> {
            self.quiet()
        }

        /// Returns once everything issued is complete and visible to all PEs.
        fn quiet(&self) -> Result<()>;

        /// The same for what was issued to `pe`.
        fn quiet_pe(&self, pe: u32) -> Result<()> {
            self.quiet()
        }

        /// Moves outstanding work along without blocking. A waiting PE calls it over and over.
        fn progress(&self) -> Result<()> {
            Ok(())
        }
    }
}
