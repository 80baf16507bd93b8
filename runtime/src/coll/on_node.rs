//! Collectives among PEs that can load from and store to each other's memory.
//!
//! Short payloads travel beside the flags. Longer ones are read and written in place, between a step
//! that shows who has arrived and one that shows who is done.

use std::sync::Arc;

use bytemuck::{bytes_of, bytes_of_mut};
use oxshmem_framework::{Span, SpanMut, Strided};

use super::Collectives;
use super::call::{Scan, share_of};
use super::combine::{Reduction, Scratch, TILE, Tile};
use super::flags::{Flags, Member, PAYLOAD};
use crate::base::{Error, Result, Shape, bail};
use crate::memory::{Local, Symmetric};

static ZEROS: [u8; TILE] = [0; TILE];

/// Every routine is collective. Buffers are host memory, and mapped unless the payload is short.
pub(crate) struct OnNode {
    pub flags: Flags,
    pub(super) all: Arc<Collectives>,
}

/// A member's copy.
#[inline(always)]
fn copy_of<'a>(member: &Member, buffer: Symmetric<'a>) -> Result<Local<'a>> {
    match buffer.mapped_at(member.node_rank) {
        Some(copy) => Ok(copy),
        None => bail!(
            "PE {} is not in the team of the space that a buffer belongs to",
            member.pe
        ),
    }
}

#[inline(always)]
fn fill(dest: SpanMut<'_>, source: Span<'_>) {
    if dest.as_ptr().cast_const() != source.as_ptr() {
        dest.copy_from(source);
    }
}

#[inline(always)]
fn word_in(payload: Span<'_>) -> u64 {
    let mut word = 0;
    SpanMut::from(bytes_of_mut(&mut word)).copy_from(payload);
    word
}

/// Those for short payloads are inlined, so that a length which the caller knows is a constant.
impl OnNode {
    pub(super) fn is_leader(&self) -> bool {
        self.flags.rank() == 0
    }

    /// A barrier that also tells whether all members give the same word.
    #[inline(always)]
    pub(super) fn all_give(&self, word: u64) -> Result<bool> {
        let posting = self.flags.exchange(bytes_of(&word).into())?;
        Ok(self
            .flags
            .others()
            .iter()
            .all(|it| word_in(it.payload(posting, 8)) == word))
    }

    /// Only the root has a `source`.
    #[inline(always)]
    pub fn broadcast_short(
        &self,
        dest: Option<SpanMut<'_>>,
        source: Option<Span<'_>>,
        len: usize,
        root: usize,
    ) -> Result<()> {
        let posted = self.flags.announce(root, source, len)?;
        dest.inspect(|dest| dest.copy_from(posted));
        Ok(())
    }

    #[inline(always)]
    pub fn fcollect_short(&self, dest: SpanMut<'_>, source: Span<'_>) -> Result<()> {
        let (posting, len) = (self.flags.exchange(source)?, source.len());
        let block = |rank| dest.part(rank * len..(rank + 1) * len);
        block(self.flags.rank()).copy_from(source);
        for member in self.flags.others() {
            block(member.rank).copy_from(member.payload(posting, len));
        }
        Ok(())
    }

    /// Each member posts its blocks of `len` bytes for the others, leaving out the one for itself.
    #[inline(always)]
    pub fn alltoall_short(
        &self,
        dest: SpanMut<'_>,
        source: Span<'_>,
        len: usize,
        size: usize,
    ) -> Result<()> {
        let (flags, own, total) = (&self.flags, self.flags.rank(), (size - 1) * len);
        let block = |index: usize| index * len..(index + 1) * len;
        let posted =
            |sender: usize, receiver: usize| block(receiver - usize::from(receiver > sender));
        let mut packed = [0; PAYLOAD];
        let packed = SpanMut::from(&mut packed[..total]);
        for member in flags.others() {
            packed
                .part(posted(own, member.rank))
                .copy_from(source.part(block(member.rank)));
        }
        let posting = flags.exchange(packed.read_only())?;
        dest.part(block(own)).copy_from(source.part(block(own)));
        for member in flags.others() {
            dest.part(block(member.rank)).copy_from(
                member
                    .payload(posting, total)
                    .part(posted(member.rank, own)),
            );
        }
        Ok(())
    }

    /// Exchanges short sources, and combines those of the first `count` members into `dest`.
    #[inline(always)]
    pub fn reduce_short(
        &self,
        dest: SpanMut<'_>,
        source: Span<'_>,
        how: Reduction,
        count: usize,
    ) -> Result<()> {
        let (posting, len) = (self.flags.exchange(source)?, source.len());
        let payload = |rank| self.flags.member(rank).payload(posting, len);
        match count {
            2 if self.flags.size() == 2 => {
                let other = &self.flags.others()[0];
                // This member's flag shares a cache line with the other's, which is about to change.
                let theirs = other.payload(posting, len);
                let (first, second) = if other.rank == 0 {
                    (theirs, source)
                } else {
                    (source, theirs)
                };
                how.combine(dest, first, second);
            }
            0 => dest.copy_from(ZEROS[..len].into()),
            1 => dest.copy_from(payload(0)),
            _ => how.combine(dest, payload(0), payload(1)),
        }
        (2..count).for_each(|rank| how.combine(dest, dest.read_only(), payload(rank)));
        Ok(())
    }

