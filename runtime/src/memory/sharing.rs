//! The step in which the members of arenas on one node map each other's segments.

use std::ops::Range;
use std::sync::Mutex;

use oxshmem_framework::Ticket;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::arena::{Access, Arena, Neighbour, STATICS};
use super::kinds::Kinds;
use super::segment::Segment;
use super::service::{Service, StagingShape};
use crate::base::{Error, Result, bail};
use crate::job::Link;

/// The members that a link joins, in the node's order. This PE is among them.
pub(crate) struct Meeting<'a> {
    pub link: &'a Link,
    pub pes: &'a [u32],
}

impl Meeting<'_> {
    /// Gives each other member `note` and `tickets`, and theirs to `take`. A ticket that could not be
    /// had travels as its reason.
    pub(super) fn exchange<N: Serialize + DeserializeOwned>(
        &self,
        note: N,
        tickets: impl IntoIterator<Item = Result<Ticket>>,
        mut take: impl FnMut(u32, N, Vec<Result<Ticket>>) -> Result<()>,
    ) -> Result<()> {
        let mut descriptors = Vec::new();
        let pack = |ticket: Result<Ticket>| {
            let Ticket { bytes, descriptor } = ticket.map_err(|error| error.to_string())?;
            let has_descriptor = descriptor.is_some();
            descriptors.extend(descriptor);
            Ok::<_, String>((bytes, has_descriptor))
        };
        let own = (note, Vec::from_iter(tickets.into_iter().map(pack)));
        self.link
            .exchange(&own, &descriptors, |rank, (note, packed), descriptors| {
                let mut descriptors = descriptors.into_iter();
                let mut unpack = |(bytes, has_descriptor): (_, bool)| Ticket {
                    bytes,
                    descriptor: has_descriptor.then(|| descriptors.next()).flatten(),
                };
                let tickets = packed
                    .into_iter()
                    .map(|it| it.map(&mut unpack).map_err(Error::failed));
                take(self.pes[rank], note, tickets.collect())
            })
    }
}

/// What a member says of its segment.
#[derive(Serialize, Deserialize)]
struct Offer {
    class: String,
    is_on_host: bool,
    len: usize,
}

/// What start-up shares beside the arenas, and learns.
#[derive(Default)]
pub(super) struct Extras {
    pub executable: u64,
    /// Memory that one member has for all.
    pub common: Option<Segment>,
    /// Every member's spml grants it all the others' memory.
    pub are_all_granted: bool,
    /// Some member has variables that it could not export.
    pub has_unshared_variables: bool,
    /// Those that this member does not map, and then whether any does not map this one.
    unmapped: Vec<u32>,
    is_unmapped: bool,
}

/// Maps the other members' segments of `arenas` where that can be done, and asks for grants.
pub(super) fn share(
    kinds: &Kinds,
    meeting: &Meeting<'_>,
    arenas: &mut [&mut Arena],
    extras: &mut Extras,
) -> Result<()> {
    let job = arenas[0].job.clone();
    let (mut offers, mut tickets) = (Vec::new(), Vec::new());
    extras.are_all_granted = true;
    for arena in arenas.iter_mut() {
        let (kind, len) = (arena.segment.kind(), arena.segment.len());
        offers.push(Offer {
            class: kind.class().into(),
            is_on_host: kind.gpu().is_none(),
            len,
        });
        // Exporting may take a descriptor, or a driver's time.
        if meeting.pes.len() > 1 {
            let ticket = arena.check_may_map().and_then(|()| arena.segment.export(0));
            extras.has_unshared_variables |= arena.id == STATICS && len > 0 && ticket.is_err();
            tickets.push(ticket);
        }
        arena.neighbours.resize_with(job.node.pes.len(), || None);
        arena.add_neighbour(job.pe, Some(arena.segment.clone()), false)?;
        for &pe in meeting.pes {
            extras.are_all_granted &= arena.is_granted(Access::Rma, pe)?;
        }
    }

    tickets.extend(
        extras
            .common
            .iter()
            .filter(|_| meeting.pes.len() > 1)
            .map(|common| common.export(0)),
    );

    let common_len = extras.common.as_ref().map_or(0, Segment::len);
    let note = (
        offers,
        extras.executable,
        extras.are_all_granted,
        common_len,
        extras.unmapped.clone(),
    );
    meeting.exchange(
        note,
        tickets,
        |pe, (offers, executable, is_granted, common_len, unmapped), tickets| {
            let mut tickets = tickets.into_iter();
            for ((arena, offer), ticket) in arenas.iter_mut().zip(offers).zip(&mut tickets) {
                let is_foreign = arena.id == STATICS && executable != extras.executable;
                extras.has_unshared_variables |=
                    arena.id == STATICS && offer.len > 0 && ticket.is_err();
                let mapping = match ticket {
                    _ if is_foreign => None,
                    // Variables that did not move have other ways.
                    Err(_) if arena.id == STATICS => None,
                    ticket => arena.map(kinds, pe, &offer, ticket)?,
                };
                arena.add_neighbour(pe, mapping, is_foreign)?;
            }
            if let Some(ticket) = tickets.next() {
                extras.common = Some(Segment::import(&kinds.host, common_len, None, ticket?)?);
            }
            extras.are_all_granted &= is_granted;
            extras.is_unmapped |= unmapped.contains(&job.pe);
            Ok(())
        },
    )
}

