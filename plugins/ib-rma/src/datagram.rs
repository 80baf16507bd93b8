//! The unreliable datagrams with which connections are made.

use std::sync::{Arc, Mutex};

use oxshmem_framework::Result;
use rdma_sys::{ibv_create_ah, ibv_destroy_ah, ibv_send_flags, ud_t};

use crate::device::Device;
use crate::lock;
use crate::memory::Slots;
use crate::queue::{Completions, DATAGRAM_KEY, Events, QueuePair, Verb};
use crate::verbs::{Attempt, Owned, cannot, outcome};
use crate::wire::{Card, Datagram, MAX_MESSAGE, decode, encode};

/// The device leaves room for a route header before every datagram.
const HEADER: usize = 40;
const SLOT: usize = HEADER + MAX_MESSAGE;
/// The slot that datagrams are sent from. The others receive.
const OUTGOING: u32 = 0;

pub struct Mailbox {
    // Dropped before the slots that it uses.
    pair: QueuePair,
    slots: Slots,
    sent: Mutex<Completions>,
    pub received: Completions,
    device: Arc<Device>,
}

impl Mailbox {
    pub fn new(device: &Arc<Device>, events: &Events) -> Result<Self> {
        let depth = device.params.receive_depth.get() as u32;
        let sent = Completions::new(device, events, 1)?;
        let received = Completions::new(device, events, depth)?;
        let mailbox = Self {
            pair: QueuePair::datagram(device, &sent, &received, depth)?,
            slots: Slots::new(device, depth + 1, SLOT)?,
            sent: Mutex::new(sent),
            received,
            device: device.clone(),
        };
        (1..=depth).try_for_each(|slot| mailbox.offer(slot))?;
        Ok(mailbox)
    }

    pub fn number(&self) -> u32 {
        self.pair.number
    }

    /// Returns once the datagram has left. It may still be lost.
    pub fn send(&self, to: &Card, datagram: &Datagram) -> Result<Attempt> {
        let (mut path, domain) = (self.device.path_to(&to.address)?, &self.device.domain);
        // SAFETY: an address handle refers to its domain alone.
        let route = unsafe {
            let route = ibv_create_ah(domain.raw(), &mut path);
            Owned::new(route, ibv_destroy_ah, vec![domain.clone()])
        };
        // Providers differ in how they say that the peer's address was not resolved in time.
        let route = match route {
            Ok(route) => route,
            Err(error) => {
                let what = format_args!("find a route from {}", self.device.name);
                return Ok(Err(cannot(what)(error)));
            }
        };
        let verb = Verb::SendTo(ud_t {
            ah: route.raw(),
            remote_qpn: to.mailbox,
            remote_qkey: DATAGRAM_KEY,
        });
        let sent = lock(&self.sent);
        let bytes = self
            .slots
            .write(OUTGOING, encode(datagram, &mut [0; _])?.into());
        // SAFETY: the slot and the route are held until the completion.
        unsafe {
            self.pair
                .post(0, verb, bytes, ibv_send_flags::IBV_SEND_SIGNALED)
        }?;
        while !sent.poll(outcome)? {
            std::thread::yield_now();
        }
        Ok(Ok(()))
    }

    /// Handles a batch of the datagrams that carry `token`, and says whether any came at all.
    pub fn poll(&self, token: u64, mut handle: impl FnMut(Datagram) -> Result<()>) -> Result<bool> {
        self.received.poll(|completion| {
            outcome(completion).map_err(|error| error.context("cannot receive a datagram"))?;
            let slot = completion.wr_id as u32;
            let bytes = self.slots.read::<SLOT>(slot);
            self.offer(slot)?;
            let message = bytes.get(HEADER..completion.byte_len as usize);
            match decode::<Datagram>(message.unwrap_or_default()) {
                Ok(datagram) if datagram.token == token => handle(datagram),
                _ => Ok(()),
            }
        })
    }

    fn offer(&self, slot: u32) -> Result<()> {
        // SAFETY: the slot is not touched until its completion.
        unsafe { self.pair.receive(slot.into(), self.slots.entry(slot, SLOT)) }
    }
}
