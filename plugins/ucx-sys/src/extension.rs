//! How atomic `ucx` borrows the library, endpoints and keys of spml `ucx`.

use std::ffi::{c_char, c_void};

use oxshmem_framework::{Amo, Extension, ExtensionId};

use crate::{ucp_atomic_op_t, ucp_ep_h, ucp_request_param_t, ucp_rkey_h, ucs_status_ptr_t};

/// Offered by the spml.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Transport {
    /// From the copy of UCX that the spml opened.
    pub ucp_atomic_op_nbx: unsafe extern "C" fn(
        ucp_ep_h,
        ucp_atomic_op_t,
        *const c_void,
        usize,
        u64,
        ucp_rkey_h,
        *const ucp_request_param_t,
    ) -> ucs_status_ptr_t,
    /// No device has atomics, so the target's CPU performs them all. The spml refuses to connect
    /// PEs that differ in this.
    pub cpu_performs_atomics: bool,
}

// SAFETY: it is `repr(C)`, and both plugins take it from here.
unsafe impl Extension for Transport {
    const ID: ExtensionId = ExtensionId::new("ucx.transport", 1);
}

/// Offered by each of the spml's channels.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Endpoints {
    pub channel: *const c_void,
    /// Connects if need be and calls [`Fetch::start`]. The channel's `fence` and `quiet` then cover
    /// the operation. Returns null, or an error message that lives as long as the channel.
    pub submit: unsafe extern "C" fn(channel: *const c_void, fetch: &Fetch) -> *const c_char,
    /// Present where puts are messages. Sends a swap, add, and, or or xor among them, with no reply,
    /// and returns as `submit` does. Puts to this PE itself are then plain stores.
    pub post: Option<
        unsafe extern "C" fn(
            channel: *const c_void,
            pe: u32,
            address: u64,
            width: usize,
            amo: Amo,
        ) -> *const c_char,
    >,
}

// SAFETY: the pointer is to a channel, which any thread may call.
unsafe impl Send for Endpoints {}
// SAFETY: as above.
unsafe impl Sync for Endpoints {}

// SAFETY: it is `repr(C)`, and both plugins take it and the types below from here.
unsafe impl Extension for Endpoints {
    const ID: ExtensionId = ExtensionId::new("ucx.endpoints", 1);
}

/// An operation that brings back a word.
#[repr(C)]
pub struct Fetch {
    pub pe: u32,
    pub region: u32,
    pub key: *const u8,
    pub key_len: usize,
    /// Gets the first `width` bytes of [`Slot::reply`] on completion, unless it is null.
    pub result: *mut u8,
    pub width: usize,
    /// Whether `submit` returns only once the operation is complete.
    pub wait: bool,
    /// Makes one UCX call and returns its outcome. The worker is locked meanwhile.
    pub start: unsafe extern "C" fn(argument: *const c_void, slot: &mut Slot) -> ucs_status_ptr_t,
    pub argument: *const c_void,
}

/// What a UCX call needs.
#[repr(C)]
pub struct Slot {
    pub endpoint: ucp_ep_h,
    pub key: ucp_rkey_h,
    /// Has the completion callback set. Add to it.
    pub parameters: *mut ucp_request_param_t,
    /// Storage that lasts until completion.
    pub operand: *mut u64,
    /// The same.
    pub reply: *mut u64,
}