    /// Only the root has a `source`, which need not be mapped.
    #[inline]
    pub(super) fn broadcast(
        &self,
        dest: Option<Symmetric<'_>>,
        source: Option<Symmetric<'_>>,
        len: usize,
        root: usize,
    ) -> Result<()> {
        let (flags, memory) = (&self.flags, &self.all.context.memory);
        let dest = dest.map(Symmetric::own);
        if len <= PAYLOAD {
            return self.broadcast_short(
                dest.map(Local::span_mut),
                source.map(|it| it.own().span()),
                len,
                root,
            );
        }
        // The root says where its source is: other members' `source` need not be valid.
        let mut place = source.map_or([0; 2], |it| [it.arena().id, it.offset() as u64]);
        let note = SpanMut::from(bytes_of_mut(&mut place));
        self.broadcast_short(
            source.is_none().then_some(note),
            source.map(|_| note.read_only()),
            16,
            root,
        )?;
        if let Some(source) = source {
            dest.inspect(|dest| fill(dest.span_mut(), source.own().span()));
            return flags.barrier();
        }
        // If the root called another collective, the note may be anything.
        let find = |arena: &crate::memory::Arena| {
            memory.find(arena.base().wrapping_add(place[1] as usize), len)
        };
        let (Some(dest), Some(source)) = (dest, memory.arena(place[0]).and_then(find)) else {
            return Err(Error::failed(
                "the root's source cannot be reached: do all PEs make this same call?",
            ));
        };
        let root = flags.member(root);
        match source
            .mapped_at(root.node_rank)
            .filter(|it| it.gpu().is_none())
        {
            Some(mapped) => fill(dest.span_mut(), mapped.span()),
            None => self.all.context.get(dest, source, root.pe)?,
        }
        flags.enter();
        Ok(())
    }

    /// Puts `source` in every member's `block`, once each has entered the step of its `arrival`.
    #[inline(never)]
    fn spread(&self, block: Symmetric<'_>, source: Span<'_>, arrival: Option<u64>) -> Result<()> {
        fill(block.own().span_mut(), source);
        for member in self.flags.others() {
            let copy = copy_of(member, block)?.span_mut();
            arrival.map_or(Ok(()), |step| self.flags.await_entry(member, step))?;
            copy.copy_from(source);
        }
        self.flags.barrier()
    }

    #[inline]
    pub(super) fn fcollect(&self, dest: Symmetric<'_>, source: Span<'_>) -> Result<()> {
        match source.len() {
            ..=PAYLOAD => self.fcollect_short(dest.own().span_mut(), source),
            len => self.spread(
                dest.part(self.flags.rank() * len, len),
                source,
                Some(self.flags.enter()),
            ),
        }
    }

    /// `dest` is checked once the total is known.
    pub(super) fn collect(&self, dest: usize, source: Span<'_>) -> Result<()> {
        let (flags, len) = (&self.flags, source.len());
        let posting = flags.exchange(bytes_of(&(len as u64)).into())?;
        let len_of = |rank| word_in(flags.member(rank).payload(posting, 8)) as usize;
        let sum = |count| (0..count).map(len_of).fold(0, usize::saturating_add);
        match sum(flags.size()) {
            0 => Ok(()),
            total => {
                let dest = self.all.context.memory.dest(dest, total)?;
                self.spread(dest.part(sum(flags.rank()), len), source, None)
            }
        }
    }

    /// Whether an exchange of this shape is short.
    pub(super) fn is_short(&self, shape: Strided) -> bool {
        [shape.dest_stride, shape.source_stride] == [shape.len as isize; 2]
            && shape.total() * (self.flags.size() - 1) <= PAYLOAD
    }

