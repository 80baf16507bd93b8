//! Puts and gets. One is left outstanding only if its local buffer lasts.

use oxshmem_framework::{Amo, Remote, Strided};

use super::batch::{Action, Step};
use super::context::{Channels, Context};
use super::route::Route;
use crate::base::{Result, Shape};
use crate::memory::{Access, Direction, Local, Symmetric};

/// So many messages cost no more than asking a service.
const FEW_BLOCKS: usize = 16;

impl Context {
    pub fn put(&self, dest: Symmetric<'_>, source: Local<'_>, pe: u32) -> Result<()> {
        self.transfer(Direction::Put, dest, source, pe)
    }

    pub fn get(&self, dest: Local<'_>, source: Symmetric<'_>, pe: u32) -> Result<()> {
        self.transfer(Direction::Get, source, dest, pe)
    }

    /// Between ranges of one length.
    #[inline(always)]
    pub fn transfer(
        &self,
        direction: Direction,
        mut target: Symmetric<'_>,
        mut local: Local<'_>,
        pe: u32,
    ) -> Result<()> {
        assert!(
            target.len() == local.len() && (direction == Direction::Get || target.is_writable())
        );
        let blame = |error| self.memory.job.blame(pe, error);
        while target.len() > 0 {
            let done = match self.route(Access::Rma, target, pe)? {
                Route::Mapped(copy) => {
                    let (dest, source) = direction.order(local, copy);
                    return self.copy(dest, source);
                }
                Route::Service => {
                    return self.stage_blocks(
                        direction,
                        target,
                        local,
                        Strided::contiguous(local.len()),
                        pe,
                    );
                }
                Route::Channel(channels, spml, remote) => {
                    self.memory.remember(target, spml, remote);
                    let piece = local.part(0, remote.len());
                    self.send(channels, spml, direction, piece, remote)
                        .map_err(blame)?;
                    if target.arena().needs_flush && direction == Direction::Put {
                        self.owe_flush(target.arena().id, pe);
                    }
                    remote.len()
                }
            };
            (target, local) = (target.from(done), local.part(done, local.len() - done));
        }
        Ok(())
    }

    #[inline(never)]
    fn stage_blocks(
        &self,
        direction: Direction,
        target: Symmetric<'_>,
        local: Local<'_>,
        shape: Strided,
        pe: u32,
    ) -> Result<()> {
        self.stage(
            &[Step::new(target, Action::Move(direction, local, shape))],
            pe,
        )
    }

    /// The same between host memory and as many bytes at `address`, if they take a route that an
    /// earlier transfer took. Returns whether they did. Choosing it costs more than a plugin's call.
    #[inline(always)]
    pub fn transfer_again(
        &self,
        direction: Direction,
        address: usize,
        local: Local<'_>,
        pe: u32,
    ) -> Result<bool> {
        let known = self.memory.recall(address, local.len(), pe);
        let (Some((spml, remote)), Some(channels)) = (known, &self.channels) else {
            return Ok(false);
        };
        let issued = local.issue(direction, &*channels.spmls[spml], remote);
        issued
            .and_then(|()| self.note_path(channels, pe))
            .map_err(|error| self.memory.job.blame(pe, error))?;
        Ok(true)
    }

    /// A copy within this process.
    #[inline(always)]
    pub(super) fn copy(&self, dest: Local<'_>, source: Local<'_>) -> Result<()> {
        match dest.gpu().or(source.gpu()) {
            None => {
                dest.span_mut().copy_from(source.span());
                Ok(())
            }
            Some(_) => self.with_queues(|queues| queues.copy(dest, source)),
        }
    }

