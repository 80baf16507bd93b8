//! Issues a context's operations: directly where that is granted, otherwise to the components.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use oxshmem_framework as framework;
use oxshmem_framework::{
    Amo, AmoKind, AtomicChannel, Channel, Error, Remote, Result, Sharing, SpanMut,
};

use super::{Context, CtxHandle};
use crate::copy::{self, Blocks};
use crate::direct::Access;
use crate::failure::bail;
use crate::mca::Components;
use crate::memory::Place;
use crate::transfer::{Completion, Direction};
use crate::world::World;

/// A context's objects in the components, in the order in which they are dropped.
pub(super) struct Paths {
    order: Arc<dyn framework::Context>,
    atomics: Arc<dyn AtomicChannel>,
    /// One for each spml: the first serves the node, the last is the transport.
    channels: Vec<Arc<dyn Channel>>,
}

impl Paths {
    pub fn open(components: &Components, sharing: Sharing) -> Result<Self> {
        let channels = components
            .spmls
            .iter()
            .map(|spml| spml.open_channel(sharing));
        let channels = channels.collect::<Result<Vec<_>>>()?;
        let atomics = components
            .atomic
            .open_channel(channels[channels.len() - 1].clone())?;
        Ok(Self {
            order: components.ctx.create(channels.clone(), atomics.clone())?,
            atomics,
            channels,
        })
    }

    pub fn transport(&self) -> &dyn Channel {
        &*self.channels[self.channels.len() - 1]
    }
}

impl Context {
    pub(super) fn progress(&self) -> Result<()> {
        self.paths
            .as_ref()
            .map_or(Ok(()), |paths| paths.order.progress())
    }
}

/// The symmetric end of a transfer outside any space.
pub(super) enum Target {
    /// The granted copy, or this PE's own of constant data.
    Mapped(*mut u8),
    ThroughChannel(Place),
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
            Target::ThroughChannel(place) => place,
        };
        let paths = self.paths()?;
        let transport = (!self.is_near(paths, pe)).then(|| paths.transport());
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
                None => return Ok(Target::Mapped(symmetric.cast_mut())),
            },
        };
        let granted = segments.granted(Access::Rma, place, pe);
        Ok(granted.map_or(Target::ThroughChannel(place), Target::Mapped))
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

    /// Performs `amo` on a word of `width` bytes and returns its old value.
    pub fn fetch(self, target: *mut u8, width: usize, amo: Amo, pe: u32) -> Result<u64> {
        if let Some(value) = self.fetch_constant(target, width, amo) {
            return Ok(value);
        }
        if let Some(old) = self.atomic_in_space((target, width), amo, true, pe)? {
            return Ok(old);
        }
        self.atomic(
            target,
            width,
            pe,
            |word| word.apply(amo),
            |channel, target| channel.fetch(target, amo),
        )
    }

    /// The same, complete at the next quiet, with no result.
    pub fn post(self, target: *mut u8, width: usize, amo: Amo, pe: u32) -> Result<()> {
        if self
            .atomic_in_space((target, width), amo, false, pe)?
            .is_some()
        {
            return Ok(());
        }
        self.atomic(
            target,
            width,
            pe,
            |word| word.apply(amo).map(drop),
            |channel, target| channel.post(target, amo),
        )
    }

    /// The same, with the old value in `result` by the next quiet.
    pub fn fetch_nbi(self, result: SpanMut<'_>, target: *mut u8, amo: Amo, pe: u32) -> Result<()> {
        if self.world.spaces.are_in_use() && self.fetch_nbi_any_kind(result, target, amo, pe)? {
            return Ok(());
        }
        if let Some(value) = self.fetch_constant(target, result.len(), amo) {
            result.store_word(value);
            return Ok(());
        }
        let direct = |word: SpanMut<'_>| word.apply(amo).map(|old| result.store_word(old));
        self.atomic(target, result.len(), pe, direct, |channel, target| {
            channel.fetch_nbi(result, target, amo)
        })
    }

    /// The word's value, if `amo` only reads it and it is constant data, equal on every PE.
    fn fetch_constant(self, word: *const u8, width: usize, amo: Amo) -> Option<u64> {
        let is_constant = || self.world.segments.is_constant(word.addr(), width);
        // SAFETY: the bytes are mapped, and nothing writes them.
        (amo.kind == AmoKind::Fetch && is_constant()).then(|| unsafe {
            match width {
                4 => word.cast::<u32>().read_unaligned().into(),
                _ => word.cast::<u64>().read_unaligned(),
            }
        })
    }

    #[inline]
    fn atomic<T>(
        self,
        target: *mut u8,
        width: usize,
        pe: u32,
        direct: impl FnOnce(SpanMut<'_>) -> Result<T>,
        issue: impl FnOnce(&dyn AtomicChannel, Remote<'_>) -> Result<T>,
    ) -> Result<T> {
        let world = self.world;
        let place = world.segments.locate(target.addr(), width)?;
        check_aligned(target, width)?;
        if let Some(word) = world.segments.granted(Access::Amo, place, pe) {
            // SAFETY: the place is mapped there.
            return direct(unsafe { SpanMut::new(word, width) });
        }
        let paths = self.paths()?;
        let remote = world
            .regions
            .remote(world, place, width, pe, Some(paths.transport()));
        let issued = remote.and_then(|remote| issue(&*paths.atomics, remote));
        let value = issued.map_err(|error| self.blame(pe, error))?;
        self.note_path(paths, pe)?;
        Ok(value)
    }

    /// Tells the context if puts and atomics to `pe` may not be ordered with each other.
    #[inline]
    fn note_path(self, paths: &Paths, pe: u32) -> Result<()> {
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

#[inline]
pub(super) fn check_aligned(target: *mut u8, width: usize) -> Result<()> {
    if !target.addr().is_multiple_of(width) {
        bail!(
            "address {target:p} is misaligned: an atomic of {width} bytes needs a multiple of {width}"
        );
    }
    Ok(())
}
