//! A group, as its components reach it.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use oxshmem_framework::{
    self as framework, AmoKind, Collectives, GroupFacts, Operand, Place, Residence, SpanMut,
    Strided,
};

use super::ring::Ring;
use super::storage::{Part, Storage};
use super::{Common, Group};
use crate::base::{Error, Pes, Result, bail, lock, os};
use crate::job::exit;
use crate::memory::{Direction, Local, Memory, Queues, Symmetric, amo};
use crate::wait::Futex;

thread_local! {
    /// A component passes on only an error's text, and the guard needs its cause too.
    static FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
}

#[cold]
pub(super) fn lent(error: Error) -> framework::Error {
    FAILURE.set(Some(error.clone()));
    error.into()
}

/// The error of the runtime's that a component's stands for, if there is one.
#[cold]
pub(super) fn returned(error: framework::Error) -> Error {
    let text = error.to_string();
    FAILURE
        .take()
        .filter(|own| text.ends_with(&own.to_string()))
        .unwrap_or_else(|| error.into())
}

pub(super) struct Members {
    pub common: Arc<Common>,
    pub pes: Pes,
    pub rank: u32,
    pub storage: Storage,
    pub is_on_node: bool,
    /// How much of the counters components have taken.
    claimed: AtomicUsize,
    pub has_lines: AtomicBool,
    /// Which [`Part`]s of the slot it has given to subgroups.
    pub parts: [AtomicBool; 3],
    ring: Mutex<Ring>,
    idles: AtomicUsize,
    /// There are puts that the next signal has to follow.
    owes_fence: AtomicBool,
    pub fallback: OnceLock<Weak<dyn Collectives>>,
}

impl Members {
    pub fn new(common: &Arc<Common>, pes: Pes, rank: u32, storage: Storage) -> Self {
        let (claimed, has_lines, parts, ring, idles, owes_fence, fallback) = Default::default();
        let is_on_node =
            matches!(storage, Storage::Slots(..)) && common.context.memory.are_near(&pes);
        Self {
            common: common.clone(),
            pes,
            rank,
            storage,
            is_on_node,
            claimed,
            has_lines,
            parts,
            ring,
            idles,
            owes_fence,
            fallback,
        }
    }

    #[inline(always)]
    pub fn memory(&self) -> &Memory {
        &self.common.context.memory
    }

    pub fn pe_of(&self, rank: u32) -> Result<u32> {
        match self.pes.get(rank as i32) {
            Some(pe) => Ok(pe),
            None => bail!(
                "a component has asked for member {rank} of {}",
                self.pes.size()
            ),
        }
    }

    fn ring_of(&self, rank: u32) -> Result<Option<Symmetric<'_>>> {
        if self.is_on_node {
            Ok(None)
        } else {
            self.storage.ring(self.memory(), rank)
        }
    }

    /// Where the member of `rank` has what this one has in `operand`, which is not empty.
    fn there(&self, rank: u32, operand: Operand<'_>, is_written: bool) -> Result<Symmetric<'_>> {
        let (memory, address, len) = (self.memory(), operand.as_ptr().addr(), operand.len());
        let offset_in = |own: Symmetric<'_>| {
            Some(address.wrapping_sub(own.address())).filter(|&it| it < own.len())
        };
        if let Some(offset) = offset_in(self.storage.counters(memory, self.rank)?) {
            return Ok(self.storage.counters(memory, rank)?.part(offset, len));
        }
        if let Some(offset) = self.ring_of(self.rank)?.and_then(offset_in)
            && let Some(ring) = self.ring_of(rank)?
        {
            return Ok(ring.part(offset, len));
        }
        if is_written {
            memory.dest(address, len)
        } else {
            memory.source(address, len)
        }
    }

    fn here<'a>(
        &'a self,
        operand: Operand<'a>,
        is_written: bool,
        is_deferred: bool,
    ) -> Result<Local<'a>> {
        Ok(match operand.residence() {
            Residence::PRIVATE if is_written => operand.span_mut().into(),
            Residence::PRIVATE => operand.span().into(),
            _ if is_deferred => self.there(self.rank, operand, is_written)?.own_lasting(),
            _ => self.there(self.rank, operand, is_written)?.own(),
        })
    }

    /// Between `local` and the copy of `other` that a member has.
    fn transfer(
        &self,
        direction: Direction,
        rank: u32,
        [local, other]: [Operand<'_>; 2],
        is_deferred: bool,
    ) -> Result<()> {
        let (pe, is_put) = (self.pe_of(rank)?, direction == Direction::Put);
        if local.is_empty() {
            return Ok(());
        }
        let (local, other) = (
            self.here(local, !is_put, is_deferred)?,
            self.there(rank, other, is_put)?,
        );
        if rank == self.rank && local.gpu().or(other.own().gpu()).is_none() {
            let (dest, source) = direction.order(local, other.own());
            return Queues::default().copy(dest, source);
        }
        self.common.context.transfer(direction, other, local, pe)
    }

    fn counter(&self, rank: u32, counter: Operand<'_>) -> Result<(Symmetric<'_>, u32)> {
        if counter.len() != 8 || !counter.as_ptr().cast::<u64>().is_aligned() {
            bail!("a component's counter is not an aligned word of 8 bytes");
        }
        self.pe_of(rank)
            .and_then(|pe| Ok((self.there(rank, counter, true)?, pe)))
    }

    fn await_word(
        &self,
        rank: Option<u32>,
        word: &AtomicU64,
        least: u64,
        wakes: bool,
    ) -> Result<()> {
        let (waits, pe) = (
            &self.common.context.waits,
            rank.map(|rank| self.pe_of(rank)).transpose()?,
        );
        let Some(waker) = pe
            .filter(|_| wakes)
            .and_then(|pe| self.memory().job.node.rank_of(pe))
        else {
            return waits.until(pe, || (word.load(Acquire) >= least).then_some(Ok(())));
        };
        let mut waiter = waits.waiter(pe);
        while let seen = word.load(Acquire)
            && seen < least
        {
            waiter.pause(Some(Futex::new(word, seen as u32, waits.sleepers(waker))))?;
        }
        Ok(())
    }

    fn open_subgroup(&self, ranks: &[u32]) -> Result<Group> {
        let (Storage::Slots(slots, Part::Team), Some(rank)) =
            (&self.storage, ranks.iter().position(|&it| it == self.rank))
        else {
            bail!(
                "a component has asked for a subgroup without this member, or of a group that cannot be divided"
            );
        };
        let pes = Pes::from_list(
            ranks
                .iter()
                .map(|&rank| self.pe_of(rank))
                .collect::<Result<_>>()?,
        );
        let part = if self.memory().are_near(&pes) {
            Part::OnNode
        } else {
            Part::AcrossNodes
        };
        if self.parts[part as usize].swap(true, Relaxed)
            || (part == Part::OnNode && self.has_lines.swap(true, Relaxed))
        {
            bail!("components have asked for two subgroups of one sort");
        }
        Group::open(Self::new(
            &self.common,
            pes,
            rank as u32,
            Storage::Slots(slots.among(ranks), part),
        ))
    }
}

