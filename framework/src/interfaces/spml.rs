//! The spml framework: how bytes reach a PE.

use std::sync::Arc;

use crate::bridge::interface;
use crate::{Amo, Arena, Error, Offers, Reach, Remote, Sharing, Span, SpanMut, Strided};

interface! {
    /// A transport. Each peer is served by the selected spml of highest priority that reaches it.
    pub trait Spml through SpmlTable {
        /// Which PEs it can serve.
        fn reach(&self) -> Result<Reach>;

        /// Called once it is selected: the time to publish an address and start a thread. It may
        /// still [decline](Error::declined), as may the `start` of any framework.
        fn start(&self) -> Result<()> {
            Ok(())
        }

        /// What it has or wants beyond puts and gets. It may be asked before `start`.
        fn offers(&self) -> Result<Offers> {
            Ok(Offers::default())
        }

        /// Whether the runtime may reach this mapped arena of `pe` with plain loads and stores,
        /// without calling the component.
        fn grants_direct(&self, pe: u32, arena: Arena) -> Result<bool> {
            Ok(false)
        }

        /// Opens `memory` to other PEs. Returns the key that they need, of at most 1 KiB.
        ///
        /// # Safety
        /// `memory` stays valid, and no Rust reference to it is used, until `deregister`.
        unsafe fn register(&self, region: u32, memory: SpanMut<'_>) -> Result<Vec<u8>> {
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
        ///
        /// # Safety
        /// As for `register`.
        unsafe fn register_device(&self, region: u32, memory: SpanMut<'_>, kind: u32) -> Result<Option<Vec<u8>>> {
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
    /// neither PE makes another call. Any error ends the job. However many threads call a
    /// [`Serialized`](Sharing::Serialized) channel, it must not corrupt memory.
    pub trait Channel through ChannelTable {
        /// Returns once `source` may be reused. The default copies to a [mapped](Remote::mapped) PE.
        requires(dest.len() == source.len())
        fn put(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
            dest.mapped().map(|dest| dest.copy_from(source))
        }

        /// Returns once `dest` is filled. The default copies from a mapped PE.
        requires(dest.len() == source.len())
        fn get(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
            source.mapped().map(|source| dest.copy_from(source.read_only()))
        }

        /// Starts a put, and may return at once.
        ///
        /// # Safety
        /// `source` stays valid and unchanged until the next `quiet` returns.
        unsafe fn put_nbi(&self, dest: Remote<'_>, source: Span<'_>) -> Result<()> {
            self.put(dest, source)
        }

        /// Starts a get, and may return at once.
        ///
        /// # Safety
        /// `dest` stays valid and otherwise unused until the next `quiet` returns.
        unsafe fn get_nbi(&self, dest: SpanMut<'_>, source: Remote<'_>) -> Result<()> {
            self.get(dest, source)
        }

        /// Starts a put, and then `amo`, a swap or an addition, on the 8 bytes of `signal`, which are
        /// on the same PE. The signal is seen only after the data, and is atomic against the atomic
        /// component that runs over this spml. Called only if [offered](Offers::put_signal).
        ///
        /// # Safety
        /// If it is `deferred`, as for `put_nbi`. Otherwise it returns once `source` may be reused.
        unsafe fn put_signal(&self, dest: Remote<'_>, source: Span<'_>, deferred: bool, signal: Remote<'_>, amo: Amo) -> Result<()> {
            Err(Error::unsupported("this spml does not offer put_signal"))
        }

        /// Like `put`, for blocks of `shape`. The spans' lengths are their own extents, and the
        /// gaps are left alone. Called only if [offered](Offers::strided).
        requires(shape.fits(dest.len(), source.len()))
        fn put_strided(&self, dest: Remote<'_>, source: Span<'_>, shape: Strided) -> Result<()> {
            Err(Error::unsupported("this spml does not offer strided transfers"))
        }

        /// The same for `get`.
        requires(shape.fits(dest.len(), source.len()))
        fn get_strided(&self, dest: SpanMut<'_>, source: Remote<'_>, shape: Strided) -> Result<()> {
            Err(Error::unsupported("this spml does not offer strided transfers"))
        }

        /// Has `pe` pass `message` to [`Host::serve`](crate::Host::serve), even while its program
        /// computes, and returns the answer. Each is at most 256 bytes. It is not ordered with
        /// transfers.
        requires(message.len() <= 256)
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
