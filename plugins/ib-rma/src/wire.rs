//! What PEs tell each other in order to connect.

use oxshmem_framework::{Error, Result};
use serde::{Deserialize, Serialize};

/// The key of a PE's [`PeerInfo`].
pub const PEER_INFO: &str = "info";

/// A port.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Address {
    pub gid: [u8; 16],
    pub lid: u16,
    /// The partition in the low 15 bits. The highest is set for a full member.
    pub pkey: u16,
    pub ethernet: bool,
    pub mtu: u32,
    /// Reads and atomics that it serves at once on one connection.
    pub reads: u8,
}

/// All that is known of a PE before connecting to it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PeerInfo {
    pub address: Address,
    /// The queue pair that takes its datagrams.
    pub datagrams: u32,
    /// Random. A datagram without it is from another job, or from before the last finalize.
    pub token: u64,
    /// Whether its device's atomics are atomic against its processor's.
    pub coherent: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Datagram {
    /// The receiver's.
    pub token: u64,
    /// The sender's number.
    pub pe: u32,
    /// The lane of the PE that wants the connection.
    pub lane: u32,
    /// The sender's end of the connection.
    pub queue_pair: u32,
    pub step: Step,
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    /// With what the sender has published. It is repeated until it is answered.
    Connect(PeerInfo),
    Accept,
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(message).map_err(Error::failed)
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        Error::failed(format_args!(
            "a message makes no sense ({error}): all PEs need the same release of spml ib"
        ))
    })
}
