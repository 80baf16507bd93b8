//! A message of spml `ofi` touches nothing outside the region, whatever it says.

#![no_main]
#![allow(dead_code)]

#[path = "../../plugins/ofi-rma/src/wire.rs"]
mod wire;

// What that file needs of two others, which need libfabric.
mod endpoint {
    pub const HOST: u32 = 0;
}
mod network {
    #[derive(Clone, Copy)]
    pub struct Region {
        pub start: usize,
        pub len: usize,
        pub residence: u32,
    }
}

use std::sync::LazyLock;

use oxshmem_framework::transport::Regions;
use oxshmem_framework::{SpanMut, Standalone};
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

/// It is fixed, so that an input means the same in every run.
const START: usize = 0x10_0000_0000;
/// A multiple of any page.
const LEN: usize = 64 << 10;
const ROOM: usize = 1024;

/// One, between ranges in which any access faults.
static REGIONS: LazyLock<Regions<network::Region>> = LazyLock::new(|| {
    let (regions, flags) = (
        Regions::default(),
        MapFlags::PRIVATE | MapFlags::FIXED_NOREPLACE,
    );
    // SAFETY: the mapping replaces none, and is never unmapped.
    let memory = unsafe {
        let guard = mmap_anonymous((START - LEN) as _, 3 * LEN, ProtFlags::empty(), flags).unwrap();
        let start = guard.byte_add(LEN);
        mprotect(start, LEN, MprotectFlags::READ | MprotectFlags::WRITE).unwrap();
        start.expose_provenance();
        SpanMut::new(start.cast(), LEN).keep()
    };
    regions.insert(
        0,
        memory,
        network::Region {
            start: START,
            len: LEN,
            residence: endpoint::HOST,
        },
    );
    regions
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let mut answer = Vec::new();
    // SAFETY: no region is removed.
    let outcome =
        unsafe { wire::perform(body, (&mut answer, ROOM), &Standalone::default(), &REGIONS) };
    assert!(outcome.is_err() || answer.len() <= ROOM);
});
