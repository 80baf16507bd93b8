//! What a hub and its members say to each other, each after its length.

use std::io::{self, Read};
use std::net::TcpStream;
use std::time::Duration;

use rustix::net::SendFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::wire;

#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub secret: [u8; 16],
    pub rank: u32,
    pub size: u32,
    pub patience: Duration,
    /// Its network and its number.
    pub process: (u64, u32),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// With what it has put since the last.
    Fence(Vec<(String, Vec<u8>)>),
    Warn(String),
    /// These three are acknowledged once the others have been told.
    GlobalExit(i32),
    Fail(i32),
    Leave {
        has_finalized: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// All have come. It has the number of jobs that the hub's process has formed before.
    Welcome(u32),
    Refused(String),
    Fenced(Vec<(u32, String, Vec<u8>)>),
    Exit(i32),
    Failed(i32, String),
    Departed(u32),
    /// The hub's process may now end.
    Closing,
    Acknowledged,
}

pub(super) fn framed(message: &impl Serialize) -> Vec<u8> {
    let bytes = wire::encode(message);
    [&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat()
}

/// It raises no SIGPIPE.
pub(super) fn send(stream: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let send = || rustix::net::send(stream, bytes, SendFlags::NOSIGNAL);
        bytes = &bytes[rustix::io::retry_on_intr(send)?..];
    }
    Ok(())
}

/// What has come of a connection's messages.
#[derive(Default)]
pub(super) struct Inbox(Vec<u8>);

impl Inbox {
    /// Reads once. The connection's end is an error.
    pub fn fill(&mut self, mut stream: &TcpStream) -> io::Result<()> {
        let mut bytes = [0; 16 << 10];
        match stream.read(&mut bytes) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(len) => self.0.extend(&bytes[..len]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The next message, if all of it has come. One of more than `most` bytes is an error.
    pub fn take<T: DeserializeOwned>(&mut self, most: usize) -> io::Result<Option<T>> {
        let Some((len, rest)) = self.0.split_first_chunk() else {
            return Ok(None);
        };
        let len = u32::from_le_bytes(*len) as usize;
        let message = match rest.get(..len) {
            None if len <= most => return Ok(None),
            bytes => bytes
                .and_then(wire::decode)
                .ok_or(io::ErrorKind::InvalidData)?,
        };
        self.0.drain(..size_of::<u32>() + len);
        Ok(Some(message))
    }
}
