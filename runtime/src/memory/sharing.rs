//! Start-up of symmetric memory: makes this PE's segments and maps those of its node.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use oxshmem_framework::{Block, Error, MemKind, Result, Segment, Ticket};
use serde::{Deserialize, Serialize};

use super::control::Layout;
use super::{SEGMENTS, Segments, heap, statics};
use crate::collectives::Boards;
use crate::direct::Access;
use crate::mca::Components;
use crate::node::{self, Link, Node};

/// What start-up learns from the rest of the node.
pub(crate) struct Shared {
    pub boards: Boards,
    /// Every PE of the node may load from and store to all memory of every other.
    pub is_direct: bool,
    /// This PE also has every grant of atomics on the node.
    pub has_direct_atomics: bool,
    pub has_any_grant: bool,
    /// How many CPUs the node's PEs have between them.
    pub cpus: usize,
}

#[derive(Serialize, Deserialize)]
struct Offer {
    /// By segment, then the boards from the node's first PE: the bytes, and whether a descriptor
    /// goes with them.
    tickets: Vec<(Vec<u8>, bool)>,
    statics_len: usize,
    is_direct: bool,
    cpus: Vec<u16>,
}

impl Offer {
    fn add(&mut self, ticket: Ticket, descriptors: &mut Vec<OwnedFd>) {
        self.tickets
            .push((ticket.bytes, ticket.descriptor.is_some()));
        descriptors.extend(ticket.descriptor);
    }
}

fn committed(kind: &dyn MemKind, len: usize) -> Result<Arc<dyn Block>> {
    let block = kind.reserve(len, 1)?;
    block.commit(len)?;
    Ok(block)
}

impl Segments {
    /// This PE's own segments, with an empty heap.
    pub fn create(
        components: &Components,
        control: Layout,
        heap_limit: usize,
        n_pes: u32,
    ) -> Result<Self> {
        let statics = statics::get()?;
        let heap_block = components.heap_kind.reserve(heap_limit, heap::MAX_ALIGN)?;
        let control_block = committed(&*components.host_kind, control.len())?;
        Ok(Self {
            bases: [
                heap_block.address()?,
                statics.range.start,
                control_block.address()?,
            ],
            lens: [0, statics.range.len(), control.len()].map(AtomicUsize::new),
            constants: &statics.constants,
            mapped: Vec::new(),
            grants: vec![[[0; 4]; 2]; n_pes as usize],
            heap_block,
            blocks: vec![control_block],
        })
    }

    /// Maps the segments of the node's other PEs, and asks for grants. Collective over the node.
    pub fn share(
        &mut self,
        components: &Components,
        node: &Node,
        link: Link,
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

        let statics_len = self.len(Segment::STATICS);
        let mut own = Offer {
            tickets: Vec::new(),
            statics_len,
            is_direct: may_all(Access::Rma)?,
            cpus: node::allowed_cpus(),
        };
        let mut descriptors = Vec::new();
        own.add(self.heap_block.export()?, &mut descriptors);
        own.add(
            oxshmem_components::ticket_for(statics::get()?.file())?,
            &mut descriptors,
        );
        own.add(self.blocks[0].export()?, &mut descriptors);
        let mut boards = None;
        if node.index == 0 {
            let block = committed(&*components.host_kind, Boards::len(node.pes.len(), teams))?;
            own.add(block.export()?, &mut descriptors);
            boards = Some(block);
        }

        let mut is_direct = own.is_direct;
        let mut cpus: BTreeSet<u16> = own.cpus.iter().copied().collect();
        self.mapped = vec![self.bases; node.pes.len()];
        link.exchange(&own, &descriptors, |index, offer, descriptors| {
            let mut descriptors = descriptors.into_iter();
            for (position, (bytes, has_descriptor)) in offer.tickets.into_iter().enumerate() {
                let descriptor = has_descriptor.then(|| descriptors.next()).flatten();
                let kind = match position {
                    0 => &components.heap_kind,
                    _ => &components.host_kind,
                };
                let block = kind.import(Ticket { bytes, descriptor })?;
                match self.mapped[index].get_mut(position) {
                    Some(base) => *base = block.address()?,
                    None => boards = Some(block.clone()),
                }
                self.blocks.push(block);
            }
            // Another executable's variables are not symmetric with ours.
            if offer.statics_len != statics_len {
                self.mapped[index][Segment::STATICS.0 as usize] = 0;
                is_direct = false;
            }
            is_direct &= offer.is_direct;
            cpus.extend(offer.cpus);
            Ok(())
        })?;

        let mut has_any_grant = false;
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
