//! For a program that outlives its job, as an interpreter does. Every routine here returns its errors,
//! a dead PE's among them, and once one has been called so do those that otherwise end the job for that.

use std::sync::Arc;

pub use oxshmem_bootstrap::is_launched;
pub use oxshmem_framework::{Amo, AmoKind};

use super::extensions::handles::Handles;
use super::guard::{catch, usable_library};
use super::kernels::live;
use super::library::{LIBRARY, Library, QUICK_TEAM, library};
use super::{comm, setup};
use crate::base::{Error, Result, Routine, Unused, bail, lock, os};
use crate::job::exit::{self, hosted};
use crate::job::joining::{self, Rendezvous};
use crate::job::{Settings, ThreadLevel};
use crate::memory::{Access, Dest, Queues, Segment, Source, fast};
use crate::observe::{self, What};
use crate::rma::{Context, CtxHandle};
pub use crate::wait::interruptible;

/// Joins `job`, or else the launcher's. The library is not initialized.
pub fn start(
    parameters: Vec<(String, String)>,
    job: Option<Rendezvous<'_>>,
    is_given_up: &dyn Fn() -> bool,
) -> Result<()> {
    hosted::begin();
    setup::forgo_variables();
    if setup::is_initialized() {
        bail!(
            State,
            "this process is in a job already, or was forked from one that is"
        );
    }
    os::reserve_standard_descriptors();
    let settings = Settings::read(parameters)?;
    job.map_or(Ok(()), |job| joining::join(&settings, job, is_given_up))?;
    if let Err(error) = catch(|| setup::start(settings, ThreadLevel::Multiple)) {
        // SAFETY: nobody has been given the library.
        abandon(Leaving::Failed, unsafe { Unused::vouch() });
        return Err(error);
    }
    *lock(&setup::DEPTH) = 1;
    Ok(())
}

/// Why the job cannot go on, if it cannot.
pub fn failure() -> Option<String> {
    hosted::failure()
}

/// Has every wait from now on fail, since this PE is out of step with the others.
pub fn fail(why: &Error) {
    hosted::fail(format!("an earlier call was cut short: {why}"));
}

/// This PE's number, the job's size, and whether other PEs may need this one to stay until they are done.
pub fn facts() -> Result<(u32, u32, bool)> {
    let job = &library()?.job;
    Ok((
        job.pe,
        job.n_pes,
        job.components.transport().is_network || fast::has_devices(),
    ))
}

