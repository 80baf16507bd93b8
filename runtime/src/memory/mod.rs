//! Symmetric memory: the segments of this PE, and where its peers' are.

pub(crate) mod allocator;
pub(crate) mod control;
pub(crate) mod heap;
pub(crate) mod regions;
mod sharing;
pub(crate) mod statics;

use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::{Block, Error, Result, Segment};

use crate::direct::{self, Access, Grants};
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

pub(crate) struct Segments {
    /// This PE's, by segment.
    bases: [usize; 3],
    lens: [AtomicUsize; 3],
    constants: &'static [Range<usize>],
    /// By position in the node, then by segment; 0 if not mapped.
    mapped: Vec<[usize; 3]>,
    /// By PE. Only the node's entries are ever touched, so the rest cost no memory.
    grants: Vec<Grants>,
    pub heap_block: Arc<dyn Block>,
    /// The rest of what has to stay mapped.
    blocks: Vec<Arc<dyn Block>>,
}

impl Segments {
    /// The place of `len` bytes that all lie in one segment.
    #[inline]
    pub fn find(&self, address: usize, len: usize) -> Option<Place> {
        SEGMENTS.into_iter().find_map(|segment| {
            let offset = address.wrapping_sub(self.base(segment));
            let room = self.len(segment).checked_sub(offset)?;
            (len <= room && room > 0).then_some(Place { segment, offset })
        })
    }

    /// The same, or the error for an address that is not symmetric.
    #[inline]
    pub fn locate(&self, address: usize, len: usize) -> Result<Place> {
        self.find(address, len)
            .ok_or_else(|| self.not_symmetric(address, len))
    }

    /// The same for bytes that are only read. `None` is constant data, equal on every PE.
    #[inline]
    pub fn locate_source(&self, address: usize, len: usize) -> Result<Option<Place>> {
        match self.find(address, len) {
            None if self.is_constant(address, len) => Ok(None),
            None => Err(self.not_symmetric(address, len)),
            place => Ok(place),
        }
    }

    pub fn is_constant(&self, address: usize, len: usize) -> bool {
        let holds = |range: &Range<usize>| range.contains(&address) && len <= range.end - address;
        self.constants.iter().any(holds)
    }

    #[cold]
    fn not_symmetric(&self, address: usize, len: usize) -> Error {
        let why = match self.find(address, 1).map(|place| place.segment) {
            Some(Segment::HEAP) => format!("{len} bytes from there run past the end of the heap"),
            Some(_) => format!("{len} bytes from there run past the program's variables"),
            None if self.is_constant(address, 1) => {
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

    fn set_len(&self, segment: Segment, len: usize) {
        self.lens[segment.0 as usize].store(len, Relaxed);
        direct::set_range(segment, self.base(segment), len);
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
        for segment in SEGMENTS {
            direct::set_range(segment, self.base(segment), self.len(segment));
        }
        let peers = node.pes.iter().map(|&pe| (pe, &self.grants[pe as usize]));
        // SAFETY: the mappings live until `drop` closes the path.
        unsafe {
            direct::open(peers);
            if is_bare {
                crate::inline::open(&self.grants);
            }
        }
    }
}

impl Drop for Segments {
    fn drop(&mut self) {
        direct::close();
    }
}
