//! The collectives, in rounds. No member sends or receives much more than twice the data, whatever
//! their number.

use oxshmem_framework::Reduction;

use super::call::Buffers;
use super::intent::Agreement;
use super::rounds::{Rounds, nothing};
use crate::base::Result;
use crate::memory::Local;

/// While all its copies come to no more than this, a buffer goes whole to each member, in one round.
const MOST_UNSHARED: usize = 64 << 10;

/// Up to `len` bytes from `offset`, as far as there are any.
pub(super) fn piece(whole: Local<'_>, offset: usize, len: usize) -> Local<'_> {
    let offset = offset.min(whole.len());
    whole.part(offset, len.min(whole.len() - offset))
}

fn only_if(is_wanted: bool, piece: Local<'_>) -> Local<'_> {
    if is_wanted { piece } else { nothing() }
}

impl<'a> Rounds<'a> {
    fn size(&self) -> usize {
        self.comm.size() as usize
    }

    /// Whether each member should look after a share of `data`. Two gain nothing by that.
    fn shares(&self, data: Local<'_>) -> bool {
        self.size() > 2 && data.len() * self.size() > MOST_UNSHARED
    }

    /// Each member's share of `chunk`.
    fn share<'b>(&self, chunk: Local<'b>) -> impl Fn(u32) -> Local<'b> + Copy + use<'b> {
        let len = chunk.len().div_ceil(self.size()).next_multiple_of(64);
        move |rank| piece(chunk, rank as usize * len, len)
    }

    pub fn broadcast(&mut self, data: Local<'_>, root: u32) -> Result<()> {
        let (rank, is_root) = (self.comm.rank, self.comm.rank == root);
        if !self.shares(data) {
            return data.pieces(self.inbox.slot).try_for_each(|(_, piece)| {
                self.step(|_| only_if(is_root, piece))?;
                self.take(root, only_if(!is_root, piece))
            });
        }
        for (_, chunk) in data.pieces(self.inbox.slot * self.size()) {
            let share = self.share(chunk);
            self.step(|other| only_if(is_root, share(other)))?;
            self.take(root, only_if(!is_root, share(rank)))?;
            self.step(|other| only_if(other != root, share(rank)))?;
            self.comm
                .others()
                .try_for_each(|other| self.take(other, only_if(!is_root, share(other))))?;
        }
        Ok(())
    }

    /// `piece` where the CPU can read it.
    fn on_host<'b>(&self, piece: Local<'b>) -> Result<Local<'b>>
    where
        'a: 'b,
    {
        let copy = self.scratch(piece.len());
        match piece.gpu() {
            Some(_) => self.copy(copy, piece).map(|()| copy),
            None => Ok(piece),
        }
    }

    /// Combines `own`, on the host, with what the others have just given. It goes by rank, so that all
    /// get the same bits in every run.
    fn fold(&self, result: Local<'_>, own: Local<'_>, how: Reduction) -> Result<()> {
        let (rank, size, len) = (self.comm.rank, self.comm.size(), own.len());
        let of = |giver| {
            if giver == rank {
                own
            } else {
                self.taken(giver, len)
            }
        };
        let mut so_far = of(0);
        for giver in (1..size).filter(|_| len > 0) {
            let is_last = giver + 1 == size && result.gpu().is_none();
            let out = if is_last {
                result
            } else {
                self.taken(u32::from(rank == 0), len)
            };
            how.combine(out.span_mut(), so_far.span(), of(giver).span());
            so_far = out;
        }
        self.copy(result, so_far)
    }

    /// Without a root, every member gets the result.
    pub fn reduce(&mut self, data: Local<'_>, how: Reduction, root: Option<u32>) -> Result<()> {
        let (rank, wants) = (self.comm.rank, |rank| root.is_none_or(|root| root == rank));
        if !self.shares(data) {
            return data.pieces(self.inbox.slot).try_for_each(|(_, piece)| {
                let own = self.on_host(piece)?;
                self.step(|other| only_if(wants(other), own))?;
                if wants(rank) {
                    self.fold(piece, own, how)
                } else {
                    Ok(())
                }
            });
        }
        for (_, chunk) in data.pieces(self.inbox.slot * self.size()) {
            let share = self.share(chunk);
            self.step(share)?;
            let own = self.on_host(share(rank))?;
            let result = if wants(rank) {
                own
            } else {
                self.scratch(own.len())
            };
            self.fold(result, own, how)?;
            self.step(|other| only_if(wants(other), result))?;
            if wants(rank) {
                self.copy(share(rank), result)?;
                self.comm
                    .others()
                    .try_for_each(|other| self.take(other, share(other)))?;
            }
        }
        Ok(())
    }

    pub fn reduce_scatter(
        &mut self,
        buffers: &Buffers<'_>,
        how: Reduction,
        longest: usize,
    ) -> Result<()> {
        let (rank, slot) = (self.comm.rank, self.inbox.slot);
        (0..longest).step_by(slot).try_for_each(|offset| {
            let source = |rank: u32| piece(buffers.sources[rank as usize], offset, slot);
            self.step(source)?;
            self.fold(
                piece(buffers.dests[0], offset, slot),
                self.on_host(source(rank))?,
                how,
            )
        })
    }

    /// Each source goes to that member's destination for this one.
    pub fn exchange(
        &mut self,
        Buffers { dests, sources, .. }: &Buffers<'_>,
        agreement: &Agreement<'_>,
    ) -> Result<()> {
        let (comm, slot, targets) = (self.comm, self.inbox.slot, &agreement.targets);
        let own =
            |offset, len| [dests, sources].map(|it| piece(it[comm.rank as usize], offset, len));
        if agreement.has_targets {
            for other in comm.others() {
                if let (Some(target), _) = targets[other as usize] {
                    comm.context.put(
                        target,
                        sources[other as usize].blocking(),
                        comm.members.at(other),
                    )?;
                }
            }
            comm.context.quiet()?;
        }
        // Any round tells the others that their targets are filled.
        let end = agreement
            .longest
            .max(agreement.has_targets.into())
            .next_multiple_of(slot);
        for offset in (0..end).step_by(slot) {
            self.give(|other| {
                only_if(
                    targets[other as usize].0.is_none(),
                    piece(sources[other as usize], offset, slot),
                )
            })?;
            // While it is in the cache, and the others are busy.
            let [dest, source] = own(offset, slot);
            self.copy(dest, source)?;
            self.await_all()?;
            for other in comm.others().filter(|&it| !targets[it as usize].1) {
                self.take(other, piece(dests[other as usize], offset, slot))?;
            }
        }
        let [dest, source] = own(end, usize::MAX);
        self.copy(dest, source)
    }
}
