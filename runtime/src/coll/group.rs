//! The PEs of a collective call, and the choice of its algorithm. Across nodes each is composed here:
//! within each node, and among the nodes' leaders.

use bytemuck::{Pod, bytes_of_mut, cast_slice_mut};
use oxshmem_framework::{SpanMut, Strided};

use super::call::{Collective, Operation, Scan};
use super::combine::{Min, Reduction, Sum};
use super::flags::PAYLOAD;
use super::flat::Flat;
use super::on_node::OnNode;
use super::staged;
use crate::base::{Pes, Result, bail};
use crate::memory::{Memory, Queues, Symmetric};

/// A team or an active set. Every member makes each call, with the arguments that the standard asks
/// to be the same.
pub(crate) struct Group {
    pub(super) all: Flat,
    pub(super) levels: Levels,
}

pub(super) enum Levels {
    /// No two members share memory, or they have no flags.
    Flat,
    OnNode(OnNode),
    Two(Box<TwoLevels>),
}

pub(super) struct TwoLevels {
    /// The members on this node. The first is its leader.
    pub near: OnNode,
    /// Only leaders use it.
    pub leaders: Flat,
    /// Their ranks in the group.
    pub firsts: Pes,
}

impl Group {
    #[inline(always)]
    pub fn members(&self) -> &Pes {
        &self.all.members
    }

    /// This PE's.
    #[inline(always)]
    pub fn rank(&self) -> u32 {
        self.all.rank
    }

    #[inline(always)]
    pub fn memory(&self) -> &Memory {
        &self.all.context().memory
    }

    #[inline(always)]
    pub fn on_node(&self) -> Option<&OnNode> {
        match &self.levels {
            Levels::OnNode(near) => Some(near),
            _ => None,
        }
    }

    /// Returns once every member has called it. It does not complete what they have issued.
    #[inline(always)]
    pub fn sync(&self) -> Result<()> {
        self.on_node()
            .map_or_else(|| self.sync_far(), |near| near.flags.barrier())
    }

    #[inline(never)]
    fn sync_far(&self) -> Result<()> {
        let Levels::Two(two) = &self.levels else {
            return self.all.barrier();
        };
        let (flags, is_leader) = (&two.near.flags, two.near.is_leader());
        let step = flags.enter();
        if is_leader {
            flags.await_all(step)?;
            two.leaders.barrier()?;
        }
        flags
            .announce(0, is_leader.then(|| [][..].into()), 0)
            .map(drop)
    }

