//! Gives pages of the heap back to the system, or trades them for huge ones, unless a device holds them.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{io, thread};

use rustix::param::page_size;

use oxshmem_framework::SpanMut;

use crate::base::shared;

shared! {
    /// How many windows of one PE's heap the node's PEs have pinned for their devices. A device would
    /// go on using the old pages, so the owner gives none back while there is a pin.
    pub(super) struct Pins {
        count: AtomicU32,
    }
}

/// In place of the count, while the owner gives pages back.
const DISCARDING: u32 = u32::MAX;

impl Pins {
    pub fn add(&self) {
        let one_more = |count| (count != DISCARDING).then(|| count + 1);
        while self.count.fetch_update(Acquire, Relaxed, one_more).is_err() {
            thread::yield_now();
        }
    }

    pub fn remove(&self) {
        self.count.fetch_sub(1, Release);
    }

    pub(super) fn any(&self) -> bool {
        self.count.load(Relaxed) != 0
    }

    /// `None` if there is a pin. Otherwise none is added until the result is dropped.
    pub(super) fn exclude(&self) -> Option<Unheld<'_>> {
        let excluded = self.count.compare_exchange(0, DISCARDING, Acquire, Relaxed);
        excluded.ok().map(|_| Unheld(self))
    }
}

/// Nothing holds the heap's pages.
pub(super) struct Unheld<'a>(&'a Pins);

impl Drop for Unheld<'_> {
    fn drop(&mut self) {
        self.0.count.store(0, Release);
    }
}

/// The offsets of the whole pages among `bytes`.
fn whole_pages(bytes: SpanMut<'_>) -> Range<usize> {
    let start = bytes.as_ptr().align_offset(page_size()).min(bytes.len());
    start..start + (bytes.len() - start) / page_size() * page_size()
}

/// The offset of the first of these whole pages that is not resident.
pub(super) fn first_missing(pages: SpanMut<'_>) -> Option<usize> {
    let mut states = vec![0u8; pages.len().div_ceil(page_size())];
    // SAFETY: `states` has an entry for each page. If this fails, none counts as resident.
    unsafe { libc::mincore(pages.as_ptr().cast(), pages.len(), states.as_mut_ptr()) };
    let missing = states.iter().position(|state| state & 1 == 0);
    missing.map(|index| index * page_size())
}

/// Replaces the pages by huge ones, in every process that maps them. Linux has had it since 6.1.
pub(super) fn collapse(pages: SpanMut<'_>) -> io::Result<()> {
    const MADV_COLLAPSE: libc::c_int = 25;
    // SAFETY: the contents stay, and whoever touches them meanwhile waits.
    match unsafe { libc::madvise(pages.as_ptr().cast(), pages.len(), MADV_COLLAPSE) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn fill_with_zeros(bytes: SpanMut<'_>) {
    // SAFETY: a span is writable.
    unsafe { bytes.as_ptr().write_bytes(0, bytes.len()) };
}

impl Unheld<'_> {
    /// Frees the whole pages among `bytes`, which then read as zeros. False if the system would not.
    pub fn discard(&self, bytes: SpanMut<'_>) -> bool {
        let pages = bytes.part(whole_pages(bytes));
        // SAFETY: it can only zero a span, which is writable. It goes through the C library, where
        // the registration caches of UCX and MPI watch for it.
        unsafe { libc::madvise(pages.as_ptr().cast(), pages.len(), libc::MADV_REMOVE) == 0 }
    }

    /// Zeroes `bytes` and makes no page resident. Those that are stay so, which is the faster.
    pub fn zero(&self, bytes: SpanMut<'_>) {
        let (page, pages, mut states) = (page_size(), whole_pages(bytes), [0u8; 4096]);
        fill_with_zeros(bytes.part(0..pages.start));
        fill_with_zeros(bytes.part(pages.end..bytes.len()));
        for mut start in pages.clone().step_by(states.len() * page) {
            let count = states.len().min((pages.end - start) / page);
            let asked = bytes.part(start..start + count * page);
            // SAFETY: `states` has an entry for each page. If this fails they are stale, which costs
            // only time or memory.
            unsafe { libc::mincore(asked.as_ptr().cast(), asked.len(), states.as_mut_ptr()) };
            for run in states[..count].chunk_by(|a, b| a & 1 == b & 1) {
                let pages = bytes.part(start..start + run.len() * page);
                // A page that is not resident may be in swap.
                if run[0] & 1 == 1 || !self.discard(pages) {
                    fill_with_zeros(pages);
                }
                start += pages.len();
            }
        }
    }
}
