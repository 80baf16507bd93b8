//! Sends and receives with tags.
//!
//! Each pair of members has a ring of fragments each way. A receiver takes from it only while it has a
//! receive that the sender could match, and keeps on its heap what comes before the one that it wants.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use oxshmem_framework::AmoKind;

use super::algorithms::piece;
use super::layout::{FRAGMENTS, Memory, Word};
use super::{Communicator, gone};
use crate::base::{Cause, Error, Result, bail, lock};
use crate::memory::{Local, Placed, Queues, amo};

/// A send or a receive that has been started.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request(pub u64);

/// All that is said of a fragment. It is one word, so that it can be the signal.
#[derive(Clone, Copy)]
struct Header {
    number: u8,
    is_last: bool,
    len: usize,
    tag: u32,
}

impl Header {
    fn word(self) -> u64 {
        u64::from(self.tag) << 32
            | (self.len as u64) << 9
            | u64::from(self.is_last) << 8
            | u64::from(self.number)
    }

    fn of(word: u64) -> Self {
        Self {
            number: word as u8,
            is_last: word & 1 << 8 != 0,
            len: (word as u32 >> 9) as usize,
            tag: (word >> 32) as u32,
        }
    }
}

struct Transfer {
    request: Request,
    /// `None` for a receive from any member.
    peer: Option<u32>,
    tag: u32,
    buffer: Placed<'static>,
    /// The bytes so far.
    done: usize,
}

impl Transfer {
    /// What does not fit is dropped.
    fn fill(&mut self, bytes: Local<'_>) -> Result<()> {
        let room = piece(self.buffer.local(), self.done, bytes.len()).blocking();
        self.done += bytes.len();
        Queues::default().copy(room, bytes.part(0, room.len()))
    }

    fn outcome(&self, sender: u32) -> Result<u32> {
        let (sent, room) = (self.done, self.buffer.local().len());
        if sent != room {
            bail!(
                Argument,
                "the ranks disagree: rank {sender} sends {sent} bytes with tag {}, and the receive is for {room}",
                self.tag as i32
            );
        }
        Ok(sender)
    }
}

/// The message whose first fragments have come.
enum Arriving {
    Into(Transfer),
    /// It is the last of those that came early.
    Early,
}

#[derive(Default)]
struct Peer {
    sends: VecDeque<Transfer>,
    /// Fragments.
    sent: u64,
    taken: u64,
    arriving: Option<Arriving>,
    /// Messages that no receive was there for, with their tags.
    early: VecDeque<(u32, Vec<u8>)>,
}

#[derive(Default)]
pub(super) struct Messages {
    /// By rank.
    peers: Vec<Peer>,
    /// Those that no message has matched, the oldest first.
    receives: VecDeque<Transfer>,
    /// The peer of each request that is under way, if it names one.
    pending: BTreeMap<Request, Option<u32>>,
    finished: BTreeMap<Request, Result<u32>>,
    issued: u64,
}

impl Messages {
    pub fn new(size: u32) -> Self {
        Self {
            peers: (0..size).map(|_| Peer::default()).collect(),
            ..Self::default()
        }
    }

