//! Copies between addresses of this process.

use std::ptr;

/// Copies `len` bytes. The two ranges may overlap.
///
/// A word is moved by one store: besides the call, `memmove` would write it twice, and could undo
/// the reply of a PE that waits on it.
///
/// # Safety
/// Both ranges are valid.
#[inline(always)]
pub(crate) unsafe fn bytes(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match len {
            8 => word::<u64>(dest, source),
            9.. => ptr::copy(source, dest, len),
            4 => word::<u32>(dest, source),
            _ => few_bytes(dest, source, len),
        }
    }
}

#[inline(always)]
unsafe fn word<T>(dest: *mut u8, source: *const u8) {
    // SAFETY: the caller's ranges hold a `T`.
    unsafe {
        dest.cast::<T>()
            .write_unaligned(source.cast::<T>().read_unaligned());
    }
}

#[inline]
unsafe extern "C" fn few_bytes(dest: *mut u8, source: *const u8, len: usize) {
    // SAFETY: the caller's ranges are valid for `len`.
    unsafe {
        match len {
            0 => {}
            1 => word::<u8>(dest, source),
            2 => word::<u16>(dest, source),
            _ => ptr::copy(source, dest, len),
        }
    }
}

/// The shape of a strided transfer, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    pub len: usize,
    pub count: usize,
    pub dest_stride: isize,
    pub source_stride: isize,
}

impl Blocks {
    /// From counts and strides in elements of `size` bytes. An overflow saturates, and so fails the
    /// test of the symmetric range.
    #[inline]
    pub fn new(size: usize, len: usize, count: usize, dest: isize, source: isize) -> Self {
        Self {
            len: len.saturating_mul(size),
            count,
            dest_stride: dest.saturating_mul(size as isize),
            source_stride: source.saturating_mul(size as isize),
        }
    }

    pub fn contiguous(len: usize) -> Self {
        Self::new(1, len, 1, len as isize, len as isize)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0 || self.count == 0
    }

    /// The lowest address and the length of all that the blocks span on one side.
    #[inline]
    pub fn extent(self, first: usize, stride: isize) -> (usize, usize) {
        let reach = stride.unsigned_abs().saturating_mul(self.count - 1);
        let lowest = first.wrapping_sub(if stride < 0 { reach } else { 0 });
        (lowest, reach.saturating_add(self.len))
    }

    /// The same bytes as one block, if there are no gaps.
    #[inline]
    pub fn merged(self) -> Self {
        let len = self.len as isize;
        if self.dest_stride == len && self.source_stride == len {
            return Self::contiguous(self.len.saturating_mul(self.count));
        }
        self
    }

    /// Each block's destination and source.
    #[inline(always)]
    pub fn each(
        self,
        dest: *mut u8,
        source: *const u8,
    ) -> impl Iterator<Item = (*mut u8, *const u8)> {
        (0..self.count as isize).map(move |index| {
            (
                dest.wrapping_offset(index.wrapping_mul(self.dest_stride)),
                source.wrapping_offset(index.wrapping_mul(self.source_stride)),
            )
        })
    }

    /// # Safety
    /// Every block is valid on both sides.
    pub unsafe fn copy(self, dest: *mut u8, source: *const u8) {
        let merged = self.merged();
        let blocks = merged.each(dest, source);
        // SAFETY: as the caller promises. A loop for each element size keeps `memmove` out of it.
        unsafe {
            match merged.len {
                1 => blocks.for_each(|(to, from)| word::<u8>(to, from)),
                2 => blocks.for_each(|(to, from)| word::<u16>(to, from)),
                4 => blocks.for_each(|(to, from)| word::<u32>(to, from)),
                8 => blocks.for_each(|(to, from)| word::<u64>(to, from)),
                16 => blocks.for_each(|(to, from)| word::<[u8; 16]>(to, from)),
                len => blocks.for_each(|(to, from)| ptr::copy(from, to, len)),
            }
        }
    }
}
