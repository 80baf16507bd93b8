//! Finds a non-blocking put whose source changes before the put is complete.

use std::ptr;
use std::sync::Mutex;

use oxshmem_framework::Result;
use rustc_hash::FxHashMap;
use rustix::mm::{MsyncFlags, msync};

use super::{Completed, hash};
use crate::context::CtxHandle;
use crate::failure::bail;
use crate::lock;
use crate::observe::{Event, What};
use crate::transfer::Completion;

/// Outstanding puts that are followed on one context.
const MOST: usize = 4096;
/// `free` may unmap a buffer of this size.
const LARGE: usize = 64 << 10;

/// A buffer of the program's, as it was.
pub(super) struct Fingerprint {
    address: usize,
    len: usize,
    hash: u64,
}

impl Fingerprint {
    /// # Safety
    /// The bytes are readable, and the program has promised to keep them so.
    pub unsafe fn of(start: *const u8, len: usize) -> Self {
        Self {
            address: start.expose_provenance(),
            len,
            // SAFETY: as the caller promises.
            hash: hash(unsafe { std::slice::from_raw_parts(start, len) }),
        }
    }

    pub fn overlaps(&self, address: usize, len: usize) -> bool {
        address < self.address + self.len && self.address < address.saturating_add(len)
    }

    pub fn has_changed(&self) -> bool {
        let start = ptr::with_exposed_provenance_mut::<u8>(self.address);
        let into_page = self.address % rustix::param::page_size();
        // SAFETY: this `msync` only looks the pages up, and then the buffer is still mapped.
        unsafe {
            let page = start.wrapping_sub(into_page).cast();
            (self.len >= LARGE && msync(page, into_page + self.len, MsyncFlags::ASYNC).is_err())
                || Self::of(start, self.len).hash != self.hash
        }
    }
}

struct Source {
    put: Event,
    pe: i32,
    fingerprint: Fingerprint,
}

#[derive(Default)]
pub(super) struct Sources(Mutex<FxHashMap<CtxHandle, Vec<Source>>>);

impl Sources {
    /// # Safety
    /// The call has returned, and its buffers are host memory.
    pub unsafe fn note(&self, event: &Event) {
        if let What::Put(put) = event.what
            && put.completion == Completion::AtQuiet
            && !put.blocks.is_empty()
        {
            let mut all = lock(&self.0);
            let sources = all.entry(put.ctx).or_default();
            if sources.len() < MOST {
                // SAFETY: the source of a non-blocking put is contiguous, and valid until a quiet.
                let fingerprint = unsafe { Fingerprint::of(put.source, put.blocks.len) };
                sources.push(Source {
                    put: *event,
                    pe: put.pe,
                    fingerprint,
                });
            }
        }
    }

    /// It keeps the lock, so that no other thread's quiet returns while a buffer is being read.
    pub fn verify(&self, completed: Completed<'_>) -> Result<()> {
        let mut all = lock(&self.0);
        for (&ctx, sources) in all.iter_mut() {
            let mut done = sources.extract_if(.., |source| completed.includes(ctx, source.pe));
            if let Some(Source { put, .. }) = done.find(|source| source.fingerprint.has_changed()) {
                bail!("the source of {put} was changed before this call completed it");
            }
        }
        all.retain(|_, sources| !sources.is_empty());
        Ok(())
    }

    pub fn forget(&self) {
        lock(&self.0).clear();
    }
}
