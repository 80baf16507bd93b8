//! Blocks of a space. Each call is collective over its team, and gives all members one outcome.

use super::Space;
use crate::context::CtxHandle;
use crate::failure::Op;
use crate::kinds::{Lanes, Result, refuse};
use crate::lock;
use crate::memory::allocator::Request;

impl Op {
    /// Returns the block's address. `len` is not zero.
    pub fn allocate_in(
        self,
        space: &Space,
        len: usize,
        align: usize,
        zeroed: bool,
    ) -> Result<usize> {
        let mut reserved = None;
        let mut reserve = || {
            let (kind, whole, most) = (space.kind(), space.len, space.align);
            if !align.is_power_of_two() || align > most {
                refuse!(
                    Argument,
                    "the alignment is {align}: give a power of two up to {most}"
                );
            }
            reserved = Request::new(len, align)
                .and_then(|request| lock(&space.allocator).allocate(request));
            let Some(offset) = reserved else {
                refuse!(
                    Failed,
                    "{len} bytes do not fit in what is free of a space of {whole} bytes of {kind}"
                );
            };
            let block = space.memory().part(offset, len);
            if zeroed {
                // SAFETY: it is the new block.
                unsafe { Lanes::default().zero(block) }?;
            }
            Ok(block.address)
        };
        let own = reserve();
        let offset = reserved.unwrap_or(0);
        let agreed = self.agree_on_block(space, own, [len, offset]);
        if let Some(offset) = reserved.filter(|_| agreed.is_err()) {
            lock(&space.allocator).free(offset);
        }
        agreed
    }

    pub fn free_in(self, space: &Space, address: usize) -> Result<()> {
        let offset = space.offset_of(address);
        let find = || match lock(&space.allocator).len_of(offset) {
            Some(_) => Ok(()),
            None => refuse!(
                Argument,
                "address {address:#x} is not the start of a block of this space: was it freed already?"
            ),
        };
        self.agree_on_block(space, find(), [0, offset])?;
        lock(&space.allocator).free(offset);
        Ok(())
    }

    /// A barrier that completes the default context, and checks that all mean the same block.
    fn agree_on_block<T>(self, space: &Space, own: Result<T>, block: [usize; 2]) -> Result<T> {
        let team = self.team_of(space)?;
        self.announce_quiet();
        let completed = self.on(CtxHandle::DEFAULT)?.quiet();
        let own = completed.map_err(Into::into).and(own);
        let [len, offset] = block.map(|value| value as u64);
        let (own, [least_len, least_offset, not_len, not_offset]) =
            team.share_outcome(self, own, [len, offset, !len, !offset])?;
        if [least_len, least_offset] != [!not_len, !not_offset] {
            refuse!(
                Argument,
                "the members of the space gave different sizes, alignments or blocks"
            );
        }
        Ok(own)
    }
}
