//! What one PE's contexts and its progress thread share.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use oxshmem_framework::{Error, Host, Result};
use rdma_sys::ibv_atomic_cap;

use crate::datagram::Mailbox;
use crate::device::Device;
use crate::incidents::Incidents;
use crate::lane::Lane;
use crate::memory::Regions;
use crate::progress::Bell;
use crate::queue::Events;
use crate::wire::{CARD, Card, decode};

/// This PE, as its lanes and its responder see it.
pub struct Endpoint {
    pub host: Arc<dyn Host>,
    pub pe: u32,
    pub card: Card,
    pub device: Arc<Device>,
    pub regions: Regions,
    pub mailbox: Mailbox,
    pub events: Events,
    pub incidents: Incidents,
    pub bell: Bell,
}

impl Endpoint {
    pub fn card_of(&self, pe: u32) -> Result<Card> {
        if pe == self.pe {
            return Ok(self.card);
        }
        decode(&self.host.lookup(pe, CARD)?)
    }

    /// Adds the PE that a failure concerns, its machine, and what the device has reported.
    #[cold]
    pub fn blame(&self, pe: u32, error: Error) -> Error {
        let host = self.host.host_name(pe);
        let host = host.as_deref().unwrap_or("an unknown host");
        let error = self.incidents.explain(error);
        error.context(format_args!("the connection to PE {pe} on {host} failed"))
    }
}

pub struct Engine {
    /// Each is made when a context first gets it.
    lanes: Box<[OnceLock<Result<Arc<Lane>>>]>,
    contexts: AtomicUsize,
    pub endpoint: Arc<Endpoint>,
}

impl Engine {
    pub fn new(device: Device, host: Arc<dyn Host>) -> Result<Self> {
        let (job, device) = (host.job()?, Arc::new(device));
        let lanes = if job.threads {
            device.params.lanes.get()
        } else {
            1
        };
        let events = Events::new(&device)?;
        let mailbox = Mailbox::new(&device, &events)?;
        let card = Card {
            address: device.address,
            mailbox: mailbox.number(),
            token: RandomState::new().hash_one(job.pe),
            coherent: device.limits.atomic_cap == ibv_atomic_cap::IBV_ATOMIC_GLOB,
        };
        Ok(Self {
            lanes: (0..lanes).map(|_| OnceLock::new()).collect(),
            contexts: AtomicUsize::new(0),
            endpoint: Arc::new(Endpoint {
                host,
                pe: job.pe,
                card,
                incidents: Incidents::new(&device)?,
                device,
                regions: Regions::default(),
                mailbox,
                events,
                bell: Bell::new()?,
            }),
        })
    }

    /// The lane for a new context.
    pub fn next_lane(&self) -> Result<Arc<Lane>> {
        let number = self.contexts.fetch_add(1, Relaxed) % self.lanes.len();
        let make = || Lane::new(&self.endpoint, number as u32).map(Arc::new);
        self.lanes[number].get_or_init(make).clone()
    }

    pub fn lane(&self, number: usize) -> Option<&Arc<Lane>> {
        self.lanes.get(number)?.get()?.as_ref().ok()
    }

    pub fn lanes(&self) -> impl Iterator<Item = &Arc<Lane>> {
        (0..self.lanes.len()).filter_map(|number| self.lane(number))
    }
}
