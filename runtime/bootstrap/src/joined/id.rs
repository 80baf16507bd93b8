//! What a process needs to find a job's hub, and to be let in.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::hub;
use crate::{Error, Result};

/// The size of a [`UniqueId`].
pub const ID_BYTES: usize = 128;
/// Its number changes with the messages.
const MAGIC: [u8; 4] = *b"oxj1";

/// Names one job. Whoever has it can join, so keep it as you would a password.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct UniqueId(pub [u8; ID_BYTES]);

#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    magic: [u8; 4],
    /// The hub says it first, so that a member tells the secret to no other server.
    pub name: [u8; 16],
    pub secret: [u8; 16],
    /// Of the hub's process, if it listens on loopback.
    network: Option<u64>,
    port: u16,
    addresses: Vec<IpAddr>,
}

/// The same for processes that have the same loopback device.
pub(super) fn own_network() -> u64 {
    let mut hasher = DefaultHasher::new();
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok();
    let namespace = fs::metadata("/proc/thread-self/ns/net").map(|it| it.ino());
    (boot, namespace.ok()).hash(&mut hasher);
    hasher.finish()
}

fn random() -> std::io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    let flags = rustix::rand::GetRandomFlags::empty();
    rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut bytes, flags))?;
    Ok(bytes)
}

impl UniqueId {
    /// Starts a hub. It listens on `only`, or else everywhere, until its job has formed. The id names
    /// as many of this host's `addresses` as fit, and expires if no member comes within `patience`.
    pub fn open(only: Option<IpAddr>, addresses: Vec<IpAddr>, patience: Duration) -> Result<Self> {
        let open = || {
            let listener = match only {
                Some(address) => TcpListener::bind((address, 0)),
                None if addresses.is_empty() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)),
                None if addresses[0].is_ipv4() => TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)),
                None => TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)),
            }?;
            let bound = listener.local_addr()?;
            let mut contents = Contents {
                magic: MAGIC,
                name: random()?,
                secret: random()?,
                network: (bound.ip().is_loopback() || only.is_none()).then(own_network),
                port: bound.port(),
                addresses: only.map_or(addresses, |it| vec![it]),
            };
            contents
                .addresses
                .retain(|it| it.is_ipv4() == bound.is_ipv4() && !it.is_loopback());
            let mut bytes = [0; ID_BYTES];
            while postcard::to_slice(&contents, &mut bytes).is_err() {
                contents.addresses.pop();
                bytes.fill(0);
            }
            hub::start(listener, contents.name, contents.secret, patience).map(|()| Self(bytes))
        };
        open().map_err(|cause| Error(format!("cannot listen for the job's members: {cause}")))
    }

    pub(super) fn contents(&self) -> Result<Contents> {
        let contents = postcard::from_bytes::<Contents>(&self.0).ok();
        contents.filter(|it| it.magic == MAGIC).ok_or_else(|| {
            Error(format!(
                "these {ID_BYTES} bytes are not a unique id of this release of oxshmem: have one \
                 process make it, and give all of it to each member"
            ))
        })
    }
}

impl Contents {
    /// Where to look for the hub, in order.
    pub fn places(&self) -> Vec<SocketAddr> {
        let loopback = match self.addresses.first() {
            Some(IpAddr::V6(_)) => IpAddr::from(Ipv6Addr::LOCALHOST),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let all = match self.network == Some(own_network()) {
            true => &[loopback][..],
            false => &self.addresses,
        };
        all.iter().map(|&ip| (ip, self.port).into()).collect()
    }
}
