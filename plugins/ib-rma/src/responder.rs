//! The far end of other PEs' connections. The device serves transfers and 8-byte atomics on them;
//! requests are answered here.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use oxshmem_framework::Result;
use rdma_sys::{ibv_send_flags, ibv_wc};

use crate::engine::Endpoint;
use crate::memory::Slots;
use crate::queue::{Completions, QueuePair, Receives, SharedReceives, Verb};
use crate::verbs::{Attempt, outcome};
use crate::wire::{
    Buffer, Card, Datagram, MAX_MESSAGE, MAX_PAYLOAD, Reply, Request, Step, decode, encode,
    too_long,
};

/// Marks the id of a reply, which is otherwise its slot.
const REPLY: u64 = 1 << 32;

pub struct Responder {
    /// By their own numbers. Dropped before the slots that they use.
    pairs: HashMap<u32, QueuePair>,
    receives: SharedReceives,
    /// Each takes a request, sends its reply, and only then takes another. So no queue ever holds
    /// more entries than there are slots.
    slots: Slots,
    depth: u32,
    /// The number of the queue pair that each PE's lane was given, and whether it is connected.
    given: HashMap<(u32, u32), (u32, bool)>,
    pub completions: Completions,
}

impl Responder {
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        let device = &endpoint.device;
        let depth = device.params.receive_depth.get() as u32;
        let responder = Self {
            pairs: HashMap::new(),
            receives: SharedReceives::new(device, depth)?,
            slots: Slots::new(device, depth, MAX_MESSAGE)?,
            depth,
            given: HashMap::new(),
            completions: Completions::new(device, &endpoint.events, depth)?,
        };
        (0..depth).try_for_each(|slot| responder.offer(slot))?;
        Ok(responder)
    }

    /// Makes this end of a connection, unless the request is a repeat, and says which it is.
    pub fn accept(
        &mut self,
        endpoint: &Endpoint,
        request: &Datagram,
        peer: &Card,
    ) -> Result<Attempt> {
        let device = &endpoint.device;
        let (number, is_connected) = match self.given.entry((request.pe, request.lane)) {
            Entry::Occupied(given) => given.into_mut(),
            Entry::Vacant(new) => {
                let receives = Receives::Shared(&self.receives);
                let pair = QueuePair::reliable(device, &self.completions, self.depth, receives, 0)?;
                let given = new.insert((pair.number, false));
                self.pairs.insert(pair.number, pair);
                given
            }
        };
        if !*is_connected {
            let attempt = self.pairs[number].connect(device, &peer.address, request.queue_pair)?;
            if attempt.is_err() {
                return Ok(attempt);
            }
            *is_connected = true;
        }
        let answer = Datagram {
            token: peer.token,
            pe: endpoint.pe,
            lane: request.lane,
            queue_pair: *number,
            step: Step::Accept,
        };
        endpoint.mailbox.send(peer, &answer)
    }

    /// Answers a batch of requests, and says whether there was anything to do.
    pub fn poll(&self, endpoint: &Endpoint) -> Result<bool> {
        self.completions.poll(|completion| {
            let slot = completion.wr_id as u32;
            // A broken connection is for its other end to report. At finalize that end may even
            // be gone before it has acknowledged the last reply.
            if let Err(error) = outcome(completion) {
                endpoint
                    .host
                    .log(1, &format!("a request went unanswered: {error}"))?;
            } else if completion.wr_id & REPLY == 0 {
                return self.reply(endpoint, completion, slot);
            }
            self.offer(slot)
        })
    }

    fn reply(&self, endpoint: &Endpoint, received: &ibv_wc, slot: u32) -> Result<()> {
        let mut buffer = [0; _];
        let reply = match answer(endpoint, &self.slots.read(slot), &mut buffer) {
            Ok(reply) => reply,
            Err(error) => {
                let text = error.to_string();
                let text = &text[..text.floor_char_boundary(MAX_PAYLOAD)];
                encode(&Reply::Failed(text), &mut buffer)?
            }
        };
        let (pair, reply) = (
            &self.pairs[&received.qp_num],
            self.slots.write(slot, reply.into()),
        );
        // SAFETY: the slot is not touched until its completion.
        unsafe {
            pair.post(
                REPLY | u64::from(slot),
                Verb::Send,
                reply,
                ibv_send_flags::IBV_SEND_SIGNALED,
            )
        }
    }

    fn offer(&self, slot: u32) -> Result<()> {
        let buffer = self.slots.entry(slot, MAX_MESSAGE);
        // SAFETY: the slot is not touched until its completion.
        unsafe { self.receives.receive(slot.into(), buffer) }
    }
}

fn answer<'a>(endpoint: &Endpoint, request: &Buffer, reply: &'a mut Buffer) -> Result<&'a [u8]> {
    match decode(request)? {
        Request::Word { address, amo } => {
            encode(&Reply::Word(endpoint.regions.apply(address, amo)?), reply)
        }
        Request::Serve(message) => match endpoint.host.serve(message)? {
            bytes if bytes.len() > MAX_PAYLOAD => Err(too_long()),
            bytes => encode(&Reply::Bytes(&bytes), reply),
        },
    }
}
