//! Collectives in which each member turns to every other, between two barriers. They take operands of
//! any kind.

use std::ops::Range;

use oxshmem_framework::{Call, Operand, Operation, Result};

use super::carrier::Carrier;
use super::schedule::Member;
use crate::scratch::{Scratch, pieces, share, uneven_exchange, zero};

/// Bytes that a member combines at a time.
const CHUNK: usize = 1 << 20;
/// A smaller share is not worth a member's transfers.
const LEAST_SHARE: usize = 16 << 10;

impl Carrier {
    /// Runs `work` when every member has entered, and returns when all of theirs is complete.
    pub fn between_barriers(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.barrier()?;
        work()?;
        self.finish()
    }

    pub fn finish(&self) -> Result<()> {
        self.group.quiet().and_then(|()| self.barrier())
    }

    /// Every rank, starting with this one. So all do not turn to the same at once, and none holds up
    /// another's transfer with its own copy.
    fn ranks(&self) -> impl Iterator<Item = u32> {
        (self.member.rank..self.member.size).chain(0..self.member.rank)
    }

    /// Puts `source` in every member's `block`.
    pub fn spread(&self, block: Operand<'_>, source: Operand<'_>) -> Result<()> {
        self.ranks()
            .try_for_each(|rank| self.group.put(rank, block, source, true))
    }

    pub fn alltoall(&self, call: &Call<'_>) -> Result<()> {
        self.ranks().try_for_each(|rank| {
            let (shape, dest, source) = call.exchange(self.member.size, self.member.rank, rank);
            self.group.put_strided(rank, dest, source, shape)
        })
    }

    pub fn alltoallv(&self, call: &Call<'_>) -> Result<()> {
        self.ranks().try_for_each(|rank| {
            let (dest, source) = uneven_exchange(call, self.member.size as usize, rank as usize);
            self.group.put(rank, dest, source, true)
        })
    }

    /// A reduction, a reduce-scatter or a scan. Each member combines one share of the elements for
    /// all, on its CPU, and nobody else touches that share, so `dest` may be `source`.
    pub fn combine(&self, call: &Call<'_>) -> Result<()> {
        let (group, operation, share) = (&self.group, call.operation, self.share_of(call));
        let [mut total, mut next] = [(); 2].map(|()| Scratch::default());
        for piece in pieces(share.clone(), CHUNK) {
            let (total, next) = (total.first(piece.len()), next.first(piece.len()));
            let put_if = |wanted, rank| match operation == wanted {
                true => group.put(rank, call.dest.part(piece.clone()), total.into(), false),
                false => Ok(()),
            };
            zero(total);
            for rank in 0..self.member.size {
                group.get(rank, next.into(), call.source.part(piece.clone()), false)?;
                put_if(Operation::EXCLUSIVE_SCAN, rank)?;
                match rank {
                    0 => total.copy_from(next.read_only()),
                    _ => call
                        .reduction
                        .combine(total, total.read_only(), next.read_only()),
                }
                put_if(Operation::INCLUSIVE_SCAN, rank)?;
            }
            self.ranks()
                .try_for_each(|rank| put_if(Operation::REDUCE, rank))?;
            if operation == Operation::REDUCE_SCATTER {
                let dest = call
                    .dest
                    .part(piece.start - share.start..piece.end - share.start);
                group.put(self.member.rank, dest, total.into(), false)?;
            }
        }
        Ok(())
    }

    fn share_of(&self, call: &Call<'_>) -> Range<usize> {
        let Member { rank, size } = self.member;
        match call.operation {
            Operation::REDUCE_SCATTER => call.block(rank),
            _ => share(call.source.len(), rank as usize, size as usize, LEAST_SHARE),
        }
    }
}
