//! Who does what in a collective of O(log N) steps. These are pure functions of a rank and a size.
//!
//! A member talks only to those at a power of two's distance. A schedule is either *eager*, and sends
//! through the ring buffer without asking, or waits for the receiver and uses the operands themselves.

use std::ops::Range;

use crate::scratch::pieces;

/// Bytes fetched from a peer at a time to be combined.
pub const SCRATCH_LEN: usize = 256 << 10;
/// Suits any element.
const ALIGN: usize = 16;

/// The way to the member `2^round` places later or earlier, going round the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hop {
    Up(u32),
    Down(u32),
}

impl Hop {
    /// The way back.
    pub fn reversed(self) -> Self {
        match self {
            Self::Up(round) => Self::Down(round),
            Self::Down(round) => Self::Up(round),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Area {
    Source,
    Dest,
    /// The call's stretch of the ring buffer. What is sent from it does not change again.
    Buffer,
    /// Private memory.
    Scratch,
}

#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub area: Area,
    pub start: usize,
    pub len: usize,
}

impl Area {
    fn part(self, bytes: Range<usize>) -> Slice {
        Slice {
            area: self,
            start: bytes.start,
            len: bytes.len(),
        }
    }
}

/// Where there are two slices, the first is written.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Signal(Hop),
    /// Waits for the next signal from that member.
    Await(Hop),
    Put(Hop, Slice, Slice),
    /// A put, and a signal that arrives after it and all earlier ones.
    Deliver(Hop, Slice, Slice),
    Get(Hop, Slice, Slice),
    Move(Slice, Slice),
    Combine(Slice, [Slice; 2]),
    Zero(Slice),
}

use self::Area::{Buffer, Dest, Scratch, Source};
use self::Step::{Await, Combine, Deliver, Get, Move, Put, Signal, Zero};

/// Takes a schedule's steps in order.
pub type Steps<'a, E> = &'a mut dyn FnMut(Step) -> Result<(), E>;

#[derive(Clone, Copy)]
pub struct Member {
    pub rank: u32,
    pub size: u32,
}

impl Member {
    pub fn rank_at(self, hop: Hop) -> u32 {
        let distance = match hop {
            Hop::Up(round) => 1 << round,
            Hop::Down(round) => self.size - (1 << round),
        };
        (self.rank + distance) % self.size
    }

    fn rounds(self) -> Range<u32> {
        0..self.size.next_power_of_two().ilog2()
    }

    /// Dissemination.
    pub fn barrier<E>(self, step: Steps<'_, E>) -> Result<(), E> {
        self.rounds().try_for_each(|round| {
            step(Signal(Hop::Up(round)))?;
            step(Await(Hop::Down(round)))
        })
    }

    /// This member's parent and children in the tree for a broadcast of so many pieces. One piece is
    /// quickest by a binomial tree. Many are by a chain, or if that is too long to fill by a binary
    /// tree, since there nobody sends the whole more than twice.
    fn tree(self, root: u32, pieces: usize) -> (Option<Hop>, impl Iterator<Item = Hop> + Clone) {
        let (rank, size) = ((self.rank + self.size - root) % self.size, self.size);
        let (parent, children) = if pieces <= 1 {
            (
                rank.trailing_zeros(),
                0..rank.trailing_zeros().min(self.rounds().end),
            )
        } else if size as usize <= pieces + 2 {
            (0, 0..1)
        } else {
            let level = (rank + 1).ilog2();
            let is_nearer_child = 2 * (rank + 1) < 3 << level;
            (
                level.saturating_sub(is_nearer_child.into()),
                level..level + 2,
            )
        };
        let children = children.filter(move |round| rank + (1 << round) < size);
        (
            (rank != 0).then_some(Hop::Down(parent)),
            children.rev().map(Hop::Up),
        )
    }

    /// Fills `dest` on all but the root, in pieces of `chunk` bytes that follow each other down a tree.
    pub fn broadcast<E>(
        self,
        root: u32,
        len: usize,
        chunk: usize,
        step: Steps<'_, E>,
    ) -> Result<(), E> {
        let chunk = if self.size > 2 { chunk } else { len.max(1) };
        let (parent, children) = self.tree(root, len.div_ceil(chunk));
        parent.map_or(Ok(()), |parent| step(Signal(parent)))?;
        for piece in pieces(0..len, chunk) {
            parent.map_or(Ok(()), |parent| step(Await(parent)))?;
            let source = parent.map_or(Source, |_| Dest).part(piece.clone());
            for child in children.clone() {
                if piece.start == 0 {
                    step(Await(child))?;
                }
                step(Deliver(child, Dest.part(piece.clone()), source))?;
            }
        }
        Ok(())
    }

