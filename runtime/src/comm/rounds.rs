//! Collectives go in rounds, in each of which every member gives every other a piece, maybe empty.
//!
//! That needs no acknowledgement. Whoever has been heard from in one round has used up the round
//! before, whose slot the next takes.

use oxshmem_framework::AmoKind;

use super::layout::{Inbox, Memory, Word};
use super::{Communicator, gone};
use crate::base::Result;
use crate::memory::{Local, Queues, amo};

pub(super) struct Rounds<'a> {
    pub comm: &'a Communicator,
    memory: Memory<'a>,
    pub inbox: Inbox<'a>,
    /// Those so far.
    count: &'a mut u64,
    /// The call's. Members are in the call once they have been heard from in that.
    first: u64,
    queues: Queues,
}

pub(super) fn nothing() -> Local<'static> {
    <&mut [u8]>::default().into()
}

impl<'a> Rounds<'a> {
    pub fn new(comm: &'a Communicator, count: &'a mut u64) -> Self {
        let memory = comm.memory();
        Self {
            comm,
            memory,
            inbox: memory.inbox(),
            first: *count + 1,
            count,
            queues: Queues::default(),
        }
    }

    /// Gives each other member its piece, and returns once all have given theirs.
    pub fn step<'b>(&mut self, piece_for: impl Fn(u32) -> Local<'b>) -> Result<()> {
        self.give(piece_for).and_then(|()| self.await_all())
    }

    /// The first half of that. The pieces can be reused on return.
    pub fn give<'b>(&mut self, piece_for: impl Fn(u32) -> Local<'b>) -> Result<()> {
        *self.count += 1;
        let (comm, round) = (self.comm, *self.count);
        let word = self.memory.word(comm.rank, Word::Round(round));
        comm.others().try_for_each(|other| {
            let piece = piece_for(other).blocking();
            let put =
                (piece.len() > 0).then(|| (self.inbox.of(comm.rank, round, piece.len()), piece));
            comm.context
                .put_signal(put, word, amo(AmoKind::Swap, round), comm.members.at(other))
        })
    }

    pub fn await_all(&self) -> Result<()> {
        let (comm, round) = (self.comm, *self.count);
        comm.others().try_for_each(|other| {
            let has_come = || {
                // Read first, since a member leaves only after what it gave has arrived.
                let state = self.memory.load(other, Word::State);
                match self.memory.load(other, Word::Round(round)) == round {
                    true => Some(Ok(())),
                    false => (state != 0).then(|| Err(gone(other, state))),
                }
            };
            let (waits, pe) = (&comm.context.waits, Some(comm.members.at(other)));
            let waited = match round == self.first {
                true => waits.until(pe, has_come),
                false => waits.until_soon(pe, has_come),
            };
            waited.map_err(|error| error.context(format_args!("waiting for rank {other}")))
        })
    }

    /// What `giver` gave in the latest round. It is this member's to change until the next.
    pub fn taken(&self, giver: u32, len: usize) -> Local<'a> {
        self.inbox.of(giver, *self.count, len).own()
    }

    /// This member's slot in its own inbox, which nobody else writes.
    pub fn scratch(&self, len: usize) -> Local<'a> {
        self.inbox.of(self.comm.rank, 0, len).own()
    }

    /// It is complete on return.
    pub fn copy(&self, dest: Local<'_>, source: Local<'_>) -> Result<()> {
        self.queues.copy(dest.blocking(), source.blocking())
    }

    /// Copies what `giver` gave in the latest round.
    pub fn take(&self, giver: u32, dest: Local<'_>) -> Result<()> {
        self.copy(dest, self.taken(giver, dest.len()))
    }
}
