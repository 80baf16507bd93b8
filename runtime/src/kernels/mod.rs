//! The host routines of `shmemg.h`. A device context is a ctx component's, and is known here by
//! the bytes of its handle.

pub mod files;
mod members;

use std::sync::{Arc, Mutex, Once};

use oxshmem_framework::{DeviceContext, DeviceCtx, ErrorKind, SCRATCH_BYTES};

use self::members::SpaceMembers;
use crate::context::CtxHandle;
use crate::extensions::{Handle, spaces};
use crate::failure::{Op, Routine};
use crate::kinds::{Cause, Error, Owner, Result, refuse};
use crate::spaces::Space;
use crate::{exit, lock};

struct Live {
    context: Arc<dyn DeviceContext>,
    handle: Vec<u8>,
    /// The one on which its proxy issues.
    host_context: CtxHandle,
    scratch: usize,
    space: Arc<Space>,
    _component: Arc<dyn DeviceCtx>,
}

static LIVE: Mutex<Vec<Live>> = Mutex::new(Vec::new());

/// Collective over the space's team. `place` is where the caller wants the handle.
pub fn create(
    routine: Routine,
    space: Handle,
    version: u32,
    place: Option<&mut [u8]>,
) -> Result<()> {
    let (op, space) = (routine.begin()?, spaces::space(space)?);
    let team = op.team_of(&space)?;
    let scratch = op.allocate_in(&space, SCRATCH_BYTES, 16, true)?;
    let mut made = None;
    let make = || {
        let Some(place) = place else {
            refuse!(Argument, "the place for the result is NULL");
        };
        place.fill(0);
        let live = made.insert(op.open_device_context(&space, scratch, version)?);
        if live.handle.len() != place.len() {
            refuse!(
                Argument,
                "the program's shmemg_ctx_t is not the ctx component's"
            );
        }
        Ok(place)
    };
    let own = make();
    match (team.share_outcome(op, own, []), made) {
        (Ok((place, [])), Some(live)) => {
            place.copy_from_slice(&live.handle);
            lock(&LIVE).push(live);
            stop_proxies_at_exit();
            Ok(())
        }
        (agreed, made) => {
            made.map(|live| op.end_device_context(live)).transpose()?;
            op.free_in(&space, scratch)?;
            agreed.map(drop)
        }
    }
}

fn position(live: &[Live], handle: &[u8]) -> Result<usize> {
    match live.iter().position(|live| live.handle == handle) {
        Some(position) => Ok(position),
        None => refuse!(
            Argument,
            "the context has been destroyed, or was never made"
        ),
    }
}

/// Collective over the team of the context's space.
pub fn destroy(routine: Routine, handle: &[u8]) -> Result<()> {
    let op = routine.begin()?;
    let live = {
        let mut all = lock(&LIVE);
        let position = position(&all, handle)?;
        op.team_of(&all[position].space)?;
        all.remove(position)
    };
    let (space, scratch) = (live.space.clone(), live.scratch);
    let ended = op.end_device_context(live);
    op.free_in(&space, scratch).and(ended)
}

pub fn set_default(handle: &[u8]) -> Result<()> {
    let all = lock(&LIVE);
    position(&all, handle)?;
    files::set_default(handle)
}

/// A proxy polls the driver's memory. This handler is registered after the driver's own, so it
/// runs first.
fn stop_proxies_at_exit() {
    extern "C" fn handler() {
        if exit::takes_part() {
            files::abandon_default();
            for live in &*lock(&LIVE) {
                // A proxy that fails ends the job itself.
                let _ = live.context.close();
            }
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler does not unwind, and lives as long as the process.
    ONCE.call_once(|| unsafe {
        libc::atexit(handler);
    });
}

impl Op {
    fn open_device_context(self, space: &Arc<Space>, scratch: usize, version: u32) -> Result<Live> {
        let Some(gpu) = space.kind().gpu() else {
            refuse!(
                Argument,
                "its segment is host memory, and a device context needs a device's"
            );
        };
        let (owner, class) = (Owner::current()?, &gpu.class);
        let component = owner
            .registry
            .query::<dyn DeviceCtx>(class, owner.host("ctx", class));
        let component = component.map_err(|error| match error.kind() {
            ErrorKind::Declined => Error::new(Cause::Unavailable, error),
            _ => error.into(),
        })?;
        component.start()?;

        // Of the world's team, since the space's may be destroyed before the space is.
        let host_context = self.world.create_context(self.world.teams.world(), false)?;
        let open = || {
            let members = SpaceMembers::new(self.on(host_context)?, space, gpu, scratch)?;
            let context = component.create(Arc::new(members), version)?;
            Ok((context.handle()?, context))
        };
        let (handle, context) = open().or_else(|error: oxshmem_framework::Error| {
            self.destroy_context(host_context)?;
            Err(error.context(&gpu.description))
        })?;
        Ok(Live {
            context,
            handle,
            host_context,
            scratch,
            space: space.clone(),
            _component: component,
        })
    }

    fn end_device_context(self, live: Live) -> Result<()> {
        files::forget_default(&live.handle);
        live.context.close()?;
        Ok(self.destroy_context(live.host_context)?)
    }

    /// Ends the device contexts that are left on a space, or on all.
    pub(crate) fn end_device_contexts(self, of: Option<&Arc<Space>>) -> Result<()> {
        let is_left = |live: &mut Live| of.is_none_or(|space| Arc::ptr_eq(space, &live.space));
        let left = Vec::from_iter(lock(&LIVE).extract_if(.., is_left));
        let ended = left.into_iter().map(|live| self.end_device_context(live));
        ended.fold(Ok(()), Result::and)
    }
}
