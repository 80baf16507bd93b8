//! How the members of a team on one node signal each other.
//!
//! Members count the steps of their collectives alike. Each has a flag, which shows the last step
//! that it entered and can carry a word, and a ring of mailboxes for payloads of up to a cache line.
//! A member writes only its own, and nothing is ever reset.

use std::cell::UnsafeCell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use oxshmem_framework::{Block, Result};

use crate::copy;
use crate::failure::Op;
use crate::node::Node;
use crate::wait::{self, Bell, Waiter};

/// The most bytes that a mailbox carries.
pub(super) const PAYLOAD: usize = 56;
/// The most bytes that a flag carries.
const WORD: usize = 8;
/// Mailboxes of one member, and so how far the root of small broadcasts can run ahead.
const RING: u64 = 16;
/// Steps at which every member shows that it has come this far, even in a broadcast.
const CHECKPOINT: u64 = RING / 2;
/// Processors fetch cache lines in pairs.
const LINE_PAIR: usize = 128;

/// Two share a cache line, so that a pair of PEs meet by moving one line once, not two lines twice.
#[repr(C, align(32))]
struct Flag {
    entered: AtomicU64,
    /// Used in turn, so that one can be written while a slow member reads the other.
    words: [UnsafeCell<u64>; 2],
}

#[repr(C, align(64))]
struct Mailbox {
    payload: UnsafeCell<[u8; PAYLOAD]>,
    step: AtomicU64,
}

/// The node's memory for all boards: a count of sleepers for each PE, then a board for each slot.
pub(crate) struct Boards {
    _block: Arc<dyn Block>,
    base: usize,
    node_pes: usize,
    own_sleepers: usize,
}

impl Boards {
    pub fn len(node_pes: usize, slots: usize) -> usize {
        node_pes * LINE_PAIR + slots * Self::slot_len(node_pes)
    }

    fn slot_len(node_pes: usize) -> usize {
        Self::flags_len(node_pes) + node_pes * RING as usize * size_of::<Mailbox>()
    }

    fn flags_len(node_pes: usize) -> usize {
        (node_pes * size_of::<Flag>()).next_multiple_of(LINE_PAIR)
    }

    /// `block` has [`Boards::len`] bytes, which are zero.
    pub fn new(block: Arc<dyn Block>, node: &Node) -> Result<Self> {
        let base = block.address()?;
        Ok(Self {
            base,
            _block: block,
            node_pes: node.pes.len(),
            own_sleepers: base + node.index * LINE_PAIR,
        })
    }

    /// How many are asleep until the PE at `node_index` rings.
    #[inline]
    pub fn sleepers(&self, node_index: usize) -> &AtomicU32 {
        assert!(node_index < self.node_pes);
        // SAFETY: the count is within the block.
        unsafe { &*ptr::with_exposed_provenance(self.base + node_index * LINE_PAIR) }
    }

    /// The cache line after a PE's count of sleepers, which boards do not use.
    pub fn spare_line(&self, node_index: usize) -> *const u8 {
        assert!(node_index < self.node_pes);
        ptr::with_exposed_provenance(self.base + node_index * LINE_PAIR + LINE_PAIR / 2)
    }

    #[inline]
    pub fn own_sleepers(&self) -> &AtomicU32 {
        // SAFETY: `new` found the count within the block.
        unsafe { &*ptr::with_exposed_provenance(self.own_sleepers) }
    }

    fn seat(&self, slot: usize, index: u32, pe: u32, node_index: usize) -> Seat {
        let flags = self.base + Self::len(self.node_pes, slot);
        let mailboxes = flags + Self::flags_len(self.node_pes);
        Seat {
            pe,
            node_index: node_index as u32,
            index,
            flag: flags + node_index * size_of::<Flag>(),
            mailboxes: mailboxes + node_index * RING as usize * size_of::<Mailbox>(),
        }
    }
}

/// One member's part of a board.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub pe: u32,
    pub node_index: u32,
    index: u32,
    flag: usize,
    mailboxes: usize,
}

impl Seat {
    #[inline]
    fn flag(&self) -> &Flag {
        // SAFETY: the flag is in the boards' block, which outlives every team.
        unsafe { &*ptr::with_exposed_provenance(self.flag) }
    }

    #[inline]
    fn mailbox(&self, step: u64) -> &Mailbox {
        // SAFETY: the ring is in the boards' block, which outlives every team.
        unsafe {
            &*ptr::with_exposed_provenance::<Mailbox>(self.mailboxes).add((step % RING) as usize)
        }
    }

    /// What the member posted. It is there once awaited, until this PE's next step.
    #[inline]
    pub fn payload(&self, posting: Posting) -> *const u8 {
        match posting {
            Posting::Word(turn) => self.flag().words[turn].get().cast(),
            Posting::Mailbox(step) => self.mailbox(step).payload.get().cast(),
        }
    }
}

/// Where the payloads of one step are.
#[derive(Clone, Copy)]
pub(super) enum Posting {
    Word(usize),
    Mailbox(u64),
}

