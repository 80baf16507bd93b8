//! Symmetric memory: the segments of this PE, and where its peers' are.

pub(crate) mod allocator;
pub(crate) mod control;
mod dump;
pub(crate) mod fork;
pub(crate) mod heap;
mod pages;
pub(crate) mod regions;
mod sharing;
pub(crate) mod statics;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Arena as Segment, Block, Error, MemKind, Result};

pub(crate) use self::pages::Pins;
use self::statics::Statics;
use self::statics::server::{Port, Server};
use crate::direct::{self, Access, Grants};
use crate::inline;
use crate::node::Node;

pub(crate) const SEGMENTS: [Segment; 3] = [Segment::HEAP, Segment::STATICS, Segment::CONTROL];

/// A symmetric address, as every PE understands it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub segment: Segment,
    pub offset: usize,
}

impl Place {
    pub fn add(self, bytes: usize) -> Self {
        let offset = self.offset + bytes;
        Self { offset, ..self }
    }

    fn within(self, bases: &[usize]) -> Option<*mut u8> {
        let base = bases[self.segment.0 as usize];
        (base != 0).then(|| ptr::with_exposed_provenance_mut(base + self.offset))
    }
}

fn committed(kind: &dyn MemKind, len: usize) -> Result<Arc<dyn Block>> {
    let block = kind.reserve(len, 1)?;
    block.commit(len)?;
    Ok(block)
}

/// How a PE of this node has its variables.
pub(crate) enum Variables {
    Mapped,
    /// They did not move, and there is no network.
    Served(Port),
    /// They did not move, and the transport reaches them.
    Remote,
    /// They are another executable's.
    Foreign,
}

pub(crate) struct Segments {
    /// This PE's, by segment.
    bases: [usize; 3],
    lens: [AtomicUsize; 3],
    /// The start and length of that of `statics`, which most calls look at.
    main_run: [usize; 2],
    pub statics: &'static Statics,
    /// By position in the node, then by segment; 0 if not mapped.
    mapped: Vec<[usize; 3]>,
    /// By position in the node.
    pub variables: Vec<Variables>,
    /// Every PE of the node maps those of every other.
    pub maps_all_variables: bool,
    server: Option<Server>,
    /// By PE. Only the node's entries are ever touched, so the rest cost no memory.
    grants: Vec<Grants>,
    pub heap_block: Arc<dyn Block>,
    /// The rest of what has to stay mapped.
    blocks: Vec<Arc<dyn Block>>,
}

impl Segments {
    /// The place of `len` writable bytes that all lie in one segment.
    #[inline(always)]
    pub fn find(&self, address: usize, len: usize) -> Option<Place> {
        let place = |segment| Place {
            segment,
            offset: address.wrapping_sub(self.base(segment)),
        };
        let holds = |start: usize, whole: usize| {
            let offset = address.wrapping_sub(start);
            offset < whole && len <= whole - offset
        };
        let is_in = |segment| holds(self.base(segment), self.len(segment));
        if is_in(Segment::HEAP) {
            Some(place(Segment::HEAP))
        } else if holds(self.main_run[0], self.main_run[1]) {
            Some(place(Segment::STATICS))
        } else if is_in(Segment::CONTROL) {
            Some(place(Segment::CONTROL))
        } else {
            let is_variable = self.statics.is_writable(address, len);
            is_variable.then(|| place(Segment::STATICS))
        }
    }

    /// The same for bytes that are only read.
    #[inline(always)]
    pub fn find_source(&self, address: usize, len: usize) -> Option<Place> {
        self.find(address, len).or_else(|| {
            let (segment, offset) = (
                Segment::STATICS,
                address.wrapping_sub(self.statics.span.start),
            );
            let is_relocated = self.statics.is_relocated(address, len);
            is_relocated.then_some(Place { segment, offset })
        })
    }

