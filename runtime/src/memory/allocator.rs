//! Decides where blocks lie in a symmetric heap.
//!
//! It works on offsets and keeps its records outside the heap. The same calls give the same offsets
//! on every PE, and a stray put cannot corrupt them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Enough for any C type.
pub(super) const SMALL_ALIGN: usize = 16;
/// Blocks of a cache line or more start on one.
const CACHE_LINE: usize = 64;
/// Free ranges that are too tight for a request's alignment, tried before one that surely fits.
const TIGHT_FITS_TRIED: usize = 8;

#[derive(Default)]
pub(crate) struct Allocator {
    capacity: usize,
    in_use: usize,
    /// Start to length. Neighbours are always merged.
    free: BTreeMap<usize, usize>,
    /// The same as (length, start), for the best fit.
    free_by_len: BTreeSet<(usize, usize)>,
    used: BTreeMap<usize, usize>,
    /// The block that was freed last, as (start, length), while it is still listed as used. Loops
    /// often ask for the same again, which then changes no list.
    spare: Option<(usize, usize)>,
}

/// A size and an alignment, as the allocator rounds them.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    len: usize,
    align: usize,
}

impl Request {
    /// `align` is a power of two. `None` if no heap could hold it.
    pub fn new(len: usize, align: usize) -> Option<Self> {
        let natural = if len < CACHE_LINE {
            SMALL_ALIGN
        } else {
            CACHE_LINE
        };
        let len = len.checked_next_multiple_of(SMALL_ALIGN)?;
        let align = align.max(natural);
        (len.checked_add(align)? < isize::MAX as usize / 2).then_some(Self { len, align })
    }
}

impl Allocator {
    /// The bytes of all blocks.
    pub fn in_use(&self) -> usize {
        self.in_use
    }

    /// Those of `least` bytes or more.
    pub fn free_ranges(&mut self, least: usize) -> impl Iterator<Item = Range<usize>> {
        self.release_spare();
        let ranges = self.free_by_len.range((least, 0)..);
        ranges.map(|&(len, start)| start..start + len)
    }

    pub fn grow_to(&mut self, capacity: usize) {
        let old = std::mem::replace(&mut self.capacity, capacity);
        self.release(old, capacity - old);
    }

    /// The least capacity at which `request` fits at the end.
    pub fn capacity_for(&mut self, request: Request) -> usize {
        self.release_spare();
        let start = self.free_tail().map_or(self.capacity, |(_, start)| start);
        start.next_multiple_of(request.align) + request.len
    }

    pub fn allocate(&mut self, request: Request) -> Option<usize> {
        let Request { len, align } = request;
        let fits = |&mut (start, room): &mut _| room == len && start & (align - 1) == 0;
        if let Some((start, _)) = self.spare.take_if(fits) {
            self.in_use += len;
            return Some(start);
        }
        self.release_spare();
        let at_least = |len| self.free_by_len.range((len, 0)..).copied();
        let (room, start) = at_least(len)
            .take(TIGHT_FITS_TRIED)
            .chain(at_least(len + align - SMALL_ALIGN).take(1))
            .chain(self.free_tail())
            .find(|&(room, start)| start.next_multiple_of(align) + len <= start + room)?;
        let offset = start.next_multiple_of(align);
        self.unlist(start, room);
        self.list(start, offset - start);
        self.list(offset + len, start + room - offset - len);
        self.used.insert(offset, len);
        self.in_use += len;
        Some(offset)
    }

    /// The length of the block that starts at `offset`.
    pub fn len_of(&self, offset: usize) -> Option<usize> {
        let block = self.used.get(&offset).map(|&len| (offset, len));
        block.filter(|_| block != self.spare).map(|(_, len)| len)
    }

    /// Returns false if no block starts at `offset`.
    pub fn free(&mut self, offset: usize) -> bool {
        let Some(len) = self.len_of(offset) else {
            return false;
        };
        self.release_spare();
        self.spare = Some((offset, len));
        self.in_use -= len;
        true
    }

