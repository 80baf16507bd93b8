//! `oshrun`'s end of the connection to one PE. It never blocks.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use oxshmem_bootstrap::MAX_VALUE;
use oxshmem_bootstrap::wire::{self, Entry, Reply};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

/// An encoded reply, which many links may share.
pub type Packet = Rc<[u8]>;

pub struct Link {
    socket: Option<OwnedFd>,
    unsent: VecDeque<Packet>,
}

impl Link {
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            socket: Some(socket),
            unsent: VecDeque::new(),
        }
    }

    /// What to wait for, unless the PE has closed its end.
    pub fn watch(&self) -> Option<PollFd<'_>> {
        let mut events = PollFlags::IN;
        events.set(PollFlags::OUT, !self.unsent.is_empty());
        Some(PollFd::new(self.socket.as_ref()?, events))
    }

    pub fn send(&mut self, packet: &Packet) {
        self.unsent.push_back(Rc::clone(packet));
        self.flush();
    }

    pub fn flush(&mut self) {
        while let (Some(socket), Some(packet)) = (&self.socket, self.unsent.front()) {
            // Any other failure means that the PE is gone, which its exit will tell.
            if wire::send(socket, packet, SendFlags::DONTWAIT) == Err(Errno::AGAIN) {
                return;
            }
            self.unsent.pop_front();
        }
    }

    /// Whether there was a packet to receive.
    pub fn receive(&mut self, packet: &mut Vec<u8>) -> bool {
        let Some(socket) = &self.socket else {
            return false;
        };
        match wire::receive(socket, packet, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) => return false,
            Ok(()) if !packet.is_empty() => return true,
            _ => self.socket = None,
        }
        false
    }
}

pub fn packet(reply: &Reply) -> Packet {
    wire::encode(reply).into()
}

/// The packets that end a fence and bring everyone the new entries.
pub fn fence_packets<'a>(new: impl Iterator<Item = Entry<'a>>) -> Vec<Packet> {
    // More than an entry's rank and two lengths can take.
    const FRAMING: usize = 16;
    let (mut packets, mut entries, mut filled) = (Vec::new(), Vec::new(), 0);
    for entry in new {
        let size = entry.key.len() + entry.value.len() + FRAMING;
        if filled + size > MAX_VALUE && filled > 0 {
            let entries = std::mem::take(&mut entries);
            packets.push(packet(&Reply::Fenced {
                entries,
                last: false,
            }));
            filled = 0;
        }
        entries.push(entry);
        filled += size;
    }
    packets.push(packet(&Reply::Fenced {
        entries,
        last: true,
    }));
    packets
}
