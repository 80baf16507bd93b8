//! The two ways in which members meet, and the collectives whose payloads travel as they do.

use oxshmem_framework::{Call, Operation, Result, SHORT_BYTES, Span, SpanMut};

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

    /// Gives the total of the earlier members' lengths, and of all. A barrier has to follow.
    fn sum_lengths(&self, members: &[Member], rank: usize, len: usize) -> Result<(usize, usize)>;

    /// Does a call on host memory if it is short enough, and says whether it was.
    fn run_short(&self, call: &Call<'_>, rank: usize) -> Result<bool>;
}

fn sums(lens: impl Iterator<Item = usize>, rank: usize) -> (usize, usize) {
    lens.enumerate()
        .fold((0, 0), |(before, total), (other, len)| {
            (
                if other == rank { total } else { before },
                total.saturating_add(len),
            )
        })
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

    fn sum_lengths(&self, members: &[Member], rank: usize, len: usize) -> Result<(usize, usize)> {
        let posting = self.exchange(len.to_ne_bytes()[..].into())?;
        Ok(sums(
            members.iter().map(|it| word_in(posting.of(it, WORD))),
            rank,
        ))
    }

    /// The time between two collectives shows about twice over in their rate, so each is written
    /// out again for one word.
    #[inline(always)]
    fn run_short(&self, call: &Call<'_>, _: usize) -> Result<bool> {
        let (len, size) = (call.source.len(), self.size());
        let is_dense = || {
            call.shape
                .is_some_and(|it| [it.dest_stride, it.source_stride] == [it.len as isize; 2])
        };
        match (call.operation, len) {
            (Operation::BROADCAST, WORD) => self.broadcast(call, WORD),
            (Operation::REDUCE, WORD) => self.reduce(call, WORD, size),
            (Operation::GATHER, WORD) if call.table.is_empty() => self.gather(call, WORD),
            (Operation::ALLTOALL, 16) if size == 2 && is_dense() => self.alltoall(call, WORD, 2),
            (Operation::ALLTOALL, ..=128) if len - len / size <= SHORT_BYTES && is_dense() => {
                return out_of_line(|| self.alltoall(call, len / size, size));
            }
            (_, SHORT_BYTES..) if len > SHORT_BYTES => return Ok(false),
            (Operation::BROADCAST, _) => return out_of_line(|| self.broadcast(call, len)),
            (Operation::GATHER, _) if call.table.is_empty() => {
                return out_of_line(|| self.gather(call, len));
            }
            (Operation::REDUCE, _) => return out_of_line(|| self.reduce(call, len, size)),
            (Operation::INCLUSIVE_SCAN, _) => {
                return out_of_line(|| self.reduce(call, len, self.rank() + 1));
            }
            (Operation::EXCLUSIVE_SCAN, _) => {
                return out_of_line(|| self.reduce(call, len, self.rank()));
            }
            _ => return Ok(false),
        }
        .map(|()| true)
    }
}

#[inline(never)]
fn out_of_line(work: impl FnOnce() -> Result<()>) -> Result<bool> {
    work().map(|()| true)
}

/// `len` is that of one member's payload.
impl Flags {
    #[inline(always)]
    fn broadcast(&self, call: &Call<'_>, len: usize) -> Result<()> {
        let (root, source) = (call.root as usize, call.source.span().part(0..len));
        let posted = self.announce(root, (root == self.rank()).then_some(source), len)?;
        if root != self.rank() || !call.skips_root {
            call.dest.span_mut().part(0..len).copy_from(posted);
        }
        Ok(())
    }

    #[inline(always)]
    fn gather(&self, call: &Call<'_>, len: usize) -> Result<()> {
        let (dest, source) = (call.dest.span_mut(), call.source.span().part(0..len));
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
    fn alltoall(&self, call: &Call<'_>, len: usize, size: usize) -> Result<()> {
        let (dest, source, own, total) = (
            call.dest.span_mut(),
            call.source.span(),
            self.rank(),
            (size - 1) * len,
        );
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
    fn reduce(&self, call: &Call<'_>, len: usize, count: usize) -> Result<()> {
        let (dest, source, how) = (
            call.dest.span_mut().part(0..len),
            call.source.span().part(0..len),
            call.reduction,
        );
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

    fn sum_lengths(&self, members: &[Member], rank: usize, len: usize) -> Result<(usize, usize)> {
        let shown = |rank: usize| members[rank].line(LENGTH_LINE).payload.first(WORD);
        shown(rank).store_word(len as u64);
        self.barrier()?;
        Ok(sums(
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
