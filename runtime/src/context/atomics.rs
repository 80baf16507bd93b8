//! Issues a context's atomics: with the CPU where that is granted, otherwise to the word's space or
//! the atomic component.

use oxshmem_framework::{Amo, AmoKind, AtomicChannel, Remote, Result, SpanMut};

use super::Issuer;
use super::variables::Way;
use crate::direct::Access;
use crate::failure::bail;
use crate::kinds::Memory;
use crate::transfer::Completion;

impl Issuer {
    /// Performs `amo` on a word of `width` bytes and returns its old value.
    pub fn fetch(self, target: *mut u8, width: usize, amo: Amo, pe: u32) -> Result<u64> {
        if let Some(old) = self.atomic_in_space((target, width), amo, true, pe)? {
            return Ok(old);
        }
        let issue = |channel: &dyn AtomicChannel, target: Remote<'_>| channel.fetch(target, amo);
        self.atomic((target, width), amo, pe, |old| old, issue)
    }

    /// The same, complete at the next quiet, with no result.
    pub fn post(self, target: *mut u8, width: usize, amo: Amo, pe: u32) -> Result<()> {
        if self
            .atomic_in_space((target, width), amo, false, pe)?
            .is_some()
        {
            return Ok(());
        }
        self.atomic((target, width), amo, pe, drop, |channel, target| {
            channel.post(target, amo)
        })
    }

    /// The same, with the old value in `result` by the next quiet.
    pub fn fetch_nbi(self, result: SpanMut<'_>, target: *mut u8, amo: Amo, pe: u32) -> Result<()> {
        if self.world.spaces.are_in_use() && self.fetch_nbi_any_kind(result, target, amo, pe)? {
            return Ok(());
        }
        let store = |old| result.store_word(old);
        self.atomic((target, result.len()), amo, pe, store, |channel, target| {
            // SAFETY: the memory stays valid for as long as the component may use it.
            unsafe { channel.fetch_nbi(result, target, amo) }
        })
    }

    /// `done` takes the old value if the runtime can do `amo` at once. Otherwise it is `issue`d.
    #[inline]
    fn atomic<T>(
        self,
        (target, width): (*mut u8, usize),
        amo: Amo,
        pe: u32,
        done: impl FnOnce(u64) -> T,
        issue: impl FnOnce(&dyn AtomicChannel, Remote<'_>) -> Result<T>,
    ) -> Result<T> {
        let world = self.world;
        let place = match amo.kind {
            AmoKind::Fetch => world.segments.locate_source(target.addr(), width)?,
            _ => Some(world.segments.locate(target.addr(), width)?),
        };
        check_aligned(target, width)?;
        // SAFETY: it is given only a word that is mapped, and that is writable or only fetched.
        let apply = |word| unsafe { SpanMut::new(word, width) }.apply(amo);
        let Some(place) = place else {
            self.check_executable(pe)?;
            return apply(target).map(done);
        };
        if let Some(word) = world.segments.granted(Access::Amo, place, pe) {
            return apply(word).map(done);
        }
        if let Way::Server(port) = self.way_to(place, pe)? {
            // SAFETY: the word is checked.
            return unsafe { self.client(port, pe).atomic(place.offset, width, amo) }.map(done);
        }
        let paths = self.paths()?;
        let remote = world
            .regions
            .remote(world, place, width, pe, Some(paths.transport()));
        let issued = remote.and_then(|remote| issue(&*paths.atomics, remote));
        let value = issued.map_err(|error| self.blame(pe, error))?;
        self.note_path(paths, pe)?;
        Ok(value)
    }

    /// Performs `amo` if the word is in a space. Unless it `fetches`, the value means nothing.
    #[inline]
    fn atomic_in_space(
        self,
        (target, width): (*mut u8, usize),
        amo: Amo,
        fetches: bool,
        pe: u32,
    ) -> Result<Option<u64>> {
        let Some(space) = self.world.spaces.locate(target.addr(), width)? else {
            return Ok(None);
        };
        check_aligned(target, width)?;
        let offset = space.offset_of(target.addr());
        let old = self.courier(&space, pe).atomic(offset, width, amo, fetches);
        old.map(Some).map_err(|error| self.blame(pe, error))
    }

    /// Does a non-blocking fetch whose word is in a space or whose result is on a device, and
    /// returns false for any other.
    fn fetch_nbi_any_kind(
        self,
        result: SpanMut<'_>,
        target: *mut u8,
        amo: Amo,
        pe: u32,
    ) -> Result<bool> {
        let (address, width) = (result.as_ptr().expose_provenance(), result.len());
        let (kind, _) = self.world.kind_of(address)?;
        if kind.gpu().is_none() && self.world.spaces.find(target.addr()).is_none() {
            return Ok(false);
        }
        let mut old = [0; 8];
        SpanMut::from(&mut old[..width]).store_word(self.fetch(target, width, amo, pe)?);
        let old = Memory::host(old.as_ptr().expose_provenance(), width);
        let lanes = &self.context.lanes;
        // SAFETY: the result is valid until the next quiet, and `old` is not needed after this.
        unsafe { lanes.copy(kind.memory(address, width), old, Completion::OnReturn) }?;
        Ok(true)
    }
}

#[inline]
fn check_aligned(target: *mut u8, width: usize) -> Result<()> {
    if !target.addr().is_multiple_of(width) {
        bail!(
            "address {target:p} is misaligned: an atomic of {width} bytes needs a multiple of {width}"
        );
    }
    Ok(())
}
