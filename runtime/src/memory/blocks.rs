//! The blocks that a program has in an arena, and the pages that they no longer need.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::allocator::{Allocator, Request, SMALL_ALIGN};
use crate::base::lock;

/// Once this much less is in use than was, free ranges go back to the system. A loop that allocates
/// and frees less than this pays for no page faults.
const TRIM_AFTER: usize = 32 << 20;
/// Shorter ranges are not worth a system call.
pub(super) const LONG_RANGE: usize = 256 << 10;

/// It works on offsets, and meets no other PE.
pub(crate) struct Blocks {
    is_trim_due: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    allocator: Allocator,
    /// Beyond it the arena has never been handed out, and is still zero.
    high_water: usize,
    /// The most that was in use since the last trim.
    peak: usize,
}

impl State {
    /// Returns how many of the bytes may not be zero.
    fn hand_out(&mut self, offset: usize, len: usize) -> usize {
        let used_before = self.high_water.saturating_sub(offset).min(len);
        self.peak = self.peak.max(self.allocator.in_use());
        self.high_water = self
            .high_water
            .max(offset + len.next_multiple_of(SMALL_ALIGN));
        used_before
    }
}

impl Blocks {
    pub(super) fn new(starts_as_zeros: bool) -> Self {
        let high_water = if starts_as_zeros { 0 } else { usize::MAX };
        Self {
            is_trim_due: AtomicBool::new(false),
            state: Mutex::new(State {
                high_water,
                ..State::default()
            }),
        }
    }

    pub(super) fn grow_to(&self, len: usize) {
        lock(&self.state)
            .allocator
            .grow_to(len / SMALL_ALIGN * SMALL_ALIGN);
    }

    /// The new block's offset, and how many of its `len` bytes may not be zero.
    #[inline]
    pub(super) fn allocate(&self, request: Request, len: usize) -> Option<(usize, usize)> {
        let mut state = lock(&self.state);
        let offset = state.allocator.allocate(request)?;
        Some((offset, state.hand_out(offset, len)))
    }

    /// The least length of the arena at which `request` fits.
    pub fn needed_for(&self, request: Request) -> usize {
        lock(&self.state).allocator.capacity_for(request)
    }

    /// The length of the block that starts at `offset`.
    pub fn len_of(&self, offset: usize) -> Option<usize> {
        lock(&self.state).allocator.len_of(offset)
    }

    /// Returns false if no block starts there. Other PEs may use the block until the closing barrier,
    /// so its pages stay until a trim.
    #[inline]
    pub fn free(&self, offset: usize) -> bool {
        let mut state = lock(&self.state);
        let was_freed = state.allocator.free(offset);
        self.note_release(&state);
        was_freed
    }

    /// The length of the arena at which the block could be resized, if nothing lies after it.
    pub fn needed_to_resize(&self, offset: usize, request: Request) -> Option<usize> {
        lock(&self.state)
            .allocator
            .capacity_to_resize(offset, request)
    }

    /// Changes a block's length where it lies, if there is room.
    pub fn resize(&self, offset: usize, request: Request, len: usize) -> bool {
        let mut state = lock(&self.state);
        let is_resized = state.allocator.resize(offset, request);
        if is_resized {
            state.hand_out(offset, len);
            self.note_release(&state);
        }
        is_resized
    }

    #[inline]
    fn note_release(&self, state: &State) {
        if state.peak - state.allocator.in_use() >= TRIM_AFTER {
            self.is_trim_due.store(true, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn is_trim_due(&self) -> bool {
        self.is_trim_due.load(Relaxed)
    }

    /// Shows `discard` the long free ranges, if pages can be discarded now.
    pub(super) fn trim(&self, discard: Option<impl FnMut(Range<usize>)>) {
        let mut state = lock(&self.state);
        self.is_trim_due.store(false, Relaxed);
        if let Some(discard) = discard {
            state.peak = state.allocator.in_use();
            state.allocator.free_ranges(LONG_RANGE).for_each(discard);
        }
    }
}
