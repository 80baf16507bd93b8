//! The two ways in which members meet, and the collectives whose payloads travel as they do.

use oxshmem_framework::{Call, Operation, Reduction, Result, SHORT_BYTES, Span, SpanMut, Strided};

use super::flags::Flags;
use super::signals::{Bytes, Member, WORD};
use super::tree::Tree;
use crate::scratch::{word_in, zero};

pub trait Meeting: Send + Sync + 'static {
    /// Whether members are so few that each can follow every other.
    const IS_FLAT: bool;

    fn barrier(&self) -> Result<()>;

    /// Shows that this member has come this far, and returns the step to await of others.
    fn arrive(&self) -> Result<u64>;

    fn await_arrival(&self, rank: usize, step: u64) -> Result<()>;

    fn has_arrived(&self, rank: usize, step: u64) -> bool;

    /// Tells the others how much this member gives to a collect.
    fn begin_collect(&self, members: &[Member], rank: usize, call: &Call<'_>) -> Result<Collect>;

    /// Does a call on host memory if it is short enough, and says whether it was.
    fn run_short(&self, call: &Call<'_>, rank: usize) -> Result<bool>;

    /// The same for [`Collectives::run_word`](oxshmem_framework::Collectives::run_word).
    fn run_word(
        &self,
        _: Operation,
        _: SpanMut<'_>,
        _: Span<'_>,
        _: u32,
        _: Reduction,
    ) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Default)]
pub struct Collect {
    /// The total of the earlier members' lengths.
    pub before: usize,
    pub total: usize,
    /// The blocks came with their lengths, and are in `dest`. If not, a barrier has to follow.
    pub is_done: bool,
}

impl Collect {
    fn of(lens: impl Iterator<Item = usize>, rank: usize) -> Self {
        lens.enumerate()
            .fold(Self::default(), |so_far, (other, len)| Self {
                before: if other == rank {
                    so_far.total
                } else {
                    so_far.before
                },
                total: so_far.total.saturating_add(len),
                is_done: false,
            })
    }
}

impl Meeting for Flags {
    const IS_FLAT: bool = true;

    #[inline(always)]
    fn barrier(&self) -> Result<()> {
        Flags::barrier(self)
    }

    #[inline(always)]
    fn arrive(&self) -> Result<u64> {
        Ok(self.enter())
    }

    #[inline(always)]
    fn await_arrival(&self, rank: usize, step: u64) -> Result<()> {
        self.await_entry(self.member(rank), step)
    }

    fn has_arrived(&self, rank: usize, step: u64) -> bool {
        self.member(rank).has_entered(step)
    }

    fn begin_collect(&self, members: &[Member], rank: usize, call: &Call<'_>) -> Result<Collect> {
        let (len, fits) = (call.source.len(), |len| len <= SHORT_BYTES - WORD);
        let line = Bytes::<SHORT_BYTES>::uninit();
        let line = line.first(SHORT_BYTES);
        line.part(0..WORD).store_word(len as u64);
        if fits(len) {
            line.part(WORD..WORD + len).copy_from(call.source.span());
        }
        let posting = self.exchange(line.read_only())?;
        let lens = members.iter().map(|it| word_in(posting.of(it, WORD)));
        let mut collect = Collect::of(lens.clone(), rank);
        collect.is_done = lens.clone().all(fits);
        if collect.is_done {
            let (dest, mut start) = (call.room_for(collect.total)?.span_mut(), 0);
            for (member, len) in members.iter().zip(lens) {
                let block = posting.of(member, WORD + len).part(WORD..WORD + len);
                dest.part(start..start + len).copy_from(block);
                start += len;
            }
        }
        Ok(collect)
    }

    fn run_short(&self, call: &Call<'_>, rank: usize) -> Result<bool> {
        let (len, size, how) = (call.source.len(), self.size(), call.reduction);
        let is_dense =
            |shape: &Strided| [shape.dest_stride, shape.source_stride] == [shape.len as isize; 2];
        let (dest, source) = (call.dest.span_mut(), call.source.span());
        match call.operation {
            Operation::ALLTOALL
                if len <= 2 * SHORT_BYTES
                    && len - len / size <= SHORT_BYTES
                    && call.shape.is_some_and(is_dense) =>
            {
                self.alltoall(dest, source, len / size, size)
            }
            _ if len > SHORT_BYTES => return Ok(false),
            Operation::BROADCAST if call.skips_root && call.root as usize == rank => {
                self.broadcast(dest.part(0..0), source, len, rank)
            }
            Operation::BROADCAST => self.broadcast(dest, source, len, call.root as usize),
            Operation::GATHER if call.table.is_empty() => self.gather(dest, source, len),
            Operation::REDUCE => self.reduce(dest, source, len, size, how),
            Operation::INCLUSIVE_SCAN => self.reduce(dest, source, len, rank + 1, how),
            Operation::EXCLUSIVE_SCAN => self.reduce(dest, source, len, rank, how),
            _ => return Ok(false),
        }
        .map(|()| true)
    }

    /// The time between two collectives shows about twice over in their rate, so each has a copy of
    /// its own, in which the length is known.
    #[inline(always)]
    fn run_word(
        &self,
        operation: Operation,
        dest: SpanMut<'_>,
        source: Span<'_>,
        root: u32,
        how: Reduction,
    ) -> Result<bool> {
        match operation {
            Operation::BROADCAST => self.broadcast(dest, source, WORD, root as usize),
            Operation::REDUCE => self.reduce(dest, source, WORD, self.size(), how),
            Operation::GATHER => self.gather(dest, source, WORD),
            Operation::ALLTOALL if self.size() == 2 => self.alltoall(dest, source, WORD, 2),
            _ => return Ok(false),
        }
        .map(|()| true)
    }
}

