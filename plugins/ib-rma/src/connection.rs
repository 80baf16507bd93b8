//! One lane's reliable connection to one PE, and the operations outstanding on it.
//!
//! Operations are numbered, posted and retired in order. Each has at most one request in the send
//! queue at a time, so limiting their number keeps that queue from overflowing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use oxshmem_framework::transport::Timeout;
use oxshmem_framework::{Error, Result};
use rdma_sys::*;

use crate::completions::Completions;
use crate::memory::{Buffers, entry};
use crate::network::Network;
use crate::operation::{Operation, Seen, Work, empty_write};
use crate::queue::{QueuePair, Receives, Verb};
use crate::wire::{Datagram, PeerInfo, Step};

const FIRST_RESEND: Duration = Duration::from_millis(10);
const LONGEST_RESEND: Duration = Duration::from_secs(1);
/// How long a reply may take before the device is asked whether the PE is still there.
const PROBE_AFTER: Duration = Duration::from_secs(1);
/// The most puts in a row that share one completion.
const LONGEST_RUN: usize = 32;

/// A work request's id: the PE, whether it is a reply, and the low bits of the operation's number.
#[derive(Clone, Copy)]
pub struct Id(pub u64);

impl Id {
    const REPLY: u64 = 1 << 31;

    fn new(pe: u32, number: u64) -> Self {
        Self(u64::from(pe) << 32 | number & (Self::REPLY - 1))
    }

    pub fn pe(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The whole number, given one that is not above it.
    fn number(self, floor: u64) -> u64 {
        floor + (self.0.wrapping_sub(floor) & (Self::REPLY - 1))
    }
}

struct Entry {
    /// `None` for an inline put that raises no completion of its own.
    operation: Option<Operation>,
    /// It is not posted until this many operations have retired.
    gate: u64,
    /// Completions still to come, once it is posted.
    awaited: u8,
}

struct Handshake {
    timeout: Timeout,
    /// Between the last request and the next.
    pause: Duration,
    resend: Instant,
    /// Why the last step did not get through, if that is known.
    last_error: Option<Error>,
}

pub struct Connection {
    pair: QueuePair,
    pe: u32,
    lane: u32,
    peer: PeerInfo,
    depth: usize,
    /// Until the peer accepts.
    handshake: Option<Handshake>,
    entries: VecDeque<Entry>,
    /// The numbers of the operations in the send queue, in its order.
    sending: VecDeque<u64>,
    // Each of these counts operations from the start: up to the last one of its kind.
    pub retired: u64,
    posted: u64,
    signalled: u64,
    atomics: u64,
    loops: u64,
    replies: u64,
    /// The gate of new operations: the atomics before the last fence.
    fenced: u64,
    fences_seen: u64,
    seen: Seen,
    /// Since when it has waited for nothing but a reply.
    silent_since: Option<Instant>,
}

impl Connection {
    /// Asks `pe` to connect. Work can be queued meanwhile.
    pub fn open(network: &Network, completions: &Completions, lane: u32, pe: u32) -> Result<Self> {
        let (device, params) = (&network.device, &network.device.params);
        let depth = params.send_depth.get().min(device.limits.max_qp_wr.into()) as u32;
        let inline = params.inline_size.get() as u32;
        let now = Instant::now();
        let mut connection = Self {
            pair: QueuePair::reliable(device, completions, depth, Receives::Own(depth), inline)?,
            pe,
            lane,
            peer: network.peer_info(pe)?,
            depth: depth as usize,
            handshake: Some(Handshake {
                timeout: Timeout::new(params.connect_timeout, "spml_ib_connect_timeout"),
                pause: Duration::ZERO,
                resend: now,
                last_error: None,
            }),
            entries: VecDeque::new(),
            sending: VecDeque::new(),
            retired: 0,
            posted: 0,
            signalled: 0,
            atomics: 0,
            loops: 0,
            replies: 0,
            fenced: 0,
            fences_seen: 0,
            seen: Seen([0; _]),
            silent_since: None,
        };
        connection.ask_to_connect(network, now)?;
        Ok(connection)
    }

