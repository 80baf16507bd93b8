//! The unreliable datagrams with which connections are made.

use std::sync::{Arc, Mutex};

use oxshmem_framework::Result;
use oxshmem_framework::transport::{Base, Turn, lock};
use rdma_sys::*;

use crate::completions::Completions;
use crate::device::Device;
use crate::memory::{Buffers, CELL};
use crate::queue::{DATAGRAM_KEY, QueuePair, Verb};
use crate::verbs::{Attempt, Owned, cannot, outcome};
use crate::wire::{Datagram, PeerInfo, decode, encode};

/// The device leaves room for a route header before every datagram.
const HEADER: usize = 40;
/// The cell that datagrams are sent from. The others receive.
const OUTGOING: usize = 0;

pub struct Datagrams {
    // Dropped before the buffers that it uses.
    pub pair: QueuePair,
    buffers: Mutex<Buffers>,
    sent: Completions,
    received: Completions,
    device: Arc<Device>,
}

impl Datagrams {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        let depth = device.params.receive_depth.get() as u32;
        let sent = Completions::new(device, 1)?;
        let received = Completions::new(device, depth)?;
        let datagrams = Self {
            pair: QueuePair::datagram(device, &sent, &received, depth)?,
            buffers: Mutex::new(Buffers::new(device, &[(CELL, depth as usize + 1)])?),
            sent,
            received,
            device: device.clone(),
        };
        (1..=depth as usize).try_for_each(|n| datagrams.offer(n * CELL))?;
        Ok(datagrams)
    }

    /// Returns once the datagram has left. It may still be lost.
    pub fn send(&self, base: &Base, to: &PeerInfo, datagram: &Datagram) -> Result<Attempt> {
        let (mut path, domain) = (self.device.path_to(&to.address)?, &self.device.domain);
        // SAFETY: an address handle refers to its domain alone.
        let route = unsafe {
            let route = verbs().ibv_create_ah(domain.raw(), &mut path);
            Owned::new(route, verbs().ibv_destroy_ah, vec![domain.clone()])
        };
        // Providers differ in how they say that the peer's address was not resolved in time.
        let route = match route {
            Ok(route) => route,
            Err(error) => {
                let what = format_args!("find a route from {}", self.device.name);
                return Ok(Err(cannot(what)(error)));
            }
        };
        let verb = Verb::SendTo(DatagramTarget {
            ah: route.raw(),
            remote_qpn: to.datagrams,
            remote_qkey: DATAGRAM_KEY,
        });
        let (buffers, mut waiter) = (lock(&self.buffers), base.waiter);
        let bytes = buffers.write(OUTGOING, encode(datagram)?[..].into());
        // SAFETY: the cell and the route are held until the completion.
        unsafe { (self.pair).post(0, verb, bytes, IBV_SEND_SIGNALED) }?;
        while !self.sent.poll(outcome)? {
            waiter.pause();
        }
        Ok(Ok(()))
    }

    /// Handles the datagrams that have come and carry `token`.
    pub fn serve(
        &self,
        token: u64,
        turn: &mut Turn,
        mut handle: impl FnMut(Datagram) -> Result<()>,
    ) -> Result<()> {
        self.received.serve(turn, |completion| {
            outcome(completion).map_err(|error| error.context("cannot receive a datagram"))?;
            let (cell, len) = (completion.wr_id as usize, completion.byte_len as usize);
            let bytes = lock(&self.buffers).bytes(cell, len).to_vec();
            self.offer(cell)?;
            match decode::<Datagram>(bytes.get(HEADER..).unwrap_or_default()) {
                Ok(datagram) if datagram.token == token => handle(datagram),
                _ => Ok(()),
            }
        })
    }

    fn offer(&self, cell: usize) -> Result<()> {
        let into = lock(&self.buffers).entry(cell, CELL);
        // SAFETY: the cell is not touched until its completion.
        unsafe { self.pair.receive(cell as u64, into) }
    }
}
