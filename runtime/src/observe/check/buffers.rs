//! Finds a buffer that changes before the non-blocking call that has it is complete.

use std::hash::Hasher;
use std::sync::Mutex;

use oxshmem_framework::{Kept, Span, SpanMut};
use rustc_hash::{FxHashMap, FxHasher};
use rustix::mm::{MsyncFlags, msync};

use crate::base::{Result, bail, lock};
use crate::memory::Local;
use crate::observe::event::{Event, LockAction, Together, What};
use crate::rma::CtxHandle;

/// Outstanding puts that are followed on one context.
const MOST: usize = 4096;
/// `free` may unmap a buffer of this size.
const LARGE: usize = 64 << 10;

/// The operations that a call completes. To count too many only lets a mistake through.
#[derive(Clone, Copy)]
pub(super) enum Completed<'a> {
    All,
    Context(CtxHandle),
    Pes(CtxHandle, &'a [i32]),
}

impl Completed<'_> {
    pub fn by(what: &What) -> Option<Self> {
        use Together::{Allocate, Barrier, DestroySpace, DestroyTeam, Finalize, Free, Reallocate};
        Some(match *what {
            What::Quiet(ctx) | What::DestroyContext(ctx) => Self::Context(ctx),
            What::Lock(LockAction::Clear, _, _) | What::Together(_, Barrier | Allocate { .. }) => {
                Self::Context(CtxHandle::DEFAULT)
            }
            What::Together(
                _,
                Free { .. } | Reallocate { .. } | DestroySpace(..) | DestroyTeam | Finalize,
            ) => Self::All,
            _ => return None,
        })
    }

    /// `pe` is as the context numbers it.
    pub fn includes(self, (ctx, pe): (CtxHandle, i32)) -> bool {
        match self {
            Self::All => true,
            Self::Context(completed) => completed == ctx,
            Self::Pes(completed, pes) => completed == ctx && pes.contains(&pe),
        }
    }
}

/// The host buffer of a non-blocking call, and what it held. It is dropped by the time of the quiet.
pub(super) struct Watched {
    bytes: Kept<Span<'static>>,
    writable: Option<Kept<SpanMut<'static>>>,
    hash: u64,
}

fn hash(bytes: Span<'_>) -> u64 {
    let (mut hasher, mut buffer) = (FxHasher::default(), [0; 1024]);
    for start in (0..bytes.len()).step_by(buffer.len()) {
        let piece = &mut buffer[..1024.min(bytes.len() - start)];
        SpanMut::from(&mut *piece).copy_from(bytes.part(start..(start + 1024).min(bytes.len())));
        hasher.write(piece);
    }
    hasher.finish()
}

impl Watched {
    /// `None` unless it lasts until the quiet.
    pub fn new(buffer: Local<'_>) -> Option<Self> {
        // SAFETY: it is valid until a quiet, before which check mode lets go of it.
        buffer.lasts().then(|| unsafe {
            let writable = buffer.is_writable().then(|| buffer.span_mut().keep());
            Self {
                bytes: buffer.span().keep(),
                writable,
                hash: hash(buffer.span()),
            }
        })
    }

    /// For a get, or an atomic that fetches.
    pub fn to_fill(&self) -> Option<Local<'_>> {
        self.writable.map(|span| Local::from(*span))
    }

    pub fn overlaps(&self, other: Local<'_>) -> bool {
        let start = self.bytes.as_ptr().addr();
        other.address() < start + self.bytes.len()
            && start < other.address().saturating_add(other.len())
    }

    pub fn has_changed(&self) -> bool {
        let (start, len) = (self.bytes.as_ptr().cast_mut(), self.bytes.len());
        let into_page = start.addr() % rustix::param::page_size();
        let is_unmapped = || {
            // SAFETY: this `msync` only looks the pages up.
            unsafe {
                msync(
                    start.wrapping_sub(into_page).cast(),
                    into_page + len,
                    MsyncFlags::ASYNC,
                )
            }
            .is_err()
        };
        (len >= LARGE && is_unmapped()) || hash(*self.bytes) != self.hash
    }
}

/// Those of outstanding puts, by context.
#[derive(Default)]
pub(super) struct Sources(Mutex<FxHashMap<CtxHandle, Vec<(Event, Watched)>>>);

impl Sources {
    pub fn note(&self, event: &Event, source: Local<'_>) {
        if let What::Put(put) = event.what
            && put.is_nbi
        {
            let mut all = lock(&self.0);
            let sources = all.entry(put.ctx).or_default();
            if sources.len() < MOST {
                sources.extend(Some(*event).zip(Watched::new(source)));
            }
        }
    }

    /// It keeps the lock, so that no other thread's quiet returns while a buffer is being read.
    pub fn verify(&self, completed: Completed<'_>) -> Result<()> {
        let mut all = lock(&self.0);
        for sources in all.values_mut() {
            let mut done = sources.extract_if(.., |it| {
                it.0.what.route().is_some_and(|to| completed.includes(to))
            });
            if let Some((put, _)) = done.find(|(_, source)| source.has_changed()) {
                bail!(
                    "the source of {} was changed before this call completed it",
                    put.describe(None)
                );
            }
        }
        all.retain(|_, sources| !sources.is_empty());
        Ok(())
    }
}
