//! How the members of a team on one node signal each other.
//!
//! Members count the steps of their collectives alike. Each has a flag, which shows the last step
//! that it entered and can carry a word, and a ring of cache lines for longer payloads. A member
//! writes only its own, and nothing is ever reset.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use oxshmem_framework::Span;

use crate::base::{Bytes, Result, Shared, SharedMemory, shared};
use crate::job::PeRecord;
use crate::wait::{self, Futex, Waits};

/// The most bytes that a line carries.
pub(super) const PAYLOAD: usize = 56;
/// The most bytes that a flag carries.
const WORD: usize = 8;
/// Lines of one member, and so how far the root of small broadcasts can run ahead.
const RING: u64 = 16;
/// Steps at which every member shows that it has come this far, even in a broadcast.
const CHECKPOINT: u64 = RING / 2;
/// Processors fetch cache lines in pairs.
const LINE_PAIR: usize = 128;

shared! {
    /// Two share a cache line, so that a pair of PEs meet by moving one line once, not two twice.
    #[repr(align(32))]
    struct Flag {
        entered: AtomicU64,
        /// Used in turn, so that one can be written while a slow member reads the other.
        words: [Bytes<WORD>; 2],
    }

    #[repr(align(64))]
    struct Line {
        payload: Bytes<PAYLOAD>,
        step: AtomicU64,
    }
}

type Ring = [Line; RING as usize];

/// The node's memory from `start` on: for each slot, a flag and a ring for each PE.
pub(crate) struct FlagMemory {
    pub memory: SharedMemory,
    pub start: usize,
    pub node_pes: usize,
}

impl FlagMemory {
    pub fn len(node_pes: usize, slots: usize) -> usize {
        slots * (Self::flags_len(node_pes) + node_pes * size_of::<Ring>())
    }

    fn flags_len(node_pes: usize) -> usize {
        (node_pes * size_of::<Flag>()).next_multiple_of(LINE_PAIR)
    }

    /// The member of `rank` in its group, which is `pe` and uses `slot`.
    pub(super) fn member(&self, rank: usize, pe: u32, node_rank: usize, slot: usize) -> Member {
        let flags = self.start + Self::len(self.node_pes, slot);
        let rings = flags + Self::flags_len(self.node_pes);
        Member {
            flag: self.memory.at(flags + node_rank * size_of::<Flag>()),
            ring: self.memory.at(rings + node_rank * size_of::<Ring>()),
            rank,
            node_rank,
            pe,
        }
    }
}

pub(super) struct Member {
    flag: Shared<Flag>,
    ring: Shared<Ring>,
    pub rank: usize,
    pub node_rank: usize,
    pub pe: u32,
}

impl Member {
    #[inline(always)]
    fn line(&self, step: u64) -> &Line {
        &self.ring[(step % RING) as usize]
    }

    /// What it posted. That is there once awaited, until this PE's next step.
    #[inline(always)]
    pub fn payload(&self, posting: Posting, len: usize) -> Span<'_> {
        match posting {
            Posting::Word(turn) => self.flag.words[turn % 2].first(len).read_only(),
            Posting::Line(step) => self.line(step).payload.first(len).read_only(),
        }
    }
}

/// Where the payloads of one step are.
#[derive(Clone, Copy)]
pub(super) enum Posting {
    Word(usize),
    Line(u64),
}

/// A team's flags, as one member sees them. Only one thread at a time is in the team's collectives.
pub(crate) struct Flags {
    own: Member,
    /// Starting after this member, so that not all go for the same one first.
    others: Box<[Member]>,
    record: Shared<PeRecord>,
    step: AtomicU64,
    /// A step that this member's flag has reached. Reading the flag itself could be a cache miss.
    shown: AtomicU64,
    /// A step that every member is known to have entered.
    all_entered: AtomicU64,
    /// The step at which each of the flag's words was last used.
    word_steps: [AtomicU64; 2],
    waits: Arc<Waits>,
}

