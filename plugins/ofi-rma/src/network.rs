//! What all workers of a PE share, and what PEs tell each other before they connect.

use std::sync::Arc;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use oxshmem_framework::transport::{Base, Regions, Shared, Waiter};
use oxshmem_framework::{Error, ExtensionId, Host, Remote, Result, Span, Traffic};
use serde::{Deserialize, Serialize};

use crate::endpoint::{Endpoint, Residence, Target, random};
use crate::params::{Atomics, OfiParams};
use crate::provider::{Abilities, Provider};

const PEER_INFO: &str = "info";

/// About a round trip over TCP.
const YIELD_AFTER: Duration = Duration::from_micros(20);

/// A link that carries fewer bytes a second than this may be taken for a cut one.
const SLOWEST_LINK: f64 = 32768.0;

#[derive(Serialize, Deserialize)]
pub struct PeerInfo {
    pub address: Vec<u8>,
    /// What a message to this PE must carry, and what its answers do.
    pub secret: u64,
    provider: String,
    abilities: Abilities,
}

/// What a peer needs to reach a region.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Key {
    pub key: u64,
    /// The address that the provider calls zero.
    pub origin: u64,
    pub is_on_device: u64,
}

impl Key {
    pub fn of(remote: Remote<'_>) -> Result<Self> {
        bytemuck::try_pod_read_unaligned(remote.key())
            .map_err(|_| Error::failed("the target's key is not from spml ofi"))
    }

    pub fn target(self, address: u64) -> Target {
        Target {
            address: address - self.origin,
            key: self.key,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Region {
    pub number: u32,
    pub start: usize,
    pub len: usize,
    pub residence: Residence,
}

pub struct Network {
    pub provider: Arc<Provider>,
    pub base: Arc<Base>,
    pub params: OfiParams,
    pub secret: u64,
    pub regions: Regions<Region>,
    pub traffic: Traffic,
    /// The most data in a message, and in its answer.
    pub eager: usize,
    /// The most that one write or read carries. Each shows that the peer is alive.
    pub piece: usize,
}

// SAFETY: the name is its own.
unsafe impl Shared for Network {
    const ID: ExtensionId = ExtensionId::new("ofi network", 1);
}

impl Network {
    pub fn new(params: OfiParams, host: Arc<dyn Host>) -> Result<Self> {
        let mut provider = Arc::new(Provider::choose(&params, &*host)?);
        // Operations on one word must all be the adapter's or all the processor's.
        if provider.abilities.has_atomics && !Endpoint::open(&provider, 1)?.has_every_atomic() {
            let name = &provider.name;
            if params.atomics == Atomics::Provider {
                return Err(Error::failed(format_args!(
                    "{name} lacks some atomic operations: set spml_ofi_atomics=auto"
                )));
            }
            let atomics = Atomics::Messages;
            provider = Arc::new(Provider::choose(
                &OfiParams {
                    atomics,
                    ..params.clone()
                },
                &*host,
            )?);
        }
        let piece = match (params.timeout.as_secs_f64() * SLOWEST_LINK) as usize {
            0 => usize::MAX,
            piece => piece,
        };
        Ok(Self {
            base: Base::new(host, Waiter::new(YIELD_AFTER, params.spin))?,
            secret: random()?,
            regions: Regions::default(),
            traffic: Traffic::default(),
            eager: match provider.abilities.is_stream {
                true => 64 << 10,
                // With its headers it is one packet of EFA.
                false => provider.max_transfer.min(8 << 10) / 2,
            },
            piece: piece.clamp(64 << 10, 4 << 20).min(provider.max_transfer) / 64 * 64,
            provider,
            params,
        })
    }

    pub fn is_stream(&self) -> bool {
        self.provider.abilities.is_stream
    }

    /// The symmetric region that holds all of `local`.
    pub fn region_of(&self, local: Span<'_>) -> Option<Region> {
        (self.regions).find(local.as_ptr().addr(), local.len(), |_, region| *region)
    }

    pub fn publish(&self, address: Vec<u8>) -> Result<()> {
        let info = PeerInfo {
            address,
            secret: self.secret,
            provider: self.provider.name.clone(),
            abilities: self.provider.abilities,
        };
        let info = postcard::to_stdvec(&info).map_err(Error::failed)?;
        self.base.host.publish(PEER_INFO, &info)
    }

    pub fn peer_info(&self, pe: u32) -> Result<PeerInfo> {
        let info = self.base.host.lookup(pe, PEER_INFO)?;
        let info: PeerInfo = postcard::from_bytes(&info).map_err(Error::failed)?;
        let (ours, name) = (&self.provider, |pe| self.base.name(pe));
        if (&info.provider, info.abilities) != (&ours.name, ours.abilities) {
            let describe = |name, it: Abilities| {
                format!(
                    "{name}{}",
                    if it.has_atomics {
                        " with its atomics"
                    } else {
                        ""
                    }
                )
            };
            return Err(Error::failed(format_args!(
                "{} uses the provider {}, and {} uses {}; give all the same libfabric, \
                 spml_ofi_provider and spml_ofi_atomics",
                name(self.base.job.pe),
                describe(&ours.name, ours.abilities),
                name(pe),
                describe(&info.provider, info.abilities),
            )));
        }
        Ok(info)
    }
}
