//! The symmetric heap. It is one reserved range, of which more is committed as it is needed.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once};

use oxshmem_framework::{Arena as Segment, Block, Error, MemKind, Result, Span, SpanMut, Ticket};
use rustix::process::{Resource, getrlimit};

use super::Place;
use super::allocator::{Allocator, Request, SMALL_ALIGN};
use super::control::{Cgroups, Layout};
use super::pages::{self, Unheld};
use super::regions::Regions;
use crate::failure::{Op, bail};
use crate::node::Neighbours;
use crate::{kinds, lock, node};

/// The alignment of the heap's base on every PE, and so the largest that a block can have.
const MAX_ALIGN: usize = 256 << 20;
/// Chunks end on a boundary that suits any page size in use.
const CHUNK_ALIGN: usize = 2 << 20;
/// Once this much less is in use than was, free ranges go back to the system. A loop that allocates
/// and frees less than this pays for no page faults.
const TRIM_AFTER: usize = 32 << 20;
/// Shorter ranges are not worth a system call.
const LONG_RANGE: usize = 256 << 10;

const SIZE_VARIABLE: &str = "SHMEM_SYMMETRIC_SIZE";

pub(crate) struct Heap {
    /// What the range can hold on this PE.
    limit: usize,
    /// What the user would change to raise it.
    limited_by: &'static str,
    /// The user asked for more than the node could give every PE, so not all is meant to be touched.
    is_sparse: bool,
    /// A component may pin all that is committed.
    is_pinned: bool,
    first_chunk: usize,
    is_trim_due: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    allocator: Allocator,
    /// Beyond it the heap has never been handed out, and is still zero.
    high_water: usize,
    /// The most that was in use since the last trim.
    peak: usize,
}

impl Heap {
    /// `symmetric_size` is the user's.
    pub fn new(
        symmetric_size: Option<usize>,
        first_chunk: usize,
        node_pes: usize,
        is_pinned: bool,
    ) -> Self {
        // Every PE maps the heaps of its whole node, and they are all of one size.
        let addresses = getrlimit(Resource::As)
            .current
            .map_or(usize::MAX, |all| all as usize / 2);
        let memory = node::total_memory();
        let share = memory.min(addresses) / node_pes / CHUNK_ALIGN * CHUNK_ALIGN;
        let limited_by = if symmetric_size.is_some() {
            SIZE_VARIABLE
        } else if addresses < memory {
            "the limit on virtual memory (ulimit -v)"
        } else {
            "its share of the node's memory"
        };
        let limit = symmetric_size
            .unwrap_or(share)
            .clamp(1, isize::MAX as usize);
        Self {
            limit: limit.next_multiple_of(rustix::param::page_size()),
            limited_by,
            is_sparse: limit > memory / node_pes && !is_pinned,
            is_pinned,
            first_chunk,
            is_trim_due: AtomicBool::new(false),
            state: Mutex::default(),
        }
    }

    pub(super) fn reserve(&self, kind: &dyn MemKind) -> Result<Arc<dyn Block>> {
        let reserved = kind.reserve(self.limit, MAX_ALIGN);
        reserved.map_err(|error| self.blame_size(error))
    }

    /// Maps a neighbour's.
    pub(super) fn import(&self, kind: &dyn MemKind, ticket: Ticket) -> Result<Arc<dyn Block>> {
        kind.import(ticket).map_err(|error| self.blame_size(error))
    }

    fn blame_size(&self, error: Error) -> Error {
        match self.limited_by {
            SIZE_VARIABLE => error.context(format_args!(
                "each PE maps every heap of its node, and {SIZE_VARIABLE} asks for {} bytes each \
                 (unset, the heap grows as needed)",
                self.limit
            )),
            _ => error,
        }
    }

    /// How long the heap could be if this PE took its share of the memory that is free now.
    fn backed(&self, block: &dyn Block, neighbours: &Neighbours) -> Result<usize> {
        if self.is_sparse {
            return Ok(usize::MAX);
        }
        // Bytes that were granted and not yet touched must fit as well.
        let room = node::headroom(neighbours, self.is_pinned);
        Ok(block.resident()?.saturating_add(room) / CHUNK_ALIGN * CHUNK_ALIGN)
    }

    #[inline]
    fn note_release(&self, state: &State) {
        if state.peak - state.allocator.in_use() >= TRIM_AFTER {
            self.is_trim_due.store(true, Relaxed);
        }
    }

