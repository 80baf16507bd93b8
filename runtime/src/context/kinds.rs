//! Issues the operations that involve a space, or a local buffer on a device.

use oxshmem_framework::{Amo, Result, SpanMut};

use super::issue::{Issuer, Target};
use crate::kinds::Memory;
use crate::spaces::{Courier, Space};
use crate::transfer::{Completion, Direction};

impl Issuer {
    fn courier(self, space: &Space, pe: u32) -> Courier<'_> {
        Courier {
            world: self.world,
            space,
            pe,
            lanes: &self.context.lanes,
            transport: self.context.paths.as_ref().map(|paths| paths.transport()),
        }
    }

    /// Opens the queue and the bounce buffer for the device of `sample`, which it reads. A driver
    /// may not do either while a kernel waits for this context.
    pub fn prepare_device(self, sample: Memory<'_>) -> Result<()> {
        let lanes = &self.context.lanes;
        // SAFETY: the sample is borrowed, and the copy is complete on return.
        unsafe { lanes.bounce(Direction::Put, sample, |_, _| Ok(())) }
    }

    /// A put or a get whose ends may be of any kind.
    ///
    /// # Safety
    /// `len` bytes at `local` are valid until `completion`.
    #[inline(never)]
    pub(super) unsafe fn transfer_any_kind(
        self,
        direction: Direction,
        [symmetric, local]: [*const u8; 2],
        len: usize,
        pe: u32,
        completion: Completion,
    ) -> Result<()> {
        let (world, lanes) = (self.world, &self.context.lanes);
        let (kind, is_reachable) = world.kind_of(local.addr())?;
        let local = kind.memory(local.expose_provenance(), len);
        // SAFETY: as the caller promises, and the symmetric side is checked.
        unsafe {
            if let Some(space) = world.spaces.locate(symmetric.addr(), len)? {
                let offset = space.offset_of(symmetric.addr());
                let courier = self.courier(&space, pe);
                let issued = courier.transfer(direction, (local, is_reachable), offset, completion);
                return issued.map_err(|error| self.blame(pe, error));
            }
            let issue = |done: usize, piece: Memory<'_>, completion| {
                let ends = [symmetric.wrapping_add(done), piece.as_ptr()];
                self.transfer_plainly(direction, ends, piece.len, pe, completion)
            };
            if local.gpu.is_none() {
                return issue(0, local, completion);
            }
            match self.target(direction, symmetric, len, pe)? {
                Target::Mapped(mapped) => {
                    let mapped = Memory::host(mapped.expose_provenance(), len);
                    lanes.transfer(direction, local, mapped, completion)
                }
                Target::ThroughChannel(_) if is_reachable && !self.is_near(self.paths()?, pe) => {
                    issue(0, local, completion)
                }
                Target::ThroughChannel(_) => lanes.bounce(direction, local, |done, piece| {
                    issue(done, piece, Completion::OnReturn)
                }),
            }
        }
    }

    /// Performs `amo` if the word is in a space. Unless it `fetches`, the value means nothing.
    #[inline]
    pub(super) fn atomic_in_space(
        self,
        (target, width): (*mut u8, usize),
        amo: Amo,
        fetches: bool,
        pe: u32,
    ) -> Result<Option<u64>> {
        let Some(space) = self.world.spaces.locate(target.addr(), width)? else {
            return Ok(None);
        };
        super::issue::check_aligned(target, width)?;
        let offset = space.offset_of(target.addr());
        let old = self.courier(&space, pe).atomic(offset, width, amo, fetches);
        old.map(Some).map_err(|error| self.blame(pe, error))
    }

    /// Does a non-blocking fetch whose word is in a space or whose result is on a device, and
    /// returns false for any other.
    pub(super) fn fetch_nbi_any_kind(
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
