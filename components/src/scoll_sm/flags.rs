//! How a few members signal each other: each follows all the others.
//!
//! Members count the steps of their collectives alike. Each has a flag, which shows the last step
//! that it entered and can carry a word, and a ring of cache lines for longer payloads. A member
//! writes only its own, and nothing is ever reset.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Result, Span};

use super::signals::{LINES, Member, WORD};

/// Lines of one member, and so how far the root of small broadcasts can run ahead.
const RING: u64 = LINES as u64;
/// Steps at which every member shows that it has come this far, even in a broadcast.
const CHECKPOINT: u64 = RING / 2;

/// Where the payloads of one step are.
#[derive(Clone, Copy)]
pub enum Posting {
    Word(usize),
    Line(u64),
}

impl Posting {
    /// What `member` posted. That is there once awaited, until this PE's next step.
    #[inline(always)]
    pub fn of(self, member: &Member, len: usize) -> Span<'_> {
        match self {
            Self::Word(turn) => member.flag().words[turn % 2].first(len).read_only(),
            Self::Line(step) => member.line(step as usize).payload.first(len).read_only(),
        }
    }
}

/// A team's flags, as one member sees them. Only one thread at a time is in the team's collectives.
pub struct Flags {
    own: Member,
    /// Starting after this member, so that not all go for the same one first.
    others: Box<[Member]>,

    step: AtomicU64,
    /// A step that this member's flag has reached. Reading the flag itself could be a cache miss.
    shown: AtomicU64,
    /// A step that every member is known to have entered.
    all_entered: AtomicU64,
    /// The step at which each of the flag's words was last used.
    word_steps: [AtomicU64; 2],
}

impl Flags {
    pub fn new(members: &[Member], rank: usize) -> Self {
        let (step, shown, all_entered, word_steps) = Default::default();
        Self {
            own: members[rank].clone(),
            others: [&members[rank + 1..], &members[..rank]].concat().into(),
            step,
            shown,
            all_entered,
            word_steps,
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

    #[inline(always)]
    pub fn others(&self) -> &[Member] {
        &self.others
    }

    #[inline(always)]
    pub fn member(&self, rank: usize) -> &Member {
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
    pub fn enter(&self) -> u64 {
        let step = self.next_step();
        self.show_step(step);
        step
    }

    #[inline(always)]
    fn show_step(&self, step: u64) {
        self.own.show(&self.own.flag().entered, step);
        self.shown.store(step, Relaxed);
    }

    #[inline(always)]
    pub fn await_entry(&self, member: &Member, step: u64) -> Result<()> {
        member.await_step(&member.flag().entered, step)
    }

    #[inline(always)]
    pub fn await_all(&self, step: u64) -> Result<()> {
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

    /// Posts a payload and waits for everyone's. All members give as many bytes.
    #[inline(always)]
    pub fn exchange(&self, payload: Span<'_>) -> Result<Posting> {
        if payload.len() <= WORD {
            let (step, posting) = self.enter_with_word(payload)?;
            return self.await_all(step).map(|()| posting);
        }
        let step = self.next_step();
        self.post(step, payload)?;
        for member in &self.others {
            member.await_step(&member.line(step as usize).step, step)?;
        }
        self.all_entered.store(step, Relaxed);
        Ok(Posting::Line(step))
    }

    /// Posts the `payload` of `len` bytes that the root has, without waiting for anyone to read it.
    /// Returns it on every member.
    #[inline(always)]
    pub fn announce<'a>(
        &'a self,
        root: usize,
        payload: Option<Span<'a>>,
        len: usize,
    ) -> Result<Span<'a>> {
        // Among more members, their all showing the step would cost more than the line does.
        if len <= WORD && self.others.len() == 1 {
            return match payload {
                Some(payload) => self.enter_with_word(payload).map(|_| payload),
                None => Ok(self.receive_word()?.of(&self.others[0], len)),
            };
        }
        let (step, root) = (self.next_step(), self.member(root));
        if step.is_multiple_of(CHECKPOINT) {
            self.own.show(&self.own.flag().entered, step);
        }
        if let Some(payload) = payload {
            return self.post(step, payload).map(|()| payload);
        }
        root.await_step(&root.line(step as usize).step, step)?;
        Ok(Posting::Line(step).of(root, len))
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
        self.own.flag().words[turn]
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
        let line = self.own.line(step as usize);
        line.payload.first(payload.len()).copy_from(payload);
        self.own.show(&line.step, step);
        Ok(())
    }
}
