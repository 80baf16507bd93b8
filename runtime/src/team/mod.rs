//! Teams: their handles, and how they are made and destroyed.

mod members;
mod outcome;
mod slots;

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use oxshmem_framework::Result;

pub(crate) use self::members::Members;
use self::slots::{Placement, Slots};
use crate::collectives::{Group, Islands, OnNode, Plan};
use crate::failure::{Op, bail};

const SLOT_BITS: u32 = 24;

/// `shmem_team_t`: the slot's number plus one, and above that how often the slot has been reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
#[doc(hidden)]
pub struct TeamHandle(pub(crate) usize);

impl TeamHandle {
    pub const INVALID: Self = Self(0);
    pub const WORLD: Self = Self(1);
    pub const SHARED: Self = Self(2);

    #[inline]
    fn slot(self) -> usize {
        (self.0 % (1 << SLOT_BITS)).wrapping_sub(1)
    }
}

pub(crate) struct Team {
    pub handle: TeamHandle,
    pub members: Members,
    /// This PE's number in the team.
    pub index: u32,
    /// The `num_contexts` that it was created with.
    pub contexts: i32,
    pub plan: Plan,
}

pub(crate) struct Teams {
    /// By slot: null or boxed.
    table: Box<[AtomicPtr<Team>]>,
    slots: Slots,
}

impl Teams {
    pub fn new(limit: usize) -> Self {
        Self {
            table: (0..limit).map(|_| AtomicPtr::default()).collect(),
            slots: Slots::new(limit),
        }
    }

    #[inline]
    pub fn find(&self, handle: TeamHandle) -> Option<&Team> {
        // SAFETY: it is null or boxed, and a program may not destroy a team that is in use.
        let team = unsafe { self.table.get(handle.slot())?.load(Acquire).as_ref() };
        team.filter(|team| team.handle == handle)
    }

    #[inline]
    pub fn get(&self, handle: TeamHandle) -> Result<&Team> {
        match self.find(handle) {
            Some(team) => Ok(team),
            None if handle == TeamHandle::INVALID => bail!("the team is SHMEM_TEAM_INVALID"),
            None => bail!("team {:#x} has been destroyed, or was never made", handle.0),
        }
    }

    #[inline]
    pub fn world(&self) -> &Team {
        self.find(TeamHandle::WORLD)
            .expect("the world team exists from start-up on")
    }

    fn replace(&self, slot: usize, team: Option<Team>) {
        let team = team.map_or(ptr::null_mut(), |team| Box::into_raw(Box::new(team)));
        let old = self.table[slot].swap(team, Release);
        if !old.is_null() {
            // SAFETY: it was boxed here, and nobody is using it.
            drop(unsafe { Box::from_raw(old) });
        }
    }
}

impl Drop for Teams {
    fn drop(&mut self) {
        (0..self.slots.used()).for_each(|slot| self.replace(slot, None));
    }
}

impl Team {
    #[inline(always)]
    pub fn sync(&self, op: Op) -> Result<()> {
        self.plan.sync(op, &self.members, self.index)
    }

    #[inline(always)]
    pub fn group(&self, op: Op) -> Group<'_> {
        self.plan.group(op, &self.members, self.index)
    }

    /// A barrier that also tells whether all members give the same word.
    pub fn all_give(&self, op: Op, word: u64) -> Result<bool> {
        match self.plan.board() {
            Some(board) => OnNode { op, board }.all_give(word),
            None => (self.least(op, [word, !word])).map(|[least, not_most]| least == !not_most),
        }
    }

    /// For each value, the least that any member gives. Collective.
    pub fn least<const N: usize>(&self, op: Op, values: [u64; N]) -> Result<[u64; N]> {
        self.group(op).least(values)
    }
}

impl Op {
    /// Makes `SHMEM_TEAM_WORLD` and `SHMEM_TEAM_SHARED`. Collective over the job.
    pub fn create_predefined_teams(self) -> Result<()> {
        let world = self.world;
        let everyone = Members::first(world.n_pes);
        let shared = if world.is_direct {
            world.node.pes.clone()
        } else {
            vec![world.pe]
        };
        // Finding the islands takes a collective, which has to do without them.
        let mut plan = Plan::flat(0);
        let islands = Islands::find(self, &plan.group(self, &everyone, world.pe))?;
        world.islands.get_or_init(|| islands);
        plan.refine(world, &everyone, world.pe, 0);
        self.install(TeamHandle::WORLD, everyone, 0, |_, _| plan);
        self.install(
            TeamHandle::SHARED,
            Members::from_list(shared),
            0,
            |members, index| {
                let mut plan = Plan::flat(1);
                plan.refine(world, members, index, 0);
                plan
            },
        );
        world.teams.slots.claim(0);
        world.teams.slots.claim(1);
        Ok(())
    }

    fn install(
        self,
        handle: TeamHandle,
        members: Members,
        contexts: i32,
        plan: impl FnOnce(&Members, u32) -> Plan,
    ) {
        let index = members
            .index_of(self.world.pe)
            .expect("only members make a team");
        let team = Team {
            handle,
            plan: plan(&members, index),
            members,
            index,
            contexts,
        };
        self.world.teams.replace(handle.slot(), Some(team));
    }

    /// Makes a team of `members` on those PEs of `parent` that are among them. Each PE may name a
    /// different team, if no two overlap. Collective over `parent`; `None` on all of them if a
    /// member is in too many teams.
    pub fn create_team(
        self,
        parent: &Team,
        members: Members,
        contexts: i32,
    ) -> Result<Option<TeamHandle>> {
        let slots = &self.world.teams.slots;
        let (own, plan, last_step) = match slots.place(self, parent, &members)? {
            Placement::Refused => {
                let limit = slots.limit;
                let warning =
                    format!("a PE is in {limit} teams already; raise shmem_max_teams for more");
                self.world.launcher.link.warn(&warning);
                return Ok(None);
            }
            Placement::NotAMember => return Ok(Some(TeamHandle::INVALID)),
            Placement::Common(own, last_step) => (own, Plan::flat(own.number), Some(last_step)),
            Placement::Apart(own, numbers) => (own, Plan::apart(own.number, &numbers), None),
        };
        let handle = TeamHandle(own.reuses << SLOT_BITS | (own.number + 1));
        self.install(handle, members, contexts, |members, index| {
            let mut plan = plan;
            if let Some(last_step) = last_step {
                plan.refine(self.world, members, index, last_step);
            }
            plan
        });
        Ok(Some(handle))
    }

    /// Collective over the team.
    pub fn destroy_team(self, handle: TeamHandle) -> Result<()> {
        if handle == TeamHandle::WORLD || handle == TeamHandle::SHARED {
            bail!("a predefined team cannot be destroyed");
        }
        let teams = &self.world.teams;
        let team = teams.get(handle)?;
        self.destroy_contexts_of(handle)?;
        // After this nobody sends to the slot or reads a payload from it.
        team.sync(self)?;
        let last_step = team.plan.retire(self.world);
        teams.replace(handle.slot(), None);
        teams.slots.retire(handle.slot(), last_step);
        Ok(())
    }
}
