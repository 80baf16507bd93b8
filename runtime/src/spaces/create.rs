//! Makes and destroys a space. After each step that can fail the members agree, so that all go on
//! or all stop with the same error.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock};

use oxshmem_framework as framework;
use oxshmem_framework::{Block, Buffer, Reach, Spml, Ticket};
use serde::{Deserialize, Serialize};

use super::Space;
use super::depot::{Depot, Shape};
use super::service::{Card, Running, Window};
use crate::context::CtxHandle;
use crate::failure::Op;
use crate::kinds::{Error, Memory, Owner, Result, Segment, refuse};
use crate::lock;
use crate::memory::allocator::Allocator;
use crate::node::{Invitation, Link, Listener};
use crate::team::Team;

/// What a member keeps for the others' sake, in the order in which it is dropped.
pub(super) struct Home {
    _registrations: Vec<Registration>,
    _service: Option<Running>,
    pub segment: Arc<Segment>,
    /// The transport accepted the segment.
    pub is_registered: bool,
    pub pe: u32,
    pub shape: Shape,
}

struct Registration(Arc<dyn Spml>, u32);

impl Drop for Registration {
    fn drop(&mut self) {
        // The memory goes whatever the transport answers.
        let _ = self.0.deregister(self.1);
    }
}

/// Another member on this node. It has a mapping or a depot.
pub(super) struct Neighbour {
    pub mapping: Option<Mapping>,
    pub depot: Option<Depot>,
}

pub(super) struct Mapping {
    pub address: usize,
    pub is_on_device: bool,
    /// The imported device memory, or the pin on the block.
    _buffer: Option<Arc<dyn Buffer>>,
    _block: Option<Arc<dyn Block>>,
}

/// What neighbours tell each other. The depot's descriptor comes first, then the segment's.
#[derive(Serialize, Deserialize)]
struct Offer {
    class: String,
    depot: Vec<u8>,
    segment: Result<Vec<u8>, String>,
}

/// One member's work on a new space.
struct Builder<'a> {
    op: Op,
    team: &'a Team,
    segment: Arc<Segment>,
    /// The members that share this node and are not reached through a network, this one included.
    near: Vec<u32>,
    len: usize,
    shape: Shape,
}

impl Op {
    /// Collective over `team`, even for a member that has no segment.
    pub fn create_space(self, team: &Team, segment: Result<Arc<Segment>>) -> Result<Arc<Space>> {
        let world = self.world;
        let own = segment.and_then(|segment| {
            self.check_unclaimed(segment.memory())?;
            Ok((segment, Invitation::random()?))
        });
        let (mut values, page) = ([u64::MAX; 7], rustix::param::page_size());
        if let Ok((segment, invitation)) = &own {
            let Memory { address, len, .. } = segment.memory();
            let chunk = world
                .spaces
                .chunk
                .clamp(page, 1 << 30)
                .next_multiple_of(page);
            let [a, b, c, d] = invitation.to_words();
            values = [
                len as u64,
                1 << address.trailing_zeros(),
                chunk as u64,
                a,
                b,
                c,
                d,
            ];
        }
        let ((segment, _), [len, align, chunk, secret @ ..]) =
            team.share_outcome(self, own, values)?;

        let has_node_spml = world.components.spml_for_node().reach()? == Reach::Node;
        let is_near =
            |&pe: &u32| (has_node_spml || pe == world.pe) && team.members.index_of(pe).is_some();
        let builder = Builder {
            op: self,
            team,
            segment,
            near: world.node.pes.iter().copied().filter(is_near).collect(),
            len: len as usize,
            shape: Shape {
                node_pes: world.node.pes.len(),
                chunk: chunk as usize,
            },
        };
        let space = Arc::new(builder.build(secret, align as usize)?);
        world.spaces.add(space.clone());
        Ok(space)
    }

