//! The one place that chooses how an operation travels.
//!
//! | the PE's copy is | a transfer goes | an atomic is done |
//! |---|---|---|
//! | mapped and granted | by the CPU or a device's queue | the same |
//! | on the node, and its spml can reach it | through that spml | by the atomic component |
//! | elsewhere on the node | through the staging buffer, or else the network | by its service, or else that component |
//! | on another node | through the network if that can reach it, or else the staging buffer | by that component |
//!
//! An arena that has its own atomics leaves none to the component: its service does those that are
//! not mapped.

use oxshmem_framework::Remote;

use super::context::{Channels, Context};
use crate::base::{Result, bail};
use crate::memory::{Access, Local, STATICS, Symmetric};

pub(super) enum Route<'a> {
    /// The PE's copy.
    Mapped(Local<'a>),
    /// The spml's index, and as many of the bytes as lie in one region.
    Channel(&'a Channels, usize, Remote<'a>),
    Service,
}

impl Context {
    #[inline(always)]
    pub(super) fn route<'a>(
        &'a self,
        access: Access,
        target: Symmetric<'a>,
        pe: u32,
    ) -> Result<Route<'a>> {
        let (arena, spmls) = (target.arena(), &self.memory.job.components.spmls);
        let neighbour = arena.neighbour(pe);
        let mapped = neighbour.and_then(|neighbour| target.mapped(neighbour));
        if arena.has_own_atomics {
            self.settle_fences()?;
        }
        match neighbour.zip(mapped) {
            Some((it, copy)) if it.grants[access as usize] || target.is_constant() => {
                return Ok(Route::Mapped(copy));
            }
            Some(_) => {}
            None if self.check_unmapped(target, pe)? => return Ok(Route::Mapped(target.own())),
            None => {}
        }

        let node_spml_reaches = mapped.is_some() || (neighbour.is_some() && spmls[0].has_keys());
        let is_served = arena.staging.is_some() && neighbour.is_some() && mapped.is_none();
        let spml = match access {
            Access::Rma if node_spml_reaches => Some(0),
            Access::Amo if arena.has_own_atomics => None,
            _ => (!is_served).then_some(spmls.len() - 1),
        };
        if let Some((spml, channels)) = spml.zip(self.channels.as_ref()) {
            let remote = self
                .memory
                .remote((target, mapped), pe, spml, &*channels.spmls[spml]);
            if let Some(remote) = remote.map_err(|error| self.memory.job.blame(pe, error))? {
                return Ok(Route::Channel(channels, spml, remote));
            }
        }
        self.settle_fences().map(|()| Route::Service)
    }

    /// Checks that `pe` has the bytes at all, and says whether this PE's copy can stand for them.
    #[inline(always)]
    fn check_unmapped(&self, target: Symmetric<'_>, pe: u32) -> Result<bool> {
        let arena = target.arena();
        if arena.id == STATICS && !self.memory.runs_this_executable(pe)? {
            bail!(
                "PE {pe} runs another executable, so global and static variables are not symmetric \
                 with it: use memory from shmem_malloc"
            );
        }
        if arena.is_space() && arena.members.rank_of(pe).is_none() {
            bail!("PE {pe} is not in the team of the space that the address belongs to");
        }
        Ok(target.is_constant())
    }
}
