//! The callers of the function that called a routine, so that a trace sees past a wrapper.
//!
//! As for a [`Caller`], each new path is unwound once, and later read from the stack.

use std::cell::RefCell;
use std::hint::black_box;
use std::ops::Range;
use std::{mem, ptr};

use rustc_hash::FxHashMap;

use crate::base::Routine;
use crate::observe::caller::Caller;

/// Return addresses from the innermost, and then zeros.
pub(super) type Chain = [usize; 3];

/// Beyond this many, new paths are not followed.
const MOST_PATHS: usize = 4096;

struct Paths {
    stack: Range<usize>,
    /// For each start of a chain that has been seen, the bytes from the anchor up to its next address.
    next: FxHashMap<(Routine, Chain), Option<usize>>,
}

thread_local! {
    static PATHS: RefCell<Paths> = RefCell::new(Paths { stack: own_stack(), next: FxHashMap::default() });
}

#[inline(never)]
pub(super) fn of(routine: Routine, caller: Caller) -> Chain {
    let anchor = 0usize;
    let anchor = black_box(&raw const anchor).expose_provenance();
    let alone = [caller.address(), 0, 0];
    // Exit handlers run after the thread's own storage has gone.
    PATHS
        .try_with(|paths| paths.borrow_mut().follow(routine, alone, anchor))
        .unwrap_or(alone)
}

impl Paths {
    fn follow(&mut self, routine: Routine, alone: Chain, anchor: usize) -> Chain {
        // A coroutine's stack has no known end.
        if !self.stack.contains(&anchor) {
            return alone;
        }
        let room = self.stack.end - anchor;
        let word_at = |depth| {
            // SAFETY: it is in this thread's stack, above a live frame.
            (depth < room).then(|| unsafe {
                ptr::with_exposed_provenance::<usize>(anchor + depth).read_volatile()
            })
        };
        let mut chain = alone;
        for level in 1.. {
            match self.next.get(&(routine, chain)) {
                Some(None) => return chain,
                Some(&Some(depth)) => chain[level] = word_at(depth).unwrap_or(0).max(1),
                None => break,
            }
        }
        if self.next.len() >= MOST_PATHS {
            return alone;
        }
        let (mut chain, mut below) = (alone, 0);
        let mut frames = above(alone[0]).into_iter();
        for level in 1.. {
            let found =
                frames
                    .next()
                    .filter(|_| level < chain.len())
                    .and_then(|(address, frame)| {
                        let mut depths = (below..frame.saturating_sub(anchor))
                            .step_by(size_of::<usize>())
                            .rev();
                        Some((
                            address,
                            depths.find(|&depth| word_at(depth) == Some(address))?,
                        ))
                    });
            self.next.insert((routine, chain), found.map(|it| it.1));
            let Some(found) = found else { break };
            (chain[level], below) = found;
        }
        chain
    }
}

/// The return addresses beyond `first`, each with the stack pointer of its frame.
fn above(first: usize) -> Vec<(usize, usize)> {
    let (mut frames, mut is_past) = (Vec::new(), false);
    backtrace::trace(|frame| {
        frames.extend(
            is_past
                .then(|| (frame.ip().addr(), frame.sp().addr()))
                .filter(|it| it.0 != 0),
        );
        is_past |= frame.ip().addr() == first;
        frames.len() + 1 < Chain::default().len()
    });
    frames
}

fn own_stack() -> Range<usize> {
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        let (mut attributes, mut start, mut len) = (mem::zeroed(), ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &raw mut attributes) == 0 {
            libc::pthread_attr_getstack(&raw const attributes, &raw mut start, &raw mut len);
            libc::pthread_attr_destroy(&raw mut attributes);
        }
        start.addr()..start.addr() + len
    }
}