    fn check_unclaimed(self, memory: Memory<'_>) -> Result<()> {
        let Memory { address, len, .. } = memory;
        let overlaps = |other: Memory<'_>| {
            other.address < address + len && address < other.address + other.len
        };
        let spaces = lock(&self.world.spaces.list);
        if spaces
            .iter()
            .any(|space| overlaps(space.home.segment.memory()))
        {
            refuse!(State, "the segment at {address:#x} is in a space already");
        }
        if self.world.segments.find(address, 1).is_some() {
            refuse!(
                Argument,
                "the segment at {address:#x} is symmetric already, in the heap or the program's variables"
            );
        }
        Ok(())
    }

    pub fn team_of(self, space: &Space) -> Result<&'static Team> {
        match self.world.teams.find(space.team) {
            Some(team) => Ok(team),
            None => refuse!(
                State,
                "the space's team has been destroyed, so only shmem_finalize can end the space"
            ),
        }
    }

    /// Collective over the space's team. The caller gives up the last reference but the list's.
    pub fn destroy_space(self, team: &Team, space: Arc<Space>) -> Result<()> {
        self.announce_quiet();
        let completed = self.on(CtxHandle::DEFAULT)?.quiet();
        lock(&self.world.spaces.list).retain(|other| !Arc::ptr_eq(other, &space));
        // Peers' memory is unmapped before anyone frees it.
        let home = space.home.clone();
        drop(space);
        let agreed = team.share_outcome(self, completed.map_err(Error::from), []);
        drop(home);
        agreed.map(drop)
    }
}

