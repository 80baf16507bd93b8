//! Collectives that read and write the members' own operands, between a step that shows who has
//! arrived and one that shows who is done.

use std::ops::Range;

use oxshmem_framework::{Call, Error, Operand, Operation, Residence, Result, SpanMut};

use super::Team;
use super::meeting::{Collect, Meeting};
use super::signals::Bytes;
use crate::scratch::{fill, pieces, share, uneven_exchange, zero};

/// Bytes reduced at a time: results are still in the first-level cache when they are handed out.
const TILE: usize = 8 << 10;
/// What passes between two stages of a broadcast. It stays in a second-level cache.
const PIECE: usize = 128 << 10;
/// A broadcast up to this long is quicker in one stage, whatever domains it crosses.
const UNRELAYED: usize = 8 << 10;

#[repr(align(64))]
struct Tile(Bytes<TILE>);

impl<M: Meeting> Team<M> {
    /// Declines a call if the operands that others have to touch are not mapped.
    #[inline(never)]
    pub(super) fn run_in_place(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let [dests, sources] =
            [call.dest, call.source].map(|it| it.residence() == Residence::MAPPED);
        match call.operation {
            Operation::BROADCAST if dests => self.broadcast(call)?,
            Operation::GATHER if dests => self.gather(call)?,
            Operation::COLLECT if dests => return self.collect(call).map(Some),
            Operation::ALLTOALL if dests => self.alltoall(call, sources && !M::IS_FLAT)?,
            Operation::ALLTOALLV if dests => self.alltoallv(call)?,
            Operation::REDUCE if dests && sources => self.reduce(call)?,
            Operation::REDUCE_SCATTER if sources => self.reduce_scatter(call)?,
            Operation::INCLUSIVE_SCAN | Operation::EXCLUSIVE_SCAN if dests && sources => {
                self.scan(call)?
            }
            _ => return Ok(None),
        }
        Ok(Some(call.dest.len()))
    }

