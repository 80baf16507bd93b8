//! Bounce buffers: memory that a device can reach, in place of memory that it cannot.

use std::cell::Cell;
use std::marker::PhantomData;
use std::{io, ptr};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::{Kept, SpanMut};

/// Buffers of a few sizes in one mapping, so that one registration covers them. Each is known by
/// its offset. They have no lock, since their worker has one.
pub struct BounceBuffers {
    memory: Kept<SpanMut<'static>>,
    /// For each size: that, the end of its buffers, and those that are free.
    classes: Vec<(usize, usize, Vec<usize>)>,
    _not_sync: PhantomData<Cell<()>>,
}

impl BounceBuffers {
    /// `sizes` has each size and how many there are of it. A page is touched only when it is used.
    pub fn new(sizes: &[(usize, usize)]) -> io::Result<Self> {
        let mut len = 0;
        let classes = Vec::from_iter(sizes.iter().map(|&(size, count)| {
            len += size * count;
            (size, len, (1..=count).map(|n| len - n * size).collect())
        }));
        let (len, access) = (len.max(1), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the mapping is new and lasts until the drop. It is a shared one so that `fork`
        // neither copies it nor parts it from the pages that the device holds.
        let memory = unsafe {
            let start = mmap_anonymous(ptr::null_mut(), len, access, MapFlags::SHARED)?;
            SpanMut::new(start.cast(), len).keep()
        };
        Ok(Self {
            memory,
            classes,
            _not_sync: PhantomData,
        })
    }

    /// All of them. Deregister it before the drop.
    #[inline]
    pub fn memory(&self) -> SpanMut<'_> {
        *self.memory
    }

    /// A buffer of the first size that holds `len` bytes, if one is free.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let (.., free) = self.classes.iter_mut().find(|(size, ..)| len <= *size)?;
        free.pop()
    }

    /// Frees one that was taken.
    #[inline]
    pub fn give_back(&mut self, buffer: usize) {
        if let Some((.., free)) = self.classes.iter_mut().find(|(_, end, _)| buffer < *end) {
            free.push(buffer);
        }
    }

    /// The start of a buffer.
    #[inline]
    pub fn bytes(&self, buffer: usize, len: usize) -> SpanMut<'_> {
        self.memory.part(buffer..buffer + len)
    }
}

impl Drop for BounceBuffers {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and every span of it borrowed this.
        let _ = unsafe { munmap(self.memory.as_ptr().cast(), self.memory.len()) };
    }
}
