//! An arena: a range of memory that each of some PEs has, in which an offset means the same on all.
//!
//! The heap, the program's variables, the runtime's control memory, each space and each staging
//! buffer are arenas.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use oxshmem_framework as framework;

use super::blocks::Blocks;
use super::growth::Growth;
use super::huge_pages::HugePages;
use super::local::Local;
use super::regions::{Directory, Key, Region};
use super::requests::Requests;
use super::segment::Segment;
use super::service::{Service, StagingShape};
use crate::base::{Chain, Pes, Result};
use crate::job::Job;

pub(crate) const HEAP: u64 = framework::Arena::HEAP.0 as u64;
pub(crate) const STATICS: u64 = framework::Arena::STATICS.0 as u64;
pub(super) const CONTROL: u64 = framework::Arena::CONTROL.0 as u64;

/// Between the control arena and this are the rings.
pub(super) const FIRST_SPACE: u64 = 1 << 20;

/// The two things that are granted apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Rma,
    Amo,
}

/// A member on this node, or this PE itself.
pub(crate) struct Neighbour {
    /// Its segment in this process.
    pub mapping: Option<Segment>,
    /// By [`Access`]: whether the runtime may use the mapping itself.
    pub grants: [bool; 2],
    /// It runs another executable, whose variables are not ours.
    pub is_foreign: bool,
    /// This PE's threads take turns at asking its service.
    pub turn: Mutex<()>,
}

/// Fields are dropped in order: whoever uses the memory goes before it does.
pub(crate) struct Arena {
    /// The same on every member, and different from every other arena's there.
    pub id: u64,
    pub members: Pes,
    /// What can be used of the segment.
    len: AtomicUsize,
    /// Every member's segment is host memory.
    pub is_on_host: bool,
    /// So it is, and each member maps those of its node.
    is_plain: AtomicBool,
    /// Atomics are those of each segment's own kind, and never the atomic component's.
    pub has_own_atomics: bool,
    /// Some member is reached through a network.
    pub is_far: bool,
    /// Some member's device has to be told of what a network writes to it.
    pub needs_flush: bool,
    /// The greatest alignment that every member's base has.
    pub align: usize,
    pub blocks: Blocks,
    pub growth: Option<Growth>,
    /// By rank in the node.
    pub(super) neighbours: Vec<Option<Neighbour>>,
    distances: [OnceLock<Box<[isize]>>; 2],
    pub(super) service: Option<Service>,
    pub(super) huge_pages: OnceLock<HugePages>,
    /// Through which members that cannot reach a segment have its owner's service copy their data.
    pub staging: Option<Box<(Arena, StagingShape)>>,
    pub(super) regions: Chain<Region>,
    pub segment: Segment,
    pub(super) directory: Arc<Directory>,
    pub(super) job: Arc<Job>,
}

impl Arena {
    /// It starts empty, with no neighbours, and as the heap is in all else.
    pub(super) fn new(
        id: u64,
        members: Pes,
        segment: Segment,
        directory: &Arc<Directory>,
        job: &Arc<Job>,
    ) -> Self {
        Self {
            id,
            members,
            len: AtomicUsize::new(0),
            is_on_host: true,
            is_plain: AtomicBool::new(true),
            has_own_atomics: false,
            is_far: true,
            needs_flush: false,
            align: 1,
            blocks: Blocks::new(segment.starts_as_zeros()),
            growth: None,
            neighbours: Vec::new(),
            distances: Default::default(),
            service: None,
            huge_pages: OnceLock::new(),
            staging: None,
            regions: Chain::new(),
            segment,
            directory: directory.clone(),
            job: job.clone(),
        }
    }

    /// As components know it.
    pub(super) fn number(&self) -> framework::Arena {
        let high = u32::from(self.id > CONTROL) << 31;
        framework::Arena(self.id as u32 | high)
    }

    pub fn is_space(&self) -> bool {
        self.id >= FIRST_SPACE
    }

