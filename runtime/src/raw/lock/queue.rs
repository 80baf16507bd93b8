//! The protocol of a lock (an MCS queue), apart from how its words are reached.
//!
//! The *tail*, on the lock's home PE, names the last PE in the queue. The *link*, on each PE in the
//! queue, names its successor and says whether its turn has come. PEs are named by their number
//! plus one, and a free lock is all zeros.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use oxshmem_framework::{AmoKind, Result};

const MY_TURN: u32 = 1;
const SUCCESSOR_SHIFT: u32 = 1;

/// One PE's access to one lock.
pub(super) trait Words {
    fn name(&self) -> u32;

    fn link(&self) -> &AtomicU32;

    /// Returns the old value.
    fn update_tail(&self, kind: AmoKind, new: u32, expected: u32) -> u32;

    /// Adds to the link of the PE with this name.
    fn notify(&self, name: u32, bits: u32);

    /// Waits until `look` succeeds. When it fails, it gives the value of the link that it saw.
    fn wait(&self, predecessor: Option<u32>, look: impl Fn() -> Result<u32, u32>) -> Result<u32>;
}

/// Joins the queue, and returns the name of the PE in front, or 0 if the lock is now this PE's.
#[inline]
pub(super) fn join(lock: &impl Words) -> u32 {
    lock.update_tail(AmoKind::Swap, lock.name(), 0)
}

#[inline]
pub(super) fn await_turn(lock: &impl Words, predecessor: u32) -> Result<()> {
    lock.notify(predecessor, lock.name() << SUCCESSOR_SHIFT);
    let turn = || match lock.link().load(Acquire) {
        seen if seen & MY_TURN == 0 => Err(seen),
        seen => Ok(seen),
    };
    lock.wait(Some(predecessor), turn).map(drop)
}

#[inline]
pub(super) fn take_if_free(lock: &impl Words) -> bool {
    lock.update_tail(AmoKind::CompareSwap, lock.name(), 0) == 0
}

/// Hands the lock on. Returns false if nobody held it.
#[inline(always)]
pub(super) fn leave(lock: &impl Words) -> Result<bool> {
    let successor = || match lock.link().load(Acquire) {
        seen if seen >> SUCCESSOR_SHIFT == 0 => Err(seen),
        seen => Ok(seen >> SUCCESSOR_SHIFT),
    };
    let next = match successor().ok() {
        None => match lock.update_tail(AmoKind::CompareSwap, 0, lock.name()) {
            0 => return Ok(false),
            last if last == lock.name() => None,
            // It has joined the queue, and is about to say so.
            _ => Some(lock.wait(None, successor)?),
        },
        known => known,
    };
    // Both neighbours have written all that they will.
    lock.link().store(0, Relaxed);
    if let Some(next) = next {
        lock.notify(next, MY_TURN);
    }
    Ok(true)
}
