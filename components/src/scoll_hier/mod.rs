//! scoll `hier`: collectives over several nodes, composed of those within each and between them.
//!
//! A *lane* is the members that have the same index on every node. The first is that of the leaders.
//! A long payload is shared among lanes, so that it crosses the network once, by many hands.

mod exchange;
mod layout;
mod levels;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use oxshmem_framework::{
    ByteSize, Call, Collectives, Component, Group, GroupFacts, Host, Operation, Residence, Result,
    SHORT_BYTES, Scoll, params,
};

use self::layout::Layout;

params! {
    pub struct HierParams {
        /// The least part of a broadcast or a reduction that one PE of a node carries over the network.
        /// Less than 64 counts as 64.
        share: ByteSize = "64K", level = 5;
    }
}

pub struct Hier(HierParams);

impl Component for Hier {
    type Params = HierParams;

    fn query(params: HierParams, _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(params))
    }
}

impl Scoll for Hier {
    fn open(&self, group: Arc<dyn Group>) -> Result<Option<Arc<dyn Collectives>>> {
        let facts = group.facts()?;
        if facts.is_on_node || facts.is_transient || !facts.can_be_divided {
            return Ok(None);
        }
        let layout = Layout::new(&group.nodes()?);
        let Some(counters) = group.claim(16)?.filter(|_| layout.nodes() > 1) else {
            return Ok(None);
        };
        let (node, index) = layout.find(facts.rank);
        let place = |rank| Ok(group.place(rank)?.map_or(u32::MAX, |place| place.index));
        let lane = (0..layout.nodes()).map(|node| layout.member(node, index));
        let has_lane = index < layout.smallest() && layout.largest() > 1;
        Ok(Some(Arc::new(Team {
            near: group.subgroup(layout.members(node).collect())?,
            lane: has_lane
                .then(|| group.subgroup(lane.collect()))
                .transpose()?,
            places: layout.members(node).map(place).collect::<Result<_>>()?,
            share: (self.0.share.get() as usize).max(64),
            exchanges: AtomicU64::new(0),
            arrivals: Default::default(),
            fallback: group.fallback()?,
            counters,
            node,
            index,
            layout,
            facts,
            group,
        })))
    }
}

struct Team {
    /// The members on this node.
    near: Arc<dyn Collectives>,
    /// `None` if some node has no member of this index, or no node has two.
    lane: Option<Arc<dyn Collectives>>,
    fallback: Arc<dyn Collectives>,
    group: Arc<dyn Group>,
    facts: GroupFacts,
    layout: Layout,
    /// This member's, and its index there.
    node: u32,
    index: u32,
    /// Of the node's members.
    places: Vec<u32>,
    share: usize,
    /// The offset of two that count parcels, which exchanges use in turn, and what each has counted.
    counters: usize,
    arrivals: [AtomicU64; 2],
    exchanges: AtomicU64,
}

impl Team {
    /// With one member on each node there is nothing to compose.
    fn has_levels(&self) -> bool {
        self.layout.largest() > 1
    }

    fn meet(&self) -> Result<()> {
        if !self.barrier()? {
            self.fallback.barrier()?;
        }
        Ok(())
    }

    /// The steps of these never touch the bytes themselves, so each node's can go to its devices.
    #[cold]
    fn run_on_devices(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let is_composed = self.has_levels() && call.stream.is_none() && !call.dest.is_on_host();
        match call.operation {
            // The root's dest is the source of the later steps.
            Operation::BROADCAST if is_composed && !call.skips_root => self.broadcast(call)?,
            Operation::REDUCE if is_composed => self.reduce(call)?,
            Operation::GATHER if is_composed && self.layout.is_in_order() => self.gather(call)?,
            _ => return Ok(None),
        }
        Ok(Some(call.dest.len()))
    }
}

impl Collectives for Team {
    fn barrier(&self) -> Result<bool> {
        if self.has_levels() {
            self.near.barrier()?;
            self.leaders()
                .map(|leaders| leaders.barrier())
                .transpose()?;
            self.hand_out(oxshmem_framework::SpanMut::from(&mut [0][..]).into())?;
        }
        Ok(self.has_levels())
    }

    fn run(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let [dests, sources] =
            [call.dest, call.source].map(|it| it.residence() == Residence::MAPPED);
        let (is_short, is_in_order) = (call.dest.len() <= SHORT_BYTES, self.layout.is_in_order());
        match (call.operation, call.shape) {
            _ if !call.is_on_host() => return self.run_on_devices(call),
            (Operation::ALLTOALL, Some(&shape)) if (dests && sources) || !self.has_levels() => {
                return Ok(self.alltoall(call, shape)?.then_some(call.dest.len()));
            }
            _ if !self.has_levels() => return Ok(None),
            (Operation::BROADCAST, _) if dests || is_short => self.broadcast(call)?,
            (Operation::REDUCE, _) if (dests && sources) || is_short => self.reduce(call)?,
            (Operation::GATHER, _) if dests => self.gather(call)?,
            (Operation::COLLECT, _) if dests && is_in_order => return self.collect(call).map(Some),
            (Operation::INCLUSIVE_SCAN | Operation::EXCLUSIVE_SCAN, _)
                if is_short && is_in_order =>
            {
                self.scan(call)?
            }
            _ => return Ok(None),
        }
        Ok(Some(call.dest.len()))
    }
}