impl Arena {
    /// A space can do without mappings. A staging buffer, whose number is odd, cannot.
    fn may_stage(&self) -> bool {
        self.is_space() && self.id.is_multiple_of(2)
    }

    fn check_may_map(&self) -> Result<()> {
        if self.may_stage() && !self.job.params.space_mapping {
            bail!("shmem_space_mapping is off");
        }
        Ok(())
    }

    fn map(
        &self,
        kinds: &Kinds,
        pe: u32,
        offer: &Offer,
        ticket: Result<Ticket>,
    ) -> Result<Option<Segment>> {
        let (own, class) = (self.segment.kind(), &offer.class);
        let mapped = self.check_may_map().and(ticket).and_then(|ticket| {
            let kind = match own.gpu() {
                _ if offer.is_on_host => kinds.host_class(class)?,
                Some(gpu) if gpu.class == *class => own.clone(),
                _ => bail!("it is of class {class}"),
            };
            let first_piece = self.growth.map(|growth| growth.granularity);
            let mut segment = Segment::import(&kind, offer.len, first_piece, ticket)?;
            // A driver refuses a copy that crosses the end of a pinned range.
            segment.pin(own.gpu().filter(|_| self.growth.is_none()));
            Ok(segment)
        });
        if !self.may_stage() {
            let blame = |error| {
                self.growth
                    .iter()
                    .fold(error, |error, it| it.blame_size(error))
            };
            return mapped.map(Some).map_err(blame);
        }
        let how = mapped
            .as_ref()
            .map_or_else(|why| format!("staged: {why}"), |_| "mapped".into());
        let host = self.job.host("memkind", own.class());
        host.log(1, &format!("the segment of PE {pe} is {how}"))?;
        Ok(mapped.ok())
    }

    fn is_granted(&self, access: Access, pe: u32) -> Result<bool> {
        let components = &self.job.components;
        Ok(match access {
            Access::Rma if self.has_own_atomics && pe == self.job.pe => true,
            Access::Rma => components.spmls[0].spml.grants_direct(pe, self.number())?,
            Access::Amo => {
                self.has_own_atomics || components.atomic.grants_direct(pe, self.number())?
            }
        })
    }

    fn add_neighbour(&mut self, pe: u32, mapping: Option<Segment>, is_foreign: bool) -> Result<()> {
        // No component is given a mapping of device memory.
        let is_on_device = mapping.as_ref().is_some_and(|it| it.kind().gpu().is_some());
        let grants = [
            is_on_device || self.is_granted(Access::Rma, pe)?,
            self.is_granted(Access::Amo, pe)?,
        ];
        let (rank, turn) = (self.job.node.rank_of(pe), Mutex::default());
        self.neighbours[rank.expect("it is on the node")] = Some(Neighbour {
            mapping,
            grants,
            is_foreign,
            turn,
        });
        Ok(())
    }

    /// Maps the next piece of the neighbours' segments, which each has committed or failed to.
    pub fn share_piece(&self, meeting: &Meeting<'_>, piece: Range<usize>) -> Result<()> {
        let mut outcome = Ok(());
        // After a failure the exchange goes on, so that the others can finish theirs.
        meeting.exchange(
            (),
            [self.segment.export(piece.start)],
            |pe, (), mut tickets| {
                if let Some(mapping) = self.neighbour(pe).and_then(|it| it.mapping.as_ref()) {
                    outcome = outcome
                        .clone()
                        .and(mapping.import_piece(piece.clone(), tickets.remove(0)));
                }
                Ok(())
            },
        )?;
        outcome
    }

    /// Gives the arena a staging buffer of four `chunk`s, and a service. Collective over `meeting`.
    pub(super) fn stage(
        &mut self,
        kinds: &Kinds,
        meeting: &Meeting<'_>,
        chunk: usize,
    ) -> Result<()> {
        let (job, gpu) = (&self.job, self.segment.kind().gpu());
        let shape = StagingShape {
            node_pes: job.node.pes.len(),
            chunk,
        };
        let segment = Segment::shareable(&kinds.host, shape.len(), 1)?;
        let mut staging = Self::new(
            self.id << 1 | 1,
            self.members.clone(),
            segment,
            &self.directory,
            job,
        );
        staging.is_far = self.is_far;
        let unmapped = self.neighbours().filter(|(_, it)| it.mapping.is_none());
        let mut extras = Extras {
            unmapped: unmapped.map(|(pe, _)| pe).collect(),
            ..Extras::default()
        };
        share(kinds, meeting, &mut [&mut staging], &mut extras)?;

        for (rank, &pe) in job.node.pes.iter().enumerate() {
            let mapping = staging.neighbours[rank]
                .as_mut()
                .and_then(|it| it.mapping.as_mut());
            mapping
                .into_iter()
                .filter(|_| extras.unmapped.contains(&pe))
                .for_each(|it| it.pin(gpu));
        }
        if extras.is_unmapped || self.is_far {
            staging.segment.pin(gpu);
            let parts = (self.segment.clone(), staging.segment.clone());
            self.service = Some(Service::start(
                &job.hosts,
                self.id,
                parts,
                shape,
                extras.is_unmapped,
            )?);
        }
        staging.add(staging.register(0..shape.len())?);
        self.staging = Some(Box::new((staging, shape)));
        Ok(())
    }
}
