//! Moves the ranges of an arena that are wholly resident onto huge pages, so at no cost in memory.
//!
//! A thread does it, since a program that only loads and stores never enters the library. The kernel
//! refuses to move a page that a driver has pinned, and tells the drivers that follow page tables.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use oxshmem_components::huge_page_size;
use oxshmem_framework::sanitizer;
use oxshmem_framework::transport::spawn_without_signals;
use rustix::param::page_size;

use super::arena::Arena;
use super::pages::{self, Pins};
use super::segment::Segment;
use crate::base::{Shared, lock};
use crate::job::exit;

/// A shorter arena gains too little to be worth a thread.
const LEAST_LEN: usize = 32 << 20;
/// Between two looks. It doubles from the first to the second while nothing more is touched.
const INTERVALS: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];
/// For each range that a look asks about, so that asking takes a hundredth of the time.
const REST: Duration = Duration::from_micros(50);
/// The kernel refuses while a page is busy, which passes, or pinned, which may not.
const TRIES: u8 = 4;

/// Of one huge page's worth of the arena.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// The offset of a page that was not resident. Until it is, the others need no look.
    missing: usize,
    /// [`TRIES`] once the range is huge.
    tries: u8,
}

struct State {
    segment: Segment,
    pins: Shared<Pins>,
    len: AtomicUsize,
    /// Locked during a look.
    ranges: Mutex<Vec<Progress>>,
    /// Ends the look, and asks for another.
    is_interrupted: AtomicBool,
    is_stopped: AtomicBool,
}

pub(super) struct HugePages {
    state: Arc<State>,
    /// `None` if the system gave none, which costs only speed.
    thread: Option<JoinHandle<()>>,
}

impl Arena {
    /// For an arena that has grown. `pins` are those of this PE.
    pub(super) fn offer_huge_pages(&self, pins: impl FnOnce() -> Shared<Pins>) {
        let (len, params) = (self.len(), &self.job.params);
        let is_suited = len >= LEAST_LEN
            && self.is_on_host
            && self.growth.is_some_and(|growth| !growth.is_pinned)
            && self.base().is_multiple_of(huge_page_size());
        // Check mode would take the thread for the program's, and find no deadlock. LeakSanitizer
        // would warn of it in every forked child.
        let is_watched = || params.check || sanitizer::unwatched_pthread_create().is_some();
        if is_suited && params.huge_pages && !is_watched() {
            let start = || HugePages::start(self.segment.clone(), pins());
            self.huge_pages.get_or_init(start).grow_to(len);
        }
    }
}

impl HugePages {
    fn start(segment: Segment, pins: Shared<Pins>) -> Self {
        let state = Arc::new(State {
            segment,
            pins,
            len: AtomicUsize::new(0),
            ranges: Mutex::default(),
            is_interrupted: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
        });
        let own = state.clone();
        let thread = spawn_without_signals("oxshmem-pages", None, move || own.watch()).ok();
        Self { state, thread }
    }

    fn grow_to(&self, len: usize) {
        self.state.len.store(len, Relaxed);
    }

    /// Runs `discard`, which gives these bytes' pages back. A move meanwhile would fill the hole.
    pub fn discarding(&self, offsets: Range<usize>, discard: impl FnOnce()) {
        self.state.is_interrupted.store(true, Relaxed);
        let (mut ranges, huge) = (lock(&self.state.ranges), huge_page_size());
        discard();
        let touched = ranges.iter_mut().take(offsets.end.div_ceil(huge));
        (touched.skip(offsets.start / huge)).for_each(|range| *range = Progress::default());
        self.state.is_interrupted.store(true, Relaxed);
    }
}

impl Drop for HugePages {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl State {
    fn watch(&self) {
        let (mut interval, mut rest) = (INTERVALS[0], Duration::ZERO);
        let (mut seen, mut is_unfinished) = (0, false);
        loop {
            thread::park_timeout(interval.max(rest));
            // After `pthread_exit` in `main`, this thread must not keep the process alive.
            if self.is_stopped.load(Relaxed) || exit::starter_has_ended() {
                return;
            }
            let resident = self.segment.resident().unwrap_or(0);
            let has_changed = self.is_interrupted.swap(false, Relaxed) || resident != seen;
            interval = match has_changed {
                true => INTERVALS[0],
                false => INTERVALS[1].min(2 * interval),
            };
            if has_changed || is_unfinished {
                let asked;
                (asked, is_unfinished) = self.look();
                (seen, rest) = (resident, REST * asked);
            }
        }
    }

    /// Returns how many ranges it asked about, and whether it left some that could be moved.
    fn look(&self) -> (u32, bool) {
        let (mut ranges, huge) = (lock(&self.ranges), huge_page_size());
        ranges.resize(self.len.load(Relaxed) / huge, Progress::default());
        let (mut asked, mut is_unfinished) = (0, false);
        for (index, range) in (0..).zip(&mut *ranges).filter(|it| it.1.tries < TRIES) {
            let is_unwanted = self.is_interrupted.load(Relaxed) || self.is_stopped.load(Relaxed);
            // With a pin, the tries would be wasted.
            if is_unwanted || self.pins.any() {
                return (asked, true);
            }
            let bytes = self.segment.local().part(index * huge, huge).span_mut();
            asked += 1;
            if pages::first_missing(bytes.part(range.missing..range.missing + page_size()))
                .is_some()
            {
                continue;
            }
            if let Some(missing) = pages::first_missing(bytes) {
                range.missing = missing;
                continue;
            }
            let Err(error) = pages::collapse(bytes) else {
                range.tries = TRIES;
                continue;
            };
            range.tries += 1;
            is_unfinished = true;
            // Each search for a free huge page is dear.
            if error.kind() == ErrorKind::OutOfMemory {
                break;
            }
        }
        (asked, is_unfinished)
    }
}
