//! The words and cache lines through which the members of a group on a node signal each other.

#![allow(unsafe_code, reason = "it views memory that other processes write")]

use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use oxshmem_framework::{FLAG_BYTES, Group, LINES_BYTES, Place, Result, SHORT_BYTES, SpanMut};

pub const WORD: usize = 8;
pub const LINES: usize = LINES_BYTES / size_of::<Line>();

/// Bytes that are only ever copied.
#[repr(transparent)]
pub struct Bytes<const N: usize>(UnsafeCell<MaybeUninit<[u8; N]>>);

impl<const N: usize> Bytes<N> {
    /// For scratch memory, where clearing it would take as long as using it.
    #[inline(always)]
    pub fn uninit() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    #[inline(always)]
    pub fn first(&self, len: usize) -> SpanMut<'_> {
        // SAFETY: only a span's opaque calls reach the cell's contents.
        unsafe { SpanMut::new(self.0.get().cast(), N) }.part(0..len)
    }
}

/// Two share a cache line, so that a pair of PEs meet by moving one line once, not two twice.
#[repr(C, align(32))]
pub struct Flag {
    pub entered: AtomicU64,
    /// Used in turn, so that one can be written while a slow member reads the other.
    pub words: [Bytes<WORD>; 2],
}

const _: () = assert!(size_of::<Flag>() == FLAG_BYTES);

#[repr(C, align(64))]
pub struct Line {
    pub payload: Bytes<SHORT_BYTES>,
    pub step: AtomicU64,
}

/// A member's memory. Only it writes there.
#[derive(Clone)]
pub struct Member {
    pub rank: usize,
    place: Place,
    /// Keeps that mapped.
    group: Arc<dyn Group>,
    polls: u32,
}

impl Member {
    /// `None` unless the group is on a node.
    pub fn of(group: &Arc<dyn Group>, rank: usize) -> Result<Option<Self>> {
        let (facts, group) = (group.facts()?, group.clone());
        let place = group.place(rank as u32)?.filter(|_| facts.is_on_node);
        Ok(place.map(|place| Self {
            rank,
            place,
            group,
            polls: facts.polls,
        }))
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    #[inline(always)]
    pub fn flag(&self) -> &Flag {
        // SAFETY: the group vouches for the address, and any bits are a value.
        unsafe { &*ptr::with_exposed_provenance(self.place.flag) }
    }

    #[inline(always)]
    pub fn line(&self, index: usize) -> &Line {
        // SAFETY: the same.
        let lines: &[Line; LINES] = unsafe { &*ptr::with_exposed_provenance(self.place.lines) };
        &lines[index % LINES]
    }

    /// On this member itself: stores `step` in a word of its own. All that it wrote before is visible
    /// to whoever has awaited that.
    #[inline(always)]
    pub fn show(&self, word: &AtomicU64, step: u64) {
        word.store(step, Release);
        if self.has_sleepers() {
            self.wake(word);
        }
    }

    /// Only a hint: it orders nothing.
    pub fn has_entered(&self, step: u64) -> bool {
        self.flag().entered.load(Relaxed) >= step
    }

    #[inline(always)]
    pub fn has_sleepers(&self) -> bool {
        // SAFETY: as for its flag.
        let sleepers: &AtomicU32 = unsafe { &*ptr::with_exposed_provenance(self.place.sleepers) };
        sleepers.load(Relaxed) != 0
    }

    #[cold]
    fn wake(&self, word: &AtomicU64) {
        // A sleeper that is not woken looks again within a millisecond.
        let _ = self.group.wake(span_of(word));
    }

    /// Tests for as long as a running member may take to show `step`. Without the pause, the
    /// processor would have many loads under way to undo when the word changes.
    #[inline(always)]
    pub fn shows_soon(&self, word: &AtomicU64, step: u64) -> bool {
        word.load(Acquire) >= step
            || (1..self.polls).any(|_| {
                spin_loop();
                word.load(Acquire) >= step
            })
    }

    /// Waits until this member has shown `step`, or a later one, in a word of its own.
    #[inline(always)]
    pub fn await_step(&self, word: &AtomicU64, step: u64) -> Result<()> {
        if self.shows_soon(word, step) {
            Ok(())
        } else {
            self.keep_waiting(word, step)
        }
    }

    #[cold]
    fn keep_waiting(&self, word: &AtomicU64, step: u64) -> Result<()> {
        self.group
            .wait(Some(self.rank as u32), span_of(word), step, true)
    }
}

fn span_of(word: &AtomicU64) -> SpanMut<'_> {
    // SAFETY: the group reaches it only by atomics.
    unsafe { SpanMut::new(word.as_ptr().cast(), size_of::<u64>()) }
}
