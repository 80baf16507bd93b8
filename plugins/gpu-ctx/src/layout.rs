//! What kernels see. `oxshmem/gpu/{handle,layout}.h` have the same structures, and explain them.

use std::sync::atomic::AtomicU64;

use bytemuck::{NoUninit, Pod, Zeroable};

/// `OXSHMEM_GPU_LAYOUT`.
pub const VERSION: u32 = 2;

pub const PAYLOAD: usize = 512;
pub const MOST_TICKETS: usize = 128;
pub const IN_SCRATCH: usize = 1 << 62;
/// In place of an address or a distance.
pub const NOT_MAPPED: usize = 1;
/// `sizeof(Scratch)`.
pub const TEAM_SCRATCH: usize = (2 << 10) + 2 * (64 << 10);
pub const LANDING: usize = 4 << 20;

/// `shmemg_ctx_t`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Handle {
    pub layout: u32,
    pub pe: u32,
    pub n_pes: u32,
    pub has_queue: u32,
    pub base: usize,
    pub size: usize,
    pub peers: usize,
    pub state: usize,
    pub flush: usize,
    pub rosters: usize,
    pub scratch: usize,
    pub team_slots: usize,
    pub serial: u64,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct State {
    pub ctx: Handle,
    pub queue: Queue,
    pub has_failed: u64,
    pub fault: usize,
    pub landing: usize,
    pub is_landing_taken: u64,
}

#[derive(Clone, Copy, Default, NoUninit)]
#[repr(C)]
pub struct Queue {
    pub claimed: u64,
    pub seen: u64,
    pub is_polled: u64,
    pub fences: u64,
    pub depth: usize,
    pub entries: usize,
    pub payloads: usize,
    pub completed: usize,
    pub released: usize,
}

/// Room for four lists with a word for each of the context's PEs follows it.
#[derive(Clone, Copy, Default, NoUninit)]
#[repr(C)]
pub struct Roster {
    pub size: u32,
    pub rank: u32,
    pub handle: usize,
    pub is_all_mapped: u64,
    pub unused: u64,
}

#[repr(C)]
pub struct Entry {
    pub doorbell: AtomicU64,
    pub request: Request,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Request {
    pub pe: u32,
    pub op: u8,
    pub amo: u8,
    pub is_followed: u16,
    pub fences: u32,
    pub count: u32,
    pub offset: usize,
    pub len: usize,
    pub local: usize,
    pub operand: u64,
    pub compare: u64,
}

pub const PUT: u8 = 0;
pub const GET: u8 = 1;
pub const PUT_INLINE: u8 = 2;
pub const GET_INLINE: u8 = 3;
pub const ATOMIC: u8 = 4;
pub const FETCHING_ATOMIC: u8 = 5;

/// A word that the host writes and kernels read, on a cache line of its own.
#[repr(C, align(64))]
pub struct Line(pub AtomicU64);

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
pub const BAD_TEAM: u64 = 6;
pub const BAD_ROOT: u64 = 7;
pub const GLOBAL_EXIT: u64 = 8;
