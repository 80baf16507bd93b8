//! Chooses how a team's collectives run, from where its members are.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use oxshmem_framework::Result;

use super::board::Board;
use super::combine::Or;
use super::flat::{Consumed, Displacements, Flat, Mailbox};
use super::on_node::OnNode;
use super::{Group, Levels, MAILBOX_LEN, Reduction, SYNC_WORDS};
use crate::config::RuntimeParams;
use crate::failure::Op;
use crate::memory::control::Layout;
use crate::team::Members;
use crate::world::World;

/// The job as runs of consecutive PEs that can load from and store to each other.
///
/// With the usual placement by blocks an island is a node. Runs take memory for each node rather
/// than each PE, and make every team's part on an island a run of that team too.
pub(crate) struct Islands {
    /// The first PE of each.
    starts: Members,
    n_pes: u32,
    /// On every island, each PE maps the variables of the others.
    pub map_variables: bool,
}

impl Islands {
    /// Collective over `everyone`.
    pub fn find(op: Op, everyone: &Group<'_>) -> Result<Self> {
        let world = op.world;
        let (n_pes, map_variables) = (world.n_pes, world.segments.maps_all_variables);
        if world.node.pes.len() == n_pes as usize {
            let starts = Members::first(if world.is_direct { 1 } else { n_pes });
            return Ok(Self {
                starts,
                n_pes,
                map_variables,
            });
        }
        let (place, words) = world.control.pe_bitmap();
        let bitmap = world.segments.own(place).cast::<u64>();
        let continues = world.is_direct && world.node.index_of(world.pe.wrapping_sub(1)).is_some();
        // SAFETY: the bitmap has a bit for each PE, and peers touch it only in the reduction.
        let bitmap = unsafe {
            *bitmap.add(world.pe as usize / 64) = u64::from(!continues) << (world.pe % 64);
            everyone.reduce(
                bitmap.cast(),
                bitmap.cast(),
                words,
                Reduction::of::<u64, Or>(),
            )?;
            std::slice::from_raw_parts(bitmap, words)
        };
        let starts = (0..n_pes).filter(|pe| bitmap[*pe as usize / 64] >> (pe % 64) & 1 == 1);
        let starts = Members::from_list(starts.collect());
        let map_variables = everyone.least([map_variables.into()])? == [1];
        Ok(Self {
            starts,
            n_pes,
            map_variables,
        })
    }

    fn around(&self, pe: u32) -> Range<u32> {
        let next = self.starts.end_of_run(0, |start| start <= pe);
        self.starts.at(next - 1)..self.starts.get(next as i32).unwrap_or(self.n_pes)
    }
}

/// The sizes at which collectives change their algorithm. They are the same on every PE.
#[derive(Clone, Copy)]
pub(crate) struct SwitchPoints {
    pub eager_limit: usize,
    pub reduce_split: usize,
}

impl SwitchPoints {
    pub fn new(params: &RuntimeParams) -> Self {
        Self {
            eager_limit: MAILBOX_LEN.min(params.coll_eager_limit.get() as usize),
            reduce_split: params.coll_reduce_split.get() as usize,
        }
    }
}

/// A team's state for collectives.
pub(crate) struct Plan {
    slot: usize,
    displacements: Option<Displacements>,
    consumed: Consumed,
    mailbox_used: AtomicUsize,
    shape: Shape,
}

enum Shape {
    /// No two members share an island, or their slots differ.
    Flat,
    OnNode(Board),
    TwoLevel(Box<TwoLevel>),
}

pub(super) struct TwoLevel {
    /// The members on this island. The first is its leader.
    pub board: Board,
    /// Each island's leader, by its number in the team and in the job.
    pub firsts: Members,
    pub leaders: Members,
    pub island: u32,
    consumed: Consumed,
}

impl Plan {
    pub fn flat(slot: usize) -> Self {
        Self {
            slot,
            displacements: None,
            consumed: Consumed::default(),
            mailbox_used: AtomicUsize::new(0),
            shape: Shape::Flat,
        }
    }

    /// For members that have different `slots`. Boards and mailboxes need a common one, so this
    /// plan is not to be refined.
    pub fn apart(slot: usize, slots: &[u32]) -> Self {
        let offset = |slot| Layout::sync_arrays(slot)[0].offset as isize;
        let displacements = slots
            .iter()
            .map(|&other| offset(other as usize) - offset(slot));
        Self {
            displacements: Some(Displacements(displacements.collect())),
            ..Self::flat(slot)
        }
    }