impl Flags {
    /// `last_step` is at least every step that a member has ever posted in its slot.
    pub(super) fn new(
        waits: &Arc<Waits>,
        member: impl Fn(usize) -> Member,
        rank: usize,
        size: usize,
        last_step: u64,
    ) -> Self {
        let own = member(rank);
        Self {
            record: waits.records[own.node_rank].clone(),
            own,
            others: (rank + 1..size).chain(0..rank).map(member).collect(),
            step: AtomicU64::new(last_step),
            shown: AtomicU64::new(0),
            all_entered: AtomicU64::new(last_step),
            word_steps: Default::default(),
            waits: waits.clone(),
        }
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.others.len() + 1
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.own.rank
    }

    pub fn last_step(&self) -> u64 {
        self.step.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn others(&self) -> &[Member] {
        &self.others
    }

    #[inline(always)]
    pub(super) fn member(&self, rank: usize) -> &Member {
        let size = if rank > self.rank() { 0 } else { self.size() };
        self.others
            .get(rank + size - self.rank() - 1)
            .unwrap_or(&self.own)
    }

    #[inline(always)]
    fn next_step(&self) -> u64 {
        let step = self.step.load(Relaxed) + 1;
        self.step.store(step, Relaxed);
        step
    }

    /// Enters the next step and shows it. All that this PE wrote before is visible to whoever has
    /// awaited that.
    #[inline(always)]
    pub(super) fn enter(&self) -> u64 {
        let step = self.next_step();
        self.show_step(step);
        step
    }

    #[inline(always)]
    fn show_step(&self, step: u64) {
        self.show(&self.own.flag.entered, step);
        self.shown.store(step, Relaxed);
    }

    #[inline(always)]
    fn show(&self, word: &AtomicU64, step: u64) {
        word.store(step, Release);
        wait::wake(word, &self.record.sleepers);
    }

    #[inline(always)]
    pub(super) fn await_entry(&self, member: &Member, step: u64) -> Result<()> {
        self.await_step(member, &member.flag.entered, step)
    }

    #[inline(always)]
    pub(super) fn await_all(&self, step: u64) -> Result<()> {
        for member in &self.others {
            self.await_entry(member, step)?;
        }
        self.all_entered.store(step, Relaxed);
        Ok(())
    }

    #[inline(always)]
    pub fn barrier(&self) -> Result<()> {
        self.await_all(self.enter())
    }

    /// A barrier that needs no stack frame. If it gives up, because a member is late or asleep, it
    /// returns the step for [`finish_barrier`](Self::finish_barrier).
    #[inline(always)]
    pub fn try_barrier(&self) -> Result<(), u64> {
        const POLLS: u32 = 500;
        let step = self.next_step();
        self.own.flag.entered.store(step, Release);
        if self.record.sleepers.load(Relaxed) != 0 {
            return Err(step);
        }
        let mut polls_left = POLLS;
        for member in &self.others {
            while member.flag.entered.load(Acquire) < step {
                polls_left = polls_left.checked_sub(1).ok_or(step)?;
                std::hint::spin_loop();
            }
        }
        self.all_entered.store(step, Relaxed);
        Ok(())
    }

    pub fn finish_barrier(&self, step: u64) -> Result<()> {
        self.show(&self.own.flag.entered, step);
        self.await_all(step)
    }

    /// Posts a payload and waits for everyone's. All members give as many bytes.
    #[inline(always)]
    pub(super) fn exchange(&self, payload: Span<'_>) -> Result<Posting> {
        if payload.len() <= WORD {
            let (step, posting) = self.enter_with_word(payload)?;
            return self.await_all(step).map(|()| posting);
        }
        let step = self.next_step();
        self.post(step, payload)?;
        for member in &self.others {
            self.await_step(member, &member.line(step).step, step)?;
        }
        self.all_entered.store(step, Relaxed);
        Ok(Posting::Line(step))
    }

    /// Posts the `payload` of `len` bytes that the root has, without waiting for anyone to read it.
    /// Returns it on every member.
    #[inline(always)]
    pub(super) fn announce<'a>(
        &'a self,
        root: usize,
        payload: Option<Span<'a>>,
        len: usize,
    ) -> Result<Span<'a>> {
        // Among more members, their all showing the step would cost more than the line does.
        if len <= WORD && self.others.len() == 1 {
            return match payload {
                Some(payload) => self.enter_with_word(payload).map(|_| payload),
                None => Ok(self.others[0].payload(self.receive_word()?, len)),
            };
        }
        let (step, root) = (self.next_step(), self.member(root));
        if step.is_multiple_of(CHECKPOINT) {
            self.show(&self.own.flag.entered, step);
        }
        if let Some(payload) = payload {
            return self.post(step, payload).map(|()| payload);
        }
        self.await_step(root, &root.line(step).step, step)?;
        Ok(root.payload(Posting::Line(step), len))
    }

    /// The word that was used longer ago, and the steps at which it and the other were.
    #[inline(always)]
    fn next_word(&self) -> (usize, [u64; 2]) {
        let used = [0, 1].map(|turn| self.word_steps[turn].load(Relaxed));
        (usize::from(used[1] < used[0]), used)
    }

    #[inline(always)]
    fn enter_with_word(&self, payload: Span<'_>) -> Result<(u64, Posting)> {
        let (turn, used) = self.next_word();
        // The word is free once everyone has left the step of its last use.
        if used[turn] != 0 && self.all_entered.load(Relaxed) <= used[turn] {
            self.await_all(used[1 - turn])?;
        }
        self.own.flag.words[turn]
            .first(payload.len())
            .copy_from(payload);
        let step = self.enter();
        self.word_steps[turn].store(step, Relaxed);
        Ok((step, Posting::Word(turn)))
    }

    /// Showing the step would take the line from the root just as that writes it. The root waits
    /// only for an earlier step or a checkpoint, so the flag may otherwise stay one behind.
    #[inline(always)]
    fn receive_word(&self) -> Result<Posting> {
        let (turn, step) = (self.next_word().0, self.next_step());
        self.word_steps[turn].store(step, Relaxed);
        if self.shown.load(Relaxed) + 1 < step || step.is_multiple_of(CHECKPOINT) {
            self.show_step(step);
        }
        self.await_all(step).map(|()| Posting::Word(turn))
    }

    #[inline(never)]
    fn post(&self, step: u64, payload: Span<'_>) -> Result<()> {
        // The line was last used a ring ago, and is free once everyone has left that step.
        let needed = (step + 1).saturating_sub(RING);
        if self.all_entered.load(Relaxed) < needed {
            // That checkpoint is no exchange by lines, or `all_entered` would have passed it.
            self.await_all(needed.next_multiple_of(CHECKPOINT))?;
        }
        let line = self.own.line(step);
        line.payload.first(payload.len()).copy_from(payload);
        self.show(&line.step, step);
        Ok(())
    }

    #[inline(always)]
    fn await_step(&self, member: &Member, word: &AtomicU64, step: u64) -> Result<()> {
        match self
            .waits
            .poll(|| (word.load(Acquire) >= step).then_some(()))
        {
            Some(()) => Ok(()),
            None => self.keep_waiting(member, word, step),
        }
    }

    #[cold]
    fn keep_waiting(&self, member: &Member, word: &AtomicU64, step: u64) -> Result<()> {
        let sleepers = self.waits.sleepers(member.node_rank);
        let mut waiter = self.waits.waiter(Some(member.pe));
        loop {
            let seen = word.load(Acquire);
            if seen >= step {
                return Ok(());
            }
            waiter.pause(Some(Futex::new(word, seen as u32, sleepers)))?;
        }
    }
}
