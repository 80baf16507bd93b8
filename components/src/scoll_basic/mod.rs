//! scoll `basic`: every collective, from puts, gets and atomics alone.

mod carrier;
mod pairwise;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use oxshmem_framework::{
    ByteSize, Call, Collectives, Component, Group, Host, Operand, Operation, Reduction, Residence,
    Result, Scoll, SpanMut, params,
};

use self::carrier::Carrier;
use crate::scratch::{fill, word_in, zero};

params! {
    pub struct BasicParams {
        /// Across nodes, a collective that needs up to this much room sends its data at once, through
        /// the team's ring buffer. A larger one first waits for each receiver. More than 64K counts as
        /// 64K, and among the leaders of nodes more than 32K as 32K.
        eager_limit: ByteSize = "64K", level = 5, deprecated = ["/shmem_coll_eager_limit"];
        /// The pieces in which a long broadcast passes through three members or more. Less than 1K
        /// counts as 1K.
        chunk: ByteSize = "256K", level = 5;
    }
}

/// Up to this many members, a collect sends a put for each.
const FEW: u32 = 16;

#[derive(Clone, Copy)]
pub struct Basic {
    eager_limit: usize,
    chunk: usize,
}

impl Component for Basic {
    type Params = BasicParams;

    fn query(params: BasicParams, _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self {
            eager_limit: params.eager_limit.get() as usize,
            chunk: (params.chunk.get() as usize).max(1024),
        })
    }
}

impl Scoll for Basic {
    fn serves_all(&self) -> Result<bool> {
        Ok(true)
    }

    fn open(&self, group: Arc<dyn Group>) -> Result<Option<Arc<dyn Collectives>>> {
        Ok(Some(Arc::new(Team(Carrier::new(group)?, *self))))
    }
}

struct Team(Carrier, Basic);

impl Collectives for Team {
    fn barrier(&self) -> Result<bool> {
        self.0.barrier().map(|()| true)
    }

    fn run(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let Self(carrier, _) = self;
        match call.operation {
            _ if call.stream.is_some() => return Ok(None),
            Operation::COLLECT => return self.collect(call).map(Some),
            Operation::BROADCAST => self.broadcast(call)?,
            Operation::GATHER => self.gather(call, |rank| call.bound(rank))?,
            Operation::ALLTOALL => carrier.between_barriers(|| carrier.alltoall(call))?,
            Operation::ALLTOALLV => carrier.alltoallv(call).and_then(|()| carrier.finish())?,
            Operation::REDUCE
            | Operation::REDUCE_SCATTER
            | Operation::INCLUSIVE_SCAN
            | Operation::EXCLUSIVE_SCAN => self.combine(call)?,
            _ => return Ok(None),
        }
        Ok(Some(call.dest.len()))
    }
}

