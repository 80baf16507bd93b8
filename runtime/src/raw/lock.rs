//! Locks: first come, first served, and each waiter watches only its own memory.
//!
//! The program's `long` is the two words of a `queue`: the tail, then the link.

mod queue;

use std::sync::atomic::AtomicU32;

use oxshmem_framework::{AmoKind, Arena as Segment, Result};

use self::queue::Words;
use super::{Call, CtxHandle, Routine, amo};
use crate::failure::{Op, bail};
use crate::memory::Place;
use crate::observe::{LockAction, What};
use crate::wait::{self, Bell, Waiter};

struct Lock {
    op: Op,
    tail: *mut u32,
    link: &'static AtomicU32,
    link_place: Place,
    home: i32,
}

impl Lock {
    #[inline(always)]
    fn at(op: Op, address: *mut i64) -> Result<Self> {
        let place = op.world.segments.locate(address.addr(), 8)?;
        if !address.is_aligned() {
            bail!("address {address:p} is misaligned for a lock");
        }
        let tail = address.cast::<u32>();
        Ok(Self {
            op,
            tail,
            // SAFETY: it is symmetric and aligned, and outlives the call.
            link: unsafe { AtomicU32::from_ptr(tail.add(1)) },
            link_place: place.add(4),
            // Spreads the traffic of an array of locks.
            home: ((place.offset / 8) as u32 % op.world.n_pes) as i32,
        })
    }

    fn call(&self) -> Call {
        let (routine, ctx) = (self.op.routine, CtxHandle::DEFAULT);
        Call { routine, ctx }
    }
}

impl Words for Lock {
    fn link(&self) -> &AtomicU32 {
        self.link
    }

    fn name(&self) -> u32 {
        self.op.world.pe + 1
    }

    #[inline]
    fn update_tail(&self, kind: AmoKind, new: u32, expected: u32) -> u32 {
        // SAFETY: the context is the default one, and the word is checked.
        unsafe { amo::fetch(self.call(), kind, self.tail, new, expected, self.home) }
    }

    fn notify(&self, name: u32, bits: u32) {
        let (world, pe) = (self.op.world, name - 1);
        // SAFETY: the context is the default one, and the word is checked.
        unsafe {
            amo::post(
                self.call(),
                AmoKind::Add,
                self.link.as_ptr(),
                bits,
                pe as i32,
            )
        };
        let mapped = world
            .node
            .index_of(pe)
            .and_then(|index| world.segments.mapped(self.link_place, index));
        if let Some(link) = mapped {
            // SAFETY: it is that PE's link, mapped and aligned.
            wait::ring(
                unsafe { AtomicU32::from_ptr(link.cast()) },
                world.boards.own_sleepers(),
            );
        }
    }

    fn wait(&self, predecessor: Option<u32>, look: impl Fn() -> Result<u32, u32>) -> Result<u32> {
        let world = self.op.world;
        if let Some(found) = wait::glance(world, || look().ok()) {
            return Ok(found);
        }
        let awaited = predecessor.map(|name| name - 1);
        // Only a PE whose atomics land at once can ring after them.
        let ringer = awaited.and_then(|pe| world.node.index_of(pe));
        let is_mapped =
            self.link_place.segment != Segment::STATICS || world.segments.maps_all_variables;
        let ringer = ringer.filter(|_| world.is_bare && is_mapped);
        let mut waiter = Waiter::new(self.op, awaited);
        loop {
            let last_seen = match look() {
                Ok(found) => return Ok(found),
                Err(seen) => seen,
            };
            waiter.pause(ringer.map(|index| Bell {
                word: self.link,
                last_seen,
                sleepers: world.boards.sleepers(index),
            }))?;
        }
    }
}

pub fn set(routine: Routine, address: *mut i64) {
    let what = || What::Lock(LockAction::Set, address);
    routine.observe(
        what,
        #[inline(always)]
        move |op| {
            let lock = Lock::at(op, address)?;
            match queue::join(&lock) {
                0 => Ok(()),
                last if last == lock.name() => {
                    bail!("this PE already holds the lock at {address:p}")
                }
                last if last > op.world.n_pes => {
                    bail!("the lock at {address:p} was not initialized to zero")
                }
                last => queue::await_turn(&lock, last),
            }
        },
    );
}

/// Returns whether it got the lock.
pub fn test(routine: Routine, address: *mut i64) -> bool {
    let what = || What::Lock(LockAction::Test, address);
    let is_ours = |&is_ours: &bool| is_ours.into();
    routine.observe_result(
        what,
        is_ours,
        #[inline(always)]
        move |op| {
            let lock = Lock::at(op, address)?;
            let is_ours = queue::take_if_free(&lock);
            if !is_ours {
                op.world.idle()?;
            }
            Ok(is_ours)
        },
    )
}

pub fn clear(routine: Routine, address: *mut i64) {
    let what = || What::Lock(LockAction::Clear, address);
    routine.observe(
        what,
        #[inline(always)]
        move |op| {
            let lock = Lock::at(op, address)?;
            // In a bare context the atomic that hands the lock on is itself a full fence.
            if !CtxHandle::DEFAULT.is_bare() {
                op.quiet()?;
            }
            if !queue::leave(&lock)? {
                bail!("nobody holds the lock at {address:p}");
            }
            Ok(())
        },
    );
}
