//! Joining a job that no launcher has started.

use oxshmem_bootstrap::{ID_BYTES, Place, UniqueId};

use super::{Settings, exit, interfaces, limits};
use crate::base::{Error, Result, bail};

/// How a process learns which job to join, and its place there.
pub enum Rendezvous<'a> {
    /// It has been given all three.
    Id { id: UniqueId, pe: i32, n_pes: i32 },
    /// PE 0 makes an id, and `broadcast` gives its bytes to the others.
    Shared {
        pe: i32,
        n_pes: i32,
        broadcast: &'a mut dyn FnMut(&mut [u8; ID_BYTES]) -> Result<()>,
    },
}

/// This process then serves the job that the id names.
pub(crate) fn new_id(settings: &Settings) -> Result<UniqueId> {
    let (only, all) = interfaces::to_listen_on(&settings.params.join_interface)?;
    UniqueId::open(only, all, settings.params.join_timeout).map_err(Error::failed)
}

/// Returns once all the members have come. Initialization then finds that job, and not a launcher's.
pub(crate) fn join(
    settings: &Settings,
    how: Rendezvous<'_>,
    is_given_up: &dyn Fn() -> bool,
) -> Result<()> {
    let (Rendezvous::Id { pe, n_pes, .. } | Rendezvous::Shared { pe, n_pes, .. }) = how;
    if !(0..n_pes).contains(&pe) {
        bail!(
            Argument,
            "this process cannot be PE {pe} of {n_pes}: PEs count from 0"
        );
    }
    // The hub has a connection to each.
    limits::raise_soft_limits(n_pes as u32);
    let id = match how {
        Rendezvous::Id { id, .. } => id,
        Rendezvous::Shared { broadcast, .. } => {
            let none = UniqueId([0; _]);
            let made = if pe == 0 { new_id(settings) } else { Ok(none) };
            // Even if there is none, so that the others do not wait for it.
            let mut id = *made.as_ref().unwrap_or(&none);
            broadcast(&mut id.0).and(made)?;
            if id == none {
                bail!("PE 0 could not make the job's id");
            }
            id
        }
    };
    exit::begin_joining();
    let place = Place {
        id,
        rank: pe as u32,
        size: n_pes as u32,
    };
    let on_exit = (!exit::hosted::is_hosted()).then_some(exit::hear_of_exit as fn(i32));
    oxshmem_bootstrap::join(place, settings.params.join_timeout, on_exit, is_given_up)
        .map_err(Error::failed)
}
