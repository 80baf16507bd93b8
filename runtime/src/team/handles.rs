//! Teams: their handles, and how they are made and destroyed.

use std::sync::Arc;

use super::active_sets::ActiveSets;
use super::meetings;
use super::slots::{Placement, SlotTable};
use crate::base::{Pes, Published, Result, Unused, bail};
use crate::coll::{Common, Group, Slots};

const SLOT_BITS: u32 = 24;

/// `shmem_team_t`: the slot's number plus one, and above that how often the slot has been reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct TeamHandle(pub(crate) usize);

impl TeamHandle {
    pub const INVALID: Self = Self(0);
    pub const WORLD: Self = Self(1);
    pub const SHARED: Self = Self(2);

    pub fn from_bits(bits: usize) -> Self {
        Self(bits)
    }

    pub fn bits(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn slot(self) -> usize {
        (self.0 % (1 << SLOT_BITS)).wrapping_sub(1)
    }
}

pub(crate) struct Team {
    pub handle: TeamHandle,
    /// The `num_contexts` that it was created with.
    pub contexts: i32,
    pub group: Group,
}

pub(crate) struct Teams {
    /// By slot.
    table: Box<[Published<Team>]>,
    pub world: Arc<Team>,
    slots: SlotTable,
    pub(super) active_sets: ActiveSets,
    pub collectives: Arc<Common>,
}

impl Teams {
    /// Makes `SHMEM_TEAM_WORLD` and `SHMEM_TEAM_SHARED`. Collective over the job.
    pub fn new(collectives: Arc<Common>) -> Result<Self> {
        let (memory, job) = (&collectives.context.memory, &collectives.context.memory.job);
        let limit = job.params.max_teams.get() as usize;
        let (table, slots) = (
            Box::from_iter((0..limit).map(|_| Published::none())),
            SlotTable::new(0..limit),
        );
        let predefined = |handle: TeamHandle, group| {
            let team = Arc::new(Team {
                handle,
                contexts: 0,
                group,
            });
            slots.claim(handle.slot());
            table[handle.slot()].set(team.clone());
            team
        };
        let world = predefined(TeamHandle::WORLD, Group::everyone(&collectives)?);
        let (pes, rank) = if memory.is_direct {
            (job.node.pes.to_vec(), job.node.rank)
        } else {
            (vec![job.pe], 0)
        };
        predefined(
            TeamHandle::SHARED,
            Group::of_team(
                &collectives,
                Pes::from_list(pes),
                rank as u32,
                Slots::Same(1),
            )?,
        );
        Ok(Self {
            table,
            world,
            slots,
            active_sets: ActiveSets::new(limit),
            collectives,
        })
    }

    #[inline(always)]
    pub fn find(&self, handle: TeamHandle) -> Option<&Team> {
        self.table
            .get(handle.slot())?
            .get()
            .filter(|team| team.handle == handle)
    }

    #[inline]
    pub fn get(&self, handle: TeamHandle) -> Result<&Team> {
        match self.find(handle) {
            Some(team) => Ok(team),
            None if handle == TeamHandle::INVALID => {
                bail!(Argument, "the team is SHMEM_TEAM_INVALID")
            }
            None => bail!(
                Argument,
                "team {:#x} has been destroyed, or was never made",
                handle.0
            ),
        }
    }

    /// Makes a team of each list, with its `num_contexts`, on those PEs of `parent` that are in it; the
    /// others get `INVALID`. PEs may give different lists, if no two overlap. Collective over `parent`;
    /// `None` on all of it if a member is in too many teams.
    pub fn split<const N: usize>(
        &self,
        parent: &Group,
        lists: [(Pes, i32); N],
    ) -> Result<Option<[TeamHandle; N]>> {
        let (job, mut placed) = (&parent.memory().job, [const { None }; N]);
        for (index, (members, _)) in lists.iter().enumerate() {
            match self.slots.place(parent, members)? {
                Placement::Placed(own, slots) => placed[index] = Some((own, slots)),
                Placement::NotAMember => {}
                Placement::Refused => {
                    placed
                        .iter()
                        .flatten()
                        .for_each(|(own, ..)| self.slots.release(own.number, false));
                    let limit = self.slots.numbers.len();
                    job.launcher.link.warn(&format!(
                        "a PE is in {limit} teams already; raise shmem_max_teams for more"
                    ));
                    return Ok(None);
                }
            }
        }
        let mut handles = [TeamHandle::INVALID; N];
        for ((handle, (members, contexts)), placed) in handles.iter_mut().zip(lists).zip(placed) {
            if let Some(((own, slots), rank)) = placed.zip(members.rank_of(job.pe)) {
                *handle = TeamHandle(own.reuses << SLOT_BITS | (own.number + 1));
                let group = Group::of_team(&self.collectives, members, rank, slots)?;
                self.table[own.number].set(Arc::new(Team {
                    handle: *handle,
                    contexts,
                    group,
                }));
            }
        }
        Ok(Some(handles))
    }

    /// Makes `N` teams of `pes`, in that order, by their members alone. Each gives the same list and
    /// the same `tag`, which tells apart the calls that its threads make at once.
    pub fn create<const N: usize>(&self, pes: &[i32], tag: u64) -> Result<[TeamHandle; N]> {
        let (n_pes, mut sorted) = (self.world.group.members().size(), pes.to_vec());
        sorted.sort_unstable();
        if let Some(pe) = sorted.iter().find(|&&pe| pe as u32 >= n_pes) {
            bail!(
                Argument,
                "PE {pe} is out of range: the job has PEs 0 to {}",
                n_pes - 1
            );
        } else if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!(Argument, "PE {} is listed twice", pair[0]);
        } else if pes.is_empty() {
            bail!(Argument, "the list of members is empty");
        }
        let members = Pes::from_list(pes.iter().map(|&pe| pe as u32).collect());
        let split = |group: &Group| self.split(group, [(); N].map(|()| (members.clone(), 0)));
        match meetings::with_group(&self.collectives, &members, tag, split)? {
            Some(handles) => Ok(handles),
            None => bail!("a member is in too many teams: destroy some, or raise shmem_max_teams"),
        }
    }

    /// All that exist. No thread may be [removing](Self::remove) one.
    pub fn all(&self) -> impl Iterator<Item = &Team> {
        self.table.iter().filter_map(Published::get)
    }

    /// Frees the slot of a team whose group has retired.
    pub fn remove(&self, handle: TeamHandle, unused: Unused) {
        self.table[handle.slot()].take(unused);
        self.slots.release(handle.slot(), true);
    }
}
