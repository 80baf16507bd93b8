//! What the operations on a connection need of it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};

use oxshmem_framework::transport::BounceBuffers;
use ucx_sys::*;

use crate::log::describe;
use crate::network::Network;

pub struct Link {
    pub network: Arc<Network>,
    pub pe: u32,
    /// Its worker's.
    pub buffers: Arc<Mutex<BounceBuffers>>,
    pub raw: AtomicPtr<ucp_ep>,
    pub health: Health,
}

impl Link {
    pub fn raw(&self) -> ucp_ep_h {
        self.raw.load(Relaxed)
    }

    pub fn fail(&self, status: ucs_status_t) {
        let cause = describe(self.network.ucx, status);
        self.network.base.lose(self.pe, cause);
    }
}

/// What is known of the peer's being alive.
#[derive(Default)]
pub struct Health {
    /// Probes that the peer has not answered.
    pub probes: Counter,
    /// The first probe has been answered.
    pub is_established: AtomicBool,
    /// Calls that UCX has not completed.
    pub unfinished: Counter,
    /// Something was sent since the last probe.
    pub was_used: AtomicBool,
    /// Something that had to wait for the peer has completed since the last check. A probe may be
    /// queued behind more.
    pub has_advanced: AtomicBool,
    /// Bytes written or read so far, which the peer's CPU does not see.
    pub unseen: AtomicUsize,
}

/// A count of things that have yet to happen.
#[derive(Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// Its owner may free the counter as soon as it sees zero, hence the pointer.
    ///
    /// # Safety
    /// `this` was added to, and is still there.
    pub unsafe fn subtract(this: *const Self) {
        // SAFETY: as the caller promises.
        unsafe { (*this).0.fetch_sub(1, Release) };
    }

    pub fn get(&self) -> usize {
        self.0.load(Acquire)
    }

    pub fn is_zero(&self) -> bool {
        self.get() == 0
    }
}
