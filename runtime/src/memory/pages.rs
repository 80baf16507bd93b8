//! Gives pages of the heap back to the system, unless a device holds them.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{ptr, thread};

use rustix::param::page_size;

/// How many windows of one PE's heap the node's PEs have pinned for their devices. A device would go
/// on using the old pages, so the owner gives none back while there is a pin.
#[repr(transparent)]
pub(crate) struct Pins(AtomicU32);

/// In place of the count, while the owner gives pages back.
const DISCARDING: u32 = u32::MAX;

impl Pins {
    pub fn add(&self) {
        let one_more = |count| (count != DISCARDING).then(|| count + 1);
        while self.0.fetch_update(Acquire, Relaxed, one_more).is_err() {
            thread::yield_now();
        }
    }

    pub fn remove(&self) {
        self.0.fetch_sub(1, Release);
    }

    /// `None` if there is a pin. Otherwise none is added until the result is dropped.
    pub(super) fn exclude(&self) -> Option<Unheld<'_>> {
        let excluded = self.0.compare_exchange(0, DISCARDING, Acquire, Relaxed);
        excluded.ok().map(|_| Unheld(self))
    }
}

/// Nothing holds the heap's pages.
pub(super) struct Unheld<'a>(&'a Pins);

impl Drop for Unheld<'_> {
    fn drop(&mut self) {
        self.0.0.store(0, Release);
    }
}

fn whole_pages(bytes: &Range<usize>) -> Range<usize> {
    let start = bytes.start.next_multiple_of(page_size()).min(bytes.end);
    start..start.max(bytes.end / page_size() * page_size())
}

/// # Safety
/// The bytes are writable, and the caller's.
pub(super) unsafe fn fill_with_zeros(bytes: Range<usize>) {
    // SAFETY: as the caller promises.
    unsafe { ptr::with_exposed_provenance_mut::<u8>(bytes.start).write_bytes(0, bytes.len()) };
}

impl Unheld<'_> {
    /// Frees the whole pages among `bytes`, which then read as zeros. False if the system would not.
    ///
    /// # Safety
    /// They are in this PE's heap, and no PE needs their contents.
    pub unsafe fn discard(&self, bytes: Range<usize>) -> bool {
        let pages = whole_pages(&bytes);
        let start = ptr::with_exposed_provenance_mut(pages.start);
        // SAFETY: as the caller promises. It goes through the C library, where the registration
        // caches of UCX and MPI watch for it.
        unsafe { libc::madvise(start, pages.len(), libc::MADV_REMOVE) == 0 }
    }

    /// Zeroes `bytes` and makes no page resident. Those that are stay so, which is the faster.
    ///
    /// # Safety
    /// As for [`discard`](Self::discard).
    pub unsafe fn zero(&self, bytes: Range<usize>) {
        let (page, pages) = (page_size(), whole_pages(&bytes));
        let mut states = [0u8; 4096];
        // SAFETY: every range is within `bytes`, and `states` has an entry for each page asked about.
        unsafe {
            fill_with_zeros(bytes.start..pages.start);
            fill_with_zeros(pages.end..bytes.end);
            for mut start in pages.clone().step_by(states.len() * page) {
                let count = states.len().min((pages.end - start) / page);
                let address = ptr::with_exposed_provenance_mut(start);
                // If this fails the states are stale, which costs only time or memory.
                libc::mincore(address, count * page, states.as_mut_ptr());
                for run in states[..count].chunk_by(|a, b| a & 1 == b & 1) {
                    let end = start + run.len() * page;
                    // A page that is not resident may be in swap.
                    if run[0] & 1 == 1 || !self.discard(start..end) {
                        fill_with_zeros(start..end);
                    }
                    start = end;
                }
            }
        }
    }
}
