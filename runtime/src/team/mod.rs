//! Teams: their handles, and the slots that hold their symmetric storage.

mod members;
mod outcome;

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use oxshmem_framework::Result;

pub(crate) use self::members::Members;
use crate::collectives::{Group, Islands, OnNode, Plan};
use crate::failure::{Op, bail};
use crate::lock;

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

/// A team has the same slot on all its members.
#[derive(Clone, Copy, Default)]
struct Slot {
    is_taken: bool,
    reuses: usize,
    /// Where the last team here left its board.
    last_step: u64,
}

#[derive(Default)]
struct Slots {
    /// As many as have ever been looked at.
    list: Vec<Slot>,
    /// All before it are taken.
    first_free: usize,
}

pub(crate) struct Teams {
    /// By slot: null or boxed.
    table: Box<[AtomicPtr<Team>]>,
    slots: Mutex<Slots>,
}

impl Teams {
    pub fn new(limit: usize) -> Self {
        Self {
            table: (0..limit).map(|_| AtomicPtr::default()).collect(),
            slots: Mutex::default(),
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

    /// Takes the first free slot from `from` on.
    fn claim(&self, from: usize) -> Option<(usize, Slot)> {
        let slots = &mut *lock(&self.slots);
        let is_free = |number: &usize| slots.list.get(*number).is_none_or(|slot| !slot.is_taken);
        let number = (from.max(slots.first_free)..self.table.len()).find(is_free)?;
        if from <= slots.first_free {
            slots.first_free = number + 1;
        }
        let len = slots.list.len().max(number + 1);
        slots.list.resize(len, Slot::default());
        slots.list[number].is_taken = true;
        Some((number, slots.list[number]))
    }

    fn release(&self, number: usize, slot: Slot) {
        let mut slots = lock(&self.slots);
        slots.list[number] = Slot {
            is_taken: false,
            ..slot
        };
        slots.first_free = slots.first_free.min(number);
    }
}

impl Drop for Teams {
    fn drop(&mut self) {
        let used = lock(&self.slots).list.len();
        (0..used).for_each(|slot| self.replace(slot, None));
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
        world.teams.claim(0);
        world.teams.claim(1);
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
    /// different team, if no two overlap. Collective over `parent`; `None` on all of them if there
    /// are too many teams.
    pub fn create_team(
        self,
        parent: &Team,
        members: Members,
        contexts: i32,
    ) -> Result<Option<TeamHandle>> {
        let teams = &self.world.teams;
        let is_member = members.index_of(self.world.pe).is_some();
        let mut from = 0;
        loop {
            // Claiming before agreeing keeps another thread's split off the same slot.
            let claim = is_member.then(|| teams.claim(from));
            let (lowest, highest, last_step) = match claim {
                None => (u64::MAX, 0, 0),
                Some(None) => (u64::MAX, u64::MAX, 0),
                Some(Some((number, slot))) => (number as u64, number as u64, slot.last_step),
            };
            let [lowest, not_highest, not_last_step] =
                parent.least(self, [lowest, !highest, !last_step])?;
            let highest = !not_highest;
            let is_agreed = lowest == highest && highest != u64::MAX;
            match claim.flatten() {
                Some((number, slot)) if is_agreed => {
                    let handle = TeamHandle(slot.reuses << SLOT_BITS | (number + 1));
                    self.install(handle, members, contexts, |members, index| {
                        let mut plan = Plan::flat(number);
                        plan.refine(self.world, members, index, !not_last_step);
                        plan
                    });
                    return Ok(Some(handle));
                }
                Some((number, slot)) => teams.release(number, slot),
                None if is_agreed => return Ok(Some(TeamHandle::INVALID)),
                None => {}
            }
            if highest == u64::MAX {
                let limit = teams.table.len();
                let warning =
                    format!("a PE is in {limit} teams already; raise shmem_max_teams for more");
                self.world.launcher.link.warn(&warning);
                return Ok(None);
            }
            from = highest as usize;
        }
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
        let slot = Slot {
            is_taken: false,
            reuses: (handle.0 >> SLOT_BITS) + 1,
            last_step: last_step.max(lock(&teams.slots).list[handle.slot()].last_step),
        };
        teams.release(handle.slot(), slot);
        Ok(())
    }
}
