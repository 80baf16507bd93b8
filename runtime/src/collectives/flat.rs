//! Collectives made of puts, gets and atomics alone, in O(log N) steps. They work on any transport.
//!
//! A member signals only those at a power of two's distance, each through a counter of its own in
//! the sync array. So a counter has one sender whatever the collective or its root, and a member
//! that runs ahead cannot be mistaken for another. No member's buffers are touched before it has
//! entered the collective, or after it has left.

mod mail;

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use oxshmem_framework::{Amo, AmoKind, Result};

pub(crate) use self::mail::MAILBOX_LEN;
pub(super) use self::mail::Mailbox;
use super::{Broadcast, Reduction, Scan};
use crate::context::{CtxHandle, Issuer};
use crate::copy::{self, Blocks};
use crate::failure::Op;
use crate::team::Members;
use crate::transfer::Completion;

/// Distances, for up to 2^24 members.
const ROUNDS: usize = 24;
const COUNTERS: usize = 2 * ROUNDS;
/// The length of a sync array, `SHMEM_SYNC_SIZE`: the counters, then scratch words.
pub(crate) const SYNC_WORDS: usize = 64;
pub(super) const SCRATCH_WORDS: usize = SYNC_WORDS - COUNTERS;
/// Bytes fetched from a peer at a time to be combined.
const CHUNK: usize = 256 << 10;

/// How many signals a team has consumed from each counter.
pub(super) struct Consumed([AtomicU64; COUNTERS]);

impl Default for Consumed {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; COUNTERS])
    }
}

/// By member: the bytes from this member's sync array to that one's.
pub(super) struct Displacements(pub Box<[isize]>);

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

    fn reversed(self) -> Self {
        match self {
            Self::Up(round) => Self::Down(round),
            Self::Down(round) => Self::Up(round),
        }
    }
}

/// Every routine is collective, and its buffers are symmetric and long enough: see
/// [`Group`](super::Group).
#[derive(Clone, Copy)]
pub(super) struct Flat<'a> {
    pub op: Op,
    pub members: &'a Members,
    pub index: u32,
    /// Of [`SYNC_WORDS`], and symmetric but for the displacements.
    pub sync: *mut u64,
    pub displacements: Option<&'a Displacements>,
    /// `None` for a program's `pSync`, whose counters must go back to zero instead.
    pub consumed: Option<&'a Consumed>,
    pub mailbox: Option<Mailbox<'a>>,
}

