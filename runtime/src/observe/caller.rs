//! Where in the program a call came from.
//!
//! Unwinding takes microseconds, so it is done once for each call site. It also shows how far up
//! the stack that routine's return address lies, and later calls read it from there.

use std::cell::RefCell;
use std::ffi::c_void;
use std::fmt::{self, Display};
use std::hint::black_box;
use std::mem::{Discriminant, discriminant};

use std::ptr;

use backtrace::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};

use super::event::What;
use crate::base::Routine;
use crate::base::frames::{is_library_frame, name_of};
use crate::base::process::library_code;

/// A return address in the program, or 0. Showing it reads the program's debug information.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Caller(usize);

/// The frames from one routine down to [`Caller::of`].
#[derive(Default)]
struct Descent {
    /// Bytes from that function's anchor up to the return address.
    depth: Option<usize>,
    /// Those that unwinding has confirmed. Any other word at that depth is not believed.
    callers: FxHashSet<Caller>,
}

thread_local! {
    static PATHS: RefCell<FxHashMap<(Routine, Discriminant<What>), Descent>> = RefCell::default();
}

impl Caller {
    const UNKNOWN: Self = Self(0);

    #[inline(never)]
    pub(super) fn of(routine: Routine, what: &What) -> Self {
        let anchor = 0usize;
        let anchor = black_box(&raw const anchor).expose_provenance();
        let word_at = |depth: usize| {
            // SAFETY: the library's frames have reached this far up from the anchor, so it is in
            // this thread's stack.
            Self(unsafe { ptr::with_exposed_provenance::<usize>(anchor + depth).read_volatile() })
        };
        let find = |path: &mut Descent| {
            let seen = path.depth.map_or(Self::UNKNOWN, word_at);
            if path.callers.contains(&seen) {
                return seen;
            }
            let (caller, frame) = unwind();
            let depths = (0..frame.saturating_sub(anchor)).step_by(size_of::<usize>());
            path.depth = depths.rev().find(|&depth| word_at(depth) == caller);
            if path.depth.is_some() || caller == Self::UNKNOWN {
                path.callers.insert(caller);
            }
            caller
        };
        let key = (routine, discriminant(what));
        // Exit handlers run after the thread's own storage has gone.
        PATHS
            .try_with(|paths| find(paths.borrow_mut().entry(key).or_default()))
            .unwrap_or_else(|_| Self::by_unwinding())
    }

    pub fn address(self) -> usize {
        self.0
    }

    pub(super) fn by_unwinding() -> Self {
        unwind().0
    }
}

/// The first return address outside the library, and the stack pointer of its frame.
fn unwind() -> (Caller, usize) {
    let library = library_code();
    let (mut found, mut has_entered) = ((Caller::UNKNOWN, 0), false);
    backtrace::trace(|frame| {
        let is_ours = match library.is_empty() {
            true => program_symbol(frame.ip(), |_| ()).is_none(),
            false => library.contains(&frame.ip().addr()),
        };
        has_entered |= is_ours;
        if has_entered && !is_ours {
            found = (Caller(frame.ip().addr()), frame.sp().addr());
        }
        is_ours || !has_entered
    });
    found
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