    /// It needs `len` bytes of the buffer.
    pub fn broadcast_eagerly<E>(self, root: u32, len: usize, step: Steps<'_, E>) -> Result<(), E> {
        let ((parent, mut children), buffer) = (self.tree(root, 1), Buffer.part(0..len));
        step(parent.map_or(Move(buffer, Source.part(0..len)), Await))?;
        children.try_for_each(|child| step(Deliver(child, buffer, buffer)))?;
        parent.map_or(Ok(()), |_| step(Move(Dest.part(0..len), buffer)))
    }

    /// Reductions pair members off within the largest power of two. This is one partner for each
    /// round, on a member that is within it.
    fn partners(self) -> impl DoubleEndedIterator<Item = (u32, Hop)> {
        (0..self.size.ilog2()).map(move |round| match self.rank >> round & 1 {
            0 => (round, Hop::Up(round)),
            _ => (round, Hop::Down(round)),
        })
    }

    /// Pairs each member beyond that power of two with one within it, which acts for both.
    fn extra_partner(self) -> Option<Hop> {
        let round = self.size.ilog2();
        if self.rank >= 1 << round {
            return Some(Hop::Down(round));
        }
        (self.rank + (1 << round) < self.size).then_some(Hop::Up(round))
    }

    /// Partners halve what they are responsible for, and then exchange the results. One member
    /// computes each element of `element` bytes, so all get the same bits.
    pub fn reduce<E>(self, len: usize, element: usize, step: Steps<'_, E>) -> Result<(), E> {
        let absorb = |other, area: Area, bytes, step: Steps<'_, E>| {
            step(Await(other))?;
            pieces(bytes, SCRATCH_LEN).try_for_each(|piece| {
                let (own, fetched) = (area.part(piece.clone()), Scratch.part(0..piece.len()));
                step(Get(other, fetched, own))?;
                step(Combine(Dest.part(piece), [own, fetched]))
            })
        };
        let (extra, whole, mut values) = (self.extra_partner(), Dest.part(0..len), Source);
        if let Some(host @ Hop::Down(_)) = extra {
            return step(Signal(host)).and_then(|()| step(Await(host)));
        }
        // Partners have to agree on which operand holds their values.
        if self.size == 1 || !self.size.is_power_of_two() {
            match extra {
                Some(extra) => absorb(extra, Source, 0..len, step)?,
                None => step(Move(whole, Source.part(0..len)))?,
            }
            values = Dest;
        }
        let share_after = |round: u32| {
            (0..=round).fold(0..len, |share, round| {
                let middle = share.start + share.len() / element / 2 * element;
                if self.rank >> round & 1 == 0 {
                    share.start..middle
                } else {
                    middle..share.end
                }
            })
        };
        for (round, partner) in self.partners() {
            step(Signal(partner))?;
            absorb(partner, values, share_after(round), step)?;
            values = Dest;
        }
        for (round, partner) in self.partners().rev() {
            let share = Dest.part(share_after(round));
            step(Deliver(partner, share, share))?;
            step(Await(partner))?;
        }
        extra.map_or(Ok(()), |extra| step(Deliver(extra, whole, whole)))
    }

    /// What an eager reduction or scan of `len` bytes needs of the buffer: a value of its own and a
    /// partner's for each round, and for the last or the extra member.
    pub fn eager_room(self, len: usize) -> usize {
        len.next_multiple_of(ALIGN)
            .saturating_mul(2 * self.size.ilog2() as usize + 2)
    }