    /// Programs seldom test for NULL, so the first refusal is explained.
    fn explain_refusal(&self, op: Op, needed: usize, most: usize) {
        static ONCE: Once = Once::new();
        let (most, cause) = match needed > self.limit {
            true => (self.limit, self.limited_by),
            false => (most, "the memory that is free on a node or in its cgroup"),
        };
        ONCE.call_once(|| {
            op.world.launcher.link.warn(&format!(
                "an allocation fails: it needs a symmetric heap of {needed} bytes, \
                 and a PE is held to {most} by {cause}"
            ));
        });
    }
}

fn request(len: usize, align: usize) -> Option<Request> {
    Request::new(len, align).filter(|_| align <= MAX_ALIGN)
}

/// These are collective over the job, and leave the closing barrier to the caller. They give `None`
/// on every PE or on none.
impl Op {
    pub fn allocate(self, len: usize, align: usize, zeroed: bool) -> Result<Option<*mut u8>> {
        if let Some(block) = self.allocate_if_room(len, align, zeroed) {
            return Ok(Some(block));
        }
        let Some(request) = request(len, align) else {
            return Ok(None);
        };
        let needed = lock(&self.world.heap.state).allocator.capacity_for(request);
        let has_grown = self.grow_heap(needed)?;
        Ok(has_grown
            .then(|| self.allocate_if_room(len, align, zeroed))
            .flatten())
    }

    /// It does not grow the heap, and so meets no other PE.
    pub fn allocate_if_room(self, len: usize, align: usize, zeroed: bool) -> Option<*mut u8> {
        let mut state = lock(&self.world.heap.state);
        let offset = state.allocator.allocate(request(len, align)?)?;
        let (used_before, block) = (state.hand_out(offset, len), self.heap_address(offset));
        if zeroed {
            // SAFETY: the bytes are within the new block.
            unsafe { self.zero(block.addr()..block.addr() + used_before) };
        }
        Some(block)
    }

    /// # Safety
    /// The bytes are those of a new block.
    #[inline(never)]
    unsafe fn zero(self, bytes: Range<usize>) {
        // SAFETY: as the caller promises.
        unsafe {
            match (bytes.len() >= LONG_RANGE).then(|| self.unheld()).flatten() {
                Some(heap) => heap.zero(bytes),
                None => pages::fill_with_zeros(bytes),
            }
        }
    }

    /// Other PEs may use the block until the closing barrier, so its pages stay until
    /// [`trim_heap`](Self::trim_heap).
    pub fn free(self, block: *mut u8) -> Result<()> {
        let (heap, offset) = (&self.world.heap, self.heap_offset(block));
        let mut state = lock(&heap.state);
        let was_freed = state.allocator.free(offset);
        heap.note_release(&state);
        drop(state);
        match was_freed {
            true => Ok(()),
            false => self.find_block(block).map(drop),
        }
    }

    /// After the barrier that closes a free: gives memory back to the system, if much is idle.
    #[inline(always)]
    pub fn trim_heap(self) {
        if self.world.heap.is_trim_due.load(Relaxed) {
            self.discard_free_ranges();
        }
    }

    #[cold]
    fn discard_free_ranges(self) {
        let heap = &self.world.heap;
        let mut state = lock(&heap.state);
        heap.is_trim_due.store(false, Relaxed);
        let Some(pages) = self.unheld() else { return };
        state.peak = state.allocator.in_use();
        for range in state.allocator.free_ranges(LONG_RANGE) {
            let start = self.heap_address(range.start).addr();
            // SAFETY: it is free on every PE, and none can allocate it without this one.
            unsafe { pages.discard(start..start + range.len()) };
        }
    }