    #[inline(always)]
    fn send(
        &self,
        channels: &Channels,
        spml: usize,
        direction: Direction,
        local: Local<'_>,
        remote: Remote<'_>,
    ) -> Result<()> {
        let channel = &*channels.spmls[spml];
        if self.memory.may_offer(spml, local) {
            local.issue(direction, channel, remote)?;
        } else {
            let carry = |offset, piece: Local<'_>| {
                piece.issue(
                    direction,
                    channel,
                    remote.part(offset..offset + piece.len()),
                )
            };
            self.with_queues(|queues| queues.bounce(direction, local, carry))?;
        }
        self.note_path(channels, remote.pe())
    }

    /// Opens the queue and the bounce buffer for the device of `sample`, which it reads. A driver
    /// may not do either while a kernel waits for this context.
    pub fn prepare_device(&self, sample: Local<'_>) -> Result<()> {
        self.with_queues(|queues| queues.bounce(Direction::Put, sample, |_, _| Ok(())))
    }

    /// Blocks of `shape`, which each range spans.
    pub fn transfer_strided(
        &self,
        direction: Direction,
        target: Symmetric<'_>,
        local: Local<'_>,
        shape: Strided,
        pe: u32,
    ) -> Result<()> {
        let shape = shape.merged();
        if shape.total() == 0 || shape.count == 1 {
            return self.transfer(direction, target, local, pe);
        }
        let offers = |spml: usize| self.memory.job.components.spmls[spml].offers.strided;
        match self.route(Access::Rma, target, pe)? {
            Route::Mapped(copy) => {
                let (dest, source) = direction.order(local, copy);
                if dest.gpu().or(source.gpu()).is_some() {
                    return self.with_queues(|queues| queues.copy_strided(dest, source, shape));
                }
                dest.span_mut().copy_strided(source.span(), shape);
                return Ok(());
            }
            Route::Service => return self.stage_blocks(direction, target, local, shape, pe),
            // A device's service spreads them in one copy. A neighbour that is mapped may have none.
            Route::Channel(..)
                if !target.arena().is_on_host
                    && target.arena().staging.is_some()
                    && target.arena().neighbour(pe).is_none()
                    && shape.count > FEW_BLOCKS =>
            {
                return self.stage_blocks(direction, target, local, shape, pe);
            }
            Route::Channel(..) if local.gpu().is_some() => {
                return self.transfer_packed(direction, target, local, shape, pe);
            }
            Route::Channel(channels, spml, remote)
                if offers(spml) && remote.len() == target.len() && !target.arena().needs_flush =>
            {
                let issued = match direction {
                    Direction::Put => channels.spmls[spml].put_strided(remote, local.span(), shape),
                    Direction::Get => {
                        channels.spmls[spml].get_strided(local.span_mut(), remote, shape)
                    }
                };
                issued.map_err(|error| self.memory.job.blame(pe, error.into()))?;
                return self.note_path(channels, pe);
            }
            _ => {}
        }
        // A round trip for each block would be slow.
        let gathers = direction == Direction::Get && !local.lasts();
        let local = if gathers {
            // SAFETY: the quiet below completes the gets, even after an error.
            unsafe { local.lasting() }
        } else {
            local
        };
        let issued = shape.offsets().try_for_each(|(dest, source)| {
            let (here, there) = if direction == Direction::Put {
                (source, dest)
            } else {
                (dest, source)
            };
            self.transfer(
                direction,
                target.part(there, shape.len),
                local.part(here, shape.len),
                pe,
            )
        });
        if gathers {
            issued.and(self.quiet_pe(pe))
        } else {
            issued
        }
    }

    /// The same through host memory, to and from which a device copies all the blocks at once.
    fn transfer_packed(
        &self,
        direction: Direction,
        target: Symmetric<'_>,
        local: Local<'_>,
        shape: Strided,
        pe: u32,
    ) -> Result<()> {
        let (mut bytes, len) = (vec![0; shape.total()], shape.len as isize);
        let packed = Local::from(bytes.as_mut_slice());
        let (packing, unpacking) = (
            Strided {
                dest_stride: len,
                ..shape
            },
            Strided {
                source_stride: len,
                ..shape
            },
        );
        if direction == Direction::Put {
            self.with_queues(|queues| queues.copy_strided(packed, local, packing))?;
            self.transfer_strided(direction, target, packed, unpacking, pe)
        } else {
            self.transfer_strided(direction, target, packed, packing, pe)?;
            self.with_queues(|queues| queues.copy_strided(local, packed, unpacking))
        }
    }

    /// A put, if there is one, and then `amo` on `word` of the same PE.
    pub fn put_signal(
        &self,
        put: Option<(Symmetric<'_>, Local<'_>)>,
        word: Symmetric<'_>,
        amo: Amo,
        pe: u32,
    ) -> Result<()> {
        let transport = self.memory.job.components.transport();
        if let Some((dest, source)) = put {
            if transport.offers.put_signal
                && !dest.arena().needs_flush
                && source.gpu().is_none()
                && let Route::Channel(channels, spml, data) = self.route(Access::Rma, dest, pe)?
                && let Route::Channel(_, last, signal) = self.route(Access::Amo, word, pe)?
                && (spml, data.len()) == (last, dest.len())
            {
                let issued = source.issue_with_signal(&*channels.spmls[spml], data, signal, amo);
                issued.map_err(|error| self.memory.job.blame(pe, error))?;
                return self.note_path(channels, pe);
            }
            self.put(dest, source, pe)?;
        }
        self.fence()?;
        self.post(word, amo, pe)
    }
}