/// A team's board, as one member sees it. Only one thread at a time is in the team's collectives.
pub(crate) struct Board {
    /// In the team's order.
    pub(super) seats: Box<[Seat]>,
    pub own_index: usize,
    own: Seat,
    own_sleepers: usize,
    /// The rest, starting after this member so that not all go for the same one first.
    others: Box<[Seat]>,
    step: AtomicU64,
    /// A step that this member's flag has reached. Reading the flag itself could be a cache miss.
    shown: AtomicU64,
    /// A step that every member is known to have entered.
    all_entered: AtomicU64,
    /// The step at which each of the flag's words was last used.
    word_steps: [AtomicU64; 2],
}

impl Board {
    /// `last_step` is at least every step that a member has ever posted in this slot.
    pub fn new(
        boards: &Boards,
        node: &Node,
        slot: usize,
        pes: impl Iterator<Item = u32>,
        last_step: u64,
    ) -> Self {
        let node_index = |pe| node.index_of(pe).expect("members are on this node");
        let seat = |(index, pe)| boards.seat(slot, index, pe, node_index(pe));
        let seats: Box<[Seat]> = (0..).zip(pes).map(seat).collect();
        let own_index = seats
            .iter()
            .position(|seat| seat.node_index as usize == node.index);
        let own_index = own_index.expect("this PE is a member");
        Self {
            own: seats[own_index],
            own_sleepers: boards.own_sleepers,
            others: [&seats[own_index + 1..], &seats[..own_index]]
                .concat()
                .into(),
            seats,
            own_index,
            step: AtomicU64::new(last_step),
            shown: AtomicU64::new(0),
            all_entered: AtomicU64::new(last_step),
            word_steps: Default::default(),
        }
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.seats.len()
    }

    pub fn last_step(&self) -> u64 {
        self.step.load(Relaxed)
    }

    /// The other members, with their numbers on the board.
    #[inline]
    pub(super) fn others(&self) -> impl Iterator<Item = (usize, &Seat)> {
        self.others.iter().map(|seat| (seat.index as usize, seat))
    }

    #[inline]
    fn next_step(&self) -> u64 {
        let step = self.step.load(Relaxed) + 1;
        self.step.store(step, Relaxed);
        step
    }

    /// Enters the next step and shows it. All that this PE wrote before is visible to whoever has
    /// awaited that.
    #[inline]
    pub fn enter(&self, op: Op) -> u64 {
        let step = self.next_step();
        self.show_step(op, step);
        step
    }

    #[inline(always)]
    fn show_step(&self, op: Op, step: u64) {
        show(op, &self.own.flag().entered, step);
        self.shown.store(step, Relaxed);
    }

    #[inline]
    pub(super) fn await_entry(&self, op: Op, seat: &Seat, step: u64) -> Result<()> {
        await_step(op, seat, &seat.flag().entered, step)
    }

    #[inline(always)]
    pub fn await_all(&self, op: Op, step: u64) -> Result<()> {
        for seat in &self.others {
            self.await_entry(op, seat, step)?;
        }
        self.all_entered.store(step, Relaxed);
        Ok(())
    }

    #[inline(always)]
    pub fn barrier(&self, op: Op) -> Result<()> {
        self.await_all(op, self.enter(op))
    }

    /// A barrier that needs no stack frame or other state. If it gives up, because a member is late
    /// or asleep, it returns the step for [`Board::finish_barrier`].
    #[inline(always)]
    pub fn try_barrier(&self) -> Result<(), u64> {
        const POLLS: u32 = 500;
        let step = self.next_step();
        self.own.flag().entered.store(step, Release);
        // SAFETY: the count is in the boards' block, which outlives every team.
        let sleepers = unsafe { &*ptr::with_exposed_provenance::<AtomicU32>(self.own_sleepers) };
        if sleepers.load(Relaxed) != 0 {
            return Err(step);
        }
        let mut polls_left = POLLS;
        for seat in &self.others {
            while seat.flag().entered.load(Acquire) < step {
                polls_left = polls_left.checked_sub(1).ok_or(step)?;
                std::hint::spin_loop();
            }
        }
        self.all_entered.store(step, Relaxed);
        Ok(())
    }

    pub fn finish_barrier(&self, op: Op, step: u64) -> Result<()> {
        show(op, &self.own.flag().entered, step);
        self.await_all(op, step)
    }

    /// Posts a payload and waits for everyone's. All members give the same `len`.
    ///
    /// # Safety
    /// `len` bytes at `payload` are readable.
    #[inline(always)]
    pub(super) unsafe fn exchange(
        &self,
        op: Op,
        payload: *const u8,
        len: usize,
    ) -> Result<Posting> {
        if len <= WORD {
            // SAFETY: as the caller promises.
            let (step, posting) = unsafe { self.enter_with_word(op, payload, len) }?;
            return self.await_all(op, step).map(|()| posting);
        }
        let step = self.next_step();
        // SAFETY: as the caller promises.
        unsafe { self.post(op, step, payload, len) }?;
        for (_, seat) in self.others() {
            await_step(op, seat, &seat.mailbox(step).step, step)?;
        }
        self.all_entered.store(step, Relaxed);
        Ok(Posting::Mailbox(step))
    }

