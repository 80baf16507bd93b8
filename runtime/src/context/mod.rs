//! Contexts: their handles, their teams and their lifetimes.

mod atomics;
mod issue;
mod kinds;
mod paths;
mod variables;

use std::collections::{BTreeSet, VecDeque};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use oxshmem_framework::{Result, Sharing};

pub(crate) use self::issue::Issuer;
use self::paths::Paths;
use crate::failure::{Op, bail};
use crate::kinds::{Lanes, has_devices};
use crate::lock;
use crate::team::{Members, Team, TeamHandle};
use crate::world::{ThreadLevel, World};

/// Destroyed contexts that are kept from reuse, so that a stale handle is noticed.
const QUARANTINE: usize = 64;

/// `shmem_ctx_t`: one of the constants, or the address of a [`Slot`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
#[doc(hidden)]
pub struct CtxHandle(pub(crate) usize);

/// What the fast path reads of a context. Slots are never freed, so any handle can be followed.
#[repr(align(64))]
struct Slot {
    /// The team, where it is a triplet; otherwise `size` is 0 and calls take the slow path.
    start: AtomicU32,
    stride: AtomicU32,
    size: AtomicU32,
    /// Only the CPU's own instructions are ever issued, so its fences are all it takes.
    is_bare: AtomicBool,
    context: AtomicPtr<Context>,
}

pub(crate) struct Context {
    pub team: TeamHandle,
    members: Members,
    /// `None` in a bare context.
    paths: Option<Paths>,
    lanes: Lanes,
}

impl Context {
    pub fn progress(&self) -> Result<()> {
        self.paths
            .as_ref()
            .map_or(Ok(()), |paths| paths.order.progress())
    }
}

static DEFAULT: Slot = Slot::empty();
static COLLECTIVE: Slot = Slot::empty();
static RETIRED: Mutex<VecDeque<&'static Slot>> = Mutex::new(VecDeque::new());
/// Those that have been filled, by address.
static FILLED: Mutex<BTreeSet<CtxHandle>> = Mutex::new(BTreeSet::new());

/// Once there is a device kind, any context may have a device's queue to complete.
pub(crate) fn withdraw_bare_contexts() {
    for slot in lock(&FILLED).iter().filter_map(|handle| handle.slot()) {
        slot.is_bare.store(false, Relaxed);
    }
}

impl Slot {
    const fn empty() -> Self {
        Self {
            start: AtomicU32::new(0),
            stride: AtomicU32::new(0),
            size: AtomicU32::new(0),
            is_bare: AtomicBool::new(false),
            context: AtomicPtr::new(ptr::null_mut()),
        }
    }

    fn fill(&'static self, context: Context) {
        if let Members::Strided {
            start,
            stride,
            size,
        } = context.members
        {
            self.start.store(start, Relaxed);
            self.stride.store(stride as u32, Relaxed);
            self.size.store(size, Relaxed);
        }
        let mut filled = lock(&FILLED);
        filled.insert(CtxHandle(ptr::from_ref(self).expose_provenance()));
        let is_bare = context.paths.is_none() && !has_devices() && !crate::observe::is_on();
        self.is_bare.store(is_bare, Relaxed);
        self.context
            .store(Box::into_raw(Box::new(context)), Release);
    }

    fn clear(&self) {
        self.size.store(0, Relaxed);
        self.is_bare.store(false, Relaxed);
        let context = self.context.swap(ptr::null_mut(), Acquire);
        if !context.is_null() {
            // SAFETY: `fill` boxed it, and a program may not use a context while destroying it.
            drop(unsafe { Box::from_raw(context) });
        }
    }
}

impl CtxHandle {
    pub const INVALID: Self = Self(0);
    pub const DEFAULT: Self = Self(1);

    /// The collectives' own context. On the default one, each `shmem_barrier_all` would wait for
    /// the signals of the last to be acknowledged.
    pub(crate) fn collective() -> Self {
        Self(ptr::from_ref(&COLLECTIVE).expose_provenance())
    }

