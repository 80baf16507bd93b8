//! Issues and orders a context's transfers: directly where that is granted, otherwise through the
//! components.

use std::sync::atomic::{Ordering, fence};

use oxshmem_framework as framework;
use oxshmem_framework::{Error, Result};

use super::paths::Paths;
use super::variables::Way;
use super::{Context, CtxHandle};
use crate::copy::{self, Blocks};
use crate::direct::Access;
use crate::failure::bail;
use crate::memory::Place;
use crate::transfer::{Completion, Direction};
use crate::world::World;

/// The symmetric end of a transfer outside any space.
pub(super) enum Target {
    /// The granted copy, or this PE's own of constant data.
    Mapped(*mut u8),
    Unmapped(Place),
}

/// A context at work. PEs are numbered as in the job.
#[derive(Clone, Copy)]
pub(crate) struct Issuer {
    pub(super) world: &'static World,
    pub(super) context: &'static Context,
}

impl Issuer {
    #[inline]
    pub(super) fn new(world: &'static World, context: &'static Context) -> Self {
        Self { world, context }
    }

    /// The job's number for a PE of the context's team.
    #[inline]
    pub fn world_pe(self, pe: i32) -> Result<u32> {
        let members = &self.context.members;
        match members.get(pe) {
            Some(pe) => Ok(pe),
            None => {
                let (size, last) = (members.size(), members.size() - 1);
                let whose = if size == self.world.n_pes {
                    "the job"
                } else {
                    "the context's team"
                };
                bail!("PE {pe} is out of range: {whose} has PEs 0 to {last}")
            }
        }
    }

