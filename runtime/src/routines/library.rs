//! The state of an initialized library, which has this one owner.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::comm::Comm;
use super::extensions::handles::Handles;
use super::kernels::live::Live;
use crate::base::{Published, Result, bail};
use crate::comm::Communicator;
use crate::observe::Observers;
use crate::team::Team;
use crate::world::World;

pub(crate) struct Library {
    pub world: Arc<World>,
    pub observers: Observers,
    pub handles: Mutex<Handles>,
    pub device_contexts: Mutex<Vec<Live>>,
    pub communicators: Mutex<BTreeMap<Comm, Arc<Communicator>>>,
}

pub(super) static LIBRARY: Published<Library> = Published::none();
/// While `shmem_barrier_all` may go straight to its component.
pub(super) static QUICK_TEAM: Published<Team> = Published::none();

/// The reference is good until the last finalization.
#[inline(always)]
pub(super) fn library() -> Result<&'static Library> {
    match LIBRARY.get() {
        Some(library) => Ok(library),
        None => bail!(
            State,
            "the library is not initialized: this call is before shmem_init or after shmem_finalize"
        ),
    }
}

impl std::ops::Deref for Library {
    type Target = World;

    #[inline(always)]
    fn deref(&self) -> &World {
        &self.world
    }
}