    fn ask_to_connect(&mut self, network: &Network, now: Instant) -> Result<()> {
        let Some(handshake) = self.handshake.as_mut().filter(|it| it.resend <= now) else {
            return Ok(());
        };
        if let Err(error) = handshake.timeout.spend(handshake.pause) {
            let cause = handshake.last_error.as_ref().map(|it| format!(": {it}"));
            let (name, cause) = (&network.device.name, cause.unwrap_or_default());
            return Err(Error::failed(format_args!("{error} on {name}{cause}")));
        }
        handshake.pause = (2 * handshake.pause).clamp(FIRST_RESEND, LONGEST_RESEND);
        let datagram = Datagram {
            token: self.peer.token,
            pe: network.base.job.pe,
            lane: self.lane,
            queue_pair: self.pair.number,
            step: Step::Connect(network.info),
        };
        handshake.last_error = network
            .datagrams
            .send(&network.base, &self.peer, &datagram)?
            .err();
        // Sending may have taken seconds, and other connections need their turn.
        handshake.resend = Instant::now() + handshake.pause;
        Ok(())
    }

    /// The peer has made its end. It says so once for each time it was asked.
    pub fn accepted(
        &mut self,
        network: &Network,
        buffers: &mut Buffers,
        far_end: u32,
    ) -> Result<()> {
        if let Some(handshake) = &mut self.handshake {
            match (self.pair).connect(&network.device, &self.peer.address, far_end)? {
                Ok(()) => self.handshake = None,
                Err(last_error) => handshake.last_error = Some(last_error),
            }
        }
        self.advance(buffers)
    }

    /// The number of operations so far.
    pub fn issued(&self) -> u64 {
        self.retired + self.entries.len() as u64
    }

    /// Whether the first `count` operations retire without a [`Work::Flush`].
    pub fn will_retire(&self, count: u64) -> bool {
        count <= self.signalled
    }

    /// Whether its work takes more than the device to reach the target.
    pub fn needs_polling(&self) -> bool {
        self.handshake.is_some() || self.posted < self.issued() || self.retired < self.loops
    }

    /// Whether [`Self::run_timers`] may have something to do.
    pub fn has_timer(&self) -> bool {
        self.needs_polling() || self.retired < self.replies
    }

    /// Queues `work` after the lane's first `fences` fences, unless there is no room.
    ///
    /// # Safety
    /// The spans of `work` stay valid as [`Work`] says.
    pub unsafe fn push(
        &mut self,
        buffers: &mut Buffers,
        work: Work<'_>,
        fences: u64,
    ) -> Result<bool> {
        if self.entries.len() == self.depth {
            return Ok(false);
        }
        // Later work never overtakes a put, but may overtake an atomic operation of any kind.
        if std::mem::replace(&mut self.fences_seen, fences) != fences {
            self.fenced = self.atomics;
        }
        let gate = self.fenced.max(self.last_loop_on(work.word()));
        let number = self.issued();
        let ready = self.handshake.is_none() && self.posted == number && gate <= self.retired;
        // A put on an idle connection is signalled, since a quiet often follows. So is one in each
        // half of the queue, or a full queue would never drain.
        let run = (number - self.signalled) as usize + 1;
        if let Work::Put(target, bytes, None) = work
            && ready
            && bytes.len() <= self.pair.max_inline
            && !self.entries.is_empty()
            && run < LONGEST_RUN.min(self.depth / 2)
        {
            let request = (Verb::Write(target), entry(bytes, 0));
            self.entries.push_back(Entry {
                operation: None,
                gate,
                awaited: 0,
            });
            self.posted += 1;
            return self.post(number, request, 0).map(|()| true);
        }
        // SAFETY: the caller's promise.
        let operation = unsafe { Operation::new(buffers, work) };
        if operation.is_none() {
            return Ok(false);
        }
        self.entries.push_back(Entry {
            operation,
            gate,
            awaited: 0,
        });
        for (count, applies) in [
            (&mut self.signalled, true),
            (&mut self.atomics, work.word().is_some()),
            (&mut self.loops, work.loops()),
            (&mut self.replies, work.has_reply()),
        ] {
            if applies {
                *count = number + 1;
            }
        }
        self.advance(buffers).map(|()| true)
    }