    /// # Safety
    /// `len` bytes at `source` are readable until `completion`.
    pub unsafe fn put(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        pe: u32,
        completion: Completion,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.transfer(Direction::Put, [dest, source], len, pe, completion) }
    }

    /// # Safety
    /// `len` bytes at `dest` are writable until `completion`.
    pub unsafe fn get(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        pe: u32,
        completion: Completion,
    ) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.transfer(Direction::Get, [source, dest], len, pe, completion) }
    }

    /// `ends` are the symmetric address and the local one.
    #[inline(always)]
    unsafe fn transfer(
        self,
        direction: Direction,
        ends: [*const u8; 2],
        len: usize,
        pe: u32,
        completion: Completion,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the local end.
        unsafe {
            match len {
                0 => Ok(()),
                _ if self.world.spaces.are_in_use() => {
                    self.transfer_any_kind(direction, ends, len, pe, completion)
                }
                _ => self.transfer_plainly(direction, ends, len, pe, completion),
            }
        }
    }

    /// The same outside any space, for a local buffer that its path can take.
    #[inline(always)]
    pub(super) unsafe fn transfer_plainly(
        self,
        direction: Direction,
        [symmetric, local]: [*const u8; 2],
        len: usize,
        pe: u32,
        completion: Completion,
    ) -> Result<()> {
        let (world, local) = (self.world, local.cast_mut());
        let place = match self.target(direction, symmetric, len, pe)? {
            Target::Mapped(mapped) => {
                let (dest, source) = direction.order(local, mapped);
                // SAFETY: the target is mapped, and the caller vouches for the local end.
                unsafe { copy::bytes(dest, source, len) };
                return Ok(());
            }
            Target::Unmapped(place) => place,
        };
        let way = self.way_to(place, pe)?;
        if let Way::Server(port) = way {
            // SAFETY: the place is checked, and the caller vouches for the local end.
            return unsafe {
                self.client(port, pe)
                    .transfer(direction, place.offset, local, len)
            };
        }
        let paths = self.paths()?;
        let is_near = self.is_near(paths, pe) && matches!(way, Way::Usual);
        let transport = (!is_near).then(|| paths.transport());
        let channel = transport.unwrap_or(&*paths.channels[0]);
        let mut done = 0;
        // One call for each region that the bytes touch.
        while done < len {
            let blame = |error| self.blame(pe, error);
            let remote = world
                .regions
                .remote(world, place.add(done), len - done, pe, transport)
                .map_err(blame)?;
            // SAFETY: it is part of the caller's buffer.
            unsafe { direction.issue(channel, remote, local.add(done), completion) }
                .map_err(blame)?;
            done += remote.len();
        }
        self.note_path(paths, pe)
    }

    /// Checks that the bytes are symmetric, and finds the way to those of `pe`.
    #[inline(always)]
    pub(super) fn target(
        self,
        direction: Direction,
        symmetric: *const u8,
        len: usize,
        pe: u32,
    ) -> Result<Target> {
        let segments = &self.world.segments;
        let place = match direction {
            Direction::Put => segments.locate(symmetric.addr(), len)?,
            Direction::Get => match segments.locate_source(symmetric.addr(), len)? {
                Some(place) => place,
                None => {
                    self.check_executable(pe)?;
                    return Ok(Target::Mapped(symmetric.cast_mut()));
                }
            },
        };
        let granted = segments.granted(Access::Rma, place, pe);
        Ok(granted.map_or(Target::Unmapped(place), Target::Mapped))
    }

    /// # Safety
    /// The source's blocks are readable until `completion`.
    pub unsafe fn put_blocks(
        self,
        dest: *mut u8,
        source: *const u8,
        blocks: Blocks,
        pe: u32,
        completion: Completion,
    ) -> Result<()> {
        let blocks = blocks.merged();
        // SAFETY: as the caller promises.
        let put = |(dest, source)| unsafe { self.put(dest, source, blocks.len, pe, completion) };
        blocks.each(dest, source).try_for_each(put)
    }

    /// # Safety
    /// The destination's blocks are writable.
    pub unsafe fn get_blocks(
        self,
        dest: *mut u8,
        source: *const u8,
        blocks: Blocks,
        pe: u32,
    ) -> Result<()> {
        let blocks = blocks.merged();
        // SAFETY: as the caller promises, and all are complete on return.
        let get =
            |(dest, source)| unsafe { self.get(dest, source, blocks.len, pe, Completion::AtQuiet) };
        blocks.each(dest, source).try_for_each(get)?;
        self.quiet_pe(pe)
    }

    /// Whether an spml other than the transport serves `pe`.
    #[inline]
    pub(super) fn is_near(self, paths: &Paths, pe: u32) -> bool {
        paths.channels.len() > 1 && self.world.node.index_of(pe).is_some()
    }

    /// Tells the context if puts and atomics to `pe` may not be ordered with each other.
    #[inline]
    pub(super) fn note_path(self, paths: &Paths, pe: u32) -> Result<()> {
        let world = self.world;
        if !world.components.atomics_ordered_with_transport
            || (world.node_has_own_paths && world.node.index_of(pe).is_some())
        {
            paths.order.note_second_path()?;
        }
        Ok(())
    }

    pub fn fence(self) -> Result<()> {
        // Device queues and requests are ordered with nothing else. Collectives fence neither.
        if self.world.spaces.are_in_use()
            && !std::ptr::eq(self.context, CtxHandle::collective().context()?)
        {
            return self.quiet();
        }
        fence(Ordering::Release);
        self.context
            .paths
            .as_ref()
            .map_or(Ok(()), |paths| paths.order.fence())
    }

    pub fn quiet(self) -> Result<()> {
        self.complete(|order| order.quiet())
    }

    pub fn quiet_pe(self, pe: u32) -> Result<()> {
        self.complete(|order| order.quiet_pe(pe))
    }

    #[inline]
    fn complete(self, quiet: impl FnOnce(&dyn framework::Context) -> Result<()>) -> Result<()> {
        if self.world.spaces.are_in_use() {
            self.context.lanes.complete()?;
        }
        match &self.context.paths {
            Some(paths) => quiet(&*paths.order),
            None => {
                fence(Ordering::SeqCst);
                Ok(())
            }
        }
    }

    #[inline]
    pub(super) fn paths(self) -> Result<&'static Paths> {
        let paths = self.context.paths.as_ref();
        paths.ok_or_else(|| Error::failed("the target has no grant and the context no channel"))
    }

    #[cold]
    pub(super) fn blame(self, pe: u32, error: Error) -> Error {
        match crate::node::host_name(self.world.launcher, pe) {
            Ok(host) => error.context(format_args!("PE {pe} on {host}")),
            Err(_) => error.context(format_args!("PE {pe}")),
        }
    }
}
