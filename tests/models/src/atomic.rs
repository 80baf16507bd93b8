//! Stands in for `std::sync::atomic`. An atomic that was never shared is an ordinary one.

use std::ptr;
pub use std::sync::atomic::{AtomicBool, Ordering};

pub use loom::sync::atomic::fence;

use crate::checker;
use crate::transfers::machine;

macro_rules! atomics {
    ($($name:ident($type:ty)),*) => {$(
        #[derive(Default)]
        #[repr(transparent)]
        pub struct $name(std::sync::atomic::$name);

        #[allow(dead_code, reason = "not every width needs every method")]
        impl $name {
            pub fn new(value: $type) -> Self {
                Self(value.into())
            }

            pub fn as_ptr(&self) -> *mut $type {
                self.0.as_ptr()
            }

            pub fn load(&self, order: Ordering) -> $type {
                machine::read(ptr::from_ref(self).addr(), size_of::<Self>());
                let shared = checker::load(ptr::from_ref(self).addr(), order);
                shared.map_or_else(|| self.0.load(order), |value| value as $type)
            }

            pub fn store(&self, value: $type, order: Ordering) {
                let store = |twin: &loom::sync::atomic::AtomicU64| {
                    (value as u64, twin.store(value as u64, order))
                };
                checker::update(ptr::from_ref(self).addr(), store)
                    .unwrap_or_else(|| self.0.store(value, order));
                machine::store(ptr::from_ref(self).addr(), value as u64);
            }
        }
    )*};
}

atomics!(AtomicU32(u32), AtomicU64(u64), AtomicUsize(usize));