    #[inline(always)]
    fn slot(self) -> Option<&'static Slot> {
        match self {
            Self::DEFAULT => Some(&DEFAULT),
            // SAFETY: any other handle is null or came from `create`, and slots are never freed.
            Self(address) => unsafe { ptr::with_exposed_provenance::<Slot>(address).as_ref() },
        }
    }

    /// The job's number for a PE of the context's team. `None` leaves it to the slow path.
    #[inline(always)]
    pub(crate) fn world_pe(self, pe: i32) -> Option<usize> {
        let pe = pe as u32;
        if self == Self::DEFAULT {
            return Some(pe as usize);
        }
        let slot = self.slot().filter(|slot| pe < slot.size.load(Relaxed))?;
        let step = slot.stride.load(Relaxed).wrapping_mul(pe);
        Some(slot.start.load(Relaxed).wrapping_add(step) as usize)
    }

    #[inline(always)]
    pub(crate) fn is_bare(self) -> bool {
        self.slot().is_some_and(|slot| slot.is_bare.load(Relaxed))
    }

    #[inline]
    pub(crate) fn context(self) -> Result<&'static Context> {
        let Some(slot) = self.slot() else {
            bail!("the context is SHMEM_CTX_INVALID");
        };
        // SAFETY: it is null or boxed, and a program may not destroy a context that is in use.
        match unsafe { slot.context.load(Acquire).as_ref() } {
            Some(context) => Ok(context),
            None => bail!("context {:#x} has been destroyed", self.0),
        }
    }
}

/// The contexts that the program created, by team.
#[derive(Default)]
pub(crate) struct Contexts(Mutex<BTreeSet<(TeamHandle, CtxHandle)>>);

impl World {
    fn new_context(&self, team: TeamHandle, members: Members, shareable: bool) -> Result<Context> {
        let sharing = match self.thread_level {
            ThreadLevel::Multiple if shareable => Sharing::Concurrent,
            _ if shareable && self.observers.has_thread() => Sharing::Concurrent,
            _ => Sharing::Serialized,
        };
        let paths = (!self.is_bare).then(|| Paths::open(&self.components, sharing));
        Ok(Context {
            team,
            members,
            paths: paths.transpose()?,
            lanes: Lanes::default(),
        })
    }

    pub(crate) fn open_default_context(&self) -> Result<()> {
        for slot in [&DEFAULT, &COLLECTIVE] {
            slot.fill(self.new_context(TeamHandle::WORLD, Members::first(self.n_pes), true)?);
        }
        Ok(())
    }

    /// `shareable` if several threads may use it at once.
    pub(crate) fn create_context(&self, team: &Team, shareable: bool) -> Result<CtxHandle> {
        let context = self.new_context(team.handle, team.members.clone(), shareable)?;
        let mut retired = lock(&RETIRED);
        let reused = (retired.len() > QUARANTINE)
            .then(|| retired.pop_front())
            .flatten();
        let slot = reused.unwrap_or_else(|| Box::leak(Box::new(Slot::empty())));
        slot.fill(context);
        let handle = CtxHandle(ptr::from_ref(slot).expose_provenance());
        lock(&self.contexts.0).insert((team.handle, handle));
        Ok(handle)
    }

    /// Moves the default context along, if there is anything to move.
    #[inline(always)]
    pub(crate) fn progress(&self) -> Result<()> {
        if CtxHandle::DEFAULT.is_bare() {
            return Ok(());
        }
        CtxHandle::DEFAULT.context()?.progress()
    }

    pub(crate) fn close_default_context(&self) {
        COLLECTIVE.clear();
        DEFAULT.clear();
    }
}

impl Op {
    #[inline]
    pub fn on(self, ctx: CtxHandle) -> Result<Issuer> {
        Ok(Issuer::new(self.world, ctx.context()?))
    }

    pub fn destroy_context(self, handle: CtxHandle) -> Result<()> {
        if handle == CtxHandle::DEFAULT {
            bail!("SHMEM_CTX_DEFAULT cannot be destroyed");
        }
        self.on(handle)?.quiet()?;
        lock(&self.world.contexts.0).remove(&(handle.context()?.team, handle));
        if let Some(slot) = handle.slot() {
            slot.clear();
            lock(&RETIRED).push_back(slot);
        }
        Ok(())
    }

    pub fn destroy_contexts_of(self, team: TeamHandle) -> Result<()> {
        let all = (team, CtxHandle::INVALID)..=(team, CtxHandle(usize::MAX));
        let handles: Vec<_> = lock(&self.world.contexts.0).range(all).copied().collect();
        handles
            .into_iter()
            .try_for_each(|(_, handle)| self.destroy_context(handle))
    }

    pub fn destroy_all_contexts(self) -> Result<()> {
        let handles = lock(&self.world.contexts.0).clone();
        handles
            .into_iter()
            .try_for_each(|(_, handle)| self.destroy_context(handle))
    }
}