    /// Takes advantage of shared memory. Every member comes to the same shape.
    pub fn refine(&mut self, world: &World, members: &Members, index: u32, last_step: u64) {
        let board = |indices: Range<u32>| {
            let pes = indices.map(|index| members.at(index));
            Board::new(&world.boards, &world.node, self.slot, pes, last_step)
        };
        let size = members.size();
        let is_near = |pe| world.is_direct && world.node.index_of(pe).is_some();
        if size == 1 || members.iter().all(is_near) {
            self.shape = Shape::OnNode(board(0..size));
            return;
        }
        let islands = world
            .islands
            .get()
            .expect("start-up finds the islands first");
        let mut firsts = Vec::new();
        let (mut run, mut own) = (0..0, None);
        while run.end < size {
            let island = islands.around(members.at(run.end));
            run = run.end..members.end_of_run(run.end, |pe| island.contains(&pe));
            if run.contains(&index) {
                own = Some((firsts.len() as u32, run.clone()));
            }
            firsts.push(run.start);
        }
        if let Some((island, run)) = own.filter(|_| firsts.len() < size as usize) {
            self.shape = Shape::TwoLevel(Box::new(TwoLevel {
                board: board(run),
                leaders: Members::from_list(
                    firsts.iter().map(|&first| members.at(first)).collect(),
                ),
                firsts: Members::from_list(firsts),
                island,
                consumed: Consumed::default(),
            }));
        }
    }

    #[inline(always)]
    pub fn board(&self) -> Option<&Board> {
        match &self.shape {
            Shape::OnNode(board) => Some(board),
            _ => None,
        }
    }

    /// A barrier. On a node it skips making a [`Group`]: the time between two barriers shows twice
    /// over in their rate.
    #[inline(always)]
    pub fn sync(&self, op: Op, members: &Members, index: u32) -> Result<()> {
        match &self.shape {
            Shape::OnNode(board) => board.barrier(op),
            _ => self.sync_far(op, members, index),
        }
    }

    #[inline(never)]
    fn sync_far(&self, op: Op, members: &Members, index: u32) -> Result<()> {
        self.group(op, members, index).sync()
    }

    #[inline(always)]
    pub fn group<'a>(&'a self, op: Op, members: &'a Members, index: u32) -> Group<'a> {
        let [all_sync, leaders_sync] = Layout::sync_arrays(self.slot);
        let flat = |members, index, sync, consumed, has_mailbox| Flat {
            op,
            members,
            index,
            sync: op.world.segments.own(sync).cast(),
            displacements: self.displacements.as_ref(),
            consumed: Some(consumed),
            mailbox: Layout::mailbox(self.slot)
                .filter(|_| has_mailbox)
                .map(|place| Mailbox {
                    start: op.world.segments.own(place),
                    used: &self.mailbox_used,
                }),
        };
        let levels = match &self.shape {
            Shape::Flat => Levels::Flat,
            Shape::OnNode(board) => Levels::OnNode(OnNode { op, board }),
            Shape::TwoLevel(two) => Levels::Two {
                near: OnNode {
                    op,
                    board: &two.board,
                },
                leaders: flat(&two.leaders, two.island, leaders_sync, &two.consumed, true),
                firsts: &two.firsts,
            },
        };
        Group {
            all: flat(
                members,
                index,
                all_sync,
                &self.consumed,
                matches!(levels, Levels::Flat) && self.displacements.is_none(),
            ),
            levels,
        }
    }

    /// Leaves the slot ready for another team, and returns the last step of its board.
    pub fn retire(&self, world: &World) -> u64 {
        if !matches!(self.shape, Shape::OnNode(_)) {
            for array in Layout::sync_arrays(self.slot) {
                // SAFETY: it is this slot's array, and every signal to it has been consumed.
                unsafe {
                    world
                        .segments
                        .own(array)
                        .cast::<u64>()
                        .write_bytes(0, SYNC_WORDS)
                };
            }
        }
        match &self.shape {
            Shape::Flat => 0,
            Shape::OnNode(board) => board.last_step(),
            Shape::TwoLevel(two) => two.board.last_step(),
        }
    }
}
