//! A PE's side of the connection to `oshrun`.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;
use std::{env, fmt};

use rustix::io::{Errno, FdFlags};
use rustix::net::{RecvFlags, SendFlags};

use crate::socket::Socket;
use crate::wire::{self, LINK_VARIABLE, Reply, Request};
use crate::{
    Bootstrap, Error, MAX_VALUE, Notices, Result, check_entry, exit_now, lock, not_published,
    print, streams,
};

pub(crate) struct Oshrun {
    socket: Socket,
    rank: u32,
    size: u32,
    /// The receive buffer. Whoever holds it reads the socket on behalf of all threads.
    packet: Mutex<Vec<u8>>,
    /// Values by key and rank.
    entries: Mutex<BTreeMap<String, BTreeMap<u32, Vec<u8>>>>,
    notices: Mutex<Notices>,
}

#[derive(PartialEq)]
enum Received {
    Nothing,
    Something,
    EndOfFence,
}

impl Oshrun {
    pub(crate) fn connect() -> Result<Self> {
        let inherited = inherited_socket()?;
        let socket = inherited.descriptor().map_err(lost)?;
        rustix::io::fcntl_setfd(socket, FdFlags::CLOEXEC).map_err(lost)?;
        let hello = Request::Hello {
            version: wire::VERSION,
        };
        wire::send(socket, &wire::encode(&hello), SendFlags::empty()).map_err(lost)?;

        let mut packet = Vec::new();
        loop {
            wire::receive(socket, &mut packet, RecvFlags::empty()).map_err(lost)?;
            if packet.is_empty() {
                return Err(lost(Errno::PIPE));
            }
            // Anything else was meant for an earlier program of the same wrapper script.
            if let Some(Reply::Welcome {
                version,
                rank,
                size,
            }) = wire::decode(&packet)
            {
                if version != wire::VERSION {
                    return Err(Error(wire::mismatch(wire::VERSION, version)));
                }
                return Ok(Self {
                    socket: inherited,
                    rank,
                    size,
                    packet: Mutex::new(packet),
                    entries: Mutex::default(),
                    notices: Mutex::default(),
                });
            }
        }
    }

    fn send(&self, request: &Request) -> Result<()> {
        let socket = self.socket.descriptor().map_err(lost)?;
        wire::send(socket, &wire::encode(request), SendFlags::empty()).map_err(lost)
    }

    fn receive(&self, packet: &mut Vec<u8>, flags: RecvFlags) -> Result<Received> {
        match wire::receive(self.socket.descriptor().map_err(lost)?, packet, flags) {
            Err(Errno::AGAIN) => return Ok(Received::Nothing),
            result => result.map_err(lost)?,
        }
        if packet.is_empty() {
            // `oshrun` is gone, and a wrapper took this process out of the group that died with it.
            streams::seal();
            exit_now(1);
        }
        match wire::decode(packet) {
            Some(Reply::Fenced { entries, last }) => {
                let mut known = lock(&self.entries);
                for entry in entries {
                    let by_rank = known.entry(entry.key.to_owned()).or_default();
                    by_rank.insert(entry.rank, entry.value.to_vec());
                }
                if last {
                    return Ok(Received::EndOfFence);
                }
            }
            Some(Reply::Exit(status)) => lock(&self.notices).exit = Some(status),
            Some(Reply::Departed(rank)) => lock(&self.notices).departed.push(rank),
            Some(Reply::TimedOut) => lock(&self.notices).timed_out = true,
            Some(Reply::Welcome { .. }) | None => {}
        }
        Ok(Received::Something)
    }
}

impl Bootstrap for Oshrun {
    fn launcher(&self) -> &'static str {
        "oshrun"
    }

    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn neighbours(&self) -> Result<Vec<u32>> {
        Ok((0..self.size).collect())
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        check_entry(key, value)?;
        self.send(&Request::Put { key, value })
    }

    fn fence(&self) -> Result<()> {
        let mut packet = lock(&self.packet);
        self.send(&Request::Fence)?;
        loop {
            if let Some(status) = lock(&self.notices).exit {
                return Err(Error(format!(
                    "another PE called shmem_global_exit({status})"
                )));
            }
            if self.receive(&mut packet, RecvFlags::empty())? == Received::EndOfFence {
                return Ok(());
            }
        }
    }

    fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let entries = lock(&self.entries);
        let value = entries.get(key).and_then(|by_rank| by_rank.get(&rank));
        value.cloned().ok_or_else(|| not_published(rank, key))
    }

    fn set_active(&self, active: bool) {
        let _ = self.send(&Request::Active(active));
        if !active {
            lock(&self.entries).clear();
        }
    }

    fn warn(&self, text: &str) {
        let _ = self.send(&Request::Warn(clip(text)));
    }

    fn report(&self, text: &str) {
        if self.send(&Request::Report(clip(text))).is_err() {
            print(text);
        }
    }

    fn abort(&self, status: i32, message: &str) -> ! {
        let message = clip(message);
        // Sent first: should the flush block, `oshrun` ends the wait.
        if self.send(&Request::Abort { status, message }).is_err() {
            print(message);
        }
        streams::seal();
        exit_now(status)
    }

    fn announce_exit(&self, status: i32) {
        let _ = self.send(&Request::GlobalExit(status));
    }

    fn announce_leaving(&self) {
        let _ = self.send(&Request::Leaving);
    }

    fn poll(&self) -> Notices {
        if let Ok(mut packet) = self.packet.try_lock() {
            while let Ok(Received::Something) = self.receive(&mut packet, RecvFlags::DONTWAIT) {}
        }
        lock(&self.notices).clone()
    }

    fn merge_trace_later(&self, file: &Path) -> bool {
        self.send(&Request::Trace(file.as_os_str().as_bytes()))
            .is_ok()
    }

    fn describe_place(&self, routine: Option<&str>, place: &str) {
        let place = &place[..place.floor_char_boundary(MAX_VALUE / 2)];
        let _ = self.send(&Request::Place { routine, place });
    }

    fn describe_crash(&self, frames: &str) {
        let _ = self.send(&Request::Crash(clip(frames)));
    }

    fn note_reordering(&self, text: &str) {
        let _ = self.send(&Request::Reordering(clip(text)));
    }

    fn describe_wait(&self, what: &str) {
        if std::mem::take(&mut lock(&self.notices).timed_out) {
            let _ = self.send(&Request::Waiting(clip(what)));
        }
    }
}

/// The socket that the environment names, if this process really has it.
fn inherited_socket() -> Result<Socket> {
    let link = env::var(LINK_VARIABLE).unwrap_or_default();
    let ours = || {
        let (number, inode) = link.split_once(':')?;
        Socket::at(number.parse().ok()?).filter(|socket| inode.parse() == Ok(socket.inode))
    };
    ours().ok_or_else(|| {
        Error(format!(
            "{LINK_VARIABLE}={link} is set, but this process does not have that connection to \
             oshrun. A wrapper must leave inherited descriptors open; to run a program as a job of \
             its own from inside a PE, unset the variable"
        ))
    })
}

fn lost(cause: impl fmt::Display) -> Error {
    Error(format!("the connection to oshrun failed: {cause}"))
}

/// As much of a text as fits in a packet.
fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_VALUE)]
}
