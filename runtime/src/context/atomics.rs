//! Issues a context's atomics: with the CPU where that is granted, otherwise to the word's space or
//! the atomic component.

use oxshmem_framework::{Amo, AmoKind, AtomicChannel, Remote, Result, SpanMut};

use super::Issuer;
use crate::direct::Access;
use crate::failure::bail;
use crate::kinds::Memory;
use crate::transfer::Completion;

impl Issuer {
    /// Performs `amo` on a word of `width` bytes and returns its old value.
    pub fn fetch(self, target: *mut u8, width: usize, amo: Amo, pe: u32) -> Result<u64> {
        if let Some(value) = self.fetch_constant(target, width, amo) {
            return Ok(value);
        }
        if let Some(old) = self.atomic_in_space((target, width), amo, true, pe)? {
            return Ok(old);
        }
        self.atomic(
            target,
            width,
            pe,
            |word| word.apply(amo),
            |channel, target| channel.fetch(target, amo),
        )
    }

    /// The same, complete at the next quiet, with no result.
    pub fn post(self, target: *mut u8, width: usize, amo: Amo, pe: u32) -> Result<()> {
        if self
            .atomic_in_space((target, width), amo, false, pe)?
            .is_some()
        {
            return Ok(());
        }
        self.atomic(
            target,
            width,
            pe,
            |word| word.apply(amo).map(drop),
            |channel, target| channel.post(target, amo),
        )
    }

    /// The same, with the old value in `result` by the next quiet.
    pub fn fetch_nbi(self, result: SpanMut<'_>, target: *mut u8, amo: Amo, pe: u32) -> Result<()> {
        if self.world.spaces.are_in_use() && self.fetch_nbi_any_kind(result, target, amo, pe)? {
            return Ok(());
        }
        if let Some(value) = self.fetch_constant(target, result.len(), amo) {
            result.store_word(value);
            return Ok(());
        }
        let direct = |word: SpanMut<'_>| word.apply(amo).map(|old| result.store_word(old));
        self.atomic(target, result.len(), pe, direct, |channel, target| {
            channel.fetch_nbi(result, target, amo)
        })
    }

    /// The word's value, if `amo` only reads it and it is constant data, equal on every PE.
    fn fetch_constant(self, word: *const u8, width: usize, amo: Amo) -> Option<u64> {
        let is_constant = || self.world.segments.is_constant(word.addr(), width);
        // SAFETY: the bytes are mapped, and nothing writes them.
        (amo.kind == AmoKind::Fetch && is_constant()).then(|| unsafe {
            match width {
                4 => word.cast::<u32>().read_unaligned().into(),
                _ => word.cast::<u64>().read_unaligned(),
            }
        })
    }

    #[inline]
    fn atomic<T>(
        self,
        target: *mut u8,
        width: usize,
        pe: u32,
        direct: impl FnOnce(SpanMut<'_>) -> Result<T>,
        issue: impl FnOnce(&dyn AtomicChannel, Remote<'_>) -> Result<T>,
    ) -> Result<T> {
        let world = self.world;
        let place = world.segments.locate(target.addr(), width)?;
        check_aligned(target, width)?;
        if let Some(word) = world.segments.granted(Access::Amo, place, pe) {
            // SAFETY: the place is mapped there.
            return direct(unsafe { SpanMut::new(word, width) });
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
