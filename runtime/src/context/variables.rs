//! The ways to another PE's variables, where they are not mapped.

use oxshmem_framework::{Arena as Segment, Result};

use super::Issuer;
use crate::exit;
use crate::failure::bail;
use crate::memory::statics::server::{Client, Port};
use crate::memory::{Place, Variables};

pub(super) enum Way {
    /// As to the PE's heap.
    Usual,
    /// Through the transport, although the PE is on this node.
    Transport,
    Server(&'static Port),
}

impl Issuer {
    /// For a place that is not granted.
    #[inline]
    pub(super) fn way_to(self, place: Place, pe: u32) -> Result<Way> {
        if place.segment != Segment::STATICS {
            return Ok(Way::Usual);
        }
        self.check_executable(pe)?;
        let (world, index) = (self.world, self.world.node.index_of(pe));
        Ok(match index.map(|index| &world.segments.variables[index]) {
            Some(Variables::Served(port)) => Way::Server(port),
            Some(Variables::Remote) => Way::Transport,
            _ => Way::Usual,
        })
    }

    pub(super) fn check_executable(self, pe: u32) -> Result<()> {
        if !self.world.runs_this_executable(pe)? {
            bail!(
                "PE {pe} runs another executable, so global and static variables are not symmetric \
                 with it: use memory from shmem_malloc"
            );
        }
        Ok(())
    }

    pub(super) fn client(self, port: &Port, pe: u32) -> Client<'_, impl Fn() -> Result<()>> {
        let world = self.world;
        Client {
            port,
            asker: world.node.index,
            check_owner: move || {
                exit::heed_awaiting(world.launcher.link, pe).map_err(|error| self.blame(pe, error))
            },
        }
    }
}