    /// Recursive doubling, of which `dest` gets the bytes `kept`. Partners combine the same two
    /// values in the same order, so all get the same bits.
    pub fn reduce_eagerly<E>(
        self,
        len: usize,
        kept: Range<usize>,
        step: Steps<'_, E>,
    ) -> Result<(), E> {
        let (last, extra) = (self.size.ilog2(), self.extra_partner());
        let ([first, _], [result, extras]) = (values_of(0, len), values_of(last, len));
        step(Move(first, Source.part(0..len)))?;
        if let Some(host @ Hop::Down(_)) = extra {
            step(Deliver(host, extras, first))?;
            step(Await(host))?;
        } else {
            if let Some(extra) = extra {
                step(Await(extra))?;
                step(Combine(first, [first, extras]))?;
            }
            for (round, partner) in self.partners() {
                let ([own, theirs], [next, _]) = (values_of(round, len), values_of(round + 1, len));
                step(Deliver(partner, theirs, own))?;
                step(Await(partner))?;
                step(Combine(
                    next,
                    if partner == Hop::Up(round) {
                        [own, theirs]
                    } else {
                        [theirs, own]
                    },
                ))?;
            }
            extra.map_or(Ok(()), |extra| step(Deliver(extra, result, result)))?;
        }
        let start = result.start + kept.start;
        step(Move(
            Dest.part(0..kept.len()),
            Buffer.part(start..start + kept.len()),
        ))
    }

    /// What [`reduce_directly`](Self::reduce_directly) needs of the buffer: a partner's value for each
    /// round, and the extra member's.
    pub fn direct_room(self, len: usize) -> usize {
        len.next_multiple_of(ALIGN)
            .saturating_mul(self.rounds().len())
    }

    /// The same as an eager reduction with fewer copies, since it sends from the operands. That may
    /// take a message more than sending from the buffer, so it is for longer ones.
    pub fn reduce_directly<E>(self, len: usize, step: Steps<'_, E>) -> Result<(), E> {
        let landing = |round: u32| {
            let start = round as usize * len.next_multiple_of(ALIGN);
            Buffer.part(start..start + len)
        };
        let (extra, extras) = (self.extra_partner(), landing(self.size.ilog2()));
        let (mut own, dest) = (Source.part(0..len), Dest.part(0..len));
        match extra {
            _ if self.size == 1 => return step(Move(dest, own)),
            Some(host @ Hop::Down(_)) => {
                step(Deliver(host, extras, own))?;
                return step(Await(host));
            }
            Some(extra) => {
                step(Await(extra))?;
                step(Combine(dest, [own, extras]))?;
                own = dest;
            }
            None => {}
        }
        for (round, partner) in self.partners() {
            let theirs = landing(round);
            step(Deliver(partner, theirs, own))?;
            step(Await(partner))?;
            step(Combine(
                dest,
                if partner == Hop::Up(round) {
                    [own, theirs]
                } else {
                    [theirs, own]
                },
            ))?;
            own = dest;
        }
        extra.map_or(Ok(()), |extra| step(Deliver(extra, dest, dest)))
    }

    /// The members `2^round` places earlier and later, without going round the end.
    fn neighbours(self, round: u32) -> [Option<Hop>; 2] {
        [
            (self.rank >= 1 << round).then_some(Hop::Down(round)),
            (self.rank + (1 << round) < self.size).then_some(Hop::Up(round)),
        ]
    }