    fn unheld(self) -> Option<Unheld<'static>> {
        let world = self.world;
        (!world.heap.is_pinned).then(|| world.segments.pins(world.node.index).exclude())?
    }

    pub fn reallocate(self, block: *mut u8, len: usize) -> Result<Option<*mut u8>> {
        let (offset, old_len) = self.find_block(block)?;
        let Some(request) = Request::new(len, 1) else {
            return Ok(None);
        };
        let state = || lock(&self.world.heap.state);
        let needed = state().allocator.capacity_to_resize(offset, request);
        if let Some(needed) = needed.filter(|&needed| needed > state().allocator.capacity()) {
            self.grow_heap(needed)?;
        }
        if state().allocator.resize(offset, request) {
            let mut state = state();
            state.hand_out(offset, len);
            self.world.heap.note_release(&state);
            return Ok(Some(block));
        }
        let Some(moved) = self.allocate(len, 1, false)? else {
            return Ok(None);
        };
        // SAFETY: both blocks are allocated, and the new one is the longer.
        let (dest, source) = unsafe { (SpanMut::new(moved, old_len), Span::new(block, old_len)) };
        dest.copy_from(source);
        self.free(block)?;
        Ok(Some(moved))
    }

    /// A block's offset and length.
    pub fn find_block(self, block: *mut u8) -> Result<(usize, usize)> {
        let offset = self.heap_offset(block);
        match lock(&self.world.heap.state).allocator.len_of(offset) {
            Some(len) => Ok((offset, len)),
            None if self.world.segments.find(block.addr(), 1).is_none() => {
                bail!("address {block:p} is not symmetric: it did not come from shmem_malloc")
            }
            None => bail!(
                "address {block:p} is not the start of an allocated block: was it freed already?"
            ),
        }
    }

    #[inline(always)]
    pub fn heap_offset(self, block: *mut u8) -> usize {
        block
            .addr()
            .wrapping_sub(self.world.segments.base(Segment::HEAP))
    }

    fn heap_address(self, offset: usize) -> *mut u8 {
        let segment = Segment::HEAP;
        self.world.segments.own(Place { segment, offset })
    }

    /// Makes the heap at least `needed` bytes long, if every PE can back that.
    fn grow_heap(self, needed: usize) -> Result<bool> {
        let world = self.world;
        let (heap, block) = (&world.heap, &world.segments.heap_block);
        let old = world.segments.len(Segment::HEAP);
        let most_beside = |neighbours| -> Result<usize> {
            let own = heap.limit.min(heap.backed(&**block, &neighbours)?);
            Ok(world.teams.world().least(self, [own as u64])?[0] as usize)
        };
        let mut most = most_beside(Neighbours::in_unknown_cgroups(world.node.pes.len() - 1))?;
        if needed > most {
            most = most_beside(self.find_neighbours()?)?;
        }
        if needed > most {
            if world.pe == 0 {
                heap.explain_refusal(self, needed, most);
            }
            return Ok(false);
        }
        let doubled = needed.max(2 * old).max(heap.first_chunk);
        // A network pins what is registered, so do not take all that is left for one chunk.
        let wanted = if doubled <= most {
            doubled
        } else {
            needed.midpoint(most)
        };
        let new = wanted.next_multiple_of(CHUNK_ALIGN).min(most);

        let registered = block
            .commit(new)
            .and_then(|()| world.regions.register_chunk(world, old..new));
        let [everywhere] = world
            .teams
            .world()
            .least(self, [registered.is_ok().into()])?;
        match registered {
            Ok(pending) if everywhere == 1 => {
                world.regions.confirm(pending);
                world.segments.set_heap_len(new);
                self.offer_chunk_to_devices(old, new);
                lock(&heap.state).allocator.grow_to(new);
            }
            Ok(pending) => Regions::withdraw(&world.components, pending)?,
            Err(error) => world.launcher.warn_alone(&format!(
                "the symmetric heap cannot grow to {new} bytes: {error}"
            )),
        }
        Ok(everywhere == 1)
    }

    /// Learns which cgroups the node's other PEs are under. Only a refusal is worth the trouble.
    fn find_neighbours(self) -> Result<Neighbours> {
        let (world, mut own) = (self.world, Cgroups::default());
        own.iter_mut()
            .zip(node::own_cgroups())
            .for_each(|(entry, cgroup)| *entry = cgroup);
        // SAFETY: only this PE writes it, and a collective follows the others' reads.
        unsafe {
            world
                .segments
                .own(Layout::cgroups())
                .cast::<Cgroups>()
                .write(own)
        };
        world.teams.world().sync(self)?;
        let mut neighbours = Neighbours::default();
        let others = (0..world.node.pes.len()).filter(|&index| index != world.node.index);
        for theirs in others.filter_map(|index| world.segments.mapped(Layout::cgroups(), index)) {
            // SAFETY: its owner wrote it before the barrier.
            neighbours.add(unsafe { &*theirs.cast::<Cgroups>() });
        }
        Ok(neighbours)
    }

    fn offer_chunk_to_devices(self, offset: usize, end: usize) {
        let (world, segment) = (self.world, Segment::HEAP);
        for index in 0..world.node.pes.len() {
            let Some(start) = world.segments.mapped(Place { segment, offset }, index) else {
                continue;
            };
            let (start, pins) = (start.expose_provenance(), world.segments.pins(index));
            // SAFETY: finalization ends the kinds' owner before it unmaps the segments.
            unsafe { kinds::offer_to_devices(start..start + (end - offset), pins) };
        }
    }
}

impl State {
    /// Returns how many of the bytes were handed out before.
    fn hand_out(&mut self, offset: usize, len: usize) -> usize {
        let used_before = self.high_water.saturating_sub(offset).min(len);
        self.peak = self.peak.max(self.allocator.in_use());
        self.high_water = self
            .high_water
            .max(offset + len.next_multiple_of(SMALL_ALIGN));
        used_before
    }
}
