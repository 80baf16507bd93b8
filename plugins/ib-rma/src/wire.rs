//! What PEs tell each other.

use oxshmem_framework::{Amo, AmoKind, Error, Result};
use serde::{Deserialize, Serialize};

/// The longest [`Request::Serve`] or [`Reply::Bytes`].
pub const MAX_PAYLOAD: usize = 256;
/// Room for any message.
pub const MAX_MESSAGE: usize = 320;

/// The key of a PE's [`Card`]. It changes with anything in this file.
pub const CARD: &str = "card";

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
pub struct Card {
    pub address: Address,
    /// The queue pair that takes its datagrams.
    pub mailbox: u32,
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
    /// With the sender's card. It is repeated until it is answered.
    Connect(Card),
    Accept,
}

/// Work for the target's processor.
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// An atomic operation on 4 bytes.
    Word {
        address: u64,
        #[serde(with = "AmoDef")]
        amo: Amo,
    },
    Serve(&'a [u8]),
}

#[derive(Serialize, Deserialize)]
pub enum Reply<'a> {
    Word(u64),
    Bytes(&'a [u8]),
    Failed(&'a str),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Amo")]
struct AmoDef {
    #[serde(with = "AmoKindDef")]
    kind: AmoKind,
    operand: u64,
    compare: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "AmoKind")]
enum AmoKindDef {
    Fetch,
    Swap,
    CompareSwap,
    Add,
    And,
    Or,
    Xor,
}

pub type Buffer = [u8; MAX_MESSAGE];

pub fn encode<'a>(message: &impl Serialize, buffer: &'a mut Buffer) -> Result<&'a [u8]> {
    let bytes = postcard::to_slice(message, buffer).map_err(|_| too_long())?;
    Ok(bytes)
}

/// Bytes after the message are ignored.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        Error::failed(format_args!(
            "a message makes no sense ({error}): all PEs need the same release of spml ib"
        ))
    })
}

pub fn too_long() -> Error {
    Error::failed(format_args!(
        "a request or its answer is longer than {MAX_PAYLOAD} bytes"
    ))
}
