//! The order that a blocking get gives to what follows it.

use std::sync::atomic::{Ordering, fence};

/// Runs the loads of a blocking get. What the caller does next comes after them, so that a flag
/// which it has got vouches for the data that was put before the flag.
#[inline(always)]
pub(crate) fn acquiring<T>(get: impl FnOnce() -> T) -> T {
    let value = get();
    fence(Ordering::Acquire);
    value
}