    pub(super) fn alltoall(
        &self,
        dest: Symmetric<'_>,
        source: Local<'_>,
        shape: Strided,
    ) -> Result<()> {
        let (flags, size) = (&self.flags, self.flags.size());
        if self.is_short(shape) {
            return self.alltoall_short(dest.own().span_mut(), source.span(), shape.total(), size);
        }
        let step = flags.enter();
        let (offset, len) = share_of(shape, shape.dest_stride, size, flags.rank());
        let blocks = dest.part(offset, len);
        let send = |dest: Local<'_>, rank| {
            let (offset, len) = share_of(shape, shape.source_stride, size, rank);
            dest.span_mut()
                .copy_strided(source.part(offset, len).span(), shape);
        };
        send(blocks.own(), flags.rank());
        for member in flags.others() {
            let copy = copy_of(member, blocks)?;
            flags.await_entry(member, step)?;
            send(copy, member.rank);
        }
        flags.barrier()
    }

    /// Members combine in the team's order, so all get the same bits.
    #[inline]
    pub(super) fn reduce(
        &self,
        dest: Symmetric<'_>,
        source: Symmetric<'_>,
        how: Reduction,
    ) -> Result<()> {
        let (flags, size) = (&self.flags, self.flags.size());
        if source.len() <= PAYLOAD {
            return self.reduce_short(dest.own().span_mut(), source.own().span(), how, size);
        }
        // While it is little, each member doing all the work beats handing results around.
        let is_shared =
            source.len() * size > self.all.reduce_split || source.address() == dest.address();
        self.each_tile([dest, source], is_shared, |[dest, source], partial| {
            let (result, source_of) = (dest.own().span_mut(), |rank| {
                copy_of(flags.member(rank), source)
            });
            let mut so_far = source_of(0)?.span();
            for rank in 1..size {
                // In place, `result` is a source that is still needed until the last round.
                let out = if rank + 1 == size { result } else { partial };
                how.combine(out, so_far, source_of(rank)?.span());
                so_far = out.read_only();
            }
            fill(result, so_far);
            for member in flags.others().iter().filter(|_| is_shared) {
                copy_of(member, dest)?
                    .span_mut()
                    .copy_from(result.read_only());
            }
            Ok(())
        })
    }

    pub(super) fn scan(
        &self,
        dest: Symmetric<'_>,
        source: Symmetric<'_>,
        how: Reduction,
        scan: Scan,
    ) -> Result<()> {
        if source.len() <= PAYLOAD {
            let count = self.flags.rank() + usize::from(scan == Scan::Inclusive);
            return self.reduce_short(dest.own().span_mut(), source.own().span(), how, count);
        }
        self.each_tile([dest, source], true, |[dest, source], before| {
            before.copy_from(ZEROS[..before.len()].into());
            self.scan_tile(dest, before, how, scan, |member| {
                Ok(copy_of(member, source)?.span())
            })
        })
    }

    /// This node's part of a scan over several. The leader puts the node's total in its `dest`, where
    /// `among_leaders` replaces it with the total of all earlier nodes.
    pub(super) fn scan_node(
        &self,
        [dest, source]: [Symmetric<'_>; 2],
        how: Reduction,
        scan: Scan,
        among_leaders: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.flags.barrier()?;
        if self.is_leader() {
            // In place, the total would overwrite the leader's own source.
            let (mut saved, mut before) = (Scratch::new(source.len()), Tile::new());
            let (saved, total) = (saved.first(source.len()), dest.own().span_mut());
            saved.copy_from(source.own().span());
            total.copy_from(saved.read_only());
            for member in self.flags.others() {
                how.combine(total, total.read_only(), copy_of(member, source)?.span());
            }
            among_leaders()?;
            for (offset, tile) in dest.own().pieces(TILE) {
                let (len, before) = (tile.len(), before.first(tile.len()));
                before.copy_from(tile.span());
                self.scan_tile(
                    dest.part(offset, len),
                    before,
                    how,
                    scan,
                    |member| match member.rank {
                        0 => Ok(saved.read_only().part(offset..offset + len)),
                        _ => Ok(copy_of(member, source.part(offset, len))?.span()),
                    },
                )?;
            }
        }
        self.flags.barrier()
    }

    /// Scans one tile of every member, starting from the total in the scratch memory `before`.
    fn scan_tile<'a>(
        &self,
        dest: Symmetric<'_>,
        before: SpanMut<'_>,
        how: Reduction,
        scan: Scan,
        source_of: impl Fn(&Member) -> Result<Span<'a>>,
    ) -> Result<()> {
        let mut after = Tile::new();
        let (mut before, mut after) = (before, after.first(dest.len()));
        for member in (0..self.flags.size()).map(|rank| self.flags.member(rank)) {
            how.combine(after, before.read_only(), source_of(member)?);
            let result = if scan == Scan::Inclusive {
                after
            } else {
                before
            };
            copy_of(member, dest)?
                .span_mut()
                .copy_from(result.read_only());
            (before, after) = (after, before);
        }
        Ok(())
    }

    /// Between two barriers, calls `work` with each tile of the buffers, or of this member's share
    /// of them, and as much scratch memory.
    #[inline(always)]
    fn each_tile<'a>(
        &self,
        buffers: [Symmetric<'a>; 2],
        is_shared: bool,
        mut work: impl FnMut([Symmetric<'a>; 2], SpanMut<'_>) -> Result<()>,
    ) -> Result<()> {
        let (len, rank, mut scratch) = (buffers[0].len(), self.flags.rank(), Tile::new());
        let share = || len.div_ceil(self.flags.size()).next_multiple_of(64);
        let own = if is_shared {
            rank * share()..len.min((rank + 1) * share())
        } else {
            0..len
        };
        self.flags.barrier()?;
        for offset in own.clone().step_by(TILE) {
            let len = TILE.min(own.end - offset);
            work(buffers.map(|it| it.part(offset, len)), scratch.first(len))?;
        }
        self.flags.barrier()
    }
}
