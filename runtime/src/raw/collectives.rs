//! Collectives over teams and active sets.

use oxshmem_framework::Result;

use super::rma::Strided;
use super::{CtxHandle, Routine, TeamHandle};
pub use crate::collectives::combine::{And, Complex, Kernel, Max, Min, Or, Prod, Sum, Xor};
use crate::collectives::{Board, Broadcast, Group, OnNode, SYNC_WORDS};
pub use crate::collectives::{Reduction, Scan};
use crate::direct;
use crate::failure::{Op, bail};
use crate::observe::{Collective, What};
use crate::team::Members;
use crate::world::{self, ThreadLevel, World};

/// The payload that has a fast path: one `long` or `double`.
const WORD: usize = 8;

/// The PEs that take part in a collective.
#[derive(Clone, Copy)]
pub enum Participants {
    Team(TeamHandle),
    ActiveSet(ActiveSet),
}

/// The deprecated way to name some PEs.
#[derive(Clone, Copy)]
pub struct ActiveSet {
    pub start: i32,
    pub log_stride: i32,
    pub size: i32,
    pub sync: *mut i64,
}

impl ActiveSet {
    #[inline]
    fn members(self, world: &World) -> Option<Members> {
        let stride = 2i32.checked_pow(self.log_stride.try_into().ok()?)?;
        Members::first(world.n_pes).subset(self.start, stride, self.size)
    }

    /// With one thread at a time, all PEs meet their collectives over the whole job in the same
    /// order, so these can take their turn on the world team and its faster algorithms.
    #[inline(always)]
    fn is_world_team(self, world: &World) -> bool {
        (self.start, self.log_stride, self.size) == (0, 0, world.n_pes as i32)
            && world.thread_level < ThreadLevel::Multiple
    }

    /// The members and this PE's place among them, unless the world team can stand in for them.
    #[inline]
    fn resolve(self, op: Op) -> Result<Option<(Members, u32)>> {
        let Self {
            start,
            log_stride,
            size,
            sync,
        } = self;
        let world = op.world;
        world
            .segments
            .locate(sync.addr(), SYNC_WORDS * 8)
            .map_err(|error| error.context("pSync"))?;
        if self.is_world_team(world) {
            return Ok(None);
        }
        let described = || {
            format!("the active set (PE_start {start}, logPE_stride {log_stride}, PE_size {size})")
        };
        let Some(members) = self.members(world) else {
            bail!(
                "{} is out of range: the job has PEs 0 to {}",
                described(),
                world.n_pes - 1
            );
        };
        let Some(index) = members.index_of(world.pe) else {
            bail!("this PE is not in {}", described());
        };
        Ok(Some((members, index)))
    }
}

impl Participants {
    /// Their number and this PE's place among them, if they are valid.
    pub(crate) fn place(self, world: &World) -> Option<(u32, u32)> {
        let place = |members: &Members| Some((members.size(), members.index_of(world.pe)?));
        match self {
            Self::Team(team) => place(&world.teams.find(team)?.members),
            Self::ActiveSet(set) => place(&set.members(world)?),
        }
    }

    /// The fast path: their board, if they are on one node and these ranges are plainly symmetric.
    /// Time between two collectives shows about twice over in their rate.
    #[inline(always)]
    fn on_node<const N: usize>(
        &self,
        routine: Routine,
        ranges: [(*const u8, usize); N],
    ) -> Option<OnNode<'static>> {
        let is_symmetric = |(start, len): (*const u8, _)| direct::is_symmetric(start.addr(), len);
        let world =
            world::get().filter(|_| direct::is_open() && ranges.into_iter().all(is_symmetric))?;
        let team = match *self {
            Self::Team(team) => team,
            Self::ActiveSet(set) => {
                let is_right = is_symmetric((set.sync.cast(), SYNC_WORDS * 8));
                (is_right && set.is_world_team(world)).then_some(TeamHandle::WORLD)?
            }
        };
        let (op, board) = (Op { world, routine }, world.teams.find(team)?.plan.board()?);
        Some(OnNode { op, board })
    }

    #[inline(always)]
    pub(crate) fn as_group(
        &self,
        op: Op,
        body: impl FnOnce(&Group<'_>) -> Result<()>,
    ) -> Result<()> {
        let resolved;
        body(&match *self {
            Participants::Team(team) => op.world.teams.get(team)?.group(op),
            Participants::ActiveSet(set) => {
                resolved = set.resolve(op)?;
                match &resolved {
                    Some((members, index)) => {
                        Group::active_set(op, members, *index, set.sync.cast())
                    }
                    None => op.world.teams.world().group(op),
                }
            }
        })
    }

    #[inline(always)]
    fn sync(&self, op: Op) -> Result<()> {
        match *self {
            Participants::Team(team) => op.world.teams.get(team)?.sync(op),
            Participants::ActiveSet(_) => self.as_group(op, |group| group.sync()),
        }
    }
}

