//! Collectives made of puts, gets and atomics alone, in O(log N) steps. They work on any transport.
//!
//! A member signals only those at a power of two's distance, each through a counter of its own in
//! the sync array. So a counter has one sender whatever the collective or its root, and a member
//! that runs ahead cannot be mistaken for another. No member's buffers are touched before it has
//! entered the collective, or after it has left.

mod eager;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

use oxshmem_framework::{AmoKind, SpanMut, Strided};

use super::Collectives;
use super::call::{Scan, share_of};
use super::combine::{Reduction, Scratch};
use crate::base::{Pes, Result};
use crate::memory::control::{Field, SYNC_WORDS};
use crate::memory::{Direction, Local, Queues, Symmetric, amo};
use crate::rma::Context;

/// Distances, for up to 2^24 members.
const ROUNDS: usize = 24;
/// The words of a sync array that come before its scratch words.
const COUNTERS: usize = 2 * ROUNDS;
/// Bytes fetched from a peer at a time to be combined.
const CHUNK: usize = 256 << 10;

/// The way to the member `2^round` places later or earlier, going round the end.
#[derive(Clone, Copy)]
enum Hop {
    Up(u32),
    Down(u32),
}

impl Hop {
    fn counter(self) -> usize {
        match self {
            Self::Up(round) => round as usize,
            Self::Down(round) => ROUNDS + round as usize,
        }
    }
}

/// Every routine is collective. Buffers are host memory.
pub(super) struct Flat {
    pub members: Pes,
    pub rank: u32,
    /// The address of this member's sync array.
    sync: usize,
    /// By rank: the bytes from there to that member's. Empty if they are symmetric.
    pub displacements: Box<[isize]>,
    /// How many signals it has consumed from each counter. `None` for an array like a program's
    /// `pSync`, whose counters must go back to zero instead.
    pub consumed: Option<[AtomicU64; COUNTERS]>,
    /// With how much of it is used.
    pub eager: Option<(Field, AtomicUsize)>,
    pub all: Arc<Collectives>,
}

impl Flat {
    pub fn new(all: &Arc<Collectives>, members: Pes, rank: u32, sync: usize) -> Self {
        let (displacements, consumed, eager, all) = (Box::default(), None, None, all.clone());
        Self {
            members,
            rank,
            sync,
            displacements,
            consumed,
            eager,
            all,
        }
    }

    pub fn context(&self) -> &Context {
        &self.all.context
    }

    fn size(&self) -> u32 {
        self.members.size()
    }

    fn rounds(&self) -> Range<u32> {
        0..self.size().next_power_of_two().ilog2()
    }

    fn rank_at(&self, hop: Hop) -> u32 {
        let distance = match hop {
            Hop::Up(round) => 1 << round,
            Hop::Down(round) => self.size() - (1 << round),
        };
        (self.rank + distance) % self.size()
    }

    /// The only members that this one ever signals.
    pub fn peers(&self) -> impl Iterator<Item = u32> {
        let hops = self
            .rounds()
            .flat_map(|round| [Hop::Up(round), Hop::Down(round)]);
        hops.map(|hop| self.rank_at(hop))
    }