/// Collective. After an error the job has still to be [abandoned](abandon).
pub fn finalize(routine: Routine, unused: Unused) -> Result<()> {
    catch(|| {
        // While nothing has been taken apart, in case the wait is cut short.
        usable_library()?.presence.await_finalization()?;
        setup::try_finalize(routine, unused)
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Leaving {
    /// Only those that go on to wait for this PE fail.
    Done,
    /// All the others fail.
    Failed,
    /// The same, and a kernel may be waiting for ever, so nothing can be freed.
    Stuck,
}

/// Leaves the job without waiting for any PE.
pub fn abandon(how: Leaving, unused: Unused) {
    let library = LIBRARY.get();
    library.inspect(|it| comm::stop_all(it));
    if let Some(library) = library.filter(|_| how == Leaving::Done) {
        let _ = library.complete_default().and(library.context().quiet());
    }
    oxshmem_bootstrap::connected().inspect(|it| it.walk_out(how != Leaving::Done));
    observe::set_on(true);
    QUICK_TEAM.take(unused);
    match LIBRARY.take(unused).and_then(Arc::into_inner) {
        Some(library) if how == Leaving::Stuck => {
            fast::close();
            std::mem::forget(library);
        }
        Some(library) => {
            let _ = live::end_all(&library);
            *lock(&library.handles) = Handles::new(0);
            let world = library.world.clone();
            drop(library);
            Arc::into_inner(world)
                .into_iter()
                .for_each(|it| it.abandon(unused));
        }
        None => {}
    }
    exit::detach();
    CtxHandle::forget_default(how == Leaving::Stuck, unused);
    *lock(&setup::DEPTH) = 0;
    hosted::forget_failure();
}

fn on_default<T>(
    routine: Routine,
    body: impl FnOnce(&Library, &Context) -> Result<T>,
) -> Result<T> {
    routine.attempt(
        What::Other,
        |_| 0,
        |library| body(library, CtxHandle::DEFAULT.context()?),
    )
}

/// A put to the symmetric `dest`, and then an update of a word there, if one is given.
pub fn put(
    routine: Routine,
    dest: usize,
    source: Source<'_, false>,
    signal: Option<(usize, Amo)>,
    pe: i32,
) -> Result<()> {
    on_default(routine, |library, context| {
        let (source, pe) = (library.memory.place(source)?, context.world_pe(pe)?);
        let len = source.local().len();
        let put = (len > 0)
            .then(|| library.memory.dest(dest, len))
            .transpose()?
            .map(|dest| (dest, source.local()));
        match signal {
            Some((word, amo)) => context.put_signal(put, context.word(word, 8, amo)?, amo, pe),
            None => put.map_or(Ok(()), |(dest, source)| context.put(dest, source, pe)),
        }
    })
}

pub fn get(routine: Routine, dest: Dest<'_, false>, source: usize, pe: i32) -> Result<()> {
    on_default(routine, |library, context| {
        let (dest, pe) = (library.memory.place(dest)?, context.world_pe(pe)?);
        match dest.local().len() {
            0 => Ok(()),
            len => context.get(dest.local(), library.memory.source(source, len)?, pe),
        }
    })
}

/// On a word of `width` bytes, 4 or 8. Returns its old value if it `fetches`, and otherwise 0.
pub fn atomic(
    routine: Routine,
    (word, width): (usize, usize),
    amo: Amo,
    fetches: bool,
    pe: i32,
) -> Result<u64> {
    on_default(routine, |_, context| {
        if !matches!(width, 4 | 8) {
            bail!(
                Argument,
                "an atomic operation takes elements of 4 or 8 bytes, not {width}"
            );
        }
        let (word, pe) = (context.word(word, width, amo)?, context.world_pe(pe)?);
        if fetches {
            context.fetch(word, amo, pe)
        } else {
            context.post(word, amo, pe).map(|()| 0)
        }
    })
}

/// Returns the first value of this PE's word that `is_awaited` takes.
pub fn wait(
    routine: Routine,
    (word, width): (usize, usize),
    is_awaited: impl Fn(u64) -> bool,
) -> Result<u64> {
    let amo = crate::memory::amo(AmoKind::Fetch, 0);
    on_default(routine, |library, context| {
        let (word, queues) = (context.word(word, width, amo)?.own(), Queues::default());
        library.waits.until(None, || {
            queues
                .fetch(word, amo)
                .map(|it| is_awaited(it).then_some(it))
                .transpose()
        })
    })
}

pub fn fence(routine: Routine) -> Result<()> {
    on_default(routine, |_, context| context.fence())
}

pub fn quiet(routine: Routine) -> Result<()> {
    on_default(routine, |_, context| context.quiet())
}

/// Keeps memory mapped, even after the job has ended.
pub struct Lease(#[allow(dead_code, reason = "it keeps the memory")] Segment);

/// Where the copy that `pe` has of a symmetric address is in this process, if it can be used there.
pub fn map(routine: Routine, address: usize, pe: i32) -> Result<Option<(usize, Lease)>> {
    on_default(routine, |library, context| {
        let (found, pe) = (library.memory.dest(address, 1)?, context.world_pe(pe)?);
        if pe == library.job.pe {
            return Ok(Some((address, Lease(found.arena().segment.clone()))));
        }
        let segment = found
            .arena()
            .neighbour(pe)
            .and_then(|it| it.mapping.clone());
        Ok(found
            .granted(Access::Rma, pe)
            .map(|it| it.address())
            .zip(segment.map(Lease)))
    })
}