/// Structures are borrowed: copying one that the caller has just written stalls the processor.
#[inline(always)]
fn run(
    routine: Routine,
    who: &Participants,
    collective: impl FnOnce() -> Collective,
    body: impl FnOnce(&Group<'_>) -> Result<()>,
) {
    let what = || What::Collective(*who, collective());
    routine.observe(
        what,
        #[inline(always)]
        move |op| who.as_group(op, body),
    );
}

/// Every instruction between two barriers shows several times over in their rate, so the usual
/// case is inlined and calls nothing.
#[inline(always)]
pub fn barrier_all(routine: Routine) {
    #[inline(never)]
    extern "C" fn slowly(routine: Routine) {
        routine.observe(|| Collective::Barrier.over_job(), Op::barrier_all);
    }
    #[cold]
    #[inline(never)]
    extern "C" fn finish(routine: Routine, board: &Board, step: u64) {
        routine.run(|op| board.finish_barrier(op, step));
    }
    match direct::world_board().filter(|_| CtxHandle::DEFAULT.is_bare()) {
        Some(board) => board
            .try_barrier()
            .unwrap_or_else(|step| finish(routine, board, step)),
        None => slowly(routine),
    }
}

#[inline(always)]
fn try_sync(routine: Routine, who: &Participants) -> bool {
    let near = who.on_node(routine, []);
    near.map(|OnNode { op, board }| routine.guard(|| board.barrier(op)))
        .is_some()
}

pub unsafe fn barrier(routine: Routine, who: Participants) {
    if CtxHandle::DEFAULT.is_bare() && try_sync(routine, &who) {
        return;
    }
    let what = || What::Collective(who, Collective::Barrier);
    routine.observe(
        what,
        #[inline(always)]
        |op| {
            if !CtxHandle::DEFAULT.is_bare() {
                op.quiet()?;
            }
            who.sync(op)
        },
    );
}

pub unsafe fn sync(routine: Routine, who: Participants) {
    if try_sync(routine, &who) {
        return;
    }
    let what = || What::Collective(who, Collective::Sync);
    routine.observe(
        what,
        #[inline(always)]
        |op| who.sync(op),
    );
}

pub unsafe fn broadcast(
    routine: Routine,
    who: Participants,
    dest: *mut u8,
    source: *const u8,
    len: usize,
    root: i32,
) {
    let fills_root = matches!(who, Participants::Team(_));
    let what = Broadcast {
        dest,
        source,
        len,
        fills_root,
    };
    if len == WORD
        && let Some(near) = who.on_node(routine, [(dest, WORD), (source, WORD)])
        && (root as usize) < near.board.size()
    {
        // SAFETY: the buffers and the root are checked.
        return routine.guard(|| unsafe { near.broadcast_word(what, root as usize) });
    }
    let collective = || Collective::Broadcast {
        dest,
        source,
        len,
        root,
    };
    // SAFETY: every member calls it alike.
    run(
        routine,
        &who,
        collective,
        #[inline(always)]
        move |group| unsafe { group.broadcast(what, root) },
    );
}

pub unsafe fn collect(
    routine: Routine,
    who: Participants,
    dest: *mut u8,
    source: *const u8,
    len: usize,
) {
    let collective = || Collective::Collect {
        dest,
        source,
        len,
        is_fixed: false,
    };
    // SAFETY: every member calls it alike.
    run(
        routine,
        &who,
        collective,
        #[inline(always)]
        move |group| unsafe { group.collect(dest, source, len) },
    );
}

pub unsafe fn fcollect(
    routine: Routine,
    who: Participants,
    dest: *mut u8,
    source: *const u8,
    len: usize,
) {
    if len == WORD
        && let Some(near) = who.on_node(routine, [(source, WORD)])
        && direct::is_symmetric(dest.addr(), WORD * near.board.size())
    {
        // SAFETY: the buffers are checked.
        return routine.guard(|| unsafe { near.fcollect(dest, source, WORD) });
    }
    let collective = || Collective::Collect {
        dest,
        source,
        len,
        is_fixed: true,
    };
    // SAFETY: every member calls it alike.
    run(
        routine,
        &who,
        collective,
        #[inline(always)]
        move |group| unsafe { group.fcollect(dest, source, len) },
    );
}

/// `shape` is what goes to one member.
pub unsafe fn alltoall(
    routine: Routine,
    who: Participants,
    dest: *mut u8,
    source: *const u8,
    shape: Strided,
) {
    let shape = &shape;
    if shape.is_one_word()
        && let Some(near) = who.on_node(routine, [(dest, 2 * WORD), (source, 2 * WORD)])
        && near.board.size() == 2
    {
        // SAFETY: the buffers are checked, and one word goes to the other member.
        return routine.guard(|| unsafe { near.alltoall_posted(dest, source, WORD) });
    }
    let collective = || Collective::Alltoall {
        dest,
        source,
        blocks: shape.in_bytes(),
    };
    // SAFETY: every member calls it alike.
    run(
        routine,
        &who,
        collective,
        #[inline(always)]
        move |group| unsafe { group.alltoall(dest, source, shape.in_bytes()) },
    );
}

pub unsafe fn reduce(
    routine: Routine,
    who: Participants,
    dest: *mut u8,
    source: *const u8,
    count: usize,
    how: Reduction,
) {
    if count.saturating_mul(how.size) == WORD
        && let Some(near) = who.on_node(routine, [(dest, WORD), (source, WORD)])
    {
        let members = near.board.size();
        // SAFETY: the buffers are checked.
        return routine.guard(|| unsafe { near.fold_posted(dest, source, WORD, how, members) });
    }
    let collective = || Collective::Reduce {
        dest,
        source,
        count,
        size: how.size,
    };
    // SAFETY: every member calls it alike.
    run(
        routine,
        &who,
        collective,
        #[inline(always)]
        move |group| unsafe { group.reduce(dest, source, count, how) },
    );
}

/// `sum` is a sum.
pub unsafe fn scan(
    routine: Routine,
    who: Participants,
    dest: *mut u8,
    source: *const u8,
    count: usize,
    sum: Reduction,
    scan: Scan,
) {
    let collective = || Collective::Reduce {
        dest,
        source,
        count,
        size: sum.size,
    };
    // SAFETY: every member calls it alike.
    run(
        routine,
        &who,
        collective,
        #[inline(always)]
        move |group| unsafe { group.scan(dest, source, count, sum, scan) },
    );
}
