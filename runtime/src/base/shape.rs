//! Arithmetic on the shapes of strided transfers.

use oxshmem_framework::Strided;

/// What the runtime adds to [`Strided`].
pub trait Shape: Copy {
    /// From a block's length and the strides, in elements of `size` bytes. An overflow saturates,
    /// and so fails the test of the symmetric range.
    fn of(size: usize, block: usize, count: usize, strides: [isize; 2]) -> Self;
    fn contiguous(len: usize) -> Self;
    /// The bytes that it moves.
    fn total(self) -> usize;
    /// The same bytes as one block, if there are no gaps.
    fn merged(self) -> Self;
    /// The lowest address and the length of all that one side spans, from its first block.
    fn range(self, first: usize, stride: isize) -> (usize, usize);
}

impl Shape for Strided {
    #[inline]
    fn of(size: usize, len: usize, count: usize, [dest, source]: [isize; 2]) -> Self {
        Self {
            len: len.saturating_mul(size),
            count,
            dest_stride: dest.saturating_mul(size as isize),
            source_stride: source.saturating_mul(size as isize),
        }
    }

    #[inline]
    fn contiguous(len: usize) -> Self {
        Self::of(1, len, 1, [len as isize; 2])
    }

    #[inline]
    fn total(self) -> usize {
        self.len.saturating_mul(self.count)
    }

    #[inline]
    fn merged(self) -> Self {
        match [self.dest_stride, self.source_stride] == [self.len as isize; 2] {
            true => Self::contiguous(self.total()),
            false => self,
        }
    }

    #[inline]
    fn range(self, first: usize, stride: isize) -> (usize, usize) {
        match self.extent(stride) {
            _ if self.len == 0 || self.count == 0 => (first, 0),
            len if stride < 0 => (first.wrapping_sub(len - self.len), len),
            len => (first, len),
        }
    }
}
