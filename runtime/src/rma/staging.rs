//! Operations that a member's service does for this PE. They are complete on return.

use std::thread;

use oxshmem_framework::Span;

use super::batch::Step;
use super::context::Context;
use super::packing::{Parcel, pack};
use crate::base::{Error, Result, Shape, bail, lock};
use crate::memory::parcel::{INLINE, Request, Then};
use crate::memory::{Arena, Direction, Local, Symmetric};

impl Context {
    pub(super) fn ask(&self, arena: &Arena, pe: u32, request: &Request<'_>) -> Result<Vec<u8>> {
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

    /// They are all on one arena, and take effect in order.
    #[inline(never)]
    pub(super) fn stage(&self, steps: &[Step<'_>], pe: u32) -> Result<()> {
        let Some(arena) = steps.first().map(|it| it.target.arena()) else {
            return Ok(());
        };
        let send = || {
            let Some((buffer, shape)) = arena.staging.as_deref() else {
                bail!("its memory has no staging buffer");
            };
            let parcels = pack(steps, shape.chunk)?;
            if let [only] = &parcels[..]
                && only.bulk == 0
                && only.list.len().max(only.read) <= INLINE
            {
                let answer = self.ask(arena, pe, &Request::Inline(&only.list, only.read))?;
                return self.hand_out(only, &answer);
            }
            let stage = loop {
                match self.ask(arena, pe, &Request::Claim)?.first() {
                    Some(&stage) => break stage.into(),
                    None => thread::yield_now(),
                }
            };
            let half = |number| Symmetric::within(buffer, shape.half(stage, number), shape.chunk);
            let Some(halves) = half(0).zip(half(1)) else {
                bail!("it has lent a stage that it does not have");
            };
            self.pipe(&parcels, (arena, stage), halves.into(), pe)
        };
        send().map_err(|error| self.memory.job.blame(pe, error))
    }

    /// The member works on one half of the stage while this PE fills or empties the other.
    fn pipe(
        &self,
        parcels: &[Parcel<'_>],
        (arena, stage): (&Arena, usize),
        halves: [Symmetric<'_>; 2],
        pe: u32,
    ) -> Result<()> {
        let run = |half, parcel: &Parcel<'_>, then| {
            let (bulk, list) = (parcel.bulk, parcel.list.len());
            let request = Request::Run {
                stage,
                half,
                bulk,
                list,
                then,
            };
            self.ask(arena, pe, &request).map(drop)
        };
        let mut unread = None;
        for (number, parcel) in parcels.iter().enumerate() {
            let then = match unread {
                _ if number + 1 < parcels.len() => Then::Nothing,
                Some(_) => Then::Nothing,
                None if parcel.has_results() => Then::Complete,
                None => Then::Release,
            };
            self.fill(parcel, halves[number % 2], pe)?;
            run(number % 2, parcel, then)?;
            if then == Then::Release {
                return Ok(());
            }
            if let Some((parcel, half)) = unread.take() {
                self.empty(parcel, half, pe)?;
            }
            unread = parcel.has_results().then_some((parcel, halves[number % 2]));
            if number + 1 == parcels.len() && unread.is_some() && then == Then::Nothing {
                run(0, &Parcel::default(), Then::Complete)?;
            }
        }
        unread.map_or(Ok(()), |(parcel, half)| self.empty(parcel, half, pe))?;
        run(0, &Parcel::default(), Then::Release)
    }

    /// Moves the cargo that goes one way, and `extra` with it. Requests are not ordered with puts, so
    /// it is all complete on return.
    fn carry(
        &self,
        direction: Direction,
        parcel: &Parcel<'_>,
        half: Symmetric<'_>,
        (at, extra): (usize, Local<'_>),
        pe: u32,
    ) -> Result<()> {
        // SAFETY: the quiet below completes the transfers, even after an error.
        let lasting = |local| unsafe { Local::lasting(local) };
        let mut cargo = parcel.cargo.iter().filter(|it| it.direction == direction);
        let issued = cargo.try_for_each(|it| {
            let packed = half.part(it.at, it.shape.total());
            self.transfer_strided(direction, packed, lasting(it.local), it.shape, pe)
        });
        issued
            .and_then(|()| self.transfer(direction, half.part(at, extra.len()), lasting(extra), pe))
            .and(self.quiet_pe(pe))
    }

    fn fill(&self, parcel: &Parcel<'_>, half: Symmetric<'_>, pe: u32) -> Result<()> {
        let list = (parcel.bulk, parcel.list[..].into());
        self.carry(Direction::Put, parcel, half, list, pe)
    }

    fn empty(&self, parcel: &Parcel<'_>, half: Symmetric<'_>, pe: u32) -> Result<()> {
        let mut answer = vec![0; parcel.read];
        let read = (
            parcel.bulk + parcel.list.len(),
            answer.as_mut_slice().into(),
        );
        self.carry(Direction::Get, parcel, half, read, pe)?;
        self.hand_out(parcel, &answer)
    }

    /// Gives each of a parcel's reads its bytes.
    fn hand_out(&self, parcel: &Parcel<'_>, mut answer: &[u8]) -> Result<()> {
        parcel.reads.iter().try_for_each(|&dest| {
            let Some(bytes) = answer.split_off(..dest.len()) else {
                bail!("its service's answer is too short");
            };
            self.copy(dest.blocking(), Span::from(bytes).into())
        })
    }
}
