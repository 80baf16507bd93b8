//! What kernels see. `oxshmem/gpu/{handle,layout}.h` have the same structures, and explain them.

use std::sync::atomic::AtomicU64;

use bytemuck::NoUninit;
use oxshmem_framework::AmoKind;

/// `OXSHMEM_GPU_LAYOUT`.
pub const VERSION: u32 = 1;

pub const PAYLOAD: usize = 512;

/// `shmemg_ctx_t`.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Handle {
    pub layout: u32,
    pub pe: u32,
    pub n_pes: u32,
    pub n_queues: u32,
    pub base: usize,
    pub size: usize,
    pub peers: usize,
    pub state: usize,
    pub flush: usize,
    pub serial: u64,
}

#[derive(Clone, Copy, Default, NoUninit)]
#[repr(C)]
pub struct State {
    pub fences: u64,
    pub barriers: u64,
    pub has_failed: u64,
    pub fault: usize,
    pub flags: usize,
    pub queues: usize,
}

#[derive(Clone, Copy, Default, NoUninit)]
#[repr(C)]
pub struct Queue {
    pub claimed: u64,
    pub seen: u64,
    pub fences: u64,
    pub depth: usize,
    pub entries: usize,
    pub completed: usize,
    pub released: usize,
    pub context_fences: usize,
}

#[repr(C)]
pub struct Entry {
    pub doorbell: AtomicU64,
    pub work: Work,
    pub payload: [u8; PAYLOAD],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Work {
    pub op: u32,
    pub amo: u32,
    pub fences: u64,
    pub offset: usize,
    pub len: usize,
    pub local: usize,
    pub operand: u64,
    pub compare: u64,
}

pub const PUT: u32 = 0;
pub const GET: u32 = 1;
pub const PUT_INLINE: u32 = 2;
pub const GET_INLINE: u32 = 3;
pub const ATOMIC: u32 = 4;
pub const FETCHING_ATOMIC: u32 = 5;

/// By [`Work::amo`].
pub const AMOS: [AmoKind; 7] = {
    use AmoKind::*;
    [Fetch, Swap, CompareSwap, Add, And, Or, Xor]
};

/// A queue's count of completed tickets, on a cache line of its own.
#[repr(C, align(64))]
pub struct Completed(pub AtomicU64);

#[repr(C, align(64))]
pub struct Fault {
    pub mistake: AtomicU64,
    pub value: AtomicU64,
    pub len: AtomicU64,
    pub block: AtomicU64,
    pub thread: AtomicU64,
}

pub const BAD_PE: u64 = 1;
pub const BAD_ADDRESS: u64 = 2;
pub const MISALIGNED: u64 = 3;
pub const BAD_COMPARISON: u64 = 4;
pub const BAD_SIGNAL_OP: u64 = 5;
