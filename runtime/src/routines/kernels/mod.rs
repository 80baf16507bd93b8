//! The host routines of `shmemg.h`. A device context is a ctx component's, and is known here by
//! the bytes of its handle.

pub mod files;
pub(super) mod live;
mod members;
pub mod stream;

use std::sync::{Arc, Once};

pub use oxshmem_framework::Task;
use oxshmem_framework::{DeviceContext, DeviceCtx};

use self::live::Live;
use self::members::SpaceMembers;
use super::extensions::{Handle, spaces};
use super::guard::usable_library;
use super::library::{LIBRARY, Library, library};
use crate::base::{Pes, Result, Routine, Unused, bail, lock, os};
use crate::coll::Group;
use crate::job::exit;
use crate::memory::{Arena, Queues, Symmetric, query};
use crate::observe::Together;
use crate::rma::Context;
use crate::team::{self, TeamHandle};

/// Collective over the space's team. `place` is where the caller wants the handle.
pub fn create(
    routine: Routine,
    space: Handle,
    version: u32,
    place: Option<&mut [u8]>,
) -> Result<()> {
    let (arena, team) = spaces::space(space)?;
    routine.attempt(
        Together::Sync.over(team),
        |()| 0,
        |library| {
            let group = spaces::group_of(team)?;
            let prepare = || {
                let Some(place) = place else {
                    bail!(Argument, "the place for the result is NULL");
                };
                place.fill(0);
                Ok((place, component_for(library, arena)?))
            };
            let ((place, component), []) = team::agree(group, prepare(), [])?;
            let own = || {
                library
                    .memory
                    .new_segment(arena.segment.kind(), component.scratch_len()?.max(1))
            };
            let scratch = team::create_space(group, own().map(Into::into))?;

            let mut made = None;
            let mut make = || {
                let live = made.insert(open(
                    library,
                    component.clone(),
                    [arena.id, scratch],
                    team,
                    version,
                )?);
                if live.handle.len() != place.len() {
                    bail!(
                        Argument,
                        "the program's shmemg_ctx_t is not the ctx component's"
                    );
                }
                Ok(())
            };
            match (team::agree(group, make(), []), made) {
                (Ok(_), Some(live)) => {
                    place.copy_from_slice(&live.handle);
                    stop_proxies_at_exit();
                    // A team that is made from now on finds it.
                    let mut all = lock(&library.device_contexts);
                    let told = library.teams.all().try_for_each(|team| live.add_team(team));
                    all.push(live);
                    told
                }
                (agreed, made) => {
                    let ended = made.map_or(Ok(()), Live::end);
                    // SAFETY: nobody has been given the context.
                    let destroyed =
                        team::destroy_space(group, scratch, ended, unsafe { Unused::vouch() });
                    agreed.and(destroyed)
                }
            }
        },
    )
}

fn component_for(library: &Library, arena: &Arena) -> Result<Arc<dyn DeviceCtx>> {
    let Some(gpu) = arena.segment.kind().gpu() else {
        bail!(
            Argument,
            "its segment is host memory, and a device context needs a device's"
        );
    };
    let component = query::<dyn DeviceCtx>(&library.job, &gpu.class, "a device context of class")?;
    component.start()?;
    Ok(component)
}

fn open(
    library: &Library,
    component: Arc<dyn DeviceCtx>,
    [arena, scratch]: [u64; 2],
    team: TeamHandle,
    version: u32,
) -> Result<Live> {
    let everyone = Pes::first(library.job.n_pes);
    let host_context = Arc::new(Context::open(
        &library.memory,
        &library.waits,
        everyone,
        false,
    )?);
    let own = library
        .memory
        .arena(scratch)
        .and_then(|it| Symmetric::within(it, 0, it.len()));
    let own = own.expect("the scratch memory has just been made").own();
    Queues::default().zero(own)?;
    let create = || -> Result<_> {
        let members = SpaceMembers::new(&host_context, [arena, scratch])?;
        let context = component.create(Arc::new(members), version)?;
        Ok((context.handle()?, context))
    };
    let device = own.gpu().map_or("", |gpu| &gpu.description);
    let (handle, context) = create().map_err(|error| error.context(device))?;
    Ok(Live {
        context,
        handle,
        host_context,
        scratch,
        arena,
        team,
        _component: component,
    })
}

/// Collective over the team of the context's space.
pub(super) fn end(group: &Group, live: Live, unused: Unused) -> Result<()> {
    let scratch = live.scratch;
    team::destroy_space(group, scratch, live.end(), unused)
}

fn position(live: &[Live], handle: &[u8]) -> Result<usize> {
    match live.iter().position(|live| live.handle == handle) {
        Some(position) => Ok(position),
        None => bail!(
            Argument,
            "the context has been destroyed, or was never made"
        ),
    }
}

/// Collective over the team of the context's space.
pub fn destroy(routine: Routine, handle: &[u8], unused: Unused) -> Result<()> {
    let mut all = lock(&usable_library()?.device_contexts);
    let position = position(&all, handle)?;
    let (team, group) = (all[position].team, spaces::group_of(all[position].team)?);
    let live = all.remove(position);
    drop(all);
    routine.attempt(
        Together::Sync.over(team),
        |()| 0,
        |_| end(group, live, unused),
    )
}

/// Completes what kernels that have ended left in a context's queue.
pub fn quiet(handle: &[u8]) -> Result<()> {
    Ok(find(library()?, handle)?.quiet()?)
}

fn find(library: &Library, handle: &[u8]) -> Result<Arc<dyn DeviceContext>> {
    let all = lock(&library.device_contexts);
    Ok(all[position(&all, handle)?].context.clone())
}

pub fn set_default(handle: &[u8]) -> Result<()> {
    let all = library().map(|library| lock(&library.device_contexts));
    position(all.as_ref().map_or(&[], |all| all), handle)?;
    files::set_default(handle)
}

/// A proxy polls the driver's memory. This handler is registered after the driver's own, so it
/// runs first.
fn stop_proxies_at_exit() {
    extern "C" fn handler() {
        if let Some(library) = LIBRARY.get().filter(|_| exit::takes_part()) {
            files::abandon_default();
            // A proxy that fails ends the job itself.
            lock(&library.device_contexts)
                .iter()
                .for_each(|live| drop(live.context.close()));
        }
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| os::at_exit(handler));
}
