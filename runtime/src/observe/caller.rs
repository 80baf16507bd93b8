//! Where in the program a call came from.
//!
//! Unwinding takes microseconds, so it is done once for each path. It also shows how far up the stack
//! that path's return addresses lie, and later calls read them from there.

use std::cell::{LazyCell, RefCell};
use std::ffi::c_void;
use std::fmt::{self, Display};
use std::hint::black_box;
use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use backtrace::Symbol;
use rustc_hash::FxHashMap;

use super::event::What;
use crate::base::Routine;
use crate::base::frames::{is_library_frame, name_of};
use crate::base::process::library_code;

/// A return address in the program, or 0. Showing it reads the program's debug information.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Caller(usize);

/// The program's return addresses from the innermost, and then zeros.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Chain(pub [usize; LEVELS]);

const LEVELS: usize = 3;
/// Beyond this many, new paths are followed only to their first caller.
const MOST_PATHS: usize = 4096;

static SEES_PAST_WRAPPERS: AtomicBool = AtomicBool::new(false);

/// Has chains go on beyond the first caller.
pub(super) fn see_past_wrappers() {
    SEES_PAST_WRAPPERS.store(true, Relaxed);
}

/// A way down the library's frames, and how many return addresses are wanted.
type Descent = (Routine, Discriminant<What>, usize);

struct Paths {
    stack: LazyCell<Range<usize>>,
    /// For each start of a chain that unwinding has confirmed, the bytes from the anchor up to its
    /// next address, if it has one.
    next: FxHashMap<(Descent, Chain), Option<usize>>,
}

thread_local! {
    static PATHS: RefCell<Paths> = RefCell::new(Paths { stack: LazyCell::new(own_stack), next: FxHashMap::default() });
}

impl Chain {
    #[inline(never)]
    pub(super) fn of(routine: Routine, what: &What) -> Self {
        let anchor = 0usize;
        let anchor = black_box(&raw const anchor).expose_provenance();
        // Exit handlers run after the thread's own storage has gone.
        PATHS
            .try_with(|paths| paths.borrow_mut().follow(routine, what, anchor))
            .unwrap_or_else(|_| Self::by_unwinding())
    }

    pub(super) fn by_unwinding() -> Self {
        Self(unwind(1).map(|frame| frame.0))
    }

    pub fn first(self) -> Caller {
        Caller(self.0[0])
    }
}

impl Paths {
    fn follow(&mut self, routine: Routine, what: &What, anchor: usize) -> Chain {
        let descent = |levels| (routine, discriminant(what), levels);
        // A coroutine's stack has no known end, so only the library's own frames are read there.
        if SEES_PAST_WRAPPERS.load(Relaxed) && self.stack.contains(&anchor) {
            let above = anchor..self.stack.end;
            if let Some(chain) = self.recall(descent(LEVELS), &above) {
                return chain;
            } else if self.next.len() < MOST_PATHS {
                return self.learn(descent(LEVELS), &above);
            }
        }
        let above = anchor..usize::MAX;
        self.recall(descent(1), &above)
            .unwrap_or_else(|| self.learn(descent(1), &above))
    }

    fn recall(&self, descent: Descent, above: &Range<usize>) -> Option<Chain> {
        let (mut chain, mut level) = (Chain::default(), 0);
        while let Some(depth) = *self.next.get(&(descent, chain))? {
            chain.0[level] = word_at(above, depth).filter(|&it| it != 0)?;
            level += 1;
        }
        Some(chain)
    }

    fn learn(&mut self, descent: Descent, above: &Range<usize>) -> Chain {
        let (frames, mut chain, mut below) = (unwind(descent.2), Chain::default(), 0);
        for (level, (address, frame)) in frames.into_iter().enumerate().take_while(|it| it.1.0 != 0)
        {
            let depths = (below..frame.saturating_sub(above.start)).step_by(size_of::<usize>());
            match depths.rev().find(|&it| word_at(above, it) == Some(address)) {
                Some(depth) => below = depth,
                // The first caller is worth unwinding every time.
                None if level == 0 => return Chain([address, 0, 0]),
                None => break,
            }
            self.next.insert((descent, chain), Some(below));
            chain.0[level] = address;
        }
        self.next.entry((descent, chain)).or_insert(None);
        chain
    }
}

fn word_at(above: &Range<usize>, depth: usize) -> Option<usize> {
    // SAFETY: it is above a live frame, and within this thread's stack or the library's frames.
    (depth < above.len()).then(|| unsafe {
        ptr::with_exposed_provenance::<usize>(above.start + depth).read_volatile()
    })
}

/// The first return addresses outside the library, each with the stack pointer of its frame.
fn unwind(levels: usize) -> [(usize, usize); LEVELS] {
    let library = library_code();
    let is_ours = |address: *mut c_void| match library.is_empty() {
        true => program_symbol(address, |_| ()).is_none(),
        false => library.contains(&address.addr()),
    };
    let (mut frames, mut found, mut has_entered) = ([(0, 0); LEVELS], 0, false);
    backtrace::trace(|frame| {
        if found == 0 && is_ours(frame.ip()) {
            has_entered = true;
        } else if has_entered {
            frames[found] = (frame.ip().addr(), frame.sp().addr());
            found += 1;
        }
        found < levels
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

/// What `read` makes of the innermost of the program's own functions at a return address.
fn program_symbol<T>(address: *mut c_void, read: impl Fn(&Symbol) -> T) -> Option<T> {
    let mut found = None;
    backtrace::resolve(address, |symbol| {
        if found.is_none() && !is_library_frame(&name_of(symbol), symbol.filename()) {
            found = Some(read(symbol));
        }
    });
    found
}

/// `file:line`, or as much as is known.
impl Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |symbol: &Symbol| match symbol.filename().zip(symbol.lineno()) {
            Some((file, line)) => format!("{}:{line}", file.display()),
            None => format!("{} (compile with -g for the line)", name_of(symbol)),
        };
        let place = program_symbol(ptr::without_provenance_mut(self.0), describe);
        f.write_str(place.as_deref().unwrap_or("an unknown place"))
    }
}