    /// A reduction of values that are not symmetric. `how` is one for their type.
    pub fn combine(&self, values: &mut [impl Pod], how: Reduction) -> Result<()> {
        let flat = |flat: &Flat, values| flat.on_scratch(values, |it| flat.reduce(it, it, how));
        let on_node = |near: &OnNode, values: SpanMut<'_>| {
            near.reduce_short(values, values.read_only(), how, near.flags.size())
        };
        for values in cast_slice_mut(values)
            .chunks_mut(PAYLOAD & !(how.size() - 1))
            .map(SpanMut::from)
        {
            match &self.levels {
                Levels::Flat => flat(&self.all, values)?,
                Levels::OnNode(near) => on_node(near, values)?,
                Levels::Two(two) => {
                    on_node(&two.near, values)?;
                    let result = two
                        .near
                        .is_leader()
                        .then(|| flat(&two.leaders, values))
                        .transpose()?;
                    two.near.broadcast_short(
                        Some(values),
                        result.map(|()| values.read_only()),
                        values.len(),
                        0,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// For each value, the least that any member gives.
    pub fn least<const N: usize>(&self, mut values: [u64; N]) -> Result<[u64; N]> {
        self.least_of(&mut values).map(|()| values)
    }

    pub fn least_of(&self, values: &mut [u64]) -> Result<()> {
        self.combine(values, Reduction::of::<u64, Min>())
    }

    /// The sum of what the members give.
    pub fn total(&self, value: u64) -> Result<u64> {
        let mut values = [value];
        self.combine(&mut values, Reduction::of::<u64, Sum>())
            .map(|()| values[0])
    }

    /// A barrier that also tells whether all members give the same word.
    #[inline(always)]
    pub fn all_give(&self, word: u64) -> Result<bool> {
        match self.on_node() {
            Some(near) => near.all_give(word),
            None => self
                .least([word, !word])
                .map(|[least, not_most]| least == !not_most),
        }
    }

    /// One member's text goes to all. Reductions carry it, since they need no buffer.
    pub fn share_text(&self, text: Option<String>) -> Result<String> {
        let [len] = self.least([text.as_ref().map_or(u64::MAX, |text| text.len() as u64)])?;
        let mut words = vec![u64::MAX; len.div_ceil(8) as usize];
        text.inspect(|text| {
            cast_slice_mut(&mut words)[..text.len()].copy_from_slice(text.as_bytes())
        });
        self.least_of(&mut words)?;
        Ok(String::from_utf8_lossy(&cast_slice_mut(&mut words)[..len as usize]).into_owned())
    }

    /// Checks what can be checked of the call without meeting anyone.
    #[inline(always)]
    pub fn check(&self, call: &Collective) -> Result<()> {
        match call.operation {
            Operation::Broadcast { root, .. } if self.members().get(root).is_none() => {
                let last = self.members().size() - 1;
                bail!("the root PE {root} is out of range: the group has PEs 0 to {last}")
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn run(&self, call: &Collective) -> Result<()> {
        self.check(call)?;
        let [dest, source] = call.ranges(self.members().size(), self.rank());
        match call.operation {
            Operation::Collect(len) => self.collect(call.dest, call.source, len),
            _ if dest.1 == 0 && source.1 == 0 => Ok(()),
            Operation::Broadcast { root, .. } => self.broadcast(call, dest.1 > 0, root as u32),
            Operation::Fcollect(_) => self.fcollect(self.buffers(dest, source)?),
            Operation::Alltoall(shape) => self.alltoall(self.buffers(dest, source)?, shape),
            Operation::Reduce(_, how, scan) => self.reduce(self.buffers(dest, source)?, how, scan),
        }
    }

    #[inline(always)]
    fn buffers(&self, dest: (usize, usize), source: (usize, usize)) -> Result<[Symmetric<'_>; 2]> {
        let memory = self.memory();
        Ok([
            memory.dest(dest.0, dest.1)?,
            memory.source(source.0, source.1)?,
        ])
    }

    /// Whether the usual algorithms cannot reach the buffers. On a node they touch other members'
    /// copies, unless the payload `is_short`. All members answer alike.
    #[inline(always)]
    fn must_stage(&self, buffers: [Symmetric<'_>; 2], is_short: bool) -> bool {
        let maps = !is_short && !matches!(self.levels, Levels::Flat);
        let is_reached = |it: Symmetric<'_>| {
            if maps {
                it.arena().is_plain()
            } else {
                it.arena().is_on_host
            }
        };
        !buffers.into_iter().all(is_reached)
    }

    /// Runs `work` when every member has entered, and returns when all of theirs is complete.
    #[inline(never)]
    fn between_barriers(&self, work: impl FnOnce(&Flat) -> Result<()>) -> Result<()> {
        self.sync()?;
        work(&self.all)?;
        self.all.context().quiet()?;
        self.sync()
    }

    #[inline(always)]
    fn broadcast(&self, call: &Collective, fills: bool, root: u32) -> Result<()> {
        let (memory, len) = (self.memory(), call.operation.shape().len);
        let (dest, source) = (
            || memory.dest(call.dest, len),
            || memory.source(call.source, len),
        );
        let is_on_host = |address| {
            memory
                .find(address, 1)
                .is_none_or(|it| it.arena().is_on_host)
        };
        let filled = fills.then(dest).transpose()?;
        if !is_on_host(call.dest) || !is_on_host(call.source) {
            let (source, root) = (source()?, self.members().at(root));
            let get = |all: &Flat| {
                filled.map_or(Ok(()), |dest| {
                    all.context().get(dest.own_lasting(), source, root)
                })
            };
            return self.between_barriers(get);
        }
        let source = (root == self.rank()).then(source).transpose()?;
        match self.on_node() {
            Some(near) => near.broadcast(filled, source, len, root as usize),
            None => self.broadcast_far(dest()?, source, fills, root),
        }
    }

    /// Only the root has a `source`. It `fills` its own `dest` or not.
    #[inline(never)]
    fn broadcast_far(
        &self,
        dest: Symmetric<'_>,
        source: Option<Symmetric<'_>>,
        fills: bool,
        root: u32,
    ) -> Result<()> {
        let onward = source.unwrap_or(dest).own();
        let Levels::Two(two) = &self.levels else {
            self.all.broadcast(dest, onward, root)?;
            return if fills {
                Queues::default().copy(dest.own(), onward)
            } else {
                Ok(())
            };
        };
        let TwoLevels {
            near,
            leaders,
            firsts,
        } = &**two;
        let root_node = firsts.count_up_to(root) - 1;
        if leaders.rank == root_node {
            near.broadcast(
                fills.then_some(dest),
                source,
                dest.len(),
                (root - firsts.at(root_node)) as usize,
            )?;
        }
        if near.is_leader() {
            leaders.broadcast(dest, onward, root_node)?;
        }
        if leaders.rank == root_node {
            Ok(())
        } else {
            from_leader(near, dest)
        }
    }

    #[inline(always)]
    fn reduce(
        &self,
        buffers: [Symmetric<'_>; 2],
        how: Reduction,
        scan: Option<Scan>,
    ) -> Result<()> {
        let [dest, source] = buffers;
        let is_short = dest.len() <= PAYLOAD && (scan.is_none() || self.on_node().is_some());
        if self.must_stage(buffers, is_short) {
            return self.between_barriers(|all| staged::reduce(all, buffers, how, scan));
        }
        match (&self.levels, scan) {
            (Levels::OnNode(near), None) => near.reduce(dest, source, how),
            (Levels::OnNode(near), Some(scan)) => near.scan(dest, source, how, scan),
            (Levels::Flat, None) => self.all.reduce(dest, source, how),
            (Levels::Flat, Some(scan)) => self.all.scan(dest, source.own(), how, scan),
            (Levels::Two(two), None) => {
                two.near.reduce(dest, source, how)?;
                if two.near.is_leader() {
                    two.leaders.reduce(dest, dest, how)?;
                }
                from_leader(&two.near, dest)
            }
            (Levels::Two(two), Some(scan)) => {
                let among_leaders = || two.leaders.scan(dest, dest.own(), how, Scan::Exclusive);
                two.near.scan_node(buffers, how, scan, among_leaders)
            }
        }
    }

    #[inline(always)]
    fn fcollect(&self, [dest, source]: [Symmetric<'_>; 2]) -> Result<()> {
        let len = source.len();
        let block = || dest.part(self.rank() as usize * len, len);
        if self.must_stage([dest; 2], len <= PAYLOAD) || !source.arena().is_on_host {
            return self.between_barriers(|all| staged::spread(all, block(), source.own_lasting()));
        }
        match &self.levels {
            Levels::OnNode(near) => near.fcollect(dest, source.own().span()),
            Levels::Flat => {
                block().own().span_mut().copy_from(source.own().span());
                self.all.complete(dest, |rank| rank as usize * len)
            }
            Levels::Two(two) => {
                let start_of = |node| {
                    two.firsts
                        .get(node as i32)
                        .map_or(dest.len(), |it| it as usize * len)
                };
                two.near
                    .fcollect(dest.from(start_of(two.leaders.rank)), source.own().span())?;
                if two.near.is_leader() {
                    two.leaders.complete(dest, start_of)?;
                }
                from_leader(&two.near, dest)
            }
        }
    }

    #[inline(never)]
    fn collect(&self, dest: usize, source: usize, len: usize) -> Result<()> {
        let (memory, all) = (self.memory(), &self.all);
        let must_stage = memory
            .find(dest, 1)
            .is_some_and(|it| self.must_stage([it; 2], false));
        let source = match len {
            0 => [][..].into(),
            // A member with a wrong `dest` would choose another algorithm, and wait for ever.
            _ => memory
                .dest(dest, len)
                .and(memory.source(source, len))?
                .own_lasting(),
        };
        if let Some(near) = self.on_node().filter(|_| !must_stage) {
            // Only `dest` decides, since a member with nothing to give need not have a source.
            if source.gpu().is_none() {
                return near.collect(dest, source.span());
            }
            let mut copy = vec![0; len];
            Queues::default().copy(copy.as_mut_slice().into(), source)?;
            return near.collect(dest, copy.as_slice().into());
        }
        let (mut before, sum) = (len as u64, Reduction::of::<u64, Sum>());
        all.on_scratch(bytes_of_mut(&mut before).into(), |it| {
            all.scan(it, it.own(), sum, Scan::Exclusive)
        })?;
        // Every member has entered once this is known.
        let dest = match self.total(len as u64)? as usize {
            0 => return Ok(()),
            total => memory.dest(dest, total)?,
        };
        let block = dest.part(before as usize, len);
        match must_stage {
            true => staged::spread(all, block, source)?,
            false => all.context().put(block, source, self.members().at(0))?,
        }
        all.context().quiet()?;
        self.sync()?;
        if must_stage {
            Ok(())
        } else {
            self.broadcast_far(dest, (self.rank() == 0).then_some(dest), true, 0)
        }
    }

    #[inline(always)]
    fn alltoall(&self, [dest, source]: [Symmetric<'_>; 2], shape: Strided) -> Result<()> {
        let near = self.on_node();
        let is_short = near.is_none_or(|near| near.is_short(shape));
        match near {
            _ if self.must_stage([dest; 2], is_short) || !source.arena().is_on_host => {}
            Some(near) => return near.alltoall(dest, source.own(), shape),
            None if self.all.alltoall_eagerly(dest.own(), source, shape)? => return Ok(()),
            None => {}
        }
        self.between_barriers(|all| all.put_to_each(dest, source, shape))
    }
}

/// Gives the node what its leader has in `buffer`.
fn from_leader(near: &OnNode, buffer: Symmetric<'_>) -> Result<()> {
    let is_leader = near.is_leader();
    near.broadcast(
        (!is_leader).then_some(buffer),
        is_leader.then_some(buffer),
        buffer.len(),
        0,
    )
}
