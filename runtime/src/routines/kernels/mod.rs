//! The host routines of `shmemg.h`. A device context is a ctx component's, and is known here by
//! the bytes of its handle.

pub mod files;
pub(super) mod live;
mod members;

use std::sync::{Arc, Once};

use oxshmem_framework::{DeviceCtx, SCRATCH_BYTES};

use self::live::Live;
use self::members::SpaceMembers;
use super::extensions::{Handle, spaces};
use super::guard::usable_library;
use super::library::{LIBRARY, Library, library};
use crate::base::{Pes, Result, Routine, bail, lock, os};
use crate::job::exit;
use crate::memory::{Arena, query};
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
    let scratch = spaces::allocate(routine, space, SCRATCH_BYTES, 16, true)?;
    let created = routine.attempt(
        Together::Sync.over(team),
        |()| 0,
        |library| {
            let mut made = None;
            let make = || {
                let Some(place) = place else {
                    bail!(Argument, "the place for the result is NULL");
                };
                place.fill(0);
                if made
                    .insert(open(library, arena, team, scratch, version)?)
                    .handle
                    .len()
                    != place.len()
                {
                    bail!(
                        Argument,
                        "the program's shmemg_ctx_t is not the ctx component's"
                    );
                }
                Ok(place)
            };
            match (team::agree(spaces::group_of(team)?, make(), []), made) {
                (Ok((place, [])), Some(live)) => {
                    place.copy_from_slice(&live.handle);
                    lock(&library.device_contexts).push(live);
                    Ok(())
                }
                (agreed, made) => made.map_or(Ok(()), Live::end).and(agreed.map(drop)),
            }
        },
    );
    match created {
        Ok(()) => {
            stop_proxies_at_exit();
            Ok(())
        }
        Err(error) => spaces::free_in(routine, arena, team, scratch).and(Err(error)),
    }
}

fn open(
    library: &Library,
    arena: &Arena,
    team: TeamHandle,
    scratch: usize,
    version: u32,
) -> Result<Live> {
    let Some(gpu) = arena.segment.kind().gpu() else {
        bail!(
            Argument,
            "its segment is host memory, and a device context needs a device's"
        );
    };
    let component = query::<dyn DeviceCtx>(&library.job, &gpu.class, "a device context of class")?;
    component.start()?;
    let everyone = Pes::first(library.job.n_pes);
    let host_context = Arc::new(Context::open(
        &library.memory,
        &library.waits,
        everyone,
        false,
    )?);
    let create = || -> Result<_> {
        let members = SpaceMembers::new(&host_context, arena, scratch - arena.base())?;
        let context = component.create(Arc::new(members), version)?;
        Ok((context.handle()?, context))
    };
    let (handle, context) = create().map_err(|error| error.context(&gpu.description))?;
    Ok(Live {
        context,
        handle,
        host_context,
        scratch,
        arena: arena.id,
        team,
        _component: component,
    })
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
pub fn destroy(routine: Routine, handle: &[u8]) -> Result<()> {
    let library = usable_library()?;
    let mut all = lock(&library.device_contexts);
    let position = position(&all, handle)?;
    spaces::group_of(all[position].team)?;
    let live = all.remove(position);
    drop(all);
    let arena = library
        .memory
        .arena(live.arena)
        .expect("a context ends before its space");
    let (team, scratch, ended) = (live.team, live.scratch, live.end());
    spaces::free_in(routine, arena, team, scratch).and(ended)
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
