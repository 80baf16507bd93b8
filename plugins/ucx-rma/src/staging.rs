//! Buffers through which memory that is not symmetric is copied to and from an RDMA device.
//!
//! UCX would register such memory itself. It cannot do that to read-only pages, and it remembers
//! the pages of an address until it sees the C library unmap them, which it may never do.

use std::collections::BTreeMap;
use std::mem::{self, MaybeUninit};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use oxshmem_framework::SpanMut;

use crate::lock;

/// A transfer waits for a buffer while this many bytes are in use.
const LIMIT: usize = 4 << 20;

/// Memory that shares its page with nothing of the program's.
#[repr(align(4096))]
pub struct Page(#[expect(dead_code, reason = "it is reached by address")] [u8; 4096]);

type Pages = Box<[MaybeUninit<Page>]>;

/// A worker's buffers. They are kept, so that UCX registers each once.
#[derive(Default)]
pub struct Staging {
    /// By their number of pages, a power of two.
    free: Mutex<BTreeMap<usize, Vec<Pages>>>,
    in_use: AtomicUsize,
}

impl Staging {
    pub fn has_room(&self) -> bool {
        self.in_use.load(Relaxed) < LIMIT
    }

    pub fn take(self: &Arc<Self>, len: usize) -> Buffer {
        let count = len.div_ceil(size_of::<Page>()).next_power_of_two();
        let kept = lock(&self.free).get_mut(&count).and_then(Vec::pop);
        let pages = kept.unwrap_or_else(|| Box::new_zeroed_slice(count));
        self.in_use.fetch_add(size_of_val(&*pages), Relaxed);
        Buffer {
            pages,
            len,
            home: self.clone(),
        }
    }
}

pub struct Buffer {
    pages: Pages,
    len: usize,
    home: Arc<Staging>,
}

impl Buffer {
    pub fn bytes(&mut self) -> SpanMut<'_> {
        // SAFETY: the pages hold at least that many bytes.
        unsafe { SpanMut::new(self.pages.as_mut_ptr().cast(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let pages = mem::take(&mut self.pages);
        self.home.in_use.fetch_sub(size_of_val(&*pages), Relaxed);
        let mut free = lock(&self.home.free);
        free.entry(pages.len()).or_default().push(pages);
    }
}
