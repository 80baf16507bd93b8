//! What one PE's lanes and its responder share.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use oxshmem_framework::transport::{Base, Regions, Shared, Waiter};
use oxshmem_framework::{Error, ExtensionId, Host, Result};
use rdma_sys::*;

use crate::datagram::Datagrams;
use crate::device::Device;
use crate::events::AsyncEvents;
use crate::memory::Registration;
use crate::wire::{PEER_INFO, PeerInfo, decode};

/// About a round trip.
const YIELD_AFTER: Duration = Duration::from_micros(2);
const SLEEP_AFTER: Duration = Duration::from_millis(1);

pub struct Network {
    pub base: Arc<Base>,
    pub info: PeerInfo,
    pub device: Arc<Device>,
    pub regions: Regions<Registration>,
    pub datagrams: Datagrams,
    pub events: AsyncEvents,
}

// SAFETY: the name is its own.
unsafe impl Shared for Network {
    const ID: ExtensionId = ExtensionId::new("ib network", 1);
}

impl Network {
    pub fn new(device: Device, host: Arc<dyn Host>) -> Result<Self> {
        let base = Base::new(host, Waiter::new(YIELD_AFTER, SLEEP_AFTER))?;
        let device = Arc::new(device);
        let datagrams = Datagrams::new(&device)?;
        Ok(Self {
            info: PeerInfo {
                address: device.address,
                datagrams: datagrams.pair.number,
                token: RandomState::new().hash_one(base.job.pe),
                coherent: device.limits.atomic_cap == IBV_ATOMIC_GLOB,
            },
            events: AsyncEvents::new(&device)?,
            regions: Regions::default(),
            base,
            device,
            datagrams,
        })
    }

    pub fn peer_info(&self, pe: u32) -> Result<PeerInfo> {
        match pe == self.base.job.pe {
            true => Ok(self.info),
            false => decode(&self.base.host.lookup(pe, PEER_INFO)?),
        }
    }

    /// Records that `error` has cut off `pe`, with what the device has reported.
    #[cold]
    pub fn blame(&self, pe: u32, error: Error) -> Error {
        self.base.lose(pe, self.events.explain(&error));
        error
    }
}
