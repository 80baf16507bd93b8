//! Makes a group, with the levels that suit where its members are.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::Collectives;
use super::call::{Collective, Operation};
use super::combine::{Or, Reduction};
use super::flags::Flags;
use super::flat::Flat;
use super::group::{Group, Levels, TwoLevels};
use super::on_node::OnNode;
use crate::base::{Pes, Result};
use crate::memory::control::{self, EAGER, EAGER_BUFFERS};

/// Which of its slots each member of a team uses for it. A slot is a share of the control arena and
/// of the node's flags.
pub(crate) enum Slots {
    Same(usize),
    /// By rank.
    Each(Vec<u64>),
}

impl Slots {
    fn of(&self, rank: u32) -> usize {
        match self {
            Self::Same(slot) => *slot,
            Self::Each(slots) => slots[rank as usize] as usize,
        }
    }
}

impl Group {
    /// One whose sync array, at `sync`, goes back to zeros after each call, like a program's `pSync`.
    pub fn on_sync_array(all: &Arc<Collectives>, members: Pes, rank: u32, sync: usize) -> Self {
        Self {
            all: Flat::new(all, members, rank, sync),
            levels: Levels::Flat,
        }
    }

    /// For such a group whose arrays are not symmetric: `find` gives the distance to that of a rank.
    /// It is asked only of the few members that this one signals.
    pub fn displace(&mut self, mut find: impl FnMut(u32) -> Result<isize>) -> Result<()> {
        let mut displacements = vec![0; self.members().size() as usize];
        for rank in self.all.peers() {
            displacements[rank as usize] = find(rank)?;
        }
        self.all.displacements = displacements.into();
        Ok(())
    }

    /// A team's. No member has gone beyond `last_step` in its slot. All come to the same levels.
    pub fn of_team(
        all: &Arc<Collectives>,
        members: Pes,
        rank: u32,
        slots: &Slots,
        last_step: u64,
    ) -> Self {
        let (memory, size) = (&all.context.memory, members.size());
        let node = &memory.job.node;
        let on_node = |ranks: Range<u32>| {
            let member = |index: usize| {
                let (rank, pe) = (
                    ranks.start + index as u32,
                    members.at(ranks.start + index as u32),
                );
                all.flags.member(
                    index,
                    pe,
                    node.rank_of(pe).expect("it is on the node"),
                    slots.of(rank),
                )
            };
            let flags = Flags::new(
                &all.context.waits,
                member,
                (rank - ranks.start) as usize,
                ranks.len(),
                last_step,
            );
            OnNode {
                flags,
                all: all.clone(),
            }
        };
        // Among `ranks`, of which this member is at `index` or is not its node's leader.
        let flat = |members: Pes, ranks: &Pes, index: u32, array: usize, is_top: bool| {
            let sync = |rank| {
                memory
                    .field(control::sync_arrays(slots.of(rank))[array])
                    .address()
            };
            let mut flat = Flat::new(all, members, index, sync(rank));
            flat.consumed = Some([const { AtomicU64::new(0) }; _]);
            match *slots {
                Slots::Same(slot) => {
                    flat.eager = EAGER
                        .nth(slot, EAGER_BUFFERS)
                        .filter(|_| is_top)
                        .zip(Some(AtomicUsize::new(0)))
                }
                Slots::Each(_) => {
                    flat.displacements = ranks
                        .iter()
                        .map(|other| sync(other).wrapping_sub(sync(rank)) as isize)
                        .collect()
                }
            }
            flat
        };

        let is_near = |pe| memory.is_direct && node.rank_of(pe).is_some();
        let levels = if size == 1 || members.iter().all(is_near) {
            Levels::OnNode(on_node(0..size))
        } else if let Some((firsts, index, own)) = all
            .nodes
            .get()
            .and_then(|nodes| runs(nodes, &members, rank))
        {
            let leaders = Pes::from_list(firsts.iter().map(|first| members.at(first)).collect());
            let leaders = flat(leaders, &firsts, index, 1, true);
            Levels::Two(Box::new(TwoLevels {
                near: on_node(own),
                leaders,
                firsts,
            }))
        } else {
            Levels::Flat
        };
        let is_top = matches!(levels, Levels::Flat);
        Self {
            all: flat(members.clone(), &Pes::first(size), rank, 0, is_top),
            levels,
        }
    }

    /// The group of all PEs, in slot 0. Collective: it finds out where they are.
    pub fn everyone(all: &Arc<Collectives>) -> Result<Self> {
        let memory = &all.context.memory;
        let (job, pe) = (&memory.job, memory.job.pe);
        let everyone = || Self::of_team(all, Pes::first(job.n_pes), pe, &Slots::Same(0), 0);
        if !job.spans_nodes() {
            all.nodes
                .get_or_init(|| Pes::first(if memory.is_direct { 1 } else { job.n_pes }));
            return Ok(everyone());
        }
        // That takes collectives, which have to do without knowing.
        let mut flat = everyone();
        let bitmap = memory.field(control::pe_bitmap(
            job.params.max_teams.get() as usize,
            job.n_pes,
        ));
        let word = |pe: u32| {
            bitmap
                .own()
                .part(pe as usize / 64 * 8, 8)
                .view::<AtomicU64>()
        };
        let continues = memory.is_direct && job.node.rank_of(pe.wrapping_sub(1)).is_some();
        word(pe).store(u64::from(!continues) << (pe % 64), Relaxed);
        let operation = Operation::Reduce(bitmap.len() / 8, Reduction::of::<u64, Or>(), None);
        flat.run(&Collective {
            dest: bitmap.address(),
            source: bitmap.address(),
            operation,
        })?;
        let starts = (0..job.n_pes).filter(|&pe| word(pe).load(Relaxed) >> (pe % 64) & 1 == 1);
        all.nodes.get_or_init(|| Pes::from_list(starts.collect()));
        memory
            .statics
            .set_plain(flat.least([memory.statics.is_plain().into()])? == [1]);

        // It goes on counting signals where those collectives stopped.
        if let Levels::Two(mut two) = everyone().levels {
            two.leaders.eager = flat.all.eager.take();
            flat.levels = Levels::Two(two);
        }
        Ok(flat)
    }

    /// Leaves the slot ready for another team, and returns the last step of its flags.
    pub fn retire(&self) -> Result<u64> {
        self.all.retire()?;
        match &self.levels {
            Levels::Flat => Ok(0),
            Levels::OnNode(near) => Ok(near.flags.last_step()),
            Levels::Two(two) => two.leaders.retire().map(|()| two.near.flags.last_step()),
        }
    }
}

/// Splits `members` into runs that share memory, unless none has two. Gives the first rank of each,
/// and the index and the ranks of the run that has `rank`.
fn runs(nodes: &Pes, members: &Pes, rank: u32) -> Option<(Pes, u32, Range<u32>)> {
    let (mut firsts, mut run, mut own) = (Vec::new(), 0..0, (0, 0..0));
    while run.end < members.size() {
        let next = nodes.count_up_to(members.at(run.end));
        let node = nodes.at(next - 1)..nodes.get(next as i32).unwrap_or(u32::MAX);
        run = run.end..members.end_of_run(run.end, |pe| node.contains(&pe));
        if run.contains(&rank) {
            own = (firsts.len() as u32, run.clone());
        }
        firsts.push(run.start);
    }
    (firsts.len() < members.size() as usize).then(|| (Pes::from_list(firsts), own.0, own.1))
}