    /// Lets go of the program's buffers.
    pub fn clear(&mut self) {
        *self = Self {
            finished: std::mem::take(&mut self.finished),
            ..Self::default()
        };
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    fn finish(&mut self, request: Request, outcome: Result<u32>) {
        self.pending.remove(&request);
        self.finished.insert(request, outcome);
    }

    fn add_receive(&mut self, mut receive: Transfer) -> Result<()> {
        let senders = receive
            .peer
            .map_or(0..self.peers.len(), |it| it as usize..it as usize + 1);
        let find = |sender: usize| {
            Some((
                sender,
                self.peers[sender]
                    .early
                    .iter()
                    .position(|it| it.0 == receive.tag)?,
            ))
        };
        let Some((sender, at)) = senders.into_iter().find_map(find) else {
            self.receives.push_back(receive);
            return Ok(());
        };
        let peer = &mut self.peers[sender];
        receive.fill(peer.early.remove(at).unwrap_or_default().1[..].into())?;
        match peer.arriving {
            Some(Arriving::Early) if at == peer.early.len() => {
                peer.arriving = Some(Arriving::Into(receive))
            }
            _ => self.finish(receive.request, receive.outcome(sender as u32)),
        }
        Ok(())
    }

    /// Sends a fragment to `rank`, if there is one and it has room.
    fn send(&mut self, comm: &Communicator, memory: Memory<'_>, rank: u32) -> Result<bool> {
        let peer = &mut self.peers[rank as usize];
        let has_room = |_: &&mut Transfer| peer.sent - memory.load(rank, Word::Taken) < FRAGMENTS;
        let Some(send) = peer.sends.front_mut().filter(has_room) else {
            return Ok(false);
        };
        let bytes = piece(send.buffer.local(), send.done, comm.layout.slot).blocking();
        (send.done, peer.sent) = (send.done + bytes.len(), peer.sent + 1);
        let (len, is_last) = (bytes.len(), send.done == send.buffer.local().len());
        let header = Header {
            number: peer.sent as u8,
            is_last,
            len,
            tag: send.tag,
        };
        let put = (len > 0).then(|| (memory.fragment(comm.rank, peer.sent).part(0, len), bytes));
        let word = memory.word(comm.rank, Word::Fragment(peer.sent));
        comm.context.put_signal(
            put,
            word,
            amo(AmoKind::Swap, header.word()),
            comm.members.at(rank),
        )?;
        if let Some(send) = peer.sends.pop_front_if(|_| is_last) {
            self.finish(send.request, Ok(rank));
        }
        Ok(true)
    }

    /// Takes a fragment from `rank`, if there is one and a receive may need it.
    fn receive(&mut self, comm: &Communicator, memory: Memory<'_>, rank: u32) -> Result<bool> {
        let (peer, may_match) = (&mut self.peers[rank as usize], |it: &Transfer| {
            it.peer.is_none_or(|it| it == rank)
        });
        let (number, is_matched) = (
            peer.taken + 1,
            matches!(peer.arriving, Some(Arriving::Into(_))),
        );
        let header = Header::of(memory.load(rank, Word::Fragment(number)));
        if header.number != number as u8 || !(is_matched || self.receives.iter().any(may_match)) {
            return Ok(false);
        }
        let arriving = peer.arriving.get_or_insert_with(|| {
            let matching = self
                .receives
                .iter()
                .position(|it| may_match(it) && it.tag == header.tag);
            matching
                .and_then(|at| self.receives.remove(at))
                .map_or_else(
                    || {
                        peer.early.push_back((header.tag, Vec::new()));
                        Arriving::Early
                    },
                    Arriving::Into,
                )
        });
        let bytes = memory.fragment(rank, number).own().part(0, header.len);
        match (arriving, peer.early.back_mut()) {
            (Arriving::Into(receive), _) => receive.fill(bytes)?,
            (Arriving::Early, early) => early
                .into_iter()
                .for_each(|it| it.1.extend(bytes.span().to_vec())),
        }
        peer.taken = number;
        // The sender always has room for as many as it has not been told of.
        if number.is_multiple_of(FRAGMENTS / 2) {
            comm.context.post(
                memory.word(comm.rank, Word::Taken),
                amo(AmoKind::Add, FRAGMENTS / 2),
                comm.members.at(rank),
            )?;
        }
        if let Some(Arriving::Into(receive)) = peer.arriving.take_if(|_| header.is_last) {
            self.finish(receive.request, receive.outcome(rank));
        }
        Ok(true)
    }

    /// Returns whether anything moved.
    pub fn progress(&mut self, comm: &Communicator) -> Result<bool> {
        comm.check()?;
        let (memory, mut has_moved) = (comm.memory(), false);
        for rank in comm.others().chain([comm.rank]) {
            has_moved |= self.send(comm, memory, rank)? | self.receive(comm, memory, rank)?;
        }
        Ok(has_moved)
    }
}

impl Communicator {
    /// Starts a send to `peer` or a receive, which without a peer is from any member. The buffer is
    /// used until [`wait`](Self::wait) or [`test`](Self::test) gives the outcome, or fails.
    pub fn post(
        self: &Arc<Self>,
        is_send: bool,
        peer: Option<u32>,
        tag: u32,
        buffer: Placed<'static>,
    ) -> Result<Request> {
        peer.map(|it| self.check_rank(it)).transpose()?;
        let messages = &mut *lock(&self.messages);
        self.check()?;
        messages.issued += 1;
        let request = Request(messages.issued);
        let transfer = Transfer {
            request,
            peer,
            tag,
            buffer,
            done: 0,
        };
        messages.pending.insert(request, peer);
        self.fatally(|| {
            match peer.filter(|_| is_send) {
                Some(peer) => messages.peers[peer as usize].sends.push_back(transfer),
                None => messages.add_receive(transfer)?,
            }
            messages.progress(self).map(|_| request)
        })
    }

    /// The request's outcome if it has one, and whether anything moved.
    fn look(&self, request: Request) -> Result<(Option<Result<u32>>, bool)> {
        let messages = &mut *lock(&self.messages);
        if let Some(outcome) = messages.finished.remove(&request) {
            return Ok((Some(outcome), false));
        }
        self.check()?;
        let Some(&peer) = messages.pending.get(&request) else {
            return Ok((
                Some(Err(Error::new(
                    Cause::Argument,
                    "the request has been waited for already",
                ))),
                false,
            ));
        };
        // Read first, since a member leaves only after what it sent has arrived.
        let state =
            |rank| Some((rank, self.memory().load(rank, Word::State))).filter(|it| it.1 != 0);
        let left = peer.map_or_else(
            || {
                self.others()
                    .try_fold(None, |_, it| state(it).map(Some))
                    .flatten()
            },
            state,
        );
        match (messages.progress(self)?, left) {
            (false, Some((rank, state))) => Err(gone(rank, state)),
            (has_moved, _) => Ok((messages.finished.remove(&request), has_moved)),
        }
    }

    /// After a failure, when another thread may still be in the middle of a copy.
    pub fn drop_buffers(&self) {
        lock(&self.messages).clear();
    }

    /// The rank of the peer, if the request is complete.
    pub fn test(self: &Arc<Self>, request: Request) -> Result<Option<u32>> {
        self.fatally(|| self.look(request))
            .inspect_err(|_| self.drop_buffers())?
            .0
            .transpose()
    }

    /// Returns the rank of the peer.
    pub fn wait(self: &Arc<Self>, request: Request) -> Result<u32> {
        let (_waiting, peer) = (
            self.background.relieve(),
            lock(&self.messages)
                .pending
                .get(&request)
                .copied()
                .flatten(),
        );
        let news = || {
            self.look(request)
                .map(|(outcome, has_moved)| (outcome.is_some() || has_moved).then_some(outcome))
                .transpose()
        };
        let waited = self.fatally(|| {
            loop {
                if let Some(outcome) = self
                    .context
                    .waits
                    .until(peer.map(|it| self.members.at(it)), news)?
                {
                    return Ok(outcome);
                }
            }
        });
        let waited = waited.inspect_err(|_| self.drop_buffers());
        waited.map_err(|error| {
            error.context(peer.map_or("waiting for any rank".into(), |it| {
                format!("waiting for rank {it}")
            }))
        })?
    }
}
