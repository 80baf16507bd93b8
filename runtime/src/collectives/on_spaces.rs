//! Collectives whose buffers are in a space, or among variables that are not mapped. The CPU may not
//! be able to touch them, so each is puts and gets between two barriers.
//!
//! # Safety
//! As for [`Group`]. Each put and get checks its symmetric side.

use oxshmem_framework::{Arena as Segment, Result};

use super::combine::Sum;
use super::{Broadcast, Group, Levels, Reduction, Scan};
use crate::context::{CtxHandle, Issuer};
use crate::copy::Blocks;
use crate::transfer::Completion::{AtQuiet, OnReturn};
use crate::world::World;

/// Bytes that a member combines at a time.
const CHUNK: usize = 1 << 20;
/// A smaller share is not worth a member's transfers.
const LEAST_SHARE: usize = 16 << 10;

#[derive(Clone, Copy)]
pub(super) struct OnSpaces<'a, 'b>(&'a Group<'b>);

impl<'b> Group<'b> {
    /// `Some` if either buffer is in a space. They are symmetric, so all members answer alike.
    #[inline]
    pub(super) fn on_spaces(&self, dest: *mut u8, source: *const u8) -> Option<OnSpaces<'_, 'b>> {
        let spaces = &self.all.op.world.spaces;
        let is_in_space = |address| spaces.find(address).is_some();
        (is_in_space(dest.addr()) || is_in_space(source.addr())).then_some(OnSpaces(self))
    }

    /// `Some` if members would touch each other's copies of these buffers, and cannot.
    #[inline(always)]
    pub(super) fn on_unmapped<const N: usize>(
        &self,
        touched: [*const u8; N],
    ) -> Option<OnSpaces<'_, 'b>> {
        let world = self.all.op.world;
        let is_unmapped = !world.islands.get()?.map_variables
            && !matches!(self.levels, Levels::Flat)
            && touched.into_iter().any(|buffer| is_variable(world, buffer));
        is_unmapped.then_some(OnSpaces(self))
    }
}

#[cold]
#[inline(never)]
fn is_variable(world: &World, buffer: *const u8) -> bool {
    let place = world.segments.locate_source(buffer.addr(), 0);
    place.is_ok_and(|place| place.is_none_or(|it| it.segment == Segment::STATICS))
}

impl OnSpaces<'_, '_> {
    /// Runs `work` when every member has entered, and returns when all of theirs is complete.
    fn between_barriers(self, work: impl FnOnce(Issuer) -> Result<()>) -> Result<()> {
        let issuer = self.0.all.op.on(CtxHandle::collective())?;
        self.0.sync()?;
        work(issuer)?;
        issuer.quiet()?;
        self.0.sync()
    }

    /// Every member's number in the group and in the job. They start after this one, so that all do
    /// not turn to the same at once.
    fn in_turn(self) -> impl Iterator<Item = (u32, u32)> {
        let (members, own) = (self.0.all.members, self.0.all.index);
        let indices = (own + 1..members.size()).chain(0..=own);
        indices.map(|index| (index, members.at(index)))
    }

    #[inline(never)]
    pub unsafe fn broadcast(self, what: Broadcast, root: u32) -> Result<()> {
        let all = self.0.all;
        self.between_barriers(|issuer| match root != all.index || what.fills_root {
            // SAFETY: `dest` has `len` bytes.
            true => unsafe {
                issuer.get(
                    what.dest,
                    what.source,
                    what.len,
                    all.members.at(root),
                    AtQuiet,
                )
            },
            false => Ok(()),
        })
    }

    /// Puts `source` at `offset` in every member's `dest`.
    unsafe fn share(
        self,
        dest: *mut u8,
        offset: usize,
        source: *const u8,
        len: usize,
    ) -> Result<()> {
        self.between_barriers(|issuer| {
            // SAFETY: `source` has `len` bytes.
            let put =
                |pe| unsafe { issuer.put(dest.wrapping_add(offset), source, len, pe, AtQuiet) };
            self.in_turn().try_for_each(|(_, pe)| put(pe))
        })
    }

    #[inline(never)]
    pub unsafe fn fcollect(self, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe {
            self.share(
                dest,
                len.saturating_mul(self.0.all.index as usize),
                source,
                len,
            )
        }
    }

    #[inline(never)]
    pub unsafe fn collect(self, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        let (word, sum) = (self.0.all.scratch(), Reduction::of::<u64, Sum>());
        // SAFETY: the scratch word is symmetric, and peers touch it only within the scan.
        unsafe {
            word.write(len as u64);
            self.0
                .scan(word.cast(), word.cast(), 1, sum, Scan::Exclusive)?;
            self.share(dest, word.replace(0) as usize, source, len)
        }
    }

    #[inline(never)]
    pub unsafe fn alltoall(self, dest: *mut u8, source: *const u8, blocks: Blocks) -> Result<()> {
        let part = |stride: isize, index: u32| stride * blocks.count as isize * index as isize;
        let dest = dest.wrapping_offset(part(blocks.dest_stride, self.0.all.index));
        self.between_barriers(|issuer| {
            self.in_turn().try_for_each(|(index, pe)| {
                let source = source.wrapping_offset(part(blocks.source_stride, index));
                // SAFETY: the source holds these blocks.
                unsafe { issuer.put_blocks(dest, source, blocks, pe, AtQuiet) }
            })
        })
    }

    /// A reduction, or a scan. Each member combines one share of the elements for all, on its CPU,
    /// and nobody else touches that share, so `dest` may be `source`.
    #[inline(never)]
    pub unsafe fn combine(
        self,
        (dest, source): (*mut u8, *const u8),
        len: usize,
        how: Reduction,
        scan: Option<Scan>,
    ) -> Result<()> {
        let all = self.0.all;
        let share = len.div_ceil(self.0.size()).next_multiple_of(LEAST_SHARE);
        let start = len.min(share * all.index as usize);
        let end = len.min(start + share);
        let mut buffers = [(); 2].map(|()| vec![0u128; CHUNK.min(end - start).div_ceil(16)]);
        let [total, next] = buffers
            .each_mut()
            .map(|buffer| buffer.as_mut_ptr().cast::<u8>());
        // SAFETY: the buffers hold a chunk, and each transfer is done with them on return.
        self.between_barriers(|issuer| unsafe {
            for offset in (start..end).step_by(CHUNK) {
                let (len, source) = (CHUNK.min(end - offset), source.wrapping_add(offset));
                let give = |pe| issuer.put(dest.wrapping_add(offset), total, len, pe, OnReturn);
                total.write_bytes(0, len);
                for (index, pe) in all.members.iter().enumerate() {
                    issuer.get(next, source, len, pe, OnReturn)?;
                    if scan == Some(Scan::Exclusive) {
                        give(pe)?;
                    }
                    match index {
                        0 => total.copy_from(next, len),
                        _ => how.combine(total, total, next, len),
                    }
                    if scan == Some(Scan::Inclusive) {
                        give(pe)?;
                    }
                }
                if scan.is_none() {
                    self.in_turn().try_for_each(|(_, pe)| give(pe))?;
                }
            }
            Ok(())
        })
    }
}
