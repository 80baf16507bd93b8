//! Contexts, and the ordering and completion of what is issued on them.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Mutex;

use super::number;
use crate::direct::{self, Access, Purpose};
use crate::kinds::{Result, refuse};
use crate::lock;
use crate::raw::{Call, CtxHandle, Routine, TeamHandle, contexts};

/// Those that the program has made. Whoever uses or destroys one through this list holds its lock.
static CREATED: Mutex<Vec<(TeamHandle, CtxHandle)>> = Mutex::new(Vec::new());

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
            refuse!(Failed, "the transport cannot make another context");
        };
        lock(&CREATED).push((team, handle));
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
        // SAFETY: the context lives.
        unsafe { contexts::fence(self.call(routine!("Context::fence"))) }
    }

    /// Completes all that this context has issued.
    #[inline(always)]
    pub fn quiet(&self) {
        // SAFETY: the context lives.
        unsafe { contexts::quiet(self.call(routine!("Context::quiet"))) }
    }

    /// Completes what this context has issued to these PEs.
    pub fn quiet_pes(&self, pes: &[usize]) {
        let call = self.call(routine!("Context::quiet_pes"));
        let pes: Vec<_> = pes.iter().copied().map(number).collect();
        // SAFETY: the context lives, and the array has this length.
        unsafe { contexts::quiet_pes(call, pes.as_ptr(), pes.len()) }
    }
}

/// Completes what it has issued. That is not collective.
impl Drop for Context<'_> {
    fn drop(&mut self) {
        let mut created = lock(&CREATED);
        // The latest are the likeliest to go.
        if let Some(at) = created.iter().rposition(|entry| entry.1 == self.handle) {
            created.swap_remove(at);
            // SAFETY: nothing else can name it now.
            unsafe { contexts::destroy(self.call(routine!("Context::drop"))) };
        }
    }
}

impl Call {
    /// Where `pe`'s copy of the symmetric slice at `start` is in this process, on the fast path.
    #[inline(always)]
    pub(super) fn mapped<T>(self, purpose: Purpose, start: *mut T, pe: i32) -> Option<*mut T> {
        let mapped =
            direct::translate_block(Access::Rma, purpose, start.addr(), self.ctx.world_pe(pe)?);
        mapped.map(NonNull::cast).map(NonNull::as_ptr)
    }
}

/// Completes all that this PE has issued, before an agreement on which memory's safety rests.
#[inline(always)]
pub(super) fn complete_all(routine: Routine) {
    #[inline(never)]
    fn slowly(routine: Routine) {
        let created = lock(&CREATED);
        let handles = created.iter().map(|entry| entry.1);
        for ctx in handles.chain([CtxHandle::DEFAULT]) {
            // SAFETY: it lives while the lock is held, and may be shared among threads.
            unsafe { contexts::quiet(Call { routine, ctx }) };
        }
        routine.run(|op| op.on(CtxHandle::collective())?.quiet());
    }
    // With only the CPU's stores to complete, the agreement's own release does it.
    if !CtxHandle::DEFAULT.is_bare() {
        slowly(routine);
    }
}

/// Lets go of contexts that the program forgot, and that the runtime is about to destroy.
pub(super) fn disown(is_ending: impl Fn(TeamHandle) -> bool) {
    lock(&CREATED).retain(|&(team, _)| !is_ending(team));
}