    /// As an operand has them: the node's size, and the distance to each neighbour's copy. Constants
    /// are this PE's own. A copy counts only if it is on a device just when this PE's is.
    #[inline(always)]
    pub(super) fn distances(&self, of_constants: bool) -> &[isize] {
        self.distances[usize::from(of_constants)].get_or_init(|| {
            let distance = |neighbour: &Neighbour| match &neighbour.mapping {
                _ if of_constants => (!neighbour.is_foreign).then_some(0),
                Some(mapping)
                    if mapping.kind().gpu().is_none() == self.segment.kind().gpu().is_none() =>
                {
                    Some(mapping.address().wrapping_sub(self.base()) as isize)
                }
                _ => None,
            };
            let each = self
                .neighbours
                .iter()
                .map(|it| it.as_ref().and_then(distance).unwrap_or(isize::MIN));
            [self.neighbours.len() as isize]
                .into_iter()
                .chain(each)
                .collect()
        })
    }

    #[inline(always)]
    pub fn base(&self) -> usize {
        self.segment.address()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len.load(Acquire)
    }

    /// Whether collectives may load from and store to the copies of a member's node.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.is_plain.load(Relaxed)
    }

    /// The members have agreed on it.
    pub fn set_plain(&self, is_plain: bool) {
        self.is_plain.store(is_plain, Relaxed);
    }

    /// `None` for a PE that is no member, or that this arena reaches through a network.
    #[inline(always)]
    pub fn neighbour(&self, pe: u32) -> Option<&Neighbour> {
        self.neighbours.get(self.job.node.rank_of(pe)?)?.as_ref()
    }

    /// Each with its number in the job.
    pub fn neighbours(&self) -> impl Iterator<Item = (u32, &Neighbour)> {
        let all = self.job.node.pes.iter().zip(&self.neighbours);
        all.filter_map(|(&pe, neighbour)| Some((pe, neighbour.as_ref()?)))
    }

    /// Where the service of a neighbour takes requests, and the lock on this PE's place there.
    pub fn requests_of(&self, pe: u32) -> Option<(Requests<'_>, &Mutex<()>)> {
        let (buffer, shape) = self.staging.as_deref()?;
        let neighbour = buffer.neighbour(pe)?;
        Some((
            shape.requests(neighbour.mapping.as_ref()?.local()),
            &neighbour.turn,
        ))
    }

    pub fn maps_all(&self) -> bool {
        self.neighbours().all(|(_, it)| it.mapping.is_some())
    }

    /// Registers the next piece, which is at `memory`.
    pub(super) fn register_at(
        &self,
        start: usize,
        memory: Local<'_>,
    ) -> Result<(Region, Option<Key>)> {
        let name = (self.id, self.regions.iter().count());
        Region::register(&self.directory, name, start, memory, self.is_far)
    }

    /// Registers the next piece of the segment. No peer sees it until it is added.
    pub fn register(&self, piece: Range<usize>) -> Result<Region> {
        let memory = self.segment.local().part(piece.start, piece.len());
        Ok(self.register_at(piece.start, memory)?.0)
    }

    /// Every member has registered it.
    pub(super) fn add(&self, region: Region) {
        let end = region.offsets.end;
        self.regions.push(region);
        self.len.fetch_max(end, Release);
    }

    /// Backs the next piece of an arena that grows.
    pub fn commit(&self, piece: Range<usize>) -> Result<()> {
        self.segment.commit(piece)
    }

    /// Lets go of a piece that was not added, and of the neighbours' like it.
    pub fn withdraw(&self, offset: usize) {
        let mappings = self.neighbours().filter_map(|(_, it)| it.mapping.as_ref());
        mappings.for_each(|segment| segment.withdraw(offset));
    }

    /// Lets go of every neighbour's memory. The caller keeps the rest until they have done the same,
    /// since a driver may not free what another process has mapped.
    pub fn leave(&mut self) {
        self.segment.kind().gpu().inspect(|gpu| gpu.settle());
        self.neighbours.clear();
        self.distances = Default::default();
        self.staging
            .iter_mut()
            .for_each(|staging| staging.0.leave());
    }
}
