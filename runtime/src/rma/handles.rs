//! The handles by which a program names contexts, and their lifetimes.

use std::collections::{BTreeMap, VecDeque};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use super::context::{Context, Idle};
use crate::base::{Pes, Published, Result, Unused, bail, lock};
use crate::memory::Memory;
use crate::wait::Waits;

/// Destroyed contexts that are kept from reuse, so that a stale handle is noticed.
const QUARANTINE: usize = 64;

/// `shmem_ctx_t`: one of the constants, or the address of a [`Slot`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct CtxHandle(usize);

/// What the fast path reads of a context. Slots are never freed, so any handle can be followed.
#[repr(align(64))]
struct Slot {
    /// The start, stride and size of its team. If that is no triplet, the size is 0, and calls take
    /// the slow path.
    team: [AtomicU32; 3],
    idle: Idle,
    context: Published<Context>,
}

static DEFAULT: Slot = Slot::empty(true);
static RETIRED: Mutex<VecDeque<&'static Slot>> = Mutex::new(VecDeque::new());

impl Slot {
    const fn empty(is_default: bool) -> Self {
        let is_idle = AtomicBool::new(false);
        Self {
            team: [const { AtomicU32::new(0) }; 3],
            idle: Idle {
                is_idle,
                is_default,
            },
            context: Published::none(),
        }
    }

    fn clear(&self, unused: Unused) {
        self.team[2].store(0, Relaxed);
        self.idle.set(false);
        self.context.take(unused);
    }
}

impl CtxHandle {
    pub const INVALID: Self = Self(0);
    pub const DEFAULT: Self = Self(1);

    pub(crate) fn number(self) -> usize {
        self.0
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
        let [start, stride, _] = &self
            .slot()
            .filter(|slot| pe < slot.team[2].load(Relaxed))?
            .team;
        Some(
            start
                .load(Relaxed)
                .wrapping_add(stride.load(Relaxed).wrapping_mul(pe)) as usize,
        )
    }

    /// Whether all that it has outstanding is the CPU's own stores, and nobody observes it.
    #[inline(always)]
    pub(crate) fn is_idle(self) -> bool {
        self.slot()
            .is_some_and(|slot| slot.idle.is_idle.load(Acquire))
    }

    /// For a job that has been abandoned. One that is `kept` is never dropped.
    pub(crate) fn forget_default(is_kept: bool, unused: Unused) {
        std::mem::forget(is_kept.then(|| DEFAULT.context.take(unused)));
        DEFAULT.clear(unused);
    }

    #[inline]
    pub(crate) fn context(self) -> Result<&'static Context> {
        match self.slot().map(|slot| slot.context.get()) {
            Some(Some(context)) => Ok(context),
            Some(None) => bail!("context {:#x} has been destroyed", self.0),
            None => bail!("the context is SHMEM_CTX_INVALID"),
        }
    }
}

/// What a waiting PE does.
pub(crate) fn progress_default() -> Result<()> {
    CtxHandle::DEFAULT.context()?.progress()
}

pub(crate) struct Contexts {
    /// The runtime's own, for collectives above all. On the default one, each `shmem_barrier_all`
    /// would wait for the signals of the last to be acknowledged.
    pub internal: Arc<Context>,
    /// Those that the program has made, each with the number of its team's handle.
    created: Mutex<BTreeMap<CtxHandle, usize>>,
    is_observed: bool,
}

impl Contexts {
    /// Opens the default context too.
    pub fn open(memory: &Arc<Memory>, waits: &Arc<Waits>, is_observed: bool) -> Result<Self> {
        let everyone = Pes::first(memory.job.n_pes);
        let default = Context::open(memory, waits, everyone.clone(), true)?;
        let internal = Arc::new(Context::open(memory, waits, everyone, true)?);
        let contexts = Self {
            internal,
            created: Mutex::default(),
            is_observed,
        };
        contexts.fill(&DEFAULT, default);
        Ok(contexts)
    }

    fn fill(&self, slot: &'static Slot, mut context: Context) {
        context.idle = (context.channels.is_none() && !self.is_observed).then_some(&slot.idle);
        context.idle.inspect(|idle| idle.set(true));
        slot.context.set(Arc::new(context));
    }

    pub fn create(&self, team: usize, members: &Pes, shareable: bool) -> Result<CtxHandle> {
        let Context { memory, waits, .. } = &*self.internal;
        let context = Context::open(memory, waits, members.clone(), shareable)?;
        let mut retired = lock(&RETIRED);
        let reused = (retired.len() > QUARANTINE)
            .then(|| retired.pop_front())
            .flatten();
        let slot = reused.unwrap_or_else(|| Box::leak(Box::new(Slot::empty(false))));
        if let Pes::Strided {
            start,
            stride,
            size,
        } = *members
        {
            let triplet = slot.team.iter().zip([start, stride as u32, size]);
            triplet.for_each(|(word, value)| word.store(value, Relaxed));
        }
        self.fill(slot, context);
        let handle = CtxHandle(ptr::from_ref(slot).expose_provenance());
        lock(&self.created).insert(handle, team);
        Ok(handle)
    }

    /// `None` for the default context.
    pub fn team_of(&self, handle: CtxHandle) -> Result<Option<usize>> {
        handle
            .context()
            .map(|_| lock(&self.created).get(&handle).copied())
    }

    /// Those that the program has made on one team, or on any.
    pub fn created(&self, team: Option<usize>) -> Vec<CtxHandle> {
        let created = lock(&self.created);
        let wanted = created
            .iter()
            .filter(|it| team.is_none_or(|team| team == *it.1));
        wanted.map(|it| *it.0).collect()
    }

    pub fn destroy(&self, handle: CtxHandle, unused: Unused) -> Result<()> {
        if handle == CtxHandle::DEFAULT {
            bail!("SHMEM_CTX_DEFAULT cannot be destroyed");
        }
        handle.context()?.quiet()?;
        lock(&self.created).remove(&handle);
        if let Some(slot) = handle.slot() {
            slot.clear(unused);
            lock(&RETIRED).push_back(slot);
        }
        Ok(())
    }

    pub fn destroy_all(&self, team: Option<usize>, unused: Unused) -> Result<()> {
        self.created(team)
            .into_iter()
            .try_for_each(|it| self.destroy(it, unused))
    }

    /// Closes the default context too.
    pub fn close(self, unused: Unused) {
        drop(self);
        DEFAULT.clear(unused);
    }
}