// SAFETY: `common` keeps the node's memory and its records mapped.
unsafe impl framework::Group for Members {
    fn facts(&self) -> framework::Result<GroupFacts> {
        Ok(GroupFacts {
            rank: self.rank,
            size: self.pes.size(),
            buffer_len: self
                .ring_of(self.rank)
                .map_err(lent)?
                .map_or(0, |ring| ring.len() / 2),
            polls: self.common.context.waits.polls(),
            is_on_node: self.is_on_node,
            is_transient: !matches!(self.storage, Storage::Slots(..)),
            can_be_divided: matches!(self.storage, Storage::Slots(_, Part::Team)),
        })
    }

    fn pe(&self, rank: u32) -> framework::Result<u32> {
        self.pe_of(rank).map_err(lent)
    }

    fn nodes(&self) -> framework::Result<Vec<u32>> {
        let nodes = self.common.nodes.get();
        Ok(self
            .pes
            .iter()
            .map(|pe| nodes.map_or(pe, |nodes| nodes.of(pe)))
            .collect())
    }

    fn place(&self, rank: u32) -> framework::Result<Option<Place>> {
        let (memory, pe) = (self.memory(), self.pe(rank)?);
        let Some(index) = memory
            .job
            .node
            .rank_of(pe)
            .filter(|_| memory.is_direct || rank == self.rank)
        else {
            return Ok(None);
        };
        let mut place = Place {
            index: index as u32,
            domains: memory.job.node.domains[index],
            flag: 0,
            lines: 0,
            sleepers: 0,
        };
        if let (true, Storage::Slots(slots, _)) = (self.is_on_node, &self.storage) {
            let (flag, lines) = self.common.node_memory.of(index, slots.of(rank));
            (place.flag, place.lines) = (
                flag.first(0).as_ptr().expose_provenance(),
                lines.first(0).as_ptr().expose_provenance(),
            );
            place.sleepers = self
                .common
                .context
                .waits
                .sleepers(index)
                .as_ptr()
                .expose_provenance();
        }
        Ok(Some(place))
    }

    fn claim_lines(&self) -> framework::Result<bool> {
        Ok(self.is_on_node && !self.has_lines.swap(true, Relaxed))
    }

    fn claim(&self, len: usize) -> framework::Result<Option<usize>> {
        let room = self.counters()?.len();
        let take = |used: usize| {
            Some(used + len.min(2 * room).next_multiple_of(16)).filter(|&end| end <= room)
        };
        Ok(self.claimed.fetch_update(Relaxed, Relaxed, take).ok())
    }

