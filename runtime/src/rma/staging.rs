//! Operations that a member's service does for this PE. Each is complete on return.

use std::thread;

use super::context::Context;
use crate::base::{Error, Result, bail, lock};
use crate::memory::{Arena, Direction, INLINE, Local, ServiceRequest, Symmetric};

impl Context {
    pub(super) fn ask(
        &self,
        arena: &Arena,
        pe: u32,
        request: &ServiceRequest<'_>,
    ) -> Result<Vec<u8>> {
        let message = postcard::to_extend(request, arena.id.to_le_bytes().to_vec());
        let message = message.map_err(Error::failed)?;
        match (arena.requests_of(pe), &self.channels) {
            (Some((requests, turn)), _) => {
                let _turn = lock(turn);
                requests.ask(
                    self.memory.job.node.rank,
                    &message,
                    self.waits.service_waiter(pe),
                )
            }
            (None, Some(channels)) => {
                Ok(channels.spmls[channels.spmls.len() - 1].request(pe, &message)?)
            }
            (None, None) => bail!("its memory is not mapped, and the context has no channel"),
        }
    }

    #[inline(never)]
    pub(super) fn stage(
        &self,
        direction: Direction,
        target: Symmetric<'_>,
        local: Local<'_>,
        pe: u32,
    ) -> Result<()> {
        let (arena, local, offset, len) = (
            target.arena(),
            local.blocking(),
            target.offset(),
            target.len(),
        );
        let ask = |request| self.ask(arena, pe, &request);
        if len <= INLINE {
            let mut bytes = [0; INLINE];
            return match direction {
                Direction::Put => {
                    self.copy((&mut bytes[..len]).into(), local)?;
                    self.ask(arena, pe, &ServiceRequest::Write(offset, &bytes[..len]))
                        .map(drop)
                }
                Direction::Get => self.copy(
                    local,
                    ask(ServiceRequest::Read(offset, len))?.as_slice().into(),
                ),
            };
        }

        // The member copies one half of a stage while this PE carries the other.
        let Some((buffer, shape)) = arena.staging.as_deref() else {
            bail!("its memory has no staging buffer");
        };
        let stage = loop {
            match ask(ServiceRequest::Claim)?.first() {
                Some(&stage) => break stage.into(),
                None => thread::yield_now(),
            }
        };
        let carry = |half, piece: Local<'_>| {
            let Some(half) = Symmetric::within(buffer, shape.half(stage, half), piece.len()) else {
                bail!("it has lent a stage that it does not have");
            };
            self.transfer(direction, half, piece, pe)?;
            // Requests are not ordered with puts.
            if direction == Direction::Put {
                self.quiet_pe(pe)
            } else {
                Ok(())
            }
        };
        let step = |half, done, len| {
            ask(ServiceRequest::Step(
                [stage, half],
                direction,
                offset + done,
                len,
            ))
        };
        let mut loading = None;
        for (number, (done, piece)) in local.pieces(local.piece_size(shape.chunk)).enumerate() {
            let half = number % 2;
            if direction == Direction::Put {
                carry(half, piece)?;
            }
            step(half, done, piece.len())?;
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
        ask(ServiceRequest::Release(stage)).map(drop)
    }
}