    /// Posts the root's payload, without waiting for anyone to read it. Returns where it is.
    ///
    /// # Safety
    /// On the root, `len` bytes at `payload` are readable.
    #[inline(always)]
    pub unsafe fn announce(
        &self,
        op: Op,
        root: usize,
        payload: *const u8,
        len: usize,
    ) -> Result<*const u8> {
        let (seat, is_root) = (&self.seats[root], root == self.own_index);
        // Among more members, their all showing the step would cost more than the mailbox does.
        if len <= WORD && self.seats.len() == 2 {
            let posting = match is_root {
                // SAFETY: as the caller promises.
                true => unsafe { self.enter_with_word(op, payload, len) }?.1,
                false => self.receive_word(op)?,
            };
            return Ok(seat.payload(posting));
        }
        let step = self.next_step();
        if step.is_multiple_of(CHECKPOINT) {
            show(op, &self.own.flag().entered, step);
        }
        if is_root {
            // SAFETY: as the caller promises.
            unsafe { self.post(op, step, payload, len) }?;
        } else {
            await_step(op, seat, &seat.mailbox(step).step, step)?;
        }
        Ok(seat.payload(Posting::Mailbox(step)))
    }

    /// The word that was used longer ago, and the steps at which it and the other were.
    #[inline(always)]
    fn next_word(&self) -> (usize, [u64; 2]) {
        let used = [0, 1].map(|turn| self.word_steps[turn].load(Relaxed));
        (usize::from(used[1] < used[0]), used)
    }

    #[inline(always)]
    unsafe fn enter_with_word(
        &self,
        op: Op,
        payload: *const u8,
        len: usize,
    ) -> Result<(u64, Posting)> {
        let (turn, used) = self.next_word();
        // The word is free once everyone has left the step of its last use.
        if used[turn] != 0 && self.all_entered.load(Relaxed) <= used[turn] {
            self.await_all(op, used[1 - turn])?;
        }
        // SAFETY: nobody reads the word now, and the caller vouches for `payload`.
        unsafe {
            copy::bytes(
                self.own.flag().words[turn].get().cast(),
                payload,
                len.min(WORD),
            )
        };
        let step = self.enter(op);
        self.word_steps[turn].store(step, Relaxed);
        Ok((step, Posting::Word(turn)))
    }

    /// Showing the step would take the line from the root just as that writes it. The root waits
    /// only for an earlier step or a checkpoint, so the flag may otherwise stay one behind.
    #[inline(always)]
    fn receive_word(&self, op: Op) -> Result<Posting> {
        let (turn, step) = (self.next_word().0, self.next_step());
        self.word_steps[turn].store(step, Relaxed);
        if self.shown.load(Relaxed) + 1 < step || step.is_multiple_of(CHECKPOINT) {
            self.show_step(op, step);
        }
        self.await_all(op, step).map(|()| Posting::Word(turn))
    }

    #[inline(never)]
    unsafe fn post(&self, op: Op, step: u64, payload: *const u8, len: usize) -> Result<()> {
        assert!(len <= PAYLOAD);
        // The mailbox was last used a ring ago, and is free once everyone has left that step.
        let needed = (step + 1).saturating_sub(RING);
        if self.all_entered.load(Relaxed) < needed {
            // That checkpoint is no exchange by mailbox, or `all_entered` would have passed it.
            self.await_all(op, needed.next_multiple_of(CHECKPOINT))?;
        }
        let mailbox = self.own.mailbox(step);
        // SAFETY: nobody reads the mailbox now, it has room, and the caller vouches for `payload`.
        unsafe { copy::bytes(mailbox.payload.get().cast(), payload, len) };
        show(op, &mailbox.step, step);
        Ok(())
    }
}

#[inline(always)]
fn show(op: Op, word: &AtomicU64, step: u64) {
    word.store(step, Release);
    wait::ring(wait::low_half(word), op.world.boards.own_sleepers());
}

#[inline(always)]
fn await_step(op: Op, seat: &Seat, word: &AtomicU64, step: u64) -> Result<()> {
    match wait::glance(op.world, || (word.load(Acquire) >= step).then_some(())) {
        Some(()) => Ok(()),
        None => keep_waiting(op, seat, word, step),
    }
}

#[cold]
fn keep_waiting(op: Op, seat: &Seat, word: &AtomicU64, step: u64) -> Result<()> {
    let sleepers = op.world.boards.sleepers(seat.node_index as usize);
    let mut waiter = Waiter::new(op, Some(seat.pe));
    loop {
        let seen = word.load(Acquire);
        if seen >= step {
            return Ok(());
        }
        waiter.pause(Some(Bell {
            word: wait::low_half(word),
            last_seen: seen as u32,
            sleepers,
        }))?;
    }
}