    /// Each round doubles the run of members that a sum covers.
    pub fn scan<E>(self, len: usize, is_inclusive: bool, step: Steps<'_, E>) -> Result<(), E> {
        // Fetches an earlier member's sum, and says if there is one. Then this member's may change.
        let shift = |round, sum: Slice, fetched, step: Steps<'_, E>| {
            let [earlier, later] = self.neighbours(round);
            later.map_or(Ok(()), |later| step(Signal(later)))?;
            if let Some(earlier) = earlier {
                step(Await(earlier))?;
                step(Get(earlier, fetched, sum))?;
                step(Signal(earlier))?;
            }
            later
                .map_or(Ok(()), |later| step(Await(later)))
                .map(|()| earlier.is_some())
        };
        for piece in pieces(0..len, SCRATCH_LEN) {
            let (sum, fetched) = (Dest.part(piece.clone()), Scratch.part(0..piece.len()));
            step(Move(sum, Source.part(piece)))?;
            for round in self.rounds() {
                if shift(round, sum, fetched, step)? {
                    step(Combine(sum, [fetched, sum]))?;
                }
            }
            if !is_inclusive {
                let has_earlier = shift(0, sum, fetched, step)?;
                step(if has_earlier {
                    Move(sum, fetched)
                } else {
                    Zero(sum)
                })?;
            }
        }
        Ok(())
    }

    /// The same. `dest` sums what has come from earlier members.
    pub fn scan_eagerly<E>(
        self,
        len: usize,
        is_inclusive: bool,
        step: Steps<'_, E>,
    ) -> Result<(), E> {
        let (dest, [mut own, _]) = (Dest.part(0..len), values_of(0, len));
        step(Move(own, Source.part(0..len)))?;
        step(if is_inclusive {
            Move(dest, own)
        } else {
            Zero(dest)
        })?;
        for round in self.rounds() {
            let ([earlier, later], [_, theirs]) = (self.neighbours(round), values_of(round, len));
            later.map_or(Ok(()), |later| step(Deliver(later, theirs, own)))?;
            if let Some(earlier) = earlier {
                step(Await(earlier))?;
                step(Combine(dest, [theirs, dest]))?;
                if self.rounds().contains(&(round + 1)) {
                    let [next, _] = values_of(round + 1, len);
                    step(Combine(next, [theirs, own]))?;
                    own = next;
                }
            }
        }
        Ok(())
    }

    /// For each round of a gather, the first rank of the run of blocks, ending with its own, that
    /// this member passes on. It may go round the end.
    pub fn runs(self) -> impl Iterator<Item = (u32, u32)> {
        let count = move |round: u32| (1 << round).min(self.size - (1 << round));
        self.rounds().map(move |round| {
            (
                round,
                (self.rank + 1 + self.size - count(round)) % self.size,
            )
        })
    }

    /// Each round doubles the blocks that a member has. `bound` gives where that of a rank starts,
    /// and is asked only of this rank and the next, the firsts of [`runs`](Self::runs), and the size.
    /// If it `is_eager`, it needs as much of the buffer as of `dest`.
    pub fn gather<E>(
        self,
        bound: impl Fn(u32) -> usize,
        is_eager: bool,
        step: Steps<'_, E>,
    ) -> Result<(), E> {
        let (area, end, total) = (
            if is_eager { Buffer } else { Dest },
            bound(self.rank + 1),
            bound(self.size),
        );
        let own = bound(self.rank)..end;
        let (own, source) = (area.part(own.clone()), Source.part(0..own.len()));
        if !is_eager {
            self.rounds()
                .try_for_each(|round| step(Signal(Hop::Down(round))))?;
        }
        // A member serves nobody while it copies. So all copy now, or each would wait for the other's.
        step(Move(own, source))?;
        for (round, first) in self.runs() {
            let (later, wraps) = (Hop::Up(round), first > self.rank);
            if !is_eager {
                step(Await(later))?;
            }
            if wraps {
                let tail = area.part(bound(first)..total);
                step(Put(later, tail, tail))?;
            }
            let run = area.part(if wraps { 0 } else { bound(first) }..end);
            step(Deliver(later, run, run))?;
            step(Await(Hop::Down(round)))?;
        }
        if is_eager {
            step(Move(Dest.part(0..total), Buffer.part(0..total)))?;
        }
        Ok(())
    }

    /// The same through the buffer, in which each rank has `slot` bytes and this one's are filled.
    /// Only the `used` start of each travels, which is asked for once that slot has arrived.
    pub fn gather_slots<E>(
        self,
        slot: usize,
        used: impl Fn(u32) -> usize,
        step: Steps<'_, E>,
    ) -> Result<(), E> {
        let part = |rank: u32| Buffer.part(rank as usize * slot..rank as usize * slot + used(rank));
        for (round, first) in self.runs() {
            let earlier = (first..).map(|rank| rank % self.size);
            for rank in earlier.take_while(|&rank| rank != self.rank) {
                step(Put(Hop::Up(round), part(rank), part(rank)))?;
            }
            step(Deliver(Hop::Up(round), part(self.rank), part(self.rank)))?;
            step(Await(Hop::Down(round)))?;
        }
        Ok(())
    }
}

/// Where a member keeps its own value of a round, and where it gets its partner's.
fn values_of(round: u32, len: usize) -> [Slice; 2] {
    [0, 1].map(|index| {
        let start = (2 * round as usize + index) * len.next_multiple_of(ALIGN);
        Buffer.part(start..start + len)
    })
}
