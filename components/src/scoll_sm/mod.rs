//! scoll `sm`: collectives among PEs that can load from and store to each other's memory.

mod flags;
mod in_place;
mod meeting;
mod shapes;
mod signals;
mod tree;

use std::sync::Arc;

use oxshmem_framework::{
    ByteSize, Call, Collectives, Component, Group, Host, Operation, Ranged, Reduction, Result,
    Scoll, Span, SpanMut, params,
};

use self::flags::Flags;
use self::meeting::Meeting;
use self::shapes::Relay;
use self::signals::Member;
use self::tree::Tree;

params! {
    pub struct SmParams {
        /// Up to this many members each follow all the others. More meet by a tree that follows the
        /// node's caches, NUMA domains and packages.
        flat_members: Ranged<1, 1_000_000> = "8", level = 5;
        /// Each member computes the whole of a reduction whose sources come to this much at most. A
        /// larger one is split among the members.
        reduce_split: ByteSize = "16K", level = 5, deprecated = ["/shmem_coll_reduce_split"];
    }
}

pub struct Sm(SmParams);

impl Component for Sm {
    type Params = SmParams;

    fn query(params: SmParams, _: Arc<dyn Host>) -> Result<Self> {
        Ok(Self(params))
    }
}

impl Scoll for Sm {
    fn open(&self, group: Arc<dyn Group>) -> Result<Option<Arc<dyn Collectives>>> {
        let facts = group.facts()?;
        if !group.claim_lines()? {
            return Ok(None);
        }
        let members = (0..facts.size as usize).map(|rank| Member::of(&group, rank).transpose());
        let Some(members) = members.collect::<Option<Result<Box<[_]>>>>().transpose()? else {
            return Ok(None);
        };
        let (rank, reduce_split) = (facts.rank as usize, self.0.reduce_split.get() as usize);
        let domains = Vec::from_iter(members.iter().map(|it| it.place().domains));
        let relay = Relay::new(&domains, rank);
        if members.len() <= self.0.flat_members.get() as usize {
            let meeting = Flags::new(&members, rank);
            return Ok(Some(Arc::new(Team {
                meeting,
                members,
                rank,
                relay,
                reduce_split,
            })));
        }
        let edges = shapes::edges(&domains);
        let parent = edges
            .iter()
            .find(|edge| edge.0 == rank)
            .map(|edge| members[edge.1].clone());
        let children = edges
            .iter()
            .filter(|edge| edge.1 == rank)
            .map(|edge| members[edge.0].clone());
        let meeting = Tree::new(members[rank].clone(), parent, children.collect());
        Ok(Some(Arc::new(Team {
            meeting,
            members,
            rank,
            relay,
            reduce_split,
        })))
    }
}

struct Team<M> {
    meeting: M,
    /// By rank.
    members: Box<[Member]>,
    rank: usize,
    relay: Relay,
    reduce_split: usize,
}

impl<M: Meeting> Collectives for Team<M> {
    fn barrier(&self) -> Result<bool> {
        self.meeting.barrier().map(|()| true)
    }

    fn run(&self, call: &Call<'_>) -> Result<Option<usize>> {
        match call.is_on_host() {
            true if self.meeting.run_short(call, self.rank)? => Ok(Some(call.dest.len())),
            true => self.run_in_place(call),
            false => Ok(None),
        }
    }

    fn run_word(
        &self,
        operation: Operation,
        dest: SpanMut<'_>,
        source: Span<'_>,
        root: u32,
        reduction: Reduction,
    ) -> Result<bool> {
        self.meeting
            .run_word(operation, dest, source, root, reduction)
    }
}
