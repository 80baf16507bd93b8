//! Communicators, by their handles. These routines return their errors.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use oxshmem_framework::Reduction;

use super::guard::usable_library;
use super::kernels::live;
use super::library::Library;
use super::teams;
use crate::base::{Cause, Error, Result, Routine, Unused, bail, lock};
use crate::comm::{Call, Communicator};
pub use crate::comm::{Operation, Request};
use crate::memory::{Dest, Lent, Source};
use crate::observe::What;
use crate::team::TeamHandle;

/// A number that is never used twice. 0 is invalid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Comm(usize);

/// Collective over `pes`, as [`teams::create`] is.
pub fn create(routine: Routine, pes: &[i32], tag: u64) -> Result<Comm> {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    reclaim(usable_library()?)?;
    let [team] = teams::create(routine, pes, tag)?;
    routine.attempt(
        What::Other,
        |_| 0,
        |library| {
            let made = Communicator::open(
                team,
                &library.teams.get(team)?.group,
                library.contexts.internal.clone(),
            )?;
            let comm = Comm(MADE.fetch_add(1, Relaxed) + 1);
            lock(&library.communicators).insert(comm, made.into());
            Ok(comm)
        },
    )
}

/// Frees those that all their members have destroyed.
fn reclaim(library: &Library) -> Result<()> {
    let is_free =
        |_: &Comm, it: &mut Arc<Communicator>| Arc::strong_count(it) == 1 && it.is_deserted();
    let free = Vec::from_iter(lock(&library.communicators).extract_if(.., is_free));
    // SAFETY: no thread has them, and no other member will touch them again.
    let unused = unsafe { Unused::vouch() };
    for comm in free.into_iter().filter_map(|it| Arc::into_inner(it.1)) {
        library.teams.get(comm.team)?.group.clear()?;
        live::remove_team(library, comm.team, unused)?;
        comm.free(unused);
    }
    Ok(())
}

/// Ends their threads and lets go of them, at the end of the job.
pub(super) fn stop_all(library: &Library) {
    let all = std::mem::take(&mut *lock(&library.communicators));
    all.values().for_each(|it| it.stop());
}

impl Comm {
    fn with<T>(
        self,
        routine: Routine,
        body: impl FnOnce(&Library, &Arc<Communicator>) -> Result<T>,
    ) -> Result<T> {
        let run = |library: &Library| {
            let Some(found) = lock(&library.communicators).get(&self).cloned() else {
                bail!(State, "the group has been destroyed, or was never made");
            };
            body(library, &found)
        };
        routine.attempt(What::Other, |_| 0, run)
    }

    /// This PE's rank, the number of members, and the team that it has of them.
    pub fn facts(self, routine: Routine) -> Result<(u32, u32, TeamHandle)> {
        self.with(routine, |_, it| Ok((it.rank(), it.size(), it.team)))
    }

    /// Whether a call has been cut short, so that members may be anywhere.
    pub fn has_failed(self, routine: Routine) -> Result<bool> {
        self.with(routine, |_, it| Ok(it.has_failed()))
    }

    /// `how` is [`Reduction::NONE`] unless it reduces.
    pub fn run(
        self,
        routine: Routine,
        (operation, root, how): (Operation, u32, Reduction),
        dests: &[Dest<'_, false>],
        sources: &[Source<'_, false>],
    ) -> Result<()> {
        self.with(routine, |library, comm| {
            let dests = dests
                .iter()
                .map(|&it| library.memory.place(it))
                .collect::<Result<_>>()?;
            let sources = sources
                .iter()
                .map(|&it| library.memory.place(it))
                .collect::<Result<_>>()?;
            comm.run(
                &library.teams.get(comm.team)?.group,
                &Call {
                    operation,
                    root,
                    how,
                    dests,
                    sources,
                },
            )
        })
    }

    /// The buffer is used until [`wait`](Self::wait) returns, [`test`](Self::test) gives a rank, or the
    /// communicator is destroyed.
    pub fn send(
        self,
        routine: Routine,
        source: Source<'static, true>,
        rank: u32,
        tag: u32,
    ) -> Result<Request> {
        self.with(routine, |library, comm| {
            comm.post(true, Some(rank), tag, library.memory.place(source)?)
        })
    }

    /// The same, from `rank` or from any member.
    pub fn receive(
        self,
        routine: Routine,
        dest: Lent,
        rank: Option<u32>,
        tag: u32,
    ) -> Result<Request> {
        self.with(routine, |library, comm| {
            comm.post(false, rank, tag, library.memory.place(dest)?)
        })
    }

    /// A send that returns once `source` can be reused.
    pub fn send_now(
        self,
        routine: Routine,
        source: Source<'_, false>,
        rank: u32,
        tag: u32,
    ) -> Result<()> {
        let (address, len) = source.range();
        // SAFETY: the request is over when `wait` returns, and there is none after an error.
        let source = unsafe { Source::new(std::ptr::with_exposed_provenance::<u8>(address), len) };
        self.wait(routine, self.send(routine, source, rank, tag)?)
            .map(drop)
    }

    /// A receive that returns its sender.
    pub fn receive_now(
        self,
        routine: Routine,
        dest: Dest<'_, false>,
        rank: Option<u32>,
        tag: u32,
    ) -> Result<u32> {
        let (address, len) = dest.range();
        // SAFETY: as above.
        let dest = unsafe { Lent::new(std::ptr::with_exposed_provenance::<u8>(address), len) };
        self.wait(routine, self.receive(routine, dest, rank, tag)?)
    }

    /// Has the requests so far complete whatever the program does next.
    pub fn go_on_in_background(self, routine: Routine) -> Result<()> {
        self.with(routine, |library, comm| match library.job.has_threads {
            true => comm.go_on_in_background(),
            false => bail!(State, "it needs SHMEM_THREAD_MULTIPLE"),
        })
    }

    /// Returns the rank of the peer.
    pub fn wait(self, routine: Routine, request: Request) -> Result<u32> {
        self.with(routine, |_, comm| comm.wait(request))
    }

    pub fn test(self, routine: Routine, request: Request) -> Result<Option<u32>> {
        self.with(routine, |_, comm| comm.test(request))
    }

    /// Ends every member's calls on it with an error.
    pub fn abort(self, routine: Routine) -> Result<()> {
        self.with(routine, |_, comm| {
            comm.fail(&Error::new(Cause::Failed, "it has been aborted"));
            comm.drop_buffers();
            Ok(())
        })
    }

    /// It waits for no other member. The memory goes back some time after all have called it.
    pub fn destroy(self, routine: Routine) -> Result<()> {
        // SAFETY: closing waits for the threads that are in a call, and keeps others out.
        self.with(routine, |_, comm| comm.close(unsafe { Unused::vouch() }))?;
        reclaim(usable_library()?)
    }
}
