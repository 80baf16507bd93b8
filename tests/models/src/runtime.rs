//! As much of the runtime as `board.rs` and `direct.rs` import.

pub mod collectives {
    pub struct Board;
}

pub mod inline {
    pub fn close() {}
}

pub mod copy {
    pub unsafe fn bytes(dest: *mut u8, source: *const u8, len: usize) {
        if len > 0 {
            // SAFETY: the caller vouches for `source`.
            crate::checker::write(dest, unsafe { *source });
        }
    }
}

pub mod node {
    pub struct Node {
        pub pes: Vec<u32>,
        pub index: usize,
    }

    impl Node {
        pub fn index_of(&self, pe: u32) -> Option<usize> {
            Some(pe as usize)
        }
    }
}

pub mod failure {
    use crate::atomic::AtomicU32;

    #[derive(Clone, Copy)]
    pub struct Op<'a> {
        pub world: &'a World,
    }

    #[derive(Default)]
    pub struct World {
        pub boards: Sleepers,
    }

    #[derive(Default)]
    pub struct Sleepers(AtomicU32);

    impl Sleepers {
        pub fn sleepers(&self, _node_index: usize) -> &AtomicU32 {
            &self.0
        }

        pub fn own_sleepers(&self) -> &AtomicU32 {
            &self.0
        }
    }
}

/// Every sleep of the runtime's has a time limit, so a wait is a poll and bells only shorten it.
pub mod wait {
    use oxshmem_framework::Result;

    use super::failure::{Op, World};
    use crate::atomic::{AtomicU32, AtomicU64};

    #[allow(dead_code, reason = "nobody listens")]
    pub struct Bell<'a> {
        pub word: &'a AtomicU64,
        pub last_seen: u32,
        pub sleepers: &'a AtomicU32,
    }

    pub fn low_half(word: &AtomicU64) -> &AtomicU64 {
        word
    }

    pub fn ring(_word: &AtomicU64, _own_sleepers: &AtomicU32) {}

    pub fn glance<T>(_world: &World, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        ready()
    }

    pub struct Waiter;

    impl Waiter {
        pub fn new(_op: Op, _awaited: Option<u32>) -> Self {
            Self
        }

        pub fn pause(&mut self, _bell: Option<Bell>) -> Result<()> {
            crate::checker::pause();
            Ok(())
        }
    }
}
