//! The descriptor of a collective that moves data. Nothing in it has been checked.

use oxshmem_framework::Strided;

use super::combine::Reduction;
use crate::base::Shape;

#[derive(Clone, Copy, PartialEq)]
pub enum Scan {
    Inclusive,
    Exclusive,
}

#[derive(Clone, Copy)]
pub struct Collective {
    pub dest: usize,
    pub source: usize,
    pub operation: Operation,
}

/// Lengths are in bytes, and are one member's share.
#[derive(Clone, Copy)]
pub enum Operation {
    /// The root's own `dest` gets the data too in a team, but not in an active set.
    Broadcast {
        len: usize,
        root: i32,
        fills_root: bool,
    },
    /// Members may differ in the length.
    Collect(usize),
    Fcollect(usize),
    /// What goes to one member. The blocks of the next follow on.
    Alltoall(Strided),
    /// So many elements. For a scan the operator is a sum, so that zero bytes are its identity.
    Reduce(usize, Reduction, Option<Scan>),
}

impl Operation {
    /// What each member gives, or in an exchange gives each other.
    #[inline(always)]
    pub fn shape(self) -> Strided {
        match self {
            Self::Broadcast { len, .. } | Self::Collect(len) | Self::Fcollect(len) => {
                Strided::contiguous(len)
            }
            Self::Alltoall(shape) => shape,
            Self::Reduce(count, how, _) => Strided::contiguous(count.saturating_mul(how.size())),
        }
    }
}

impl Collective {
    /// The address and length of what the member of `rank` has written, and then of what it has read.
    /// Of a collect's `dest`, only its own share is known.
    #[inline(always)]
    pub(crate) fn ranges(&self, size: u32, rank: u32) -> [(usize, usize); 2] {
        let (len, size) = (self.operation.shape().len, size as usize);
        let lens = match self.operation {
            Operation::Broadcast {
                root, fills_root, ..
            } if root == rank as i32 => [len * usize::from(fills_root), len],
            Operation::Broadcast { .. } => [len, 0],
            Operation::Fcollect(_) => [len.saturating_mul(size), len],
            Operation::Alltoall(shape) => {
                let whole = Strided {
                    count: shape.count.saturating_mul(size),
                    ..shape
                };
                return [
                    whole.range(self.dest, shape.dest_stride),
                    whole.range(self.source, shape.source_stride),
                ];
            }
            _ => [len, len],
        };
        [(self.dest, lens[0]), (self.source, lens[1])]
    }
}

/// In the buffer of an exchange that has `stride`, the offset and length of one member's blocks.
#[inline(always)]
pub(super) fn share_of(shape: Strided, stride: isize, size: usize, rank: usize) -> (usize, usize) {
    let before = if stride < 0 { size - 1 - rank } else { rank };
    (
        stride.unsigned_abs() * shape.count * before,
        shape.extent(stride),
    )
}
