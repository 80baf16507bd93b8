//! The executable's global and static variables, as an arena.
//!
//! Where it is safe they move onto a memory file that the node's PEs map. Otherwise they stay where
//! they are, and peers reach them through the network or their owner's service.

mod executable;
mod identity;
mod moving;

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use oxshmem_framework::{SpanMut, Ticket};

use self::executable::{Executable, pages};
pub(super) use self::moving::{Image, have_moved};
use super::fork;
use crate::base::process::{global_symbol, has_one_thread, library_code};
use crate::base::{Error, Result, bail};

/// Where the variables are. A Rust program has none.
#[derive(Default)]
pub(crate) struct Statics {
    /// The segment. It has gaps where constants, or nothing, lie between the parts below.
    pub span: Range<usize>,
    /// Runs of whole pages.
    pub writable: Vec<Range<usize>>,
    /// The one that has the fast path.
    pub main_run: Range<usize>,
    /// Read-only data that holds addresses, and so has to be read from its owner.
    pub relocated: Vec<Relocated>,
    /// Read-only data that is the same on every PE.
    pub constants: Vec<Range<usize>>,
    /// Equal on PEs that run the same executable.
    pub identity: u64,
}

pub(crate) struct Relocated {
    pub bytes: Range<usize>,
    /// The address of a writable copy of its pages, for an adapter to register.
    pub copy: usize,
}

static STATICS: OnceLock<Statics> = OnceLock::new();

/// Leaves the variables alone: a Rust program's are not symmetric.
pub(crate) fn forgo() {
    STATICS.get_or_init(Statics::default);
}

pub(crate) fn get() -> Result<&'static Statics> {
    fork::register_handlers();
    let statics = match STATICS.get() {
        Some(statics) => statics,
        None => {
            let found = Statics::find().map_err(Error::failed);
            let found = found.map_err(|error| error.context("cannot copy the program's data"))?;
            STATICS.get_or_init(|| found)
        }
    };
    // A forked child's are private again, and it may be the one to become a PE.
    if !statics.span.is_empty() {
        move_if_safe();
    }
    Ok(statics)
}

/// Moves the variables, unless a thread could write one meanwhile or a fork handler could run before
/// ours. If that fails they stay where they are.
pub(crate) fn move_if_safe() {
    if !have_moved() && has_one_thread() && sees_every_fork_handler() {
        fork::register_handlers();
        // SAFETY: there is one thread.
        let _ = unsafe { moving::move_to_file() };
    }
}

/// Whether `pthread_atfork` leads to this library's hook. It does if the program is linked with the
/// library, and then none of its code has run before, to pin the variables for instance.
fn sees_every_fork_handler() -> bool {
    library_code().contains(&global_symbol(c"__register_atfork").addr())
}

/// For a signal handler, just before a core dump.
pub(super) fn leave_holes_out_of_dump() {
    let executable = Executable::own();
    let base = executable.span().start;
    for run in executable.writable() {
        moving::FILE.leave_holes_out_of_dump(base, run.start - base..run.end - base);
    }
}

impl Statics {
    fn find() -> io::Result<Self> {
        let executable = Executable::own();
        let writable = Vec::from_iter(executable.writable());
        // Flags and counters start as zeros, and any run without those is of long arrays.
        let main_run = writable
            .iter()
            .max_by_key(|run| (executable.has_zeroed_in(run), run.len()));
        let relocated = executable.relocated().map(|bytes| {
            let copy = moving::writable_copy(pages(bytes.clone()))?;
            Ok(Relocated { bytes, copy })
        });
        Ok(Self {
            span: executable.span(),
            main_run: main_run.cloned().unwrap_or_default(),
            writable,
            relocated: relocated.collect::<io::Result<_>>()?,
            constants: executable.constant().collect(),
            identity: identity::of(executable),
        })
    }

    /// What another PE needs to map them.
    pub fn export(&self) -> Result<Ticket> {
        match moving::FILE.get().filter(|_| !self.span.is_empty()) {
            Some(_) => Ok(moving::FILE.ticket()?),
            None => bail!("the variables have not moved, or the program has closed their file"),
        }
    }

    /// What is to be registered, each after its offset. An adapter cannot register read-only pages
    /// for writing, so it gets a copy of those.
    pub fn parts(&self) -> impl Iterator<Item = (usize, SpanMut<'static>)> {
        let writable = self.writable.iter().map(|run| (run.clone(), run.start));
        let relocated = self
            .relocated
            .iter()
            .map(|it| (pages(it.bytes.clone()), it.copy));
        writable.chain(relocated).map(|(pages, start)| {
            let start = std::ptr::with_exposed_provenance_mut(start);
            // SAFETY: the pages are writable, and stay for as long as the process does.
            (pages.start - self.span.start, unsafe {
                SpanMut::new(start, pages.len())
            })
        })
    }
}