    /// Where another member has what this one has at `buffer`, and its number in the job.
    fn there<'a>(&'a self, hop: Hop, buffer: Symmetric<'a>) -> Result<(Symmetric<'a>, u32)> {
        let (rank, address) = (self.rank_at(hop), buffer.address());
        let buffer = match self.displacements.get(rank as usize) {
            Some(&by) if address.wrapping_sub(self.sync) < SYNC_WORDS * 8 => self
                .context()
                .memory
                .dest(address.wrapping_add_signed(by), buffer.len())?,
            _ => buffer,
        };
        Ok((buffer, self.members.at(rank)))
    }

    fn sync_words(&self, first: usize, len: usize) -> Result<Symmetric<'_>> {
        self.context().memory.dest(self.sync + 8 * first, len)
    }

    /// Runs a collective of this group's on a copy of `values`, up to 128 bytes that are not symmetric.
    pub fn on_scratch(
        &self,
        values: SpanMut<'_>,
        run: impl FnOnce(Symmetric<'_>) -> Result<()>,
    ) -> Result<()> {
        let scratch = self
            .sync_words(COUNTERS, 8 * (SYNC_WORDS - COUNTERS))?
            .part(0, values.len());
        scratch.own().span_mut().copy_from(values.read_only());
        run(scratch)?;
        values.copy_from(scratch.own().span());
        Queues::default().zero(scratch.own())
    }

    /// Leaves the sync array ready for another team. Every signal to it has been consumed.
    pub fn retire(&self) -> Result<()> {
        match self
            .consumed
            .iter()
            .flatten()
            .any(|count| count.load(Relaxed) > 0)
        {
            true => Queues::default().zero(self.sync_words(0, 8 * COUNTERS)?.own()),
            false => Ok(()),
        }
    }

    fn signal(&self, to: Hop) -> Result<()> {
        let (counter, pe) = self.there(to, self.sync_words(to.counter(), 8)?)?;
        fence(Release);
        self.context().post(counter, amo(AmoKind::Add, 1), pe)
    }

    fn wait(&self, from: Hop) -> Result<()> {
        let (context, number) = (self.context(), (from.counter() + ROUNDS) % COUNTERS);
        let (word, consumed) = (
            self.sync_words(number, 8)?,
            self.consumed.as_ref().map(|all| &all[number]),
        );
        let (counter, before) = (
            word.own().view::<AtomicU64>(),
            consumed.map_or(0, |it| it.load(Relaxed)),
        );
        let sender = self.members.at(self.rank_at(from));
        context.waits.until(Some(sender), || {
            (counter.load(Acquire) > before).then_some(Ok(()))
        })?;
        match consumed {
            Some(consumed) => {
                consumed.store(before + 1, Relaxed);
                Ok(())
            }
            // The next signal may be on its way, so this has to be an atomic like the sender's.
            None => context
                .fetch(word, amo(AmoKind::Add, u64::MAX), context.memory.job.pe)
                .map(drop),
        }
    }

    /// A put, and a signal that arrives after it.
    fn deliver(&self, to: Hop, dest: Symmetric<'_>, source: Local<'_>) -> Result<()> {
        let (dest, pe) = self.there(to, dest)?;
        self.context().put(dest, source, pe)?;
        self.context().fence()?;
        self.signal(to)
    }

    fn get(&self, from: Hop, dest: SpanMut<'_>, source: Symmetric<'_>) -> Result<()> {
        let (source, pe) = self.there(from, source)?;
        self.context().get(dest.into(), source, pe)
    }

    pub fn barrier(&self) -> Result<()> {
        self.rounds().try_for_each(|round| {
            self.signal(Hop::Up(round))?;
            self.wait(Hop::Down(round))
        })
    }

    /// This member's parent in the binomial tree under `root`, and its children, farthest first.
    fn tree(&self, root: u32) -> (Option<Hop>, impl Iterator<Item = Hop>) {
        let rank = (self.rank + self.size() - root) % self.size();
        let level = rank.trailing_zeros();
        let has_child = move |&round: &u32| round < level && rank + (1 << round) < self.size();
        (
            (rank != 0).then_some(Hop::Down(level)),
            self.rounds().filter(has_child).rev().map(Hop::Up),
        )
    }

    /// Reductions pair members off within the largest power of two. This is one partner for each
    /// round, on a member that is within it.
    fn partners(&self) -> impl Iterator<Item = Hop> {
        (0..self.size().ilog2()).map(move |round| match self.rank >> round & 1 {
            0 => Hop::Up(round),
            _ => Hop::Down(round),
        })
    }

    /// Pairs each member beyond that power of two with one within it, which acts for both.
    fn extra_partner(&self) -> Option<Hop> {
        let round = self.size().ilog2();
        if self.rank >= 1 << round {
            return Some(Hop::Down(round));
        }
        (self.rank + (1 << round) < self.size()).then_some(Hop::Up(round))
    }

    /// Fills `dest` on all but the root, which alone uses `source`.
    pub fn broadcast(&self, dest: Symmetric<'_>, source: Local<'_>, root: u32) -> Result<()> {
        if let Some(buffer) = self.reserve(dest.len())? {
            return self.broadcast_eagerly(dest.own(), source, root, buffer);
        }
        let (parent, mut children) = self.tree(root);
        if let Some(parent) = parent {
            self.signal(parent)?;
            self.wait(parent)?;
        }
        let source = parent.map_or(source, |_| dest.own());
        children.try_for_each(|child| {
            self.wait(child)
                .and_then(|()| self.deliver(child, dest, source))
        })
    }

    /// Partners halve what they are responsible for, and then exchange the results. One member
    /// computes each element, so all get the same bits.
    pub fn reduce<'a>(
        &self,
        dest: Symmetric<'a>,
        mut source: Symmetric<'a>,
        how: Reduction,
    ) -> Result<()> {
        if self.reduce_eagerly(dest.own(), source.own(), how)? {
            return Ok(());
        }
        let extra = self.extra_partner();
        if let Some(host @ Hop::Down(_)) = extra {
            self.signal(host)?;
            return self.wait(host);
        }
        // Partners have to agree on which buffer holds their values.
        if self.size() == 1 || !self.size().is_power_of_two() {
            match extra {
                Some(extra) => self
                    .wait(extra)
                    .and_then(|()| self.combine_with(extra, dest, source, how))?,
                None => Queues::default().copy(dest.own(), source.own())?,
            }
            source = dest;
        }
        let (mut part, mut parts) = (dest, Vec::new());
        for partner in self.partners() {
            let half = part.len() / how.size() / 2 * how.size();
            part = match partner {
                Hop::Up(_) => part.part(0, half),
                Hop::Down(_) => part.from(half),
            };
            self.signal(partner)?;
            self.wait(partner)?;
            self.combine_with(
                partner,
                part,
                source.part(part.offset() - dest.offset(), part.len()),
                how,
            )?;
            parts.push((partner, part));
            source = dest;
        }
        for (partner, part) in parts.into_iter().rev() {
            self.deliver(partner, part, part.own())?;
            self.wait(partner)?;
        }
        extra.map_or(Ok(()), |extra| self.deliver(extra, dest, dest.own()))
    }

    /// Combines this member's `source` and another's into `dest`.
    fn combine_with(
        &self,
        other: Hop,
        dest: Symmetric<'_>,
        source: Symmetric<'_>,
        how: Reduction,
    ) -> Result<()> {
        let mut scratch = Scratch::new(dest.len().min(CHUNK));
        for (offset, dest) in dest.own().pieces(CHUNK) {
            let (own, fetched) = (source.part(offset, dest.len()), scratch.first(dest.len()));
            self.get(other, fetched, own)?;
            how.combine(dest.span_mut(), own.own().span(), fetched.read_only());
        }
        Ok(())
    }

    pub fn scan(
        &self,
        dest: Symmetric<'_>,
        source: Local<'_>,
        how: Reduction,
        scan: Scan,
    ) -> Result<()> {
        let (mut scratch, queues) = (Scratch::new(dest.len().min(CHUNK)), Queues::default());
        queues.copy(dest.own(), source)?;
        for (offset, own) in dest.own().pieces(CHUNK) {
            let (buffer, earlier) = (dest.part(offset, own.len()), scratch.first(own.len()));
            for round in self.rounds() {
                if self.shift(round, earlier, buffer)? {
                    how.combine(own.span_mut(), earlier.read_only(), own.span());
                }
            }
            if scan == Scan::Exclusive {
                match self.shift(0, earlier, buffer)? {
                    true => queues.copy(own, earlier.into())?,
                    false => queues.zero(own)?,
                }
            }
        }
        Ok(())
    }

    /// Copies `buffer` of the member `2^round` places earlier into `fetched`, if there is one. On
    /// return this member's own `buffer` may change.
    fn shift(&self, round: u32, fetched: SpanMut<'_>, buffer: Symmetric<'_>) -> Result<bool> {
        let (later, earlier) = (Hop::Up(round), Hop::Down(round));
        let has_later = self.rank + (1 << round) < self.size();
        let has_earlier = self.rank >= 1 << round;
        if has_later {
            self.signal(later)?;
        }
        if has_earlier {
            self.wait(earlier)?;
            self.get(earlier, fetched, buffer)?;
            self.signal(earlier)?;
        }
        if has_later {
            self.wait(later)?;
        }
        Ok(has_earlier)
    }

    /// Completes `dest`, of which each member has its own block. That of `rank` starts at
    /// `start_of(rank)`, and the last ends at `start_of(size)`.
    pub fn complete(&self, dest: Symmetric<'_>, start_of: impl Fn(u32) -> usize) -> Result<()> {
        let (size, end, eager) = (self.size(), self.rank + 1, self.reserve(dest.len())?);
        let blocks = |first, end| (start_of(first), start_of(end) - start_of(first));
        match (eager, blocks(self.rank, end)) {
            (Some(eager), (at, len)) => eager
                .part(at, len)
                .own()
                .span_mut()
                .copy_from(dest.part(at, len).own().span()),
            (None, _) => self
                .rounds()
                .try_for_each(|round| self.signal(Hop::Down(round)))?,
        }
        for round in self.rounds() {
            // Each round doubles the run of blocks, ending with its own, that a member has.
            let count = (1 << round).min(size - (1 << round));
            let (wrapped, later) = (count.saturating_sub(end), Hop::Up(round));
            let run = |(at, len)| match eager {
                Some(eager) => (eager.part(at, len), eager.part(at, len).own_lasting()),
                None => (dest.part(at, len), dest.part(at, len).own()),
            };
            if eager.is_none() {
                self.wait(later)?;
            }
            let (last, first) = (
                run(blocks(end + wrapped - count, end)),
                run(blocks(size - wrapped, size)),
            );
            self.context()
                .put(last.0, last.1, self.members.at(self.rank_at(later)))?;
            self.deliver(later, first.0, first.1)?;
            self.wait(Hop::Down(round))?;
        }
        eager.inspect(|eager| dest.own().span_mut().copy_from(eager.own().span()));
        Ok(())
    }

    /// The puts of an exchange, complete on return, with `source` of any kind. The caller's barriers
    /// surround this.
    pub fn put_to_each(
        &self,
        dest: Symmetric<'_>,
        source: Symmetric<'_>,
        shape: Strided,
    ) -> Result<()> {
        let (size, own) = (self.size() as usize, self.rank as usize);
        let (offset, len) = share_of(shape, shape.dest_stride, size, own);
        let dest = dest.part(offset, len);
        for rank in (own + 1..size).chain(0..=own) {
            let (offset, len) = share_of(shape, shape.source_stride, size, rank);
            let source = source.part(offset, len).own_lasting();
            if rank == own && source.gpu().or(dest.own().gpu()).is_none() {
                dest.own().span_mut().copy_strided(source.span(), shape);
            } else {
                self.context().transfer_strided(
                    Direction::Put,
                    dest,
                    source,
                    shape,
                    self.members.at(rank as u32),
                )?;
            }
        }
        self.context().quiet()
    }
}
