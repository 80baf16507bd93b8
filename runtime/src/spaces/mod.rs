//! Spaces: symmetric heaps made of one segment, of any kind, from each member of a team.
//!
//! A member's segment is reached in the first of these ways that works:
//!
//! | member | data | atomics |
//! |---|---|---|
//! | mapped here | one copy | by the CPU or a kernel, as the segment's kind needs |
//! | elsewhere on the node | through its `depot` | by its `service`, asked through a `mailbox` |
//! | beyond the transport | directly if that accepted the segment, else through its depot | by its service, asked through the transport |
//!
//! So every atomic on a word is done by that word's own kind, and never by a network adapter.
//!
//! # For device contexts
//! [`Spaces::find`], or `extensions::spaces::space` from a handle, gives a [`Space`]. Its
//! [`memory`](Space::memory) has this PE's base, the common length and the device, and
//! [`mapped`](Space::mapped) another member's. A proxy thread takes a context of its own from
//! `World::create_context(team, false)` and works through `Op::on`: the `Issuer`'s put, get,
//! atomics and quiet take any symmetric address and a local buffer of any kind, have device queues
//! of their own, and never touch the default context. It stops before finalization.

mod allocate;
mod create;
mod depot;
mod local;
mod route;
mod service;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};

use oxshmem_framework::Result;

use self::create::{Home, Neighbour};
pub(crate) use self::local::load_from_device;
pub(crate) use self::route::Courier;
use self::service::Card;
pub(crate) use self::service::serve;
use crate::config::RuntimeParams;
use crate::failure::bail;
use crate::kinds::{self, Kind, Memory, Segment};
use crate::lock;
use crate::memory::allocator::Allocator;
use crate::memory::regions::MAX_REGIONS;
use crate::team::{Members, TeamHandle};

pub(crate) struct Space {
    /// The same on every member, and random.
    id: u64,
    pub team: TeamHandle,
    pub members: Members,
    /// Of the smallest segment.
    len: usize,
    /// The greatest alignment that every member's base has.
    align: usize,
    allocator: Mutex<Allocator>,
    /// The other members on this node, by their number in the job.
    near: BTreeMap<u32, Neighbour>,
    /// By number in the team, fetched on first use. Empty if all are near.
    far: Vec<OnceLock<Box<Card>>>,
    home: Arc<Home>,
}

impl Space {
    pub fn kind(&self) -> &Kind {
        &self.home.segment.kind
    }

    /// This PE's part.
    pub fn memory(&self) -> Memory<'_> {
        self.home.segment.memory().part(0, self.len)
    }

    /// The part of `pe`, numbered as in the job, if it is mapped into this process. Device memory
    /// is mapped only by a kind of its own class.
    pub fn mapped(&self, pe: u32) -> Option<Memory<'_>> {
        if pe == self.home.pe {
            return Some(self.memory());
        }
        let mapping = self.near.get(&pe)?.mapping.as_ref()?;
        Some(Memory {
            address: mapping.address,
            len: self.len,
            gpu: self.kind().gpu().filter(|_| mapping.is_on_device),
        })
    }

    pub fn is_made_of(&self, segment: &Arc<Segment>) -> bool {
        Arc::ptr_eq(&self.home.segment, segment)
    }

    pub fn offset_of(&self, address: usize) -> usize {
        address.wrapping_sub(self.memory().address)
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        if let Some(gpu) = self.kind().gpu() {
            gpu.settle();
        }
    }
}

/// This PE's spaces.
pub(crate) struct Spaces {
    list: Mutex<Vec<Arc<Space>>>,
    /// This initialization has made a space or a device kind, so a slow path has to look here.
    is_in_use: AtomicBool,
    next_region: AtomicU32,
    may_map: bool,
    chunk: usize,
}

impl Spaces {
    pub fn new(params: &RuntimeParams) -> Self {
        Self {
            list: Mutex::default(),
            is_in_use: AtomicBool::new(false),
            next_region: AtomicU32::new(MAX_REGIONS as u32),
            may_map: params.space_mapping,
            chunk: params.space_chunk.get() as usize,
        }
    }

    #[inline]
    pub fn are_in_use(&self) -> bool {
        self.is_in_use.load(Acquire) || kinds::has_devices()
    }

    fn add(&self, space: Arc<Space>) {
        lock(&self.list).push(space);
        self.is_in_use.store(true, Release);
    }

    fn new_region(&self) -> u32 {
        self.next_region.fetch_add(1, Relaxed)
    }

    /// The space that `address` is in.
    #[inline]
    pub fn find(&self, address: usize) -> Option<Arc<Space>> {
        self.is_in_use.load(Acquire).then(|| self.search(address))?
    }

    #[inline(never)]
    fn search(&self, address: usize) -> Option<Arc<Space>> {
        let holds = |space: &&Arc<Space>| space.offset_of(address) < space.len;
        lock(&self.list).iter().find(holds).cloned()
    }

    /// The same, or an error if only the first of `len` bytes are in it.
    #[inline]
    pub fn locate(&self, address: usize, len: usize) -> Result<Option<Arc<Space>>> {
        match self.find(address) {
            Some(space) if len > space.len - space.offset_of(address) => bail!(
                "address {address:#x} is not symmetric: {len} bytes from there run past the end of the space"
            ),
            found => Ok(found),
        }
    }

    /// For finalization: lets go of every peer's memory.
    /// The caller keeps the result until those peers have done the same, since a driver may not
    /// free what another process has mapped.
    pub fn leave_all(&self) -> impl Sized + use<> {
        let spaces = std::mem::take(&mut *lock(&self.list));
        let homes = spaces.into_iter().map(|space| space.home.clone());
        homes.collect::<Vec<_>>()
    }
}
