//! Issues the transfers that involve a space, or a local buffer on a device.

use oxshmem_framework::Result;

use super::issue::{Issuer, Target};
use super::variables::Way;
use crate::kinds::Memory;
use crate::spaces::{Courier, Space};
use crate::transfer::{Completion, Direction};

impl Issuer {
    pub(super) fn courier(self, space: &Space, pe: u32) -> Courier<'_> {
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
                Target::Unmapped(place)
                    if is_reachable
                        && !matches!(self.way_to(place, pe)?, Way::Server(_))
                        && !self.is_near(self.paths()?, pe) =>
                {
                    issue(0, local, completion)
                }
                Target::Unmapped(_) => lanes.bounce(direction, local, |done, piece| {
                    issue(done, piece, Completion::OnReturn)
                }),
            }
        }
    }
}
