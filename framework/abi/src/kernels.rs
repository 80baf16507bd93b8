//! The plain data of devices' kernels, and of what those ask for.

use abi_stable::StableAbi;

use crate::RawSpan;
use crate::collectives::constants;

constants! {
    /// What a device's programs are written in.
    Language {
        /// It loads none.
        NONE = 0,
        /// NVIDIA's PTX, ending in a null.
        PTX = 1,
        /// One file of HIP that includes nothing, ending in a null.
        HIP = 2,
        /// PTX for sm_90 and later. Every kernel starts with `griddepcontrol.wait`, since it may be
        /// started before its stream's previous one has ended.
        PTX_90 = 3,
    }

    /// What a [`Work`] does.
    Action {
        PUT = 0,
        GET = 1,
        /// An atomic with no result.
        POST = 2,
        /// One whose old value goes to the local bytes.
        FETCH = 3,
    }
}

/// The threads of a launch, in one dimension.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct Grid {
    /// How many blocks there are.
    pub blocks: u32,
    /// How many threads each has.
    pub threads: u32,
}

/// A value for 4 or 8 aligned bytes of device memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
pub struct WordStore {
    /// Of the bytes.
    pub address: usize,
    /// Their number.
    pub width: usize,
    /// What they are to hold.
    pub value: u64,
}

/// One operation of a kernel's on another PE.
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct Work {
    /// Of its first block at that PE.
    pub offset: usize,
    /// The address of its first block here.
    pub local: usize,
    /// The bytes of a block, or an atomic's width.
    pub len: usize,
    /// The number of blocks.
    pub count: usize,
    /// From one block to the next at that PE, and here.
    pub strides: [isize; 2],
    /// An atomic's operand, and the value that it compares with.
    pub operands: [u64; 2],
    /// What it does.
    pub action: Action,
    /// An atomic's [`AmoKind`](crate::AmoKind).
    pub amo: u8,
    /// Not 0 if it has to take effect after those before it.
    pub follows_fence: u8,
    /// Not 0 if `offset` is in the context's scratch memory, and not in the space.
    pub is_in_scratch: u8,
    /// Not 0 if the local bytes are known to be host memory.
    pub is_on_host: u8,
}

/// A stream-ordered call, as `oxshmem/gpu/task.h` has it and explains it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, StableAbi, bytemuck::NoUninit)]
#[allow(missing_docs, reason = "the header has them")]
pub struct Task {
    pub step: u32,
    pub element: u32,
    pub operator: u32,
    pub pe: i32,
    pub team: usize,
    pub dest: usize,
    pub source: usize,
    pub count: usize,
    pub size: usize,
    pub dest_stride: isize,
    pub source_stride: isize,
    pub signal: usize,
    pub value: u64,
    pub how: i64,
}

#[doc(hidden)]
#[repr(C)]
#[derive(Clone, Copy, Debug, StableAbi)]
pub struct RawStream {
    pub handle: usize,
    pub team: usize,
    pub context: RawSpan,
}