/// `len` is that of one member's payload.
impl Flags {
    /// An empty `dest` is left alone.
    #[inline(always)]
    fn broadcast(
        &self,
        dest: SpanMut<'_>,
        source: Span<'_>,
        len: usize,
        root: usize,
    ) -> Result<()> {
        let posted = self.announce(
            root,
            (root == self.rank()).then(|| source.part(0..len)),
            len,
        )?;
        if !dest.is_empty() {
            dest.part(0..len).copy_from(posted);
        }
        Ok(())
    }

    #[inline(always)]
    fn gather(&self, dest: SpanMut<'_>, source: Span<'_>, len: usize) -> Result<()> {
        let source = source.part(0..len);
        let (posting, block) = (self.exchange(source)?, |rank| {
            dest.part(rank * len..rank * len + len)
        });
        block(self.rank()).copy_from(source);
        for member in self.others() {
            block(member.rank).copy_from(posting.of(member, len));
        }
        Ok(())
    }

    /// Each member posts its blocks for the others, leaving out the one for itself.
    #[inline(always)]
    fn alltoall(&self, dest: SpanMut<'_>, source: Span<'_>, len: usize, size: usize) -> Result<()> {
        let (own, total) = (self.rank(), (size - 1) * len);
        let block = |index: usize| index * len..index * len + len;
        let posted =
            |sender: usize, receiver: usize| block(receiver - usize::from(receiver > sender));
        let packed = Bytes::<SHORT_BYTES>::uninit();
        let packed = packed.first(total);
        for member in self.others() {
            packed
                .part(posted(own, member.rank))
                .copy_from(source.part(block(member.rank)));
        }
        let posting = self.exchange(packed.read_only())?;
        dest.part(block(own)).copy_from(source.part(block(own)));
        for member in self.others() {
            dest.part(block(member.rank))
                .copy_from(posting.of(member, total).part(posted(member.rank, own)));
        }
        Ok(())
    }

    /// Combines the sources of the first `count` members, in their order, so that all get the same bits.
    #[inline(always)]
    fn reduce(
        &self,
        dest: SpanMut<'_>,
        source: Span<'_>,
        len: usize,
        count: usize,
        how: Reduction,
    ) -> Result<()> {
        let (dest, source) = (dest.part(0..len), source.part(0..len));
        let posting = self.exchange(source)?;
        let payload = |rank| posting.of(self.member(rank), len);
        match (count, self.others()) {
            // This member's flag shares a cache line with the other's, which is about to change.
            (2, [other]) if other.rank == 0 => how.combine(dest, posting.of(other, len), source),
            (2, [other]) => how.combine(dest, source, posting.of(other, len)),
            (0, _) => zero(dest),
            _ => {
                dest.copy_from(payload(0));
                (1..count).for_each(|rank| how.combine(dest, dest.read_only(), payload(rank)));
            }
        }
        Ok(())
    }
}

/// The line on which a member of a tree shows a collect's length.
const LENGTH_LINE: usize = 4;

impl Meeting for Tree {
    const IS_FLAT: bool = false;

    fn barrier(&self) -> Result<()> {
        self.wave((&mut [][..]).into(), |_, _| {})
    }

    fn arrive(&self) -> Result<u64> {
        self.barrier().map(|()| 0)
    }

    fn await_arrival(&self, _: usize, _: u64) -> Result<()> {
        Ok(())
    }

    fn has_arrived(&self, _: usize, _: u64) -> bool {
        true
    }

    fn begin_collect(&self, members: &[Member], rank: usize, call: &Call<'_>) -> Result<Collect> {
        let shown = |rank: usize| members[rank].line(LENGTH_LINE).payload.first(WORD);
        shown(rank).store_word(call.source.len() as u64);
        self.barrier()?;
        Ok(Collect::of(
            (0..members.len()).map(|rank| word_in(shown(rank).read_only())),
            rank,
        ))
    }

    fn run_short(&self, call: &Call<'_>, rank: usize) -> Result<bool> {
        let (is_broadcast, is_root) = (
            call.operation == Operation::BROADCAST,
            call.root as usize == rank,
        );
        if call.dest.len() > SHORT_BYTES || !(is_broadcast || call.operation == Operation::REDUCE) {
            return Ok(false);
        }
        let mut bytes = [0; SHORT_BYTES];
        let value = SpanMut::from(&mut bytes[..call.dest.len()]);
        if is_root || !is_broadcast {
            value.copy_from(call.source.span());
        }
        match is_broadcast {
            // All but the root give zeros.
            true => self.wave(value, or)?,
            false => self.wave(value, |value, other| {
                call.reduction.combine(value, value.read_only(), other)
            })?,
        }
        if !(is_broadcast && is_root && call.skips_root) {
            call.dest.span_mut().copy_from(value.read_only());
        }
        Ok(true)
    }
}

fn or(value: SpanMut<'_>, other: Span<'_>) {
    let mut bytes = [0; SHORT_BYTES];
    SpanMut::from(&mut bytes[..other.len()]).copy_from(other);
    if bytes != [0; SHORT_BYTES] {
        value.copy_from(bytes[..other.len()].into());
    }
}
