//! How atomic `ucx` borrows the endpoints and keys of spml `ucx`.

use std::ffi::{c_char, c_void};

use oxshmem_framework::{Amo, Extension, ExtensionId, Remote};

use crate::ucp_atomic_op_t;

/// Offered by the spml.
#[repr(C)]
pub struct Transport {
    /// No device has atomics, so the target's CPU performs them all. The spml refuses to connect
    /// PEs that differ in this.
    pub cpu_performs_atomics: bool,
}

// SAFETY: it is `repr(C)`, and both plugins take it from here.
unsafe impl Extension for Transport {
    const ID: ExtensionId = ExtensionId::new("ucx.transport", 2);
}

/// Offered by each of the spml's channels.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Endpoints {
    pub channel: *const c_void,
    /// Connects if need be and starts the call, which the channel's `fence` and `quiet` then cover.
    /// Returns null, or an error message that lives as long as the channel.
    pub submit: unsafe extern "C" fn(channel: *const c_void, call: &Call<'_>) -> *const c_char,
    /// If so, those to this PE itself are plain stores.
    pub puts_are_messages: bool,
}

// SAFETY: the pointer is to a channel, which any thread may call.
unsafe impl Send for Endpoints {}
// SAFETY: as above.
unsafe impl Sync for Endpoints {}

// SAFETY: it is `repr(C)`, and both plugins take it and `Call` from here.
unsafe impl Extension for Endpoints {
    const ID: ExtensionId = ExtensionId::new("ucx.endpoints", 2);
}

/// An atomic operation on an aligned word of 4 or 8 bytes.
#[repr(C)]
pub struct Call<'a> {
    pub target: Remote<'a>,
    pub amo: Amo,
    /// It needs no reply, and travels among the puts, which are messages. The rest is then unused.
    pub is_batched: bool,
    /// For `ucp_atomic_op_nbx`, whose reply buffer starts with the operand of `amo`.
    pub opcode: ucp_atomic_op_t,
    pub operand: u64,
    /// Gets the old value on completion, unless it is null.
    pub result: *mut u8,
    /// Whether `submit` returns only once the operation is complete.
    pub wait: bool,
}
