//! Takes an operation to a member's segment, by whichever way there is.
//!
//! # Safety
//! Each unsafe function needs its local buffer to be valid until the operation is complete.

use std::{ptr, thread};

use oxshmem_framework::{Amo, Channel, Error, Remote, Result};

use super::Space;
use super::depot::Depot;
use super::service::{Card, INLINE, Request, Window};
use crate::exit;
use crate::failure::bail;
use crate::kinds::{Lanes, Memory};
use crate::transfer::{Completion, Direction};
use crate::world::World;

/// One context's way to one member of a space.
pub(crate) struct Courier<'a> {
    pub world: &'a World,
    pub space: &'a Space,
    /// Numbered as in the job.
    pub pe: u32,
    pub lanes: &'a Lanes,
    /// A bare context has none, and needs none.
    pub transport: Option<&'a dyn Channel>,
}

/// How to ask a member whose segment is not mapped.
#[derive(Clone, Copy)]
enum Way<'a> {
    Near(&'a Depot),
    Far(&'a dyn Channel),
}

impl<'a> Courier<'a> {
    fn index(&self) -> Result<usize> {
        match self.space.members.index_of(self.pe) {
            Some(index) => Ok(index as usize),
            None => bail!("it is not in the team of the space that the address belongs to"),
        }
    }

    fn way(&self) -> Result<Way<'a>> {
        self.index()?;
        let near = self.space.near.get(&self.pe);
        match (near.and_then(|near| near.depot.as_ref()), self.transport) {
            (Some(depot), _) => Ok(Way::Near(depot)),
            (None, Some(channel)) => Ok(Way::Far(channel)),
            (None, None) => bail!("its segment is not mapped and the context has no channel"),
        }
    }

    fn ask(&self, way: Way<'_>, request: &Request<'_>) -> Result<Vec<u8>> {
        let message = postcard::to_stdvec(&(self.space.id, request)).map_err(Error::failed)?;
        let check_owner = || exit::heed_awaiting(self.world.launcher.link, self.pe);
        match way {
            Way::Near(depot) => depot
                .mailboxes()
                .ask(self.world.node.index, &message, check_owner),
            Way::Far(channel) => channel.request(self.pe, &message),
        }
    }

    fn card(&self, way: Way<'_>) -> Result<&'a Card> {
        let known = &self.space.far[self.index()?];
        if let Some(card) = known.get() {
            return Ok(card);
        }
        let mut bytes = Vec::new();
        loop {
            let part = self.ask(way, &Request::Card { from: bytes.len() })?;
            bytes.extend(&part);
            if part.len() < INLINE {
                break;
            }
        }
        match postcard::from_bytes(&bytes) {
            Ok(Some(card)) => Ok(known.get_or_init(|| Box::new(card))),
            _ => bail!("it has not registered the space with the transport"),
        }
    }

    /// Moves bytes between `local` and `offset` in the member's segment. `is_reachable` says
    /// whether the transport may be given `local`.
    pub unsafe fn transfer(
        &self,
        direction: Direction,
        (local, is_reachable): (Memory<'_>, bool),
        offset: usize,
        completion: Completion,
    ) -> Result<()> {
        let lanes = self.lanes;
        // SAFETY: as the caller promises, and the other range is within the space.
        unsafe {
            if let Some(mapped) = self.space.mapped(self.pe) {
                return lanes.transfer(
                    direction,
                    local,
                    mapped.part(offset, local.len),
                    completion,
                );
            }
            let local = (local, is_reachable);
            let way = self.way()?;
            if let Way::Far(channel) = way
                && let Some(window) = &self.card(way)?.segment
            {
                return self.send(channel, direction, local, (window, offset), completion);
            }
            match local.0.len {
                ..=INLINE => self.inline(way, direction, local.0, offset),
                _ => self.stage(way, direction, local, offset),
            }
        }
    }

    /// Through the transport, to or from a registered window.
    unsafe fn send(
        &self,
        channel: &dyn Channel,
        direction: Direction,
        (local, is_reachable): (Memory<'_>, bool),
        (window, offset): (&Window, usize),
        completion: Completion,
    ) -> Result<()> {
        // SAFETY: the bytes are in the window, whose key the space keeps, and the caller vouches
        // for `local`.
        let issue = |done: usize, piece: Memory<'_>, completion| unsafe {
            let address = window.address + (offset + done) as u64;
            let remote = Remote::new(
                self.pe,
                window.region,
                &window.key,
                address,
                piece.len,
                ptr::null_mut(),
            );
            direction.issue(channel, remote, piece.as_ptr(), completion)
        };
        if is_reachable {
            return issue(0, local, completion);
        }
        // SAFETY: as the caller promises.
        unsafe {
            self.lanes.bounce(direction, local, |done, piece| {
                issue(done, piece, Completion::OnReturn)
            })
        }
    }

    /// In a request or its answer.
    unsafe fn inline(
        &self,
        way: Way<'_>,
        direction: Direction,
        local: Memory<'_>,
        offset: usize,
    ) -> Result<()> {
        let len = local.len;
        let mut bytes = match direction {
            Direction::Put => vec![0; len],
            Direction::Get => self.ask(way, &Request::Read { offset, len })?,
        };
        bytes.resize(len, 0);
        let carried = Memory::host(bytes.as_mut_ptr().expose_provenance(), len);
        // SAFETY: as the caller promises, and the vector is not used until the copy is complete.
        unsafe {
            self.lanes
                .transfer(direction, local, carried, Completion::OnReturn)
        }?;
        if direction == Direction::Put {
            self.ask(
                way,
                &Request::Write {
                    offset,
                    bytes: &bytes,
                },
            )?;
        }
        Ok(())
    }

    /// Through one of the member's docks: it copies one half while this PE carries the other.
    unsafe fn stage(
        &self,
        way: Way<'_>,
        direction: Direction,
        (local, is_reachable): (Memory<'_>, bool),
        offset: usize,
    ) -> Result<()> {
        let shape = self.space.home.shape;
        let dock = loop {
            match self.ask(way, &Request::Claim)?.first() {
                Some(&dock) => break dock.into(),
                None => thread::yield_now(),
            }
        };
        // SAFETY: the dock is this transfer's, and the caller vouches for the piece.
        let carry = |half, piece: Memory<'_>| unsafe {
            let (at, now) = (shape.half(dock, half), Completion::OnReturn);
            match way {
                Way::Near(depot) => {
                    self.lanes
                        .transfer(direction, piece, depot.docks().part(at, piece.len), now)
                }
                Way::Far(channel) => {
                    let docks = &self.card(way)?.docks;
                    self.send(channel, direction, (piece, is_reachable), (docks, at), now)?;
                    // Requests are not ordered with puts.
                    match direction {
                        Direction::Put => channel.quiet_pe(self.pe),
                        Direction::Get => Ok(()),
                    }
                }
            }
        };
        let step = |half, done, len| {
            let offset = offset + done;
            self.ask(
                way,
                &Request::Step {
                    dock,
                    half,
                    direction,
                    offset,
                    len,
                },
            )
        };
        let mut loading = None;
        for (number, (done, piece)) in local.pieces(local.piece_size(shape.chunk)).enumerate() {
            let half = number % 2;
            if direction == Direction::Put {
                carry(half, piece)?;
            }
            step(half, done, piece.len)?;
            if direction == Direction::Get
                && let Some((half, piece)) = loading.replace((half, piece))
            {
                carry(half, piece)?;
            }
        }
        if let Some((half, piece)) = loading {
            step(half, 0, 0)?;
            carry(half, piece)?;
        }
        self.ask(way, &Request::Release { dock }).map(drop)
    }

    /// Performs `amo` on an aligned word. Unless it `fetches`, the result means nothing and the
    /// operation may be complete only at the next quiet.
    pub fn atomic(&self, offset: usize, width: usize, amo: Amo, fetches: bool) -> Result<u64> {
        let Some(mapped) = self.space.mapped(self.pe) else {
            let answer = self.ask(
                self.way()?,
                &Request::Atomic {
                    offset,
                    width,
                    amo,
                    fetches,
                },
            )?;
            return Ok(answer.try_into().map_or(0, u64::from_le_bytes));
        };
        let word = mapped.part(offset, width);
        // SAFETY: the word is in the space, which settles its device's queues before it goes.
        unsafe {
            match fetches {
                true => self.lanes.fetch(word, amo),
                false => self.lanes.post(word, amo).map(|()| 0),
            }
        }
    }
}
