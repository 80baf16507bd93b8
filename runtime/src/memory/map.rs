//! The address map: which arena or kind an address of this PE is in, and how a peer's copy is named.

use std::sync::Arc;

use oxshmem_framework::{Channel, Remote};

use super::allocator::Request;
use super::arena::{Arena, CONTROL, HEAP, STATICS};
use super::blocks::LONG_RANGE;
use super::control::{Field, PINS};
use super::fast;
use super::kinds::Kinds;
use super::local::{Local, Placed, UserBuffer};
use super::pages::{Pins, Unheld};
use super::queues::Queues;
use super::regions::{Key, Region};
use super::rings::Rings;
use super::statics::Statics;
use super::symmetric::Symmetric;
use crate::base::{Error, Pes, PublishedList, Result, bail, lock};
use crate::job::Job;

pub(super) const CONTROL_KEY: &str = "control";

pub(crate) struct Memory {
    pub kinds: Kinds,
    pub(super) spaces: PublishedList<Arena>,
    pub heap: Arena,
    pub statics: Arena,
    pub(super) rings: Rings,
    pub control: Arena,
    pub(super) variables: &'static Statics,
    /// The node's PEs may all load from and store to each other's memory.
    pub is_direct: bool,
    /// Every operation on every PE is granted, so contexts need nothing of the components.
    pub is_bare: bool,
    /// Puts or atomics can reach the node's PEs other than through the transport.
    pub node_has_own_paths: bool,
    pub job: Arc<Job>,
}

