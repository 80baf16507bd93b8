//! The far end of other PEs' connections. The device serves transfers and 8-byte atomics on them;
//! requests are answered here.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use oxshmem_framework::Result;
use oxshmem_framework::transport::{Message, Turn};
use rdma_sys::*;

use crate::completions::Completions;
use crate::memory::{Buffers, CELL};
use crate::network::Network;
use crate::queue::{QueuePair, Receives, SharedReceives, Verb};
use crate::verbs::{Attempt, outcome};
use crate::wire::{Datagram, PeerInfo, Step};

/// Marks the id of a reply, which is otherwise its cell.
const REPLY: u64 = 1 << 32;

pub struct Responder {
    /// By their own numbers. Dropped before the cells that they use.
    pairs: HashMap<u32, QueuePair>,
    receives: SharedReceives,
    /// Each takes a request, sends its reply, and only then takes another. So no queue ever holds
    /// more entries than there are cells.
    cells: Buffers,
    depth: u32,
    /// The number of the queue pair that each PE's lane was given, and whether it is connected.
    given: HashMap<(u32, u32), (u32, bool)>,
    completions: Completions,
}

impl Responder {
    pub fn new(network: &Network) -> Result<Self> {
        let device = &network.device;
        let depth = device.params.receive_depth.get() as u32;
        let responder = Self {
            pairs: HashMap::new(),
            receives: SharedReceives::new(device, depth)?,
            cells: Buffers::new(device, &[(CELL, depth as usize)])?,
            depth,
            given: HashMap::new(),
            completions: Completions::new(device, depth)?,
        };
        (0..depth as usize).try_for_each(|n| responder.offer(n * CELL))?;
        Ok(responder)
    }

    /// Makes this end of a connection, unless the request is a repeat, and says which it is.
    pub fn accept(&mut self, network: &Network, request: &Datagram, peer: &PeerInfo) -> Result<()> {
        let (attempt, pe) = (self.connect(network, request, peer), request.pe);
        // The PE will ask again.
        let log = |why| (network.base.host).log(1, &format!("cannot answer PE {pe} yet: {why}"));
        attempt.map_err(|it| network.blame(pe, it))?.or_else(log)
    }

    fn connect(
        &mut self,
        network: &Network,
        request: &Datagram,
        peer: &PeerInfo,
    ) -> Result<Attempt> {
        let device = &network.device;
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
            pe: network.base.job.pe,
            lane: request.lane,
            queue_pair: *number,
            step: Step::Accept,
        };
        network.datagrams.send(&network.base, peer, &answer)
    }

    /// Answers the requests that have come.
    pub fn serve(&self, network: &Network, turn: &mut Turn) -> Result<()> {
        let (host, flags) = (&*network.base.host, IBV_SEND_SIGNALED);
        self.completions.serve(turn, |completion| {
            let (id, cell) = (completion.wr_id, completion.wr_id as u32 as usize);
            // A broken connection is for its other end to report. At finalize that end may even
            // be gone before it has acknowledged the last reply.
            if let Err(error) = outcome(completion) {
                host.log(1, &format!("a request went unanswered: {error}"))?;
            } else if id & REPLY == 0 {
                let request = Message::read(self.cells.bytes(cell, CELL));
                let reply = request.serve(host, &network.regions);
                let reply = self.cells.write(cell, reply.bytes());
                let pair = &self.pairs[&completion.qp_num];
                // SAFETY: the cell is not touched until its completion.
                return unsafe { pair.post(REPLY | id, Verb::Send, reply, flags) };
            }
            self.offer(cell)
        })
    }

    fn offer(&self, cell: usize) -> Result<()> {
        // SAFETY: the cell is not touched until its completion.
        unsafe { (self.receives).receive(cell as u64, self.cells.entry(cell, CELL)) }
    }
}