    #[inline(always)]
    fn copy_of<'a>(&self, rank: usize, operand: Operand<'a>) -> Result<Operand<'a>> {
        #[cold]
        fn outsider(rank: usize) -> Error {
            Error::failed(format_args!(
                "member {rank} is not in the team of the space that a buffer belongs to, or runs another executable"
            ))
        }
        operand
            .at(self.members[rank].place().index)
            .ok_or_else(|| outsider(rank))
    }

    /// Starting after this member, so that not all go for the same one first.
    #[inline(always)]
    fn others(&self) -> impl Iterator<Item = usize> {
        let (rank, size) = (self.rank, self.members.len());
        (rank + 1..rank + size).map(move |other| if other < size { other } else { other - size })
    }

    /// Only the root reads its source, so that need not be mapped, or valid on the others.
    #[inline(never)]
    fn broadcast(&self, call: &Call<'_>) -> Result<()> {
        let (meeting, root) = (&self.meeting, call.root as usize);
        if !M::IS_FLAT || (self.relay.depth() > 1 && call.dest.len() > UNRELAYED) {
            return self.relay(call);
        } else if self.members.len() > 2 {
            return self.hand_round(call);
        }
        let step = meeting.arrive()?;
        if self.rank != root {
            return meeting.await_arrival(root, meeting.arrive()?);
        }
        let (len, mut filled) = (if call.skips_root { 0 } else { call.dest.len() }, 0);
        let fill_own = |bytes: Range<usize>| {
            fill(
                call.dest.part(bytes.clone()).span_mut(),
                call.source.part(bytes).span(),
            );
        };
        // What the root has just written is in its cache, and so may the other's `dest` be.
        for other in self.others() {
            let dest = self.copy_of(other, call.dest)?.span_mut();
            // The other comes first, but only once it is there.
            while len - filled > PIECE && !meeting.has_arrived(other, step) {
                fill_own(filled..filled + PIECE);
                filled += PIECE;
            }
            meeting.await_arrival(other, step)?;
            dest.copy_from(call.source.span());
        }
        meeting.arrive()?;
        fill_own(filled..len);
        Ok(())
    }

    /// The root fills one member's `dest`, and the rest copy each piece from there once it shows that.
    /// Only that member waits for them.
    #[inline(never)]
    fn hand_round(&self, call: &Call<'_>) -> Result<()> {
        let (meeting, root) = (&self.meeting, call.root as usize);
        let holder = (root + usize::from(call.skips_root)) % self.members.len();
        let held = self.copy_of(holder, call.dest)?;
        if holder != root {
            let step = meeting.arrive()?;
            (self.rank == root)
                .then(|| meeting.await_arrival(holder, step))
                .transpose()?;
        }
        for piece in pieces(0..held.len(), PIECE) {
            let (held, own) = (held.part(piece.clone()), call.dest.part(piece.clone()));
            if self.rank == root {
                fill(held.span_mut(), call.source.part(piece).span());
                meeting.arrive()?;
            } else {
                let step = meeting.arrive()?;
                meeting.await_arrival(root, step)?;
                fill(own.span_mut(), held.span());
            }
        }
        if self.rank == holder {
            meeting.barrier()
        } else {
            meeting.arrive().map(drop)
        }
    }

    /// The root fills one member's `dest`, and the rest copy from each other's. Pieces follow each
    /// other, with a barrier after each stage.
    #[inline(never)]
    fn relay(&self, call: &Call<'_>) -> Result<()> {
        let (root, len) = (call.root as usize, call.dest.len());
        let holder = (root + usize::from(call.skips_root)) % self.members.len();
        let (source, lag, depth) = match self
            .relay
            .source(holder, &self.members[holder].place().domains)
        {
            (source, lag) if len > UNRELAYED && !call.skips_root => {
                (source, lag, self.relay.depth())
            }
            // A root that leaves its `dest` alone could not pass anything on.
            _ => (holder, 1, 1),
        };
        let copy = match self.rank {
            rank if rank == root && holder == root && call.skips_root => None,
            rank if rank == root => Some((self.copy_of(holder, call.dest)?, call.source, 0)),
            rank if rank == holder => None,
            _ => Some((call.dest, self.copy_of(source, call.dest)?, lag)),
        };
        if holder != root {
            self.meeting.barrier()?;
        }
        for stage in 0..len.div_ceil(PIECE) + depth {
            if let Some((dest, source, lag)) = copy.filter(|copy| stage >= copy.2) {
                let piece = len.min((stage - lag) * PIECE)..len.min((stage - lag + 1) * PIECE);
                fill(
                    dest.part(piece.clone()).span_mut(),
                    source.part(piece).span(),
                );
            }
            self.meeting.barrier()?;
        }
        Ok(())
    }

    /// A few members write their blocks to each other. Many would fight over the lines that short
    /// blocks share, so they read them.
    #[inline(never)]
    fn gather(&self, call: &Call<'_>) -> Result<()> {
        let block = call.dest.part(call.block(self.rank as u32));
        if M::IS_FLAT {
            let step = self.meeting.arrive()?;
            fill(block.span_mut(), call.source.span());
            for other in self.others() {
                let copy = self.copy_of(other, block)?.span_mut();
                self.meeting.await_arrival(other, step)?;
                copy.copy_from(call.source.span());
            }
        } else {
            fill(block.span_mut(), call.source.span());
            self.meeting.barrier()?;
            for other in self.others() {
                let block = call.dest.part(call.block(other as u32));
                block
                    .span_mut()
                    .copy_from(self.copy_of(other, block)?.span());
            }
        }
        self.meeting.barrier()
    }

    #[inline(never)]
    fn collect(&self, call: &Call<'_>) -> Result<usize> {
        let (len, source) = (call.source.len(), call.source.span());
        let Collect {
            before,
            total,
            is_done,
        } = self.meeting.begin_collect(&self.members, self.rank, call)?;
        if is_done {
            return Ok(total);
        }
        let block = call.room_for(total)?.part(before..before + len);
        fill(block.span_mut(), source);
        for other in self.others().filter(|_| len > 0) {
            self.copy_of(other, block)?.span_mut().copy_from(source);
        }
        self.meeting.barrier().map(|()| total)
    }

    #[inline(never)]
    fn alltoall(&self, call: &Call<'_>, reads: bool) -> Result<()> {
        let (step, own, size) = (
            self.meeting.arrive()?,
            self.rank as u32,
            self.members.len() as u32,
        );
        let (shape, dest, source) = call.exchange(size, own, own);
        dest.span_mut().copy_strided(source.span(), shape);
        for other in self.others() {
            let (_, to, from) = call.exchange(size, other as u32, other as u32);
            let (to, from) = if reads {
                (to, self.copy_of(other, source)?)
            } else {
                (self.copy_of(other, dest)?, from)
            };
            self.meeting.await_arrival(other, step)?;
            to.span_mut().copy_strided(from.span(), shape);
        }
        self.meeting.barrier()
    }

    #[inline(never)]
    fn alltoallv(&self, call: &Call<'_>) -> Result<()> {
        for rank in self.others().chain([self.rank]) {
            let (dest, source) = uneven_exchange(call, self.members.len(), rank);
            self.copy_of(rank, dest)?
                .span_mut()
                .copy_from(source.span());
        }
        self.meeting.barrier()
    }

    /// The bytes of `len` that this member combines for all.
    fn share_of(&self, len: usize) -> Range<usize> {
        share(len, self.rank, self.members.len(), 64)
    }

    /// Between two barriers, calls `work` with each tile of `bytes`, and as much scratch memory.
    #[inline(always)]
    fn each_tile(
        &self,
        bytes: Range<usize>,
        work: impl Fn(Range<usize>, SpanMut<'_>) -> Result<()>,
    ) -> Result<()> {
        let scratch = Tile(Bytes::uninit());
        self.meeting.barrier()?;
        pieces(bytes, TILE).try_for_each(|tile| work(tile.clone(), scratch.0.first(tile.len())))?;
        self.meeting.barrier()
    }

    /// Combines all members' copies of `source` in their order, so that all get the same bits.
    #[inline(always)]
    fn fold(
        &self,
        call: &Call<'_>,
        result: SpanMut<'_>,
        source: Operand<'_>,
        partial: SpanMut<'_>,
    ) -> Result<()> {
        let (size, mut so_far) = (self.members.len(), self.copy_of(0, source)?.span());
        for rank in 1..size {
            // In place, `result` is a source that is still needed until the last round.
            let out = if rank + 1 == size { result } else { partial };
            call.reduction
                .combine(out, so_far, self.copy_of(rank, source)?.span());
            so_far = out.read_only();
        }
        fill(result, so_far);
        Ok(())
    }

    #[inline(never)]
    fn reduce(&self, call: &Call<'_>) -> Result<()> {
        let len = call.dest.len();
        // While it is little, each member doing all the work beats handing results around.
        let is_shared = len * self.members.len() > self.reduce_split
            || call.source.as_ptr() == call.dest.as_ptr();
        if M::IS_FLAT && self.members.len() == 2 && call.source.as_ptr() != call.dest.as_ptr() {
            return self.reduce_by_writing(call, is_shared);
        }
        self.each_tile(
            if is_shared {
                self.share_of(len)
            } else {
                0..len
            },
            |tile, partial| {
                let result = call.dest.part(tile.clone());
                self.fold(call, result.span_mut(), call.source.part(tile), partial)?;
                for other in self.others().filter(|_| is_shared) {
                    self.copy_of(other, result)?
                        .span_mut()
                        .copy_from(result.span());
                }
                Ok(())
            },
        )
    }

    /// Each of a pair writes what the other combines to that one's `dest`. If the other read it from the
    /// source, the program's next stores there would each wait for a line to come back.
    #[inline(never)]
    fn reduce_by_writing(&self, call: &Call<'_>, is_shared: bool) -> Result<()> {
        let (step, other, len) = (self.meeting.arrive()?, 1 - self.rank, call.dest.len());
        let (own, theirs) = (self.share_of(len), self.copy_of(other, call.dest)?);
        let rest = match other {
            _ if !is_shared => 0..len,
            0 => 0..own.start,
            _ => own.end..len,
        };
        self.meeting.await_arrival(other, step)?;
        theirs
            .part(rest.clone())
            .span_mut()
            .copy_from(call.source.part(rest).span());
        self.meeting.barrier()?;
        if !is_shared {
            let mut both = [call.source.span(), call.dest.span()];
            both.swap(0, self.rank);
            call.reduction
                .combine(call.dest.span_mut(), both[0], both[1]);
            return Ok(());
        }
        for tile in pieces(own, TILE) {
            let (result, source) = (
                call.dest.part(tile.clone()).span_mut(),
                call.source.part(tile.clone()).span(),
            );
            call.reduction.combine(result, source, result.read_only());
            theirs.part(tile).span_mut().copy_from(result.read_only());
        }
        self.meeting.barrier()
    }

    #[inline(never)]
    fn reduce_scatter(&self, call: &Call<'_>) -> Result<()> {
        let block = call.source.part(call.block(self.rank as u32));
        self.each_tile(0..block.len(), |tile, partial| {
            self.fold(
                call,
                call.dest.part(tile.clone()).span_mut(),
                block.part(tile),
                partial,
            )
        })
    }

    #[inline(never)]
    fn scan(&self, call: &Call<'_>) -> Result<()> {
        let second = Tile(Bytes::uninit());
        self.each_tile(self.share_of(call.dest.len()), |tile, first| {
            let (mut before, mut after) = (first, second.0.first(tile.len()));
            zero(before);
            for rank in 0..self.members.len() {
                call.reduction.combine(
                    after,
                    before.read_only(),
                    self.copy_of(rank, call.source.part(tile.clone()))?.span(),
                );
                let result = if call.operation == Operation::INCLUSIVE_SCAN {
                    after
                } else {
                    before
                };
                self.copy_of(rank, call.dest.part(tile.clone()))?
                    .span_mut()
                    .copy_from(result.read_only());
                (before, after) = (after, before);
            }
            Ok(())
        })
    }
}