    fn release_spare(&mut self) {
        if let Some((start, len)) = self.spare.take() {
            self.used.remove(&start);
            self.release(start, len);
        }
    }

    /// Changes a block's length where it lies, if there is room.
    pub fn resize(&mut self, offset: usize, request: Request) -> bool {
        self.release_spare();
        let Some(old) = self.len_of(offset) else {
            return false;
        };
        let following = self.free.get(&(offset + old)).copied().unwrap_or(0);
        let Some(spare) = (old + following).checked_sub(request.len) else {
            return false;
        };
        self.unlist(offset + old, following);
        self.list(offset + request.len, spare);
        self.used.insert(offset, request.len);
        self.in_use = self.in_use - old + request.len;
        true
    }

    /// The capacity at which the block could be resized, if nothing lies after it.
    pub fn capacity_to_resize(&mut self, offset: usize, request: Request) -> Option<usize> {
        self.release_spare();
        (*self.used.last_key_value()?.0 == offset).then_some(offset + request.len)
    }

    fn free_tail(&self) -> Option<(usize, usize)> {
        let (&start, &len) = self.free.last_key_value()?;
        (start + len == self.capacity).then_some((len, start))
    }

    fn release(&mut self, mut start: usize, mut len: usize) {
        if let Some(&following) = self.free.get(&(start + len)) {
            self.unlist(start + len, following);
            len += following;
        }
        if let Some((&before, &before_len)) = self.free.range(..start).next_back()
            && before + before_len == start
        {
            self.unlist(before, before_len);
            (start, len) = (before, before_len + len);
        }
        self.list(start, len);
    }

    fn list(&mut self, start: usize, len: usize) {
        if len > 0 {
            self.free.insert(start, len);
            self.free_by_len.insert((len, start));
        }
    }

    fn unlist(&mut self, start: usize, len: usize) {
        if len > 0 {
            self.free.remove(&start);
            self.free_by_len.remove(&(len, start));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn blocks_are_aligned_and_apart_and_all_comes_back(
            steps in prop::collection::vec((0..4, prop_oneof![1usize..5000, Just(256)], 0u32..13, any::<usize>()), 1..200),
        ) {
            let mut heap = Allocator::default();
            let mut live: Vec<(usize, usize)> = Vec::new();
            for (action, len, log_align, pick) in steps {
                let request = Request::new(len, 1 << log_align).unwrap();
                let pick = pick % live.len().max(1);
                match action {
                    0 if !live.is_empty() => {
                        let (offset, _) = live.swap_remove(pick);
                        prop_assert!(heap.free(offset));
                        prop_assert!(!heap.free(offset));
                    }
                    1 if !live.is_empty() => {
                        if heap.resize(live[pick].0, request) {
                            live[pick].1 = len;
                        } else {
                            prop_assert!(len > live[pick].1);
                        }
                    }
                    _ => {
                        let offset = heap.allocate(request).or_else(|| {
                            let capacity = heap.capacity_for(request);
                            heap.grow_to(capacity);
                            heap.allocate(request)
                        });
                        prop_assert_eq!(offset.map(|offset| offset % (1 << log_align)), Some(0));
                        live.push((offset.unwrap(), len));
                    }
                }
                let in_use: usize = live.iter().map(|(_, len)| len.next_multiple_of(SMALL_ALIGN)).sum();
                prop_assert_eq!(heap.in_use(), in_use);
                let mut ends = live.clone();
                ends.sort_unstable();
                ends.push((heap.capacity, 0));
                prop_assert!(ends.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0));
            }
            for (offset, _) in live {
                prop_assert!(heap.free(offset));
            }
            let whole = Request::new(heap.capacity, 1).unwrap();
            prop_assert_eq!(heap.allocate(whole), Some(0));
        }
    }

    #[test]
    fn absurd_requests_are_refused() {
        assert!(Request::new(usize::MAX, 1).is_none());
        assert!(Request::new(usize::MAX / 2, 1).is_none());
        assert!(Request::new(1, 1 << 63).is_none());
    }
}
