//! Contexts, and the ordering and completion of what is issued on them.

use std::marker::PhantomData;
use std::sync::RwLock;

use super::{number, unused};
use crate::routines::{Call, CtxHandle, Result, Routine, TeamHandle, bail, contexts};

/// Read while all contexts are being completed, and written while any is destroyed.
static ALIVE: RwLock<()> = RwLock::new(());

/// A stream of puts, gets and atomics, ordered and completed apart from other contexts'.
///
/// A [`Job`](crate::Job) dereferences to the default one. Any thread may use any context; over a
/// network, threads are quickest with [one each](crate::Team::create_context). PEs are numbered as
/// in the context's team, and a number that is out of range ends the job.
///
/// ```
/// oxshmem::run(|job| {
///     let hits = job.cell(0u64)?;
///     let contexts = [job.world().create_context()?, job.world().create_context()?];
///     std::thread::scope(|threads| {
///         for context in contexts {
///             let hits = &hits;
///             // Dropping a context completes what it has issued.
///             threads.spawn(move || context.atomic_add(hits, 1, 0));
///         }
///     });
///     job.barrier();
///     assert_eq!(job.atomic_fetch(&hits, 0), 2 * job.n_pes() as u64);
///     oxshmem::Result::Ok(())
/// });
/// ```
pub struct Context<'team> {
    handle: CtxHandle,
    team: PhantomData<&'team ()>,
}

impl Context<'_> {
    pub(super) const DEFAULT: &'static Context<'static> = &Context {
        handle: CtxHandle::DEFAULT,
        team: PhantomData,
    };

    pub(super) fn create(team: TeamHandle) -> Result<Self> {
        const SHAREABLE: i64 = 0;
        let routine = routine!("Team::create_context");
        let Some(handle) = contexts::create(routine, team, SHAREABLE) else {
            bail!(Failed, "the transport cannot make another context");
        };

        let team = PhantomData;
        Ok(Self { handle, team })
    }

    #[inline(always)]
    pub(super) fn call(&self, routine: Routine) -> Call {
        let ctx = self.handle;
        Call { routine, ctx }
    }

    /// Orders this context's earlier puts and atomics before its later ones, at each PE.
    #[inline(always)]
    pub fn fence(&self) {
        contexts::fence(self.call(routine!("Context::fence")));
    }

    /// Completes all that this context has issued.
    #[inline(always)]
    pub fn quiet(&self) {
        contexts::quiet(self.call(routine!("Context::quiet")));
    }

    /// Completes what this context has issued to these PEs.
    pub fn quiet_pes(&self, pes: &[usize]) {
        let call = self.call(routine!("Context::quiet_pes"));
        let pes: Vec<_> = pes.iter().copied().map(number).collect();
        contexts::quiet_pes(call, &pes);
    }
}

/// Completes what it has issued. That is not collective.
impl Drop for Context<'_> {
    fn drop(&mut self) {
        let call = self.call(routine!("Context::drop"));
        destroying(|| contexts::destroy(call, unused(self)));
    }
}

/// Runs `body`, which destroys contexts, while no other thread is completing them all.
pub(super) fn destroying(body: impl FnOnce()) {
    let _alone = ALIVE.write();
    body();
}

/// Completes all that this PE has issued, before an agreement on which memory's safety rests.
#[inline(always)]
pub(super) fn complete_all(routine: Routine) {
    // With only the CPU's stores to complete, the agreement's own release does it.
    if !contexts::are_all_idle() {
        let _alive = ALIVE.read();
        contexts::quiet_all(routine);
    }
}
