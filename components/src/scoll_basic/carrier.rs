//! Carries out a schedule's steps.
//!
//! Each hop has a counter of its own. So a counter has one sender whatever the collective or its root,
//! and a member that runs ahead cannot be mistaken for another.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Call, Error, Group, GroupFacts, Operand, Result};

use super::schedule::{Area, Hop, Member, SCRATCH_LEN, Slice, Step, Steps};
use crate::scratch::{Scratch, fill, zero};

/// Distances, for up to 2^24 members.
const ROUNDS: usize = 24;
const COUNTERS_LEN: usize = 2 * ROUNDS * 8;
/// With its words for private operands, it is as long as a program's `pSync`.
const LEN: usize = 512;

pub struct Carrier {
    pub group: Arc<dyn Group>,
    pub member: Member,
    pub facts: GroupFacts,
    /// Of its share of the group's counters.
    offset: usize,
    /// How many signals it has consumed from each. In a transient group it subtracts them instead.
    consumed: [AtomicU64; 2 * ROUNDS],
}

fn number(hop: Hop) -> usize {
    match hop {
        Hop::Up(round) => round as usize,
        Hop::Down(round) => ROUNDS + round as usize,
    }
}

impl Carrier {
    pub fn new(group: Arc<dyn Group>) -> Result<Self> {
        let facts @ GroupFacts { rank, size, .. } = group.facts()?;
        let offset = group.claim(LEN)?;
        Ok(Self {
            offset: offset
                .ok_or_else(|| Error::failed("other components have taken the group's counters"))?,
            member: Member { rank, size },
            consumed: [const { AtomicU64::new(0) }; _],
            facts,
            group,
        })
    }

    /// Symmetric bytes that stand in for a private operand. They are to be left zero.
    pub fn words(&self, len: usize) -> Result<Operand<'_>> {
        Ok(self
            .group
            .counters()?
            .part(self.offset + COUNTERS_LEN..self.offset + LEN)
            .part(0..len))
    }

    pub fn barrier(&self) -> Result<()> {
        let nothing = self.words(0)?;
        let call = Call::new(oxshmem_framework::Operation::BROADCAST, nothing, nothing);
        self.run(&call, nothing, |step| self.member.barrier(step))
    }

    /// The next `len` bytes of the ring buffer, if they are no more than `limit`.
    pub fn buffer(
        &self,
        len: usize,
        limit: usize,
        synchronizes: bool,
    ) -> Result<Option<Operand<'_>>> {
        if len > limit.min(self.facts.buffer_len) || self.facts.buffer_len == 0 {
            return Ok(None);
        }
        match self.group.buffer(len, synchronizes, false)? {
            None => self
                .barrier()
                .and_then(|()| self.group.buffer(len, synchronizes, true)),
            buffer => Ok(buffer),
        }
    }

    /// Does the steps of `schedule` on the operands of `call`, which are host memory.
    pub fn run(
        &self,
        call: &Call<'_>,
        buffer: Operand<'_>,
        schedule: impl FnOnce(Steps<'_, Error>) -> Result<()>,
    ) -> Result<()> {
        let (group, counters) = (&*self.group, self.group.counters()?);
        let counter =
            |hop| counters.part(self.offset + 8 * number(hop)..self.offset + 8 * number(hop) + 8);
        let (rank_at, mut scratch) = (|hop| self.member.rank_at(hop), Scratch::default());
        schedule(&mut |step| {
            let scratch_len = match step {
                Step::Get(_, fetched, _) => fetched.len,
                _ => 0,
            };
            let scratch = Operand::from(scratch.at_least(scratch_len.min(SCRATCH_LEN)));
            let part = |Slice { area, start, len }| {
                let whole = match area {
                    Area::Source => call.source,
                    Area::Dest => call.dest,
                    Area::Buffer => buffer,
                    Area::Scratch => scratch,
                };
                whole.part(start..start + len)
            };
            match step {
                Step::Signal(to) => group.add(rank_at(to), counter(to), 1)?,
                Step::Await(from) => self.consume(from, counter(from.reversed()))?,
                Step::Put(to, dest, source) => group.put(
                    rank_at(to),
                    part(dest),
                    part(source),
                    source.area == Area::Buffer,
                )?,
                Step::Deliver(to, dest, source) => {
                    let deferred = source.area == Area::Buffer;
                    group.put_signal(
                        rank_at(to),
                        part(dest),
                        part(source),
                        deferred,
                        counter(to),
                    )?;
                }
                Step::Get(from, dest, source) => {
                    group.get(rank_at(from), part(dest), part(source), false)?
                }
                Step::Move(dest, source) => fill(part(dest).span_mut(), part(source).span()),
                Step::Combine(out, [a, b]) => {
                    call.reduction
                        .combine(part(out).span_mut(), part(a).span(), part(b).span())
                }
                Step::Zero(dest) => zero(part(dest).span_mut()),
            }
            Ok(())
        })
    }

    fn consume(&self, from: Hop, counter: Operand<'_>) -> Result<()> {
        let consumed = &self.consumed[number(from)];
        let count = consumed.load(Relaxed) + 1;
        self.group.wait(
            Some(self.member.rank_at(from)),
            counter.span_mut(),
            count,
            false,
        )?;
        if self.facts.is_transient {
            // The next signal may be on its way, so this has to be an atomic like the sender's.
            self.group.add(self.member.rank, counter, u64::MAX)?;
            return self.group.quiet();
        }
        consumed.store(count, Relaxed);
        Ok(())
    }
}