impl Flat<'_> {
    fn issuer(self) -> Result<Issuer> {
        self.op.on(CtxHandle::collective())
    }

    fn size(self) -> u32 {
        self.members.size()
    }

    fn rounds(self) -> Range<u32> {
        0..self.size().next_power_of_two().ilog2()
    }

    fn member(self, hop: Hop) -> u32 {
        let distance = match hop {
            Hop::Up(round) => 1 << round,
            Hop::Down(round) => self.size() - (1 << round),
        };
        (self.index + distance) % self.size()
    }

    fn pe(self, hop: Hop) -> u32 {
        self.members.at(self.member(hop))
    }

    /// The symmetric address at which another member has what this one has at `address`.
    fn there(self, hop: Hop, address: *const u8) -> *mut u8 {
        let is_in_sync = address.addr().wrapping_sub(self.sync.addr()) < SYNC_WORDS * 8;
        let displacements = self.displacements.filter(|_| is_in_sync);
        let by = displacements.map_or(0, |all| all.0[self.member(hop) as usize]);
        address.wrapping_offset(by).cast_mut()
    }

    /// Words that are zero between collectives. They may be the buffers of a reduction, a scan or
    /// a broadcast.
    pub fn scratch(self) -> *mut u64 {
        self.sync.wrapping_add(COUNTERS)
    }

    fn add(operand: u64) -> Amo {
        Amo {
            kind: AmoKind::Add,
            operand,
            compare: 0,
        }
    }

    fn signal(self, to: Hop) -> Result<()> {
        let counter = self.there(to, self.sync.wrapping_add(to.counter()).cast());
        std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
        self.issuer()?.post(counter, 8, Self::add(1), self.pe(to))
    }

    fn wait(self, from: Hop) -> Result<()> {
        let number = from.reversed().counter();
        // SAFETY: the counter is in the sync array.
        let counter = unsafe { AtomicU64::from_ptr(self.sync.add(number)) };
        let before = self
            .consumed
            .map_or(0, |consumed| consumed.0[number].load(Relaxed));
        self.op.wait_until(Some(self.pe(from)), || {
            (counter.load(Acquire) > before).then_some(())
        })?;
        match self.consumed {
            Some(consumed) => consumed.0[number].store(before + 1, Relaxed),
            // The next signal may be on its way, so this has to be an atomic like the sender's.
            None => drop(self.issuer()?.fetch(
                counter.as_ptr().cast(),
                8,
                Self::add(u64::MAX),
                self.op.world.pe,
            )?),
        }
        Ok(())
    }

    unsafe fn put(self, to: Hop, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        let dest = self.there(to, dest);
        // SAFETY: the caller's source has `len` bytes.
        unsafe {
            self.issuer()?
                .put(dest, source, len, self.pe(to), Completion::OnReturn)
        }
    }

    unsafe fn get(self, from: Hop, dest: *mut u8, source: *const u8, len: usize) -> Result<()> {
        let source = self.there(from, source);
        // SAFETY: the caller's destination has `len` bytes.
        unsafe {
            self.issuer()?
                .get(dest, source, len, self.pe(from), Completion::OnReturn)
        }
    }

    /// A signal that arrives after the puts before it.
    fn signal_delivery(self, to: Hop) -> Result<()> {
        self.issuer()?.fence()?;
        self.signal(to)
    }

    pub fn barrier(self) -> Result<()> {
        self.rounds().try_for_each(|round| {
            self.signal(Hop::Up(round))?;
            self.wait(Hop::Down(round))
        })
    }

    /// This member's parent in the binomial tree under `root`, and its children, nearest first.
    fn tree(self, root: u32) -> (Option<Hop>, impl DoubleEndedIterator<Item = Hop> + Clone) {
        let rank = (self.index + self.size() - root) % self.size();
        let level = rank.trailing_zeros();
        let children = self
            .rounds()
            .filter(move |&round| round < level && rank + (1 << round) < self.size());
        (
            (rank != 0).then_some(Hop::Down(level)),
            children.map(Hop::Up),
        )
    }

    /// Reductions pair members off within the largest power of two. This is one partner for each
    /// round, on a member that is within it.
    fn partners(self) -> impl Iterator<Item = Hop> {
        (0..self.size().ilog2()).map(move |round| match self.index >> round & 1 {
            0 => Hop::Up(round),
            _ => Hop::Down(round),
        })
    }

    /// Pairs each member beyond that power of two with one within it, which acts for both.
    fn extra_partner(self) -> Option<Hop> {
        let round = self.size().ilog2();
        if self.index >= 1 << round {
            return Some(Hop::Down(round));
        }
        (self.index + (1 << round) < self.size()).then_some(Hop::Up(round))
    }

    pub unsafe fn broadcast(self, what: Broadcast, root: u32) -> Result<()> {
        if let Some(letter) = self.reserve(what.len)? {
            // SAFETY: it has the broadcast's length.
            return unsafe { self.broadcast_by_mail(what, root, letter) };
        }
        let Broadcast {
            dest,
            mut source,
            len,
            fills_root,
        } = what;
        let (parent, children) = self.tree(root);
        if let Some(parent) = parent {
            self.signal(parent)?;
            self.wait(parent)?;
            source = dest;
        }
        for child in children.rev() {
            self.wait(child)?;
            // SAFETY: `source` has `len` bytes.
            unsafe { self.put(child, dest, source, len) }?;
            self.signal_delivery(child)?;
        }
        if fills_root && source != dest {
            // SAFETY: both have `len` bytes.
            unsafe { copy::bytes(dest, source, len) };
        }
        Ok(())
    }

    /// Partners halve what they are responsible for, and then exchange the results. One member
    /// computes each element, so all get the same bits.
    pub unsafe fn reduce(
        self,
        dest: *mut u8,
        mut source: *const u8,
        len: usize,
        how: Reduction,
    ) -> Result<()> {
        // SAFETY: both buffers have `len` bytes, and every part lies within them.
        unsafe {
            if self.reduce_by_mail(dest, source, len, how)? {
                return Ok(());
            }
            let extra = self.extra_partner();
            if let Some(host @ Hop::Down(_)) = extra {
                self.signal(host)?;
                return self.wait(host);
            }
            // Partners have to agree on which buffer holds their values.
            if self.size() == 1 || !self.size().is_power_of_two() {
                if let Some(extra) = extra {
                    self.wait(extra)?;
                    self.combine_with(extra, dest, source, 0..len, how)?;
                } else if source != dest {
                    copy::bytes(dest, source, len);
                }
                source = dest;
            }
            let (mut part, mut parts) = (0..len, Vec::new());
            for partner in self.partners() {
                let middle = part.start + part.len() / how.size / 2 * how.size;
                part = match partner {
                    Hop::Up(_) => part.start..middle,
                    Hop::Down(_) => middle..part.end,
                };
                self.signal(partner)?;
                self.wait(partner)?;
                self.combine_with(partner, dest, source, part.clone(), how)?;
                parts.push((partner, part.clone()));
                source = dest;
            }
            for (partner, part) in parts.into_iter().rev() {
                let finished = dest.add(part.start);
                self.put(partner, finished, finished, part.len())?;
                self.signal_delivery(partner)?;
                self.wait(partner)?;
            }
            if let Some(extra) = extra {
                self.put(extra, dest, dest, len)?;
                self.signal_delivery(extra)?;
            }
        }
        Ok(())
    }

    /// Combines `part` of this member's `source` and of another's into that part of `dest`.
    unsafe fn combine_with(
        self,
        other: Hop,
        dest: *mut u8,
        source: *const u8,
        part: Range<usize>,
        how: Reduction,
    ) -> Result<()> {
        let mut scratch = Scratch::new(part.len());
        for (offset, len) in chunks(part.len()) {
            // SAFETY: both buffers hold the part, and the scratch memory a chunk of it.
            unsafe {
                let own = source.add(part.start + offset);
                self.get(other, scratch.bytes(), own, len)?;
                how.combine(dest.add(part.start + offset), own, scratch.bytes(), len);
            }
        }
        Ok(())
    }

    pub unsafe fn scan(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        how: Reduction,
        scan: Scan,
    ) -> Result<()> {
        let mut scratch = Scratch::new(len);
        let earlier = scratch.bytes();
        // SAFETY: both buffers have `len` bytes, and the scratch memory those of a chunk.
        unsafe {
            if source != dest {
                copy::bytes(dest, source, len);
            }
            for (offset, len) in chunks(len) {
                let own = dest.add(offset);
                for round in self.rounds() {
                    if self.shift(round, earlier, own, len)? {
                        how.combine(own, earlier, own, len);
                    }
                }
                if scan == Scan::Exclusive {
                    match self.shift(0, earlier, own, len)? {
                        true => copy::bytes(own, earlier, len),
                        false => own.write_bytes(0, len),
                    }
                }
            }
        }
        Ok(())
    }

    /// Copies `buffer` of the member `2^round` places earlier into `fetched`, if there is one. On
    /// return this member's own `buffer` may change.
    unsafe fn shift(
        self,
        round: u32,
        fetched: *mut u8,
        buffer: *const u8,
        len: usize,
    ) -> Result<bool> {
        let (later, earlier) = (Hop::Up(round), Hop::Down(round));
        let has_later = self.index + (1 << round) < self.size();
        let has_earlier = self.index >= 1 << round;
        if has_later {
            self.signal(later)?;
        }
        if has_earlier {
            self.wait(earlier)?;
            // SAFETY: the caller's destination has `len` bytes.
            unsafe { self.get(earlier, fetched, buffer, len) }?;
            self.signal(earlier)?;
        }
        if has_later {
            self.wait(later)?;
        }
        Ok(has_earlier)
    }

    /// Completes `dest`, of which each member has its own block. Block `i` starts at `start_of(i)`,
    /// and the last ends at `start_of(size)`.
    pub unsafe fn complete(self, dest: *mut u8, start_of: impl Fn(u32) -> usize) -> Result<()> {
        let (size, end, total) = (self.size(), self.index + 1, start_of(self.size()));
        let letter = self.reserve(total)?;
        let (buffer, completion) = match letter {
            Some(letter) => {
                let own = start_of(self.index);
                // SAFETY: the block is within both buffers.
                unsafe { copy::bytes(letter.add(own), dest.add(own), start_of(end) - own) };
                (letter, Completion::AtQuiet)
            }
            None => {
                self.rounds()
                    .try_for_each(|round| self.signal(Hop::Down(round)))?;
                (dest, Completion::OnReturn)
            }
        };
        for round in self.rounds() {
            // Each round doubles the run of blocks, ending with its own, that a member has.
            let count = (1 << round).min(size - (1 << round));
            let wrapped = count.saturating_sub(end);
            let (issuer, later) = (self.issuer()?, Hop::Up(round));
            if letter.is_none() {
                self.wait(later)?;
            }
            for (first, end) in [(end + wrapped - count, end), (size - wrapped, size)] {
                let block = buffer.wrapping_add(start_of(first));
                let len = start_of(end) - start_of(first);
                // SAFETY: these blocks are within the buffer, and final.
                unsafe { issuer.put(block, block, len, self.pe(later), completion) }?;
            }
            self.signal_delivery(later)?;
            self.wait(Hop::Down(round))?;
        }
        if let Some(letter) = letter {
            // SAFETY: both have this length.
            unsafe { copy::bytes(dest, letter, total) };
        }
        Ok(())
    }

    /// `blocks` is the shape of what goes to one member. The caller's barriers surround this.
    pub unsafe fn put_to_each(
        self,
        dest: *mut u8,
        source: *const u8,
        blocks: Blocks,
    ) -> Result<()> {
        let issuer = self.issuer()?;
        let part = |stride: isize, index: u32| stride * blocks.count as isize * index as isize;
        let dest = dest.wrapping_offset(part(blocks.dest_stride, self.index));
        for index in (self.index + 1..self.size()).chain(0..self.index) {
            let source = source.wrapping_offset(part(blocks.source_stride, index));
            // SAFETY: the source holds these blocks until the quiet below.
            unsafe {
                issuer.put_blocks(
                    dest,
                    source,
                    blocks,
                    self.members.at(index),
                    Completion::AtQuiet,
                )
            }?;
        }
        let own = source.wrapping_offset(part(blocks.source_stride, self.index));
        let blocks = blocks.merged();
        for (dest, source) in blocks.each(dest, own) {
            // SAFETY: the blocks are within the caller's buffers.
            unsafe { copy::bytes(dest, source, blocks.len) };
        }
        issuer.quiet()
    }
}

/// The offset and length of each chunk.
fn chunks(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len)
        .step_by(CHUNK)
        .map(move |offset| (offset, CHUNK.min(len - offset)))
}

/// Private memory for one chunk, aligned for any element.
struct Scratch(Vec<u128>);

impl Scratch {
    fn new(len: usize) -> Self {
        Self(Vec::with_capacity(len.min(CHUNK).div_ceil(16)))
    }

    fn bytes(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}
