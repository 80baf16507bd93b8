//! The plain data that the tables pass.

use abi_stable::StableAbi;
use bytemuck::CheckedBitPattern;

/// The job that a component serves.
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi, CheckedBitPattern)]
pub struct Job {
    /// This PE's number.
    pub pe: u32,
    /// The number of PEs in the job.
    pub n_pes: u32,
    /// The number of PEs, this one included, whose memory this PE can map.
    pub node_pes: u32,
    /// This PE's position among those, by ascending number.
    pub node_rank: u32,
    /// Whether several of the program's threads may call at once.
    pub threads: bool,
    /// Whether the node has more PEs than CPUs for them, so that polling keeps a peer from running.
    pub oversubscribed: bool,
}

/// Which PEs an spml can serve.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi, CheckedBitPattern)]
pub enum Reach {
    /// Those whose memory is mapped into this process.
    Node,
    /// All of them, this one included.
    Everywhere,
}

/// What an spml has or wants beyond puts and gets.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi, CheckedBitPattern)]
pub struct Offers {
    /// It pins nothing that it registers. If that holds for all that touch the heap, freed pages go
    /// back to the system, and swap counts as room.
    pub pageable: bool,
    /// A thread of its own serves other PEs while the program computes.
    pub progress_thread: bool,
    /// Its channels implement `put_signal`.
    pub put_signal: bool,
    /// Its channels implement `put_strided` and `get_strided`.
    pub strided: bool,
    /// It reaches only the node, yet wants keys and addresses, and needs no mapping. One that
    /// reaches everywhere always gets them.
    pub keys: bool,
}

/// The shape of a strided transfer, in bytes. Each side's span covers all of that side's blocks;
/// with a negative stride, the first block is the highest one.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Strided {
    /// The length of a block.
    pub len: usize,
    /// The number of blocks.
    pub count: usize,
    /// From the start of one block of the destination to that of the next.
    pub dest_stride: isize,
    /// The same for the source.
    pub source_stride: isize,
}

impl Strided {
    /// The length of the span on the side that has `stride`. An overflow saturates.
    #[inline]
    pub fn extent(self, stride: isize) -> usize {
        match self.count {
            0 => 0,
            count => (stride.unsigned_abs().saturating_mul(count - 1)).saturating_add(self.len),
        }
    }

    /// Whether spans of these lengths hold all the blocks.
    #[inline]
    pub fn fits(self, dest_len: usize, source_len: usize) -> bool {
        self.extent(self.dest_stride) <= dest_len && self.extent(self.source_stride) <= source_len
    }

    /// Some of its blocks, and where their spans start in those of the destination and the source.
    pub fn blocks(self, range: std::ops::Range<usize>) -> (Self, [usize; 2]) {
        let start = |stride: isize| {
            stride.unsigned_abs()
                * if stride < 0 {
                    self.count - range.end
                } else {
                    range.start
                }
        };
        (
            Self {
                count: range.len(),
                ..self
            },
            [self.dest_stride, self.source_stride].map(start),
        )
    }

    /// Each block's offsets in the spans of the destination and of the source, in order.
    #[inline]
    pub fn offsets(self) -> impl Iterator<Item = (usize, usize)> {
        let offset = move |index: usize, stride: isize| {
            let first = self.extent(stride.min(0)).wrapping_sub(self.len);
            first.wrapping_add(index.wrapping_mul(stride as usize))
        };
        (0..self.count).map(move |n| (offset(n, self.dest_stride), offset(n, self.source_stride)))
    }
}

/// Which threads use a channel.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi, CheckedBitPattern)]
pub enum Sharing {
    /// One at a time, though not always the same one.
    Serialized,
    /// Several at once.
    Concurrent,
}

/// A range of symmetric memory. Its number is the same on every PE; spaces have those from 3 up.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Arena(pub u32);

impl Arena {
    /// The symmetric heap.
    pub const HEAP: Self = Self(0);
    /// The executable's global and static variables.
    pub const STATICS: Self = Self(1);
    /// The runtime's own counters.
    pub const CONTROL: Self = Self(2);
}

/// What an atomic operation does to its word.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi, CheckedBitPattern)]
pub enum AmoKind {
    /// Leaves it as it is.
    Fetch,
    /// Replaces it with the operand.
    Swap,
    /// Replaces it with the operand if it equals `compare`.
    CompareSwap,
    /// Adds the operand, wrapping around.
    Add,
    /// Keeps only the operand's bits.
    And,
    /// Sets the operand's bits.
    Or,
    /// Flips the operand's bits.
    Xor,
}

/// An atomic operation. The target's length, 4 or 8, is its width; 4-byte values are zero-extended.
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi, CheckedBitPattern)]
pub struct Amo {
    /// What it does.
    pub kind: AmoKind,
    /// The value that it does that with.
    pub operand: u64,
    /// For [`AmoKind::CompareSwap`], the value that the word must hold.
    pub compare: u64,
}

impl Amo {
    /// An operation that compares with nothing.
    pub const fn new(kind: AmoKind, operand: u64) -> Self {
        Self {
            kind,
            operand,
            compare: 0,
        }
    }

    /// The same, for a word that must hold `compare`.
    #[must_use]
    pub const fn comparing(self, compare: u64) -> Self {
        Self { compare, ..self }
    }
}

/// Which device of a class to open.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
pub struct DeviceChoice {
    /// Its place in the class's list. It counts only if `native_device` is 0.
    pub ordinal: u32,
    /// Which of the device's memories to allocate from, where there are several.
    pub memory_ordinal: u32,
    /// The vendor's handle of the device, or 0.
    pub native_device: usize,
    /// The vendor's handle of the program's context, or 0.
    pub native_context: usize,
}

/// Names an extension and the version of its layout.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct ExtensionId {
    name: [u8; 28],
    version: u32,
}

impl ExtensionId {
    /// Start `name` with your component's or company's. More than 28 bytes do not compile.
    pub const fn new(name: &str, version: u32) -> Self {
        let mut padded = [0; 28];
        padded
            .split_at_mut(name.len())
            .0
            .copy_from_slice(name.as_bytes());
        Self {
            name: padded,
            version,
        }
    }
}

/// Why a call failed.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi, CheckedBitPattern)]
pub enum ErrorKind {
    /// The component cannot run here; another may.
    Declined,
    /// The component does not offer this operation.
    Unsupported,
    /// The operation went wrong.
    Failed,
    /// The component panicked.
    Panicked,
}