    /// The place of bytes that are written, or the error for an address that is not symmetric.
    #[inline(always)]
    pub fn locate(&self, address: usize, len: usize) -> Result<Place> {
        self.find(address, len)
            .ok_or_else(|| self.not_symmetric(address, len))
    }

    /// The same for bytes that are only read. `None` is constant data, equal on every PE.
    #[inline(always)]
    pub fn locate_source(&self, address: usize, len: usize) -> Result<Option<Place>> {
        match self.find_source(address, len) {
            None if self.statics.is_constant(address, len) => Ok(None),
            None => Err(self.not_symmetric(address, len)),
            place => Ok(place),
        }
    }

    #[cold]
    fn not_symmetric(&self, address: usize, len: usize) -> Error {
        let why = match self.find(address, 1).map(|place| place.segment) {
            Some(Segment::HEAP) => format!("{len} bytes from there run past the end of the heap"),
            Some(_) => format!("{len} bytes from there run past the program's variables"),
            None if self.statics.is_constant(address, 1)
                || self.statics.is_relocated(address, 1) =>
            {
                "it is constant data, which can only be read".into()
            }
            None => {
                "use memory from shmem_malloc, or a global or static variable of the executable"
                    .into()
            }
        };
        Error::failed(format_args!("address {address:#x} is not symmetric: {why}"))
    }

    #[inline]
    pub fn base(&self, segment: Segment) -> usize {
        self.bases[segment.0 as usize]
    }

    #[inline]
    pub fn len(&self, segment: Segment) -> usize {
        self.lens[segment.0 as usize].load(Relaxed)
    }

    fn set_heap_len(&self, len: usize) {
        self.lens[Segment::HEAP.0 as usize].store(len, Relaxed);
        direct::set_range(0, self.base(Segment::HEAP), len);
        inline::set_range(0, self.base(Segment::HEAP), len);
    }

    /// Those of the heap of the PE at `node_index`.
    pub fn pins(&self, node_index: usize) -> &Pins {
        let word = self.mapped(control::Layout::pins(), node_index);
        // SAFETY: the word began as zero and is used only as this. Every control segment is mapped.
        unsafe { &*word.expect("the node's control segments are mapped").cast() }
    }

    /// This PE's own copy of `place`.
    #[inline]
    pub fn own(&self, place: Place) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.base(place.segment) + place.offset)
    }

    /// The copy of the PE at `node_index`, granted or not.
    #[inline]
    pub fn mapped(&self, place: Place, node_index: usize) -> Option<*mut u8> {
        place.within(&self.mapped[node_index])
    }

    /// The copy of `pe`, if the runtime may touch it in this way.
    #[inline]
    pub fn granted(&self, access: Access, place: Place, pe: u32) -> Option<*mut u8> {
        place.within(&self.grants[pe as usize][access as usize])
    }

    /// Lets calls take the fast path, until `self` is dropped.
    pub fn open_fast_path(&self, node: &Node, is_bare: bool) {
        self.set_heap_len(self.len(Segment::HEAP));
        // Constants may lie between the runs of variables, so only one is a range of the tables.
        let run = &self.statics.main_run;
        direct::set_range(1, run.start, run.len());
        inline::set_range(
            1,
            run.start,
            run.len() * usize::from(self.maps_all_variables),
        );
        let by_range = |pe: u32| {
            self.grants[pe as usize].map(|[heap, statics, ..]| match statics {
                0 => [heap, 0, 0, 0],
                base => [heap, base + (run.start - self.statics.span.start), 0, 0],
            })
        };
        let grants = Vec::from_iter(node.pes.iter().map(|&pe| by_range(pe)));
        // SAFETY: the mappings live until `drop` closes the path. A bare job is one node.
        unsafe {
            direct::open(node.pes.iter().copied().zip(&grants));
            if is_bare {
                inline::open(&grants);
            }
        }
    }
}

impl Drop for Segments {
    fn drop(&mut self) {
        direct::close();
    }
}
