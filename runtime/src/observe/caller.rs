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

use rustc_hash::{FxHashMap, FxHashSet};

use super::What;
use crate::failure::Routine;

/// A return address in the program, or 0. Showing it reads the program's debug information.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Caller(usize);

/// The frames from one routine down to [`Caller::of`].
#[derive(Default)]
struct Path {
    /// Bytes from that function's anchor up to the return address.
    depth: Option<usize>,
    /// Those that unwinding has confirmed. Any other word at that depth is not believed.
    callers: FxHashSet<Caller>,
}

thread_local! {
    static PATHS: RefCell<FxHashMap<(Routine, Discriminant<What>), Path>> = RefCell::default();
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
        let find = |path: &mut Path| {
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

    pub(super) fn by_unwinding() -> Self {
        unwind().0
    }
}

/// The first return address outside the library, and the stack pointer of its frame.
fn unwind() -> (Caller, usize) {
    let library = object_of(unwind as *const c_void).dli_fbase;
    // SAFETY: `getauxval` has no preconditions.
    let executable = object_of(unsafe { libc::getauxval(libc::AT_PHDR) } as *const c_void);
    let mut found = (Caller::UNKNOWN, 0);
    // Linked into the executable, the library has no edge to find.
    if library != executable.dli_fbase {
        let mut has_entered = false;
        backtrace::trace(|frame| {
            let is_ours = object_of(frame.ip()).dli_fbase == library;
            has_entered |= is_ours;
            if has_entered && !is_ours {
                found = (Caller(frame.ip().addr()), frame.sp().addr());
            }
            is_ours || !has_entered
        });
    }
    found
}

fn object_of(address: *const c_void) -> libc::Dl_info {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` does not follow the address.
    unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr(address, &raw mut info);
        info
    }
}

/// `file:line`, or as much as is known.
impl Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = ptr::without_provenance_mut(self.0);
        let (mut line, mut function) = (None, None);
        // The innermost of inlined functions comes first.
        backtrace::resolve(address, |symbol| {
            if let (None, Some(file), Some(number)) = (&line, symbol.filename(), symbol.lineno()) {
                line = Some(format!("{}:{number}", file.display()));
            }
            function = symbol.name().map(|name| name.to_string());
        });
        let offset = self.0 - object_of(address).dli_fbase.addr();
        match (line, function) {
            (Some(line), _) => f.write_str(&line),
            (_, Some(function)) => write!(f, "{function} (compile with -g for the line)"),
            _ if *self == Self::UNKNOWN => f.write_str("an unknown place"),
            _ => write!(f, "offset {offset:#x} (compile with -g for the line)"),
        }
    }
}
