//! The symmetric heap. It is one reserved range, of which more is committed as it is needed.

use std::sync::{Mutex, Once};

use oxshmem_framework::{Result, Segment, Span, SpanMut};
use rustix::process::{Resource, getrlimit};

use super::Place;
use super::allocator::{Allocator, Request, SMALL_ALIGN};
use super::regions::Regions;
use crate::failure::{Op, bail};
use crate::{kinds, lock, node};

/// The alignment of the heap's base on every PE, and so the largest that a block can have.
pub(crate) const MAX_ALIGN: usize = 256 << 20;
/// Chunks end on a boundary that suits any page size in use.
const CHUNK_ALIGN: usize = 2 << 20;

pub(crate) struct Heap {
    /// What the range can hold on this PE.
    limit: usize,
    /// What the user would change to raise it.
    limited_by: &'static str,
    first_chunk: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    allocator: Allocator,
    /// Beyond it the heap has never been handed out, and is still zero.
    high_water: usize,
}

impl Heap {
    /// `symmetric_size` is the user's limit.
    pub fn new(symmetric_size: Option<usize>, first_chunk: usize, node_pes: usize) -> Self {
        // Every PE maps the heaps of its whole node, and they are all of one size.
        let addresses = getrlimit(Resource::As)
            .current
            .map_or(usize::MAX, |all| all as usize / 2);
        let share = node::total_memory().min(addresses) / node_pes / CHUNK_ALIGN * CHUNK_ALIGN;
        let page = rustix::param::page_size();
        let limit = symmetric_size
            .unwrap_or(share)
            .min(share)
            .max(1)
            .next_multiple_of(page);
        let limited_by = if symmetric_size.is_some_and(|size| size <= share) {
            "SHMEM_SYMMETRIC_SIZE"
        } else if addresses < node::total_memory() {
            "the limit on virtual memory (ulimit -v)"
        } else {
            "its share of the node's memory"
        };
        Self {
            limit,
            limited_by,
            first_chunk,
            state: Mutex::default(),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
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
            unsafe { block.write_bytes(0, used_before) };
        }
        Some(block)
    }

    pub fn free(self, block: *mut u8) -> Result<()> {
        let offset = self.heap_offset(block);
        let was_freed = lock(&self.world.heap.state).allocator.free(offset);
        match was_freed {
            true => Ok(()),
            false => self.find_block(block).map(drop),
        }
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
            state().hand_out(offset, len);
            return Ok(Some(block));
        }
        let Some(moved) = self.allocate(len, 1, false)? else {
            return Ok(None);
        };
        // SAFETY: both blocks are allocated, and the new one is the longer.
        let (dest, source) = unsafe { (SpanMut::new(moved, old_len), Span::new(block, old_len)) };
        self.world.components.heap_kind.copy(dest, source)?;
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
        // Bytes that were granted and not yet touched must fit as well.
        let backed = block
            .resident()?
            .saturating_add(node::headroom() / world.node.pes.len());
        let [most] = world.teams.world().least(
            self,
            [heap.limit.min(backed / CHUNK_ALIGN * CHUNK_ALIGN) as u64],
        )?;
        let most = most as usize;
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
            .and_then(|()| world.regions.register(world, Segment::HEAP, old..new));
        let [everywhere] = world
            .teams
            .world()
            .least(self, [registered.is_ok().into()])?;
        match registered {
            Ok(pending) if everywhere == 1 => {
                world.regions.confirm(pending);
                world.segments.set_len(Segment::HEAP, new);
                self.offer_chunk_to_devices(old, new);
                lock(&heap.state).allocator.grow_to(new);
            }
            Ok(pending) => Regions::withdraw(&world.components, pending)?,
            Err(error) => world.launcher.link.warn(&format!(
                "the symmetric heap cannot grow to {new} bytes: {error}"
            )),
        }
        Ok(everywhere == 1)
    }

    fn offer_chunk_to_devices(self, offset: usize, end: usize) {
        let (world, segment) = (self.world, Segment::HEAP);
        let mapped = |index| world.segments.mapped(Place { segment, offset }, index);
        for start in (0..world.node.pes.len()).filter_map(mapped) {
            let start = start.expose_provenance();
            // SAFETY: finalization ends the kinds' owner before it unmaps the segments.
            unsafe { kinds::offer_to_devices(start..start + (end - offset)) };
        }
    }
}

impl State {
    /// Returns how many of the bytes were handed out before.
    fn hand_out(&mut self, offset: usize, len: usize) -> usize {
        let used_before = self.high_water.saturating_sub(offset).min(len);
        self.high_water = self
            .high_water
            .max(offset + len.next_multiple_of(SMALL_ALIGN));
        used_before
    }
}
