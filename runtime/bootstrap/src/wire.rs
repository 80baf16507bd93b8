//! The protocol between `oshrun` and its PEs. It is private to the two, and changes with
//! [`VERSION`].
//!
//! Each PE inherits one end of a `SOCK_SEQPACKET` pair, and a packet is one message. Threads can
//! therefore send without a lock, and a packet that makes no sense is dropped without harm to the
//! next.

use std::os::fd::AsFd;

use rustix::buffer::spare_capacity;
use rustix::io::{Result, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};
use serde::{Deserialize, Serialize};

/// Raised with every change to the messages. `Hello` and `Welcome` never change, and stay first.
pub const VERSION: u32 = 4;

/// Holds `DESCRIPTOR:INODE` of the PE's socket.
pub const LINK_VARIABLE: &str = "OXSHMEM_OSHRUN_LINK";
/// Hydra's ways to its PEs. It also leaves them the descriptor of an outer `oshrun`.
pub const HYDRA_VARIABLES: [&str; 2] = ["PMI_FD", "PMI_PORT"];

/// Room for the largest value with its key and framing.
pub const MAX_PACKET: usize = crate::MAX_VALUE + 1024;

/// From a PE to `oshrun`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request<'a> {
    Hello {
        version: u32,
    },
    Put {
        key: &'a str,
        value: &'a [u8],
    },
    Fence,
    Active(bool),
    Warn(&'a str),
    Abort {
        status: i32,
        message: &'a str,
    },
    GlobalExit(i32),
    /// The PE is running its exit handlers or flushing its streams, and will exit by itself.
    Leaving,
    /// The answer to [`Reply::TimedOut`].
    Waiting(&'a str),
    /// The PE records a part of the trace that has this path.
    Trace(&'a [u8]),
    /// Something was cut short at the job's end.
    Report(&'a str),
    /// The answer to SIGURG.
    Place {
        routine: Option<&'a str>,
        place: &'a str,
    },
    /// The backtrace of a PE that is about to die.
    Crash(&'a str),
    /// Check mode has let one call overtake another.
    Reordering(&'a str),
}

/// From `oshrun` to a PE.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply<'a> {
    Welcome {
        version: u32,
        rank: u32,
        size: u32,
    },
    /// What was put since the previous fence, in as many packets as it takes.
    Fenced {
        #[serde(borrow)]
        entries: Vec<Entry<'a>>,
        last: bool,
    },
    Exit(i32),
    Departed(u32),
    TimedOut,
}

/// One published value.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Entry<'a> {
    pub rank: u32,
    pub key: &'a str,
    pub value: &'a [u8],
}

/// The packet for a message.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("messages hold only types that postcard encodes")
}

/// The message in a packet, if it holds exactly one.
pub fn decode<'a, T: Deserialize<'a>>(packet: &'a [u8]) -> Option<T> {
    match postcard::take_from_bytes(packet) {
        Ok((message, [])) => Some(message),
        _ => None,
    }
}

/// Sends one packet.
pub fn send(socket: impl AsFd, packet: &[u8], flags: SendFlags) -> Result<()> {
    retry_on_intr(|| rustix::net::send(&socket, packet, flags | SendFlags::NOSIGNAL)).map(drop)
}

/// Replaces `packet` with the next one, which is empty once the other end has closed.
pub fn receive(socket: impl AsFd, packet: &mut Vec<u8>, flags: RecvFlags) -> Result<()> {
    packet.clear();
    packet.reserve(MAX_PACKET);
    loop {
        match rustix::net::recv(&socket, spare_capacity(packet), flags) {
            // A peer that closed with packets unread is reported once, ahead of what it had sent.
            Err(rustix::io::Errno::INTR | rustix::io::Errno::CONNRESET) => {}
            result => return result.map(drop),
        }
    }
}

/// What to say when a program and `oshrun` speak different versions.
pub fn mismatch(program: u32, oshrun: u32) -> String {
    format!(
        "the program's oxshmem library speaks version {program} of the start-up protocol and \
         oshrun version {oshrun}; use the oshrun of the installation that the program is linked with"
    )
}