impl Memory {
    /// `len` bytes that all lie in one arena.
    #[inline(always)]
    pub fn find(&self, address: usize, len: usize) -> Option<Symmetric<'_>> {
        let within = |arena| Symmetric::within(arena, address.wrapping_sub(arena.base()), len);
        within(&self.heap)
            .or_else(|| Symmetric::in_main_run(&self.statics, self.variables, address, len))
            .or_else(|| within(&self.control))
            .or_else(|| self.find_elsewhere(address, len))
    }

    #[inline(never)]
    fn find_elsewhere(&self, address: usize, len: usize) -> Option<Symmetric<'_>> {
        match self
            .spaces
            .find(|space| address.wrapping_sub(space.base()) < space.len())
        {
            Some(space) => Symmetric::within(space, address - space.base(), len),
            None => Symmetric::variable(&self.statics, self.variables, address, len),
        }
    }

    /// The same for bytes that are read, with the error for those that are not symmetric.
    #[inline(always)]
    pub fn source(&self, address: usize, len: usize) -> Result<Symmetric<'_>> {
        self.find(address, len)
            .ok_or_else(|| self.not_symmetric(address, len))
    }

    /// The same for bytes that are written.
    #[inline(always)]
    pub fn dest(&self, address: usize, len: usize) -> Result<Symmetric<'_>> {
        let found = self.find(address, len).filter(|found| found.is_writable());
        found.ok_or_else(|| self.not_symmetric(address, len))
    }

    #[cold]
    fn not_symmetric(&self, address: usize, len: usize) -> Error {
        let past = |end| format!("{len} bytes from there run past {end}");
        let why = match self.find(address, 1) {
            Some(first) if first.arena().id == HEAP => past("the end of the heap"),
            Some(first) if first.arena().is_space() => past("the end of the space"),
            Some(first) if first.is_writable() => past("the program's variables"),
            Some(_) => "it is constant data, which can only be read".into(),
            None => {
                "use memory from shmem_malloc, or a global or static variable of the executable"
                    .into()
            }
        };
        Error::failed(format_args!("address {address:#x} is not symmetric: {why}"))
    }

    #[inline]
    pub fn field(&self, Field(offset, len): Field) -> Symmetric<'_> {
        Symmetric::within(&self.control, offset, len).expect("the control arena holds its fields")
    }

    /// `first`, which is writable, and all that follows it in its arena or its run of variables.
    pub fn rest_from<'a>(&'a self, first: Symmetric<'a>) -> Symmetric<'a> {
        let (arena, address) = (first.arena(), first.address());
        let run = self
            .variables
            .writable
            .iter()
            .find(|run| arena.id == STATICS && run.contains(&address));
        let end = run.map_or(arena.base() + arena.len(), |run| run.end);
        self.find(address, end - address).unwrap_or(first)
    }

    /// Whether all of `pes`, this one among them, may load from and store to each other's memory.
    pub fn are_near(&self, pes: &Pes) -> bool {
        pes.size() == 1
            || (self.is_direct && pes.iter().all(|pe| self.job.node.rank_of(pe).is_some()))
    }

    pub fn arena(&self, id: u64) -> Option<&Arena> {
        match id {
            HEAP => Some(&self.heap),
            STATICS => Some(&self.statics),
            CONTROL => Some(&self.control),
            _ => self.spaces.find(|space| space.id == id),
        }
    }

    /// Finds out the kind of a buffer of the program's.
    #[inline(always)]
    pub fn place<'a, const W: bool, const L: bool>(
        &self,
        buffer: UserBuffer<'a, W, L>,
    ) -> Result<Placed<'a>> {
        Placed::new(buffer, |address| match fast::has_devices() {
            true => self.device_of(address),
            false => Ok(None),
        })
    }

    #[inline(never)]
    pub(super) fn device_of(&self, address: usize) -> Result<Option<Arc<super::gpu::Gpu>>> {
        if fast::is_on_host(address) {
            return Ok(None);
        }
        match self.find(address, 1) {
            Some(found) => Ok(found.arena().segment.kind().shared_gpu().cloned()),
            None => self.kinds.device_of(address),
        }
    }

    /// Whether the spml at this index may be given `local` as a buffer.
    #[inline]
    pub fn may_offer(&self, spml: usize, local: Local<'_>) -> bool {
        let is_accepted = |found: Symmetric<'_>| {
            region_of(found).is_ok_and(|it| {
                it.is_accepted_by(spml) && found.offset() + found.len() <= it.offsets.end
            })
        };
        local.gpu().is_none()
            || self
                .find(local.address(), local.len())
                .is_some_and(is_accepted)
    }

    /// Describes to the spml at this index as much of the copy of `pe` as lies in one region. A new
    /// key is fetched through its `channel`. `None` if it cannot reach that memory.
    #[inline(always)]
    pub fn remote<'a>(
        &self,
        (target, mapped): (Symmetric<'a>, Option<Local<'a>>),
        pe: u32,
        spml: usize,
        channel: &dyn Channel,
    ) -> Result<Option<Remote<'a>>> {
        let region = region_of(target)?;
        let key = region.key(spml, pe, || {
            self.fetch_key(target.arena(), region, pe, spml, channel)
        })?;
        Ok(region.remote((target.offset(), target.len()), pe, key, mapped))
    }

    /// Keeps the route of a transfer, which holds for all of its region, for [`recall`](Self::recall).
    pub fn remember(&self, target: Symmetric<'_>, spml: usize, remote: Remote<'_>) {
        // Before each transfer to an arena with its own atomics, fences are settled.
        if matches!(target.arena().id, HEAP | STATICS)
            && !target.arena().has_own_atomics
            && let Ok(region) = region_of(target)
        {
            region.remember(target.offset(), spml, remote);
        }
    }

    /// For writable bytes of the heap or the variables: the spml that reaches them on `pe`, if a
    /// transfer has gone that way, and their description.
    #[inline(always)]
    pub fn recall(&self, address: usize, len: usize, pe: u32) -> Option<(usize, Remote<'_>)> {
        let (is_variable, offset) = fast::offset_of(address, len)?;
        let arena = if is_variable {
            &self.statics
        } else {
            &self.heap
        };
        let mut regions = arena.regions.iter();
        regions
            .find(|it| it.offsets.contains(&offset))?
            .recall(offset, len, pe)
    }

    #[cold]
    fn fetch_key(
        &self,
        arena: &Arena,
        region: &Region,
        pe: u32,
        spml: usize,
        channel: &dyn Channel,
    ) -> Result<Key> {
        let neighbour = self.control.neighbour(pe);
        if arena.id == CONTROL && neighbour.is_none() {
            return self.job.launcher.lookup(pe, CONTROL_KEY);
        }
        region.search(spml, |entry, bytes| {
            let (entry, bytes) = (self.field(entry), Local::from(bytes));
            match neighbour.and_then(|neighbour| entry.mapped(neighbour)) {
                Some(mapped) => bytes.span_mut().copy_from(mapped.span()),
                None => match self.remote((entry, None), pe, spml, channel)? {
                    Some(remote) => channel.get(bytes.span_mut(), remote)?,
                    None => bail!("the spml cannot reach its directory"),
                },
            }
            Ok(())
        })
    }

    /// Whether `pe` does, so that its variables are symmetric with this PE's.
    pub fn runs_this_executable(&self, pe: u32) -> Result<bool> {
        if let Some(neighbour) = self.statics.neighbour(pe) {
            return Ok(!neighbour.is_foreign);
        }
        let (region, last) = (
            region_of(self.field(PINS))?,
            self.job.components.spmls.len() - 1,
        );
        let key = region.key(last, pe, || self.job.launcher.lookup(pe, CONTROL_KEY))?;
        Ok(key.is_some_and(|key| key.executable == self.variables.identity))
    }

    /// Makes a piece of `arena` usable, once every member has registered it.
    pub fn add(&self, arena: &Arena, region: Region) {
        let piece = region.offsets.clone();
        arena.add(region);
        arena.blocks.grow_to(piece.end);
        arena.offer_huge_pages(|| self.control.segment.shared().at(PINS.0));
        if arena.id != HEAP {
            // Without an spml for the node, a fence does not order a store against the network.
            if arena.segment.kind().gpu().is_none() && self.job.components.serve_node() {
                fast::set_space(arena);
            }
            return;
        }
        fast::set_range(0, arena.base(), piece.end, true);
        for ((_, heap), (_, control)) in arena.neighbours().zip(self.control.neighbours()) {
            if let Some((heap, control)) = heap.mapping.as_ref().zip(control.mapping.as_ref()) {
                let chunk = heap.address() + piece.start..heap.address() + piece.end;
                lock(&self.kinds.pinnable).push((chunk, control.shared().at(PINS.0)));
            }
        }
    }

    /// The offset of a new block, unless the arena has to grow first. It meets no other PE.
    #[inline]
    pub fn allocate(
        &self,
        arena: &Arena,
        request: Request,
        len: usize,
        zeroed: bool,
    ) -> Result<Option<usize>> {
        let Some((offset, dirty)) = arena.blocks.allocate(request, len) else {
            return Ok(None);
        };
        if zeroed && dirty > 0 {
            let zeroed = self.zero(arena, arena.segment.local().part(offset, dirty));
            zeroed.inspect_err(|_| _ = arena.blocks.free(offset))?;
        }
        Ok(Some(offset))
    }

    #[inline(never)]
    fn zero(&self, arena: &Arena, bytes: Local<'_>) -> Result<()> {
        match (bytes.len() >= LONG_RANGE)
            .then(|| self.unheld(arena))
            .flatten()
        {
            Some(pages) => {
                pages.zero(bytes.span_mut());
                Ok(())
            }
            None => Queues::default().zero(bytes),
        }
    }

    /// Frees the block at `address`. Its pages stay until a [`trim`](Self::trim).
    #[inline]
    pub fn free(&self, arena: &Arena, address: usize) -> Result<()> {
        match arena.blocks.free(address.wrapping_sub(arena.base())) {
            true => Ok(()),
            false => self.block_len(arena, address).map(drop),
        }
    }

    /// After the barrier that closes a free: gives memory back to the system, if much is idle.
    #[inline(always)]
    pub fn trim(&self, arena: &Arena) {
        if arena.blocks.is_trim_due() {
            self.discard_free_ranges(arena);
        }
    }

    /// They are free on every member, and none can allocate them without this one.
    #[cold]
    fn discard_free_ranges(&self, arena: &Arena) {
        let (pages, all) = (self.unheld(arena), arena.segment.local());
        arena.blocks.trim(pages.as_ref().map(|pages| {
            |range: std::ops::Range<usize>| {
                let bytes = all.part(range.start, range.len()).span_mut();
                match arena.huge_pages.get() {
                    Some(huge_pages) => huge_pages.discarding(range, || _ = pages.discard(bytes)),
                    None => _ = pages.discard(bytes),
                }
            }
        }));
    }

    fn unheld(&self, arena: &Arena) -> Option<Unheld<'_>> {
        arena
            .growth
            .filter(|growth| !growth.is_pinned && arena.is_on_host)?;
        self.field(PINS).own().view::<Pins>().exclude()
    }

    /// The length of the block of `arena` that starts at `address`.
    pub fn block_len(&self, arena: &Arena, address: usize) -> Result<usize> {
        match arena.blocks.len_of(address.wrapping_sub(arena.base())) {
            Some(len) => Ok(len),
            None if arena.is_space() => bail!(
                Argument,
                "address {address:#x} is not the start of a block of this space: was it freed already?"
            ),
            None if self
                .find(address, 1)
                .is_none_or(|it| it.arena().is_space() || !it.is_writable()) =>
            {
                bail!("address {address:#x} is not symmetric: it did not come from shmem_malloc")
            }
            None => bail!(
                "address {address:#x} is not the start of an allocated block: was it freed already?"
            ),
        }
    }
}

#[inline(always)]
fn region_of(bytes: Symmetric<'_>) -> Result<&Region> {
    let mut regions = bytes.arena().regions.iter();
    match regions.find(|region| region.offsets.contains(&bytes.offset())) {
        Some(region) => Ok(region),
        None => bail!("address {:#x} is not registered", bytes.address()),
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        fast::close();
        self.kinds.release_heaps();
        // One by one, it would be a fifth of what starting and ending cost on a large node.
        oxshmem_components::unmap_together(|| {
            for arena in [&mut self.heap, &mut self.statics, &mut self.control] {
                arena.neighbours.clear();
            }
        });
    }
}