impl Team {
    fn buffer(
        &self,
        call: &Call<'_>,
        len: usize,
        synchronizes: bool,
    ) -> Result<Option<Operand<'_>>> {
        match call.is_on_host() {
            true => self.0.buffer(len, self.1.eager_limit, synchronizes),
            false => Ok(None),
        }
    }

    /// Runs `work` on `call`, or if that is private on a symmetric copy of it.
    fn on_symmetric(
        &self,
        call: &Call<'_>,
        work: impl FnOnce(&Call<'_>) -> Result<()>,
    ) -> Result<()> {
        if call.dest.residence() != Residence::PRIVATE {
            return work(call);
        }
        let (words, is_root) = (
            self.0.words(call.dest.len())?,
            call.root == self.0.member.rank,
        );
        let is_broadcast = call.operation == Operation::BROADCAST;
        if is_root || !is_broadcast {
            words.span_mut().copy_from(call.source.span());
        }
        work(&Call {
            dest: words,
            source: words,
            ..*call
        })?;
        if !is_root || !is_broadcast {
            call.dest.span_mut().copy_from(words.span());
        }
        zero(words.span_mut());
        Ok(())
    }

    fn broadcast(&self, call: &Call<'_>) -> Result<()> {
        let (carrier, member, root, len) = (&self.0, self.0.member, call.root, call.dest.len());
        let fills = member.rank != root || !call.skips_root;
        if !call.is_on_host() {
            let get = || carrier.group.get(root, call.dest, call.source, true);
            return carrier.between_barriers(|| if fills { get() } else { Ok(()) });
        }
        match self.buffer(call, len, false)? {
            Some(buffer) => carrier.run(call, buffer, |step| {
                member.broadcast_eagerly(root, len, step)
            })?,
            None => self.on_symmetric(call, |call| {
                carrier.run(call, call.dest, |step| {
                    member.broadcast(root, len, self.1.chunk, step)
                })
            })?,
        }
        if member.rank == root && fills {
            fill(call.dest.span_mut(), call.source.span());
        }
        Ok(())
    }

    fn combine(&self, call: &Call<'_>) -> Result<()> {
        let (carrier, member, len) = (&self.0, self.0.member, call.source.len());
        let is_scan = matches!(
            call.operation,
            Operation::INCLUSIVE_SCAN | Operation::EXCLUSIVE_SCAN
        );
        let (is_inclusive, scatters) = (
            call.operation == Operation::INCLUSIVE_SCAN,
            call.operation == Operation::REDUCE_SCATTER,
        );
        match self.buffer(call, member.eager_room(len), !is_scan)? {
            Some(buffer) => carrier.run(call, buffer, |step| match is_scan {
                true => member.scan_eagerly(len, is_inclusive, step),
                false => member.reduce_eagerly(
                    len,
                    if scatters {
                        call.block(member.rank)
                    } else {
                        0..len
                    },
                    step,
                ),
            }),
            None if scatters || !call.is_on_host() => {
                carrier.between_barriers(|| carrier.combine(call))
            }
            None if call.operation == Operation::REDUCE
                && call.dest.residence() != Residence::PRIVATE
                && let Some(buffer) = self.buffer(call, member.direct_room(len), true)? =>
            {
                carrier.run(call, buffer, |step| member.reduce_directly(len, step))
            }
            None => self.on_symmetric(call, |call| {
                carrier.run(call, call.dest, |step| match is_scan {
                    true => member.scan(len, is_inclusive, step),
                    false => member.reduce(len, call.reduction.size(), step),
                })
            }),
        }
    }

    fn gather(&self, call: &Call<'_>, bound: impl Fn(u32) -> usize) -> Result<()> {
        let (carrier, member) = (&self.0, self.0.member);
        if !call.is_on_host() {
            let block = call.dest.part(bound(member.rank)..bound(member.rank + 1));
            return carrier.between_barriers(|| carrier.spread(block, call.source));
        }
        let buffer = self.buffer(call, call.dest.len(), true)?;
        carrier.run(call, buffer.unwrap_or(call.dest), |step| {
            member.gather(bound, buffer.is_some(), step)
        })
    }

    /// Few members tell each other their lengths in one gather, with their blocks if those are short.
    fn collect_among_few(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let (carrier, member, len) = (&self.0, self.0.member, call.source.len());
        let room = self.1.eager_limit.min(carrier.facts.buffer_len);
        let slot = room / member.size as usize / 8 * 8;
        if member.size > FEW || slot == 0 {
            return Ok(None);
        }
        let Some(buffer) = self.buffer(call, room, true)? else {
            return Ok(None);
        };
        let at = |rank: u32, skipped, len| {
            buffer.part(rank as usize * slot + skipped..rank as usize * slot + skipped + len)
        };
        let (len_of, fits) = (|rank| word_in(at(rank, 0, 8).span()), |len| len <= slot - 8);
        at(member.rank, 0, 8).span_mut().store_word(len as u64);
        if fits(len) {
            at(member.rank, 8, len)
                .span_mut()
                .copy_from(call.source.span());
        }
        let used = |rank| 8 + Some(len_of(rank)).filter(|&len| fits(len)).unwrap_or(0);
        carrier.run(call, buffer, |step| member.gather_slots(slot, used, step))?;
        let mut bounds = [0; FEW as usize + 1];
        for rank in 0..member.size {
            bounds[rank as usize + 1] = bounds[rank as usize] + len_of(rank);
        }
        let total = bounds[member.size as usize];
        let dest = call.room_for(total)?;
        if (0..member.size).map(len_of).all(fits) {
            for (rank, ends) in (0..member.size).zip(bounds.windows(2)) {
                let block = dest.part(ends[0]..ends[1]).span_mut();
                block.copy_from(at(rank, 8, block.len()).span());
            }
        } else {
            self.gather(&Call { dest, ..*call }, |rank| bounds[rank as usize])?;
        }
        Ok(Some(total))
    }

    /// A scan and a sum give each member its own block and the total. It fetches the few other
    /// bounds that a gather needs from the members that they belong to.
    fn collect(&self, call: &Call<'_>) -> Result<usize> {
        if let Some(total) = self.collect_among_few(call)? {
            return Ok(total);
        }
        let (carrier, member, len) = (&self.0, self.0.member, call.source.len());
        let sum = |operation| {
            let mut word = len.to_ne_bytes();
            let word = Operand::from(SpanMut::from(&mut word[..]));
            self.combine(&Call {
                reduction: Reduction::SUM_OF_WORDS,
                ..Call::new(operation, word, word)
            })
            .map(|()| word_in(word.span()))
        };
        // After the words that those may use.
        let (end, shown) = (
            sum(Operation::INCLUSIVE_SCAN)?,
            carrier.words(16)?.part(8..16),
        );
        shown.span_mut().store_word(end as u64);
        let total = sum(Operation::REDUCE)?;
        let mut bounds = vec![
            (0, 0),
            (member.rank, end - len),
            (member.rank + 1, end),
            (member.size, total),
        ];
        for (_, first) in member.runs() {
            if bounds.iter().all(|known| known.0 != first) {
                let mut word = [0; 8];
                carrier
                    .group
                    .get(first - 1, SpanMut::from(&mut word[..]).into(), shown, false)?;
                bounds.push((first, usize::from_ne_bytes(word)));
            }
        }
        let bound = |rank| {
            bounds
                .iter()
                .find(|known| known.0 == rank)
                .map_or(0, |known| known.1)
        };
        // No member leaves either before all have fetched their bounds.
        match total {
            0 => carrier.barrier()?,
            _ => self.gather(
                &Call {
                    dest: call.room_for(total)?,
                    ..*call
                },
                bound,
            )?,
        }
        zero(shown.span_mut());
        Ok(total)
    }
}
