//! Start-up of symmetric memory: makes this PE's segments and maps those of its node.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicUsize;

use oxshmem_framework::{Error, Reach, Result, Ticket};
use serde::{Deserialize, Serialize};

use super::control::Layout;
use super::heap::Heap;
use super::statics::server::{Port, Server};
use super::{SEGMENTS, Segments, Variables, committed, dump, statics};
use crate::collectives::Boards;
use crate::direct::Access;
use crate::mca::Components;
use crate::node::{self, Link, Node};

/// What start-up learns from the rest of the node.
pub(crate) struct Shared {
    pub boards: Boards,
    /// Every PE of the node may load from and store to all that it maps of every other.
    pub is_direct: bool,
    /// This PE also has every grant of atomics on the node.
    pub has_direct_atomics: bool,
    /// Some operation on the node goes past the components.
    pub has_any_grant: bool,
    /// How many CPUs the node's PEs have between them.
    pub cpus: usize,
}

/// What a ticket is for.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Purpose {
    Heap,
    Statics,
    /// In place of the statics.
    Server,
    Control,
    /// Only from the node's first PE.
    Boards,
}

#[derive(Serialize, Deserialize)]
struct Offer {
    /// With each ticket's bytes, whether a descriptor goes with them.
    tickets: Vec<(Purpose, Vec<u8>, bool)>,
    executable: u64,
    is_direct: bool,
    cpus: Vec<u16>,
}

impl Segments {
    /// This PE's own segments, with an empty heap.
    pub fn create(
        components: &Components,
        control: Layout,
        heap: &Heap,
        n_pes: u32,
    ) -> Result<Self> {
        let statics = statics::get()?;
        dump::install_handlers();
        let heap_block = heap.reserve(&*components.heap_kind)?;
        let control_block = committed(&*components.host_kind, control.len())?;
        Ok(Self {
            bases: [
                heap_block.address()?,
                statics.span.start,
                control_block.address()?,
            ],
            lens: [0, statics.span.len(), control.len()].map(AtomicUsize::new),
            main_run: [statics.main_run.start, statics.main_run.len()],
            statics,
            mapped: Vec::new(),
            variables: Vec::new(),
            maps_all_variables: true,
            server: None,
            grants: vec![[[0; 4]; 2]; n_pes as usize],
            heap_block,
            blocks: vec![control_block],
        })
    }

    /// How the node's other PEs can reach the variables, unless that is through the transport.
    fn offer_variables(
        &mut self,
        components: &Components,
        node_pes: usize,
    ) -> Result<Option<(Purpose, Ticket)>> {
        if self.statics.span.is_empty() || node_pes == 1 {
            return Ok(None);
        }
        if let Some(ticket) = self.statics.export()? {
            return Ok(Some((Purpose::Statics, ticket)));
        }
        self.maps_all_variables = false;
        if components.transport().reach()? == Reach::Everywhere {
            return Ok(None);
        }
        let server = Server::start(&*components.host_kind, self.statics.span.start, node_pes)?;
        let ticket = self.server.insert(server).block().export()?;
        Ok(Some((Purpose::Server, ticket)))
    }

    /// Maps the segments of the node's other PEs, and asks for grants. Collective over the node.
    pub fn share(
        &mut self,
        components: &Components,
        node: &Node,
        link: Link,
        heap: &Heap,
        teams: usize,
    ) -> Result<Shared> {
        let may = |access, pe, segment| match access {
            Access::Rma => components.spml_for_node().grants_direct(pe, segment),
            Access::Amo => components.atomic.grants_direct(pe, segment),
        };
        let may_all = |access| {
            let mut pairs = node
                .pes
                .iter()
                .flat_map(|&pe| SEGMENTS.map(|segment| (pe, segment)));
            pairs.try_fold(true, |all, (pe, segment)| {
                Ok::<_, Error>(all && may(access, pe, segment)?)
            })
        };

        let mut tickets = vec![
            (Purpose::Heap, self.heap_block.export()?),
            (Purpose::Control, self.blocks[0].export()?),
        ];
        tickets.extend(self.offer_variables(components, node.pes.len())?);
        let mut boards = None;
        if node.index == 0 {
            let block = committed(&*components.host_kind, Boards::len(node.pes.len(), teams))?;
            tickets.push((Purpose::Boards, block.export()?));
            boards = Some(block);
        }
        let mut descriptors: Vec<OwnedFd> = Vec::new();
        let tickets = tickets.into_iter().map(|(purpose, ticket)| {
            let has_descriptor = ticket.descriptor.is_some();
            descriptors.extend(ticket.descriptor);
            (purpose, ticket.bytes, has_descriptor)
        });
        let own = Offer {
            tickets: tickets.collect(),
            executable: self.statics.identity,
            is_direct: may_all(Access::Rma)?,
            cpus: node::allowed_cpus(),
        };

        let mut is_direct = own.is_direct;
        let mut cpus: BTreeSet<u16> = own.cpus.iter().copied().collect();
        self.mapped = vec![[0; 3]; node.pes.len()];
        self.mapped[node.index] = self.bases;
        self.variables = node.pes.iter().map(|_| Variables::Mapped).collect();
        link.exchange(&own, &descriptors, |index, offer, descriptors| {
            let is_foreign = offer.executable != own.executable;
            let mut variables = match is_foreign {
                true => Variables::Foreign,
                false if self.statics.span.is_empty() => Variables::Mapped,
                false => Variables::Remote,
            };
            let mut descriptors = descriptors.into_iter();
            for (purpose, bytes, has_descriptor) in offer.tickets {
                let descriptor = has_descriptor.then(|| descriptors.next()).flatten();
                let ticket = Ticket { bytes, descriptor };
                let block = match purpose {
                    Purpose::Statics | Purpose::Server if is_foreign => continue,
                    Purpose::Heap => heap.import(&*components.heap_kind, ticket)?,
                    _ => components.host_kind.import(ticket)?,
                };
                let [heap, statics, control] = &mut self.mapped[index];
                match purpose {
                    Purpose::Heap => *heap = block.address()?,
                    Purpose::Statics => {
                        (*statics, variables) = (block.address()?, Variables::Mapped)
                    }
                    Purpose::Server => {
                        variables = Variables::Served(Port::new(block.clone(), node.pes.len())?);
                    }
                    Purpose::Control => *control = block.address()?,
                    Purpose::Boards => boards = Some(block.clone()),
                }
                self.blocks.push(block);
            }
            self.maps_all_variables &= matches!(variables, Variables::Mapped);
            self.variables[index] = variables;
            is_direct &= offer.is_direct;
            cpus.extend(offer.cpus);
            Ok(())
        })?;

        let mut has_any_grant = !self.maps_all_variables;
        for (&pe, mapped) in node.pes.iter().zip(&self.mapped) {
            for (segment, &base) in SEGMENTS.into_iter().zip(mapped) {
                for access in [Access::Rma, Access::Amo] {
                    if may(access, pe, segment)? {
                        self.grants[pe as usize][access as usize][segment.0 as usize] = base;
                        has_any_grant = true;
                    }
                }
            }
        }
        let boards = boards.ok_or_else(|| Error::failed("the node's first PE sent no boards"))?;
        Ok(Shared {
            boards: Boards::new(boards, node)?,
            is_direct,
            has_direct_atomics: may_all(Access::Amo)?,
            has_any_grant,
            cpus: cpus.len(),
        })
    }
}