    /// Operations on one word wait for a loop on it: they would only make each other start again.
    fn last_loop_on(&self, word: Option<u64>) -> u64 {
        if word.is_none() || self.loops <= self.retired {
            return 0;
        }
        let rival = |it: &Operation| it.work.loops() && it.work.word() == word;
        let mut entries = self.entries.iter();
        let found = entries.rposition(|entry| entry.operation.as_ref().is_some_and(rival));
        found.map_or(0, |index| self.retired + index as u64 + 1)
    }

    /// Retires what is complete, and posts what that lets through.
    fn advance(&mut self, buffers: &mut Buffers) -> Result<()> {
        while self.retired < self.posted
            && let Some(entry) = self.entries.pop_front_if(|entry| entry.awaited == 0)
        {
            self.retired += 1;
            if let Some(operation) = entry.operation {
                operation.release(buffers);
            }
        }
        while self.handshake.is_none()
            && let Some(entry) = self.entries.get((self.posted - self.retired) as usize)
            && entry.gate <= self.retired
        {
            self.posted += 1;
            self.start(buffers, self.posted - 1)?;
        }
        Ok(())
    }

    fn entry(&mut self, number: u64) -> &mut Entry {
        &mut self.entries[(number - self.retired) as usize]
    }

    /// Posts an operation's next request.
    fn start(&mut self, buffers: &mut Buffers, number: u64) -> Result<()> {
        let entry = &mut self.entries[(number - self.retired) as usize];
        let Some(operation) = &mut entry.operation else {
            return Ok(());
        };
        if operation.work.has_reply() {
            let id = Id::new(self.pe, number).0 | Id::REPLY;
            // SAFETY: the operation holds its cell until the completion. Replies come in order.
            unsafe { self.pair.receive(id, operation.reply_buffer(buffers)) }?;
            entry.awaited += 1;
        }
        let request = operation.request(buffers, &mut self.seen);
        self.post(number, request, IBV_SEND_SIGNALED)
    }

    fn post(
        &mut self,
        number: u64,
        (verb, local): (Verb, ibv_sge),
        mut flags: ibv_send_flags,
    ) -> Result<()> {
        if matches!(verb, Verb::Write(_) | Verb::Send)
            && (1..=self.pair.max_inline).contains(&(local.length as usize))
        {
            flags |= IBV_SEND_INLINE;
        }
        self.entry(number).awaited += 1;
        self.sending.push_back(number);
        // SAFETY: the bytes are inline, or are the operation's until it retires.
        unsafe {
            self.pair
                .post(Id::new(self.pe, number).0, verb, local, flags)
        }
    }

    /// Takes note of a successful completion.
    pub fn complete(&mut self, buffers: &mut Buffers, id: Id) -> Result<()> {
        let number = id.number(self.retired);
        self.silent_since = None;
        if id.0 & Id::REPLY == 0 {
            // It stands for the unsignalled puts before it as well.
            while let Some(earlier) = self.sending.pop_front().filter(|&it| it != number) {
                self.entry(earlier).awaited = 0;
            }
        }
        let entry = &mut self.entries[(number - self.retired) as usize];
        entry.awaited -= 1;
        if entry.awaited == 0
            && let Some(operation) = &mut entry.operation
            && !operation.finish(buffers, &mut self.seen)?
        {
            self.start(buffers, number)?;
        }
        self.advance(buffers)
    }

    /// Repeats an unanswered request to connect, and finds out whether a silent PE has gone.
    pub fn run_timers(&mut self, network: &Network, now: Instant) -> Result<()> {
        self.ask_to_connect(network, now)?;
        // Nothing times out a request that was acknowledged and never answered.
        if self.retired < self.posted
            && !self.sending.contains(&self.retired)
            && now - *self.silent_since.get_or_insert(now) > PROBE_AFTER
            && self.entries[0].operation.is_some()
        {
            let probe = empty_write();
            self.post(self.retired, probe, IBV_SEND_SIGNALED)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Id;

    #[test]
    fn an_id_gives_back_its_pe_and_number_when_the_low_bits_wrap() {
        for floor in [0, (1 << 31) - 2, (1 << 32) - 2, (1 << 45) - 1] {
            for number in floor..floor + 4 {
                let request = Id::new(u32::MAX, number);
                for id in [request, Id(request.0 | Id::REPLY)] {
                    assert_eq!((id.pe(), id.number(floor)), (u32::MAX, number));
                }
            }
        }
    }
}
