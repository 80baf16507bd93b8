//! The protocol of a lock (an MCS queue), apart from how its words are reached.
//!
//! The *tail*, on the lock's home PE, names the last PE in the queue. The *link*, on each PE in the
//! queue, names its successor and says whether its turn has come. PEs are named by their number
//! plus one, and a free lock is all zeros.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use oxshmem_framework::AmoKind;

use crate::base::Result;

const MY_TURN: u32 = 1;
const SUCCESSOR_SHIFT: u32 = 1;

/// One PE's access to one lock. It is passed by value, so that the usual case keeps it in registers.
pub(super) trait Words: Copy {
    fn name(&self) -> u32;
    /// Its own, unless that is on a device.
    fn link(&self) -> Option<&AtomicU32>;
    /// Fetches that link on a device, or swaps 0 into it.
    fn update_link(self, kind: AmoKind) -> Result<u32>;
    /// Returns the old value.
    fn update_tail(&self, kind: AmoKind, new: u32, expected: u32) -> Result<u32>;
    /// Adds to the link of the PE with this name.
    fn notify(self, name: u32, bits: u32) -> Result<()>;
    /// Waits until [`read_link`] gives a value for which `is_over`, and returns that.
    fn wait(self, predecessor: Option<u32>, is_over: impl Fn(u32) -> bool) -> Result<u32>;
}

#[inline(always)]
pub(super) fn read_link(lock: impl Words) -> Result<u32> {
    match lock.link() {
        Some(link) => Ok(link.load(Acquire)),
        None => lock.update_link(AmoKind::Fetch),
    }
}

/// Joins the queue, and returns the name of the PE in front, or 0 if the lock is now this PE's.
#[inline(always)]
pub(super) fn join(lock: impl Words) -> Result<u32> {
    lock.update_tail(AmoKind::Swap, lock.name(), 0)
}

#[inline(always)]
pub(super) fn await_turn(lock: impl Words, predecessor: u32) -> Result<()> {
    lock.notify(predecessor, lock.name() << SUCCESSOR_SHIFT)?;
    lock.wait(Some(predecessor), |link| link & MY_TURN != 0)
        .map(drop)
}

#[inline(always)]
pub(super) fn take_if_free(lock: impl Words) -> Result<bool> {
    Ok(lock.update_tail(AmoKind::CompareSwap, lock.name(), 0)? == 0)
}

/// Hands the lock on. Returns false if nobody held it.
#[inline(always)]
pub(super) fn leave(lock: impl Words) -> Result<bool> {
    let has_successor = |link: u32| link >> SUCCESSOR_SHIFT != 0;
    let mut link = read_link(lock)?;
    if !has_successor(link) {
        match lock.update_tail(AmoKind::CompareSwap, 0, lock.name())? {
            0 => return Ok(false),
            last if last == lock.name() => {}
            // It has joined the queue, and is about to say so.
            _ => link = lock.wait(None, has_successor)?,
        }
    }
    // Both neighbours have written all that they will.
    match lock.link() {
        _ if link == 0 => {}
        Some(own) => own.store(0, Relaxed),
        None => drop(lock.update_link(AmoKind::Swap)?),
    }
    if has_successor(link) {
        lock.notify(link >> SUCCESSOR_SHIFT, MY_TURN)?;
    }
    Ok(true)
}