impl Builder<'_> {
    fn agree<T>(&self, own: framework::Result<T>) -> Result<T> {
        let (len, kind) = (self.segment.memory().len, &self.segment.kind);
        let doing = format_args!("cannot share {len} bytes of {kind}");
        let own = own.map_err(|error| error.context(doing).into());
        self.team
            .share_outcome(self.op, own, [])
            .map(|(own, [])| own)
    }

    fn build(&self, secret: [u64; 4], align: usize) -> Result<Space> {
        let Self { op, team, .. } = *self;
        let (world, count) = (op.world, self.near.len());
        let place = self.near.partition_point(|&pe| pe < world.pe);
        let invitation = Invitation::from_words(secret, self.near[0]);

        // Each step finds done what it needs of the neighbours, so none waits for one that failed.
        let listener = (count > 1 && place == 0).then(|| Listener::at(&invitation));
        let listener = self.agree(listener.transpose())?;
        let joined = (place > 0).then(|| Link::join(&invitation, place, count));
        let joined = self.agree(joined.transpose())?;
        let met = || {
            let depot = Depot::create(&*world.components.host_kind, self.shape)?;
            let admitted = listener.map(|listener| listener.admit(&invitation, count));
            let (near, is_unmapped) = match admitted.transpose()?.or(joined) {
                Some(link) => self.meet(&link, &depot)?,
                None => Default::default(),
            };
            Ok((near, self.settle(secret[0], depot, is_unmapped)?))
        };
        // Those who got so far have unmapped their peers' memory before anyone frees it.
        let let_go = |error| self.team.share_outcome(self.op, Ok(()), []).and(Err(error));
        let (near, home) = self.agree(met()).or_else(let_go)?;

        let mut allocator = Allocator::default();
        allocator.grow_to(self.len / 16 * 16);
        let far = if self.has_far_members() {
            team.members.size()
        } else {
            0
        };
        Ok(Space {
            id: secret[0],
            team: team.handle,
            members: team.members.clone(),
            len: self.len,
            align,
            allocator: Mutex::new(allocator),
            near,
            far: (0..far).map(|_| OnceLock::new()).collect(),
            home: Arc::new(home),
        })
    }

    fn has_far_members(&self) -> bool {
        self.near.len() < self.team.members.size() as usize
    }

    /// Maps the neighbours' segments or else their depots, and says whether any could not map ours.
    fn meet(
        &self,
        link: &Link,
        depot: &Depot,
    ) -> framework::Result<(BTreeMap<u32, Neighbour>, bool)> {
        let world = self.op.world;
        let exported = self.check_may_map().and_then(|()| self.segment.export());
        let depot = depot.export()?;
        let mut descriptors = Vec::from_iter(depot.descriptor);
        let offer = Offer {
            class: self.segment.kind.class().into(),
            depot: depot.bytes,
            segment: exported.map_err(|error| error.to_string()).map(|ticket| {
                descriptors.extend(ticket.descriptor);
                ticket.bytes
            }),
        };
        let mut near = BTreeMap::new();
        link.exchange(&offer, &descriptors, |place, offer, descriptors| {
            let pe = self.near[place];
            near.insert(pe, self.greet(pe, offer, descriptors)?);
            Ok(())
        })?;
        let unmapped = near.iter().filter(|(_, near)| near.mapping.is_none());
        let unmapped: Vec<u32> = unmapped.map(|(&pe, _)| pe).collect();
        let mut is_unmapped = false;
        link.exchange(&unmapped, &[], |_, unmapped, _| {
            is_unmapped |= unmapped.contains(&world.pe);
            Ok(())
        })?;
        Ok((near, is_unmapped))
    }

    fn check_may_map(&self) -> framework::Result<()> {
        match self.op.world.spaces.may_map {
            true => Ok(()),
            false => Err(framework::Error::unsupported("shmem_space_mapping is off")),
        }
    }

    fn greet(
        &self,
        pe: u32,
        offer: Offer,
        descriptors: Vec<OwnedFd>,
    ) -> framework::Result<Neighbour> {
        let mut descriptors = descriptors.into_iter();
        let mut ticket = |bytes| Ticket {
            bytes,
            descriptor: descriptors.next(),
        };
        let depot = ticket(offer.depot);
        let segment = offer.segment.map(ticket).map_err(framework::Error::failed);
        let mapped = self
            .check_may_map()
            .and(segment)
            .and_then(|ticket| self.map(&offer.class, ticket));
        let kind = &self.segment.kind;
        let log = |text: String| match Owner::current() {
            Ok(owner) => owner.host("memkind", kind.class()).log(1, &text),
            Err(_) => Ok(()),
        };
        let (mapping, depot) = match mapped {
            Ok(mapping) => {
                log(format!("the segment of PE {pe} is mapped"))?;
                (Some(mapping), None)
            }
            Err(why) => {
                log(format!("the segment of PE {pe} is staged: {why}"))?;
                let host = &*self.op.world.components.host_kind;
                (
                    None,
                    Some(Depot::import(host, depot, self.shape)?.pinned(kind.gpu())),
                )
            }
        };
        Ok(Neighbour { mapping, depot })
    }

    fn map(&self, class: &str, ticket: Ticket) -> framework::Result<Mapping> {
        let kind = &self.segment.kind;
        if class == "host" {
            let block = self.op.world.components.host_kind.import(ticket)?;
            let address = block.address()?;
            let pages = Memory::host(
                address,
                self.len.next_multiple_of(rustix::param::page_size()),
            );
            return Ok(Mapping {
                address,
                is_on_device: false,
                // SAFETY: the pin is dropped before the block. Without it copies are only slower.
                _buffer: kind
                    .gpu()
                    .and_then(|gpu| unsafe { gpu.device.pin(pages.span()) }.ok()),
                _block: Some(block),
            });
        }
        let Some(gpu) = kind.gpu().filter(|gpu| gpu.class == class) else {
            return Err(framework::Error::unsupported(format_args!(
                "it is of class {class}"
            )));
        };
        let buffer = gpu.device.import(ticket)?;
        Ok(Mapping {
            address: buffer.address()?,
            is_on_device: true,
            _buffer: Some(buffer),
            _block: None,
        })
    }

    /// Opens this member's segment to those who have not mapped it.
    fn settle(&self, id: u64, mut depot: Depot, is_unmapped: bool) -> framework::Result<Home> {
        let world = self.op.world;
        let is_served = is_unmapped || self.has_far_members();
        if is_served {
            depot = depot.pinned(self.segment.kind.gpu());
        }
        // If the service cannot start, the registrations must still end before their memory.
        let depot = Arc::new(depot);
        let mut registrations = Vec::new();
        let mut card = None;
        if self.has_far_members() {
            let segment = self.register(self.segment.memory(), &mut registrations)?;
            let docks = self.register(depot.docks(), &mut registrations)?;
            card = docks.map(|docks| Card { segment, docks });
        }
        let is_registered = card.as_ref().is_some_and(|card| card.segment.is_some());
        let start = || Running::start(id, self.segment.clone(), depot.clone(), card, is_unmapped);
        Ok(Home {
            _service: is_served.then(start).transpose()?,
            _registrations: registrations,
            segment: self.segment.clone(),
            is_registered,
            pe: world.pe,
            shape: self.shape,
        })
    }

    fn register(
        &self,
        memory: Memory<'_>,
        done: &mut Vec<Registration>,
    ) -> framework::Result<Option<Window>> {
        let world = self.op.world;
        let (spmls, region) = (&world.components.spmls, world.spaces.new_region());
        let transport = &spmls[spmls.len() - 1];
        // SAFETY: a home drops its registrations before its memory.
        let span = unsafe { memory.span() };
        let key = match memory.gpu {
            // SAFETY: the memory stays valid for as long as the component may use it.
            Some(gpu) => unsafe { transport.register_device(region, span, gpu.number()) }?,
            // SAFETY: the memory stays valid for as long as the component may use it.
            None => Some(unsafe { transport.register(region, span) }?),
        };
        Ok(key.map(|key| {
            done.push(Registration(transport.clone(), region));
            let address = memory.address as u64;
            Window {
                region,
                address,
                key,
            }
        }))
    }
}