    fn counters(&self) -> framework::Result<Operand<'_>> {
        Ok(self
            .storage
            .counters(self.memory(), self.rank)
            .map_err(lent)?
            .operand())
    }

    fn buffer(
        &self,
        len: usize,
        synchronizes: bool,
        has_met: bool,
    ) -> framework::Result<Option<Operand<'_>>> {
        let ring = self
            .ring_of(self.rank)
            .map_err(lent)?
            .filter(|ring| len <= ring.len() / 2);
        let ring = ring.ok_or_else(|| {
            framework::Error::failed("a component has asked for more than the ring buffer lends")
        })?;
        let start = lock(&self.ring).take(ring.len(), len, synchronizes, has_met);
        Ok(start.map(|start| ring.part(start, len).operand()))
    }

    fn put(
        &self,
        rank: u32,
        dest: Operand<'_>,
        source: Operand<'_>,
        deferred: bool,
    ) -> framework::Result<()> {
        self.owes_fence.store(true, Relaxed);
        self.transfer(Direction::Put, rank, [source, dest], deferred)
            .map_err(lent)
    }

    fn put_signal(
        &self,
        rank: u32,
        dest: Operand<'_>,
        source: Operand<'_>,
        deferred: bool,
        counter: Operand<'_>,
    ) -> framework::Result<()> {
        let issue = || {
            let (counter, pe) = self.counter(rank, counter)?;
            let put = || {
                Ok::<_, Error>((
                    self.there(rank, dest, true)?,
                    self.here(source, false, deferred)?,
                ))
            };
            let put = (!dest.is_empty()).then(put).transpose()?;
            if self.owes_fence.load(Relaxed) {
                self.owes_fence.store(false, Relaxed);
                self.common.context.fence()?;
            }
            self.common
                .context
                .put_signal(put, counter, amo(AmoKind::Add, 1), pe)
        };
        issue().map_err(lent)
    }

    fn put_strided(
        &self,
        rank: u32,
        dest: Operand<'_>,
        source: Operand<'_>,
        shape: Strided,
    ) -> framework::Result<()> {
        let issue = || {
            let (pe, context) = (self.pe_of(rank)?, &self.common.context);
            let dest = self.there(rank, dest.part(0..shape.extent(shape.dest_stride)), true)?;
            let source = self.here(
                source.part(0..shape.extent(shape.source_stride)),
                false,
                true,
            )?;
            if rank != self.rank || source.gpu().or(dest.own().gpu()).is_some() {
                self.owes_fence.store(true, Relaxed);
                return context.transfer_strided(Direction::Put, dest, source, shape, pe);
            }
            dest.own().span_mut().copy_strided(source.span(), shape);
            Ok(())
        };
        if shape.len == 0 || shape.count == 0 {
            Ok(())
        } else {
            issue().map_err(lent)
        }
    }

    fn get(
        &self,
        rank: u32,
        dest: Operand<'_>,
        source: Operand<'_>,
        deferred: bool,
    ) -> framework::Result<()> {
        self.transfer(Direction::Get, rank, [dest, source], deferred)
            .map_err(lent)
    }

    fn add(&self, rank: u32, counter: Operand<'_>, value: u64) -> framework::Result<()> {
        fence(Release);
        let post = |(counter, pe)| {
            self.common
                .context
                .post(counter, amo(AmoKind::Add, value), pe)
        };
        self.counter(rank, counter).and_then(post).map_err(lent)
    }

    fn quiet(&self) -> framework::Result<()> {
        self.common.context.quiet().map_err(lent)
    }

    fn wait(
        &self,
        rank: Option<u32>,
        word: SpanMut<'_>,
        least: u64,
        wakes: bool,
    ) -> framework::Result<()> {
        self.await_word(rank, Local::from(word).view(), least, wakes)
            .map_err(lent)
    }

    fn wake(&self, word: SpanMut<'_>) -> framework::Result<()> {
        os::futex_wake(word.as_ptr().addr());
        Ok(())
    }

    fn idle(&self) -> framework::Result<()> {
        // Asking may take a system call.
        if self.idles.fetch_add(1, Relaxed) % 4096 == 4095 {
            exit::notices(self.memory().job.launcher.link, None).map_err(lent)?;
        }
        self.common.context.waits.idle().map_err(lent)
    }

    fn subgroup(&self, ranks: Vec<u32>) -> framework::Result<Arc<dyn Collectives>> {
        Ok(Arc::new(self.open_subgroup(&ranks).map_err(lent)?))
    }

    fn fallback(&self) -> framework::Result<Arc<dyn Collectives>> {
        let fallback = self.fallback.get().and_then(Weak::upgrade);
        fallback.ok_or_else(|| {
            framework::Error::failed("the group has no fallback for the fallback itself")
        })
    }

    fn device(
        &self,
        operand: Operand<'_>,
    ) -> framework::Result<Option<Arc<dyn framework::Device>>> {
        let found = self.memory().find(operand.as_ptr().addr(), operand.len());
        Ok(found.and_then(|it| Some(it.own().gpu()?.device.clone())))
    }
}
