//! As much of the runtime as its protocol files import.

pub mod base {
    use std::ops::Deref;
    use std::ptr;
    use std::sync::Arc;

    use oxshmem_framework::Span;

    pub type Result<T, E = ()> = std::result::Result<T, E>;

    macro_rules! shared {
        ($($structure:item)*) => {$(#[repr(C)] $structure)*};
    }
    pub(crate) use shared;

    /// What is copied to it goes to the checker, and its address names it there.
    pub struct Bytes<const N: usize>([u8; N]);

    pub struct Payload<'a>(&'a [u8]);

    impl<const N: usize> Bytes<N> {
        pub fn first(&self, len: usize) -> Payload<'_> {
            Payload(&self.0[..len])
        }
    }

    impl<'a> Payload<'a> {
        pub fn copy_from(self, source: Span<'_>) {
            crate::checker::write(self.0.as_ptr(), source.to_vec()[0]);
        }

        pub fn read_only(self) -> Span<'a> {
            self.0.into()
        }
    }

    #[derive(Clone)]
    #[repr(align(128))]
    struct Lines(#[allow(dead_code, reason = "it is reached by address")] [u8; 128]);

    /// Zeros, which are never written: the checker has the values.
    #[derive(Clone)]
    pub struct SharedMemory(Arc<[Lines]>);

    pub struct Shared<T>(
        *const T,
        #[allow(dead_code, reason = "it keeps it")] SharedMemory,
    );

    impl SharedMemory {
        pub fn new(len: usize) -> Self {
            Self(vec![Lines([0; 128]); len.div_ceil(128)].into())
        }

        pub fn at<T>(&self, offset: usize) -> Shared<T> {
            let address = self.0.as_ptr().expose_provenance() + offset;
            Shared(ptr::with_exposed_provenance(address), self.clone())
        }
    }

    impl<T> Clone for Shared<T> {
        fn clone(&self) -> Self {
            Self(self.0, self.1.clone())
        }
    }

    impl<T> Deref for Shared<T> {
        type Target = T;

        fn deref(&self) -> &T {
            // SAFETY: the protocol keeps within the memory, and zeros are a value of its types.
            unsafe { &*self.0 }
        }
    }
}

pub mod job {
    pub struct PeRecord {
        pub sleepers: crate::atomic::AtomicU32,
    }
}

/// Every sleep of the runtime's has a time limit, so a wait is a poll and wake-ups only shorten it.
pub mod wait {
    use super::base::{Result, Shared, SharedMemory};
    use super::job::PeRecord;
    use crate::atomic::{AtomicU32, AtomicU64};

    pub struct Futex;

    impl Futex {
        pub fn new(_word: &AtomicU64, _seen: u32, _sleepers: &AtomicU32) -> Self {
            Self
        }
    }

    pub fn wake(_word: &AtomicU64, _sleepers: &AtomicU32) {}

    pub struct Waits {
        pub records: Vec<Shared<PeRecord>>,
    }

    impl Waits {
        pub fn new(pes: usize) -> Self {
            let records = vec![SharedMemory::new(size_of::<PeRecord>()).at(0); pes];
            Self { records }
        }

        pub fn sleepers(&self, node_rank: usize) -> &AtomicU32 {
            &self.records[node_rank].sleepers
        }

        pub fn poll<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
            ready()
        }

        pub fn waiter(&self, _awaited: Option<u32>) -> Waiter {
            Waiter
        }
    }

    pub struct Waiter;

    impl Waiter {
        pub fn pause(&mut self, _futex: Option<Futex>) -> Result<()> {
            crate::checker::pause();
            Ok(())
        }
    }
}
