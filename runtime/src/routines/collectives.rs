//! Collectives over teams and active sets. The time between two shows about twice over in their rate,
//! so a barrier, and a payload of one word, have a fast path on a node.

use bytemuck::Pod;
use oxshmem_framework::Strided;

use super::library::{LIBRARY, QUICK_TEAM};
use crate::base::Routine;
pub use crate::coll::combine::{And, Complex, Max, Min, Operator, Or, Prod, Sum, Xor};
use crate::coll::{Collective, Flags, OnNode, Operation};
pub use crate::coll::{Reduction, Scan};
use crate::memory::control::SYNC_WORDS;
use crate::memory::fast::{self, Target, own};
use crate::observe::{Together, What};
use crate::rma::CtxHandle;
use crate::team::TeamHandle;
pub use crate::team::{ActiveSet, Participants};

/// One `long` or `double`.
const WORD: usize = 8;

/// The destination and the source.
pub type Buffers = [Target<false>; 2];

#[inline(always)]
fn on_node(who: &Participants) -> Option<&'static OnNode> {
    let library = LIBRARY.get().filter(|_| fast::is_open())?;
    let team = match *who {
        Participants::Team(team) => team,
        Participants::ActiveSet(set) => own(set.sync, SYNC_WORDS * 8)
            .filter(|_| set.is_world_team(&library.job))
            .and(Some(TeamHandle::WORLD))?,
    };
    library.teams.find(team)?.group.on_node()
}

/// Structures are borrowed: copying one that the caller has just written stalls the processor.
#[inline(never)]
fn run(
    routine: Routine,
    who: &Participants,
    [dest, source]: Buffers,
    operation: impl Fn() -> Operation + Copy,
) {
    let call = move || Collective {
        dest: dest.address(),
        source: source.address(),
        operation: operation(),
    };
    routine.observe(
        || What::Together(*who, Together::Move(call())),
        #[inline(always)]
        move |library| {
            who.with_group(
                &library.teams,
                #[inline(always)]
                |group| group.run(&call()),
            )
        },
    );
}

/// Every instruction between two barriers shows several times over in their rate, so the usual
/// case is inlined and calls nothing.
#[inline(always)]
pub fn barrier_all(routine: Routine) {
    #[inline(never)]
    extern "C" fn slowly(routine: Routine) {
        routine.observe(
            || Together::Barrier.over_job(),
            |library| library.barrier_all(),
        );
    }
    #[cold]
    #[inline(never)]
    extern "C" fn finish(routine: Routine, flags: &Flags, step: u64) {
        routine.guard(|| flags.finish_barrier(step));
    }
    let team = QUICK_TEAM.get().filter(|_| CtxHandle::DEFAULT.is_idle());
    match team.and_then(|team| team.group.on_node()) {
        Some(OnNode { flags, .. }) => flags
            .try_barrier()
            .unwrap_or_else(|step| finish(routine, flags, step)),
        None => slowly(routine),
    }
}

#[inline(always)]
fn meet<const COMPLETES: bool>(routine: Routine, who: &Participants) {
    if let Some(near) = on_node(who).filter(|_| !COMPLETES || CtxHandle::DEFAULT.is_idle()) {
        return routine.guard(|| near.flags.barrier());
    }
    let together = if COMPLETES {
        Together::Barrier
    } else {
        Together::Sync
    };
    routine.observe(
        || What::Together(*who, together),
        |library| {
            if COMPLETES {
                library.complete_default()?;
            }
            who.with_group(&library.teams, |group| group.sync())
        },
    );
}

pub fn barrier(routine: Routine, who: Participants) {
    meet::<true>(routine, &who);
}

pub fn sync(routine: Routine, who: Participants) {
    meet::<false>(routine, &who);
}

/// `len` bytes of each of `buffers`, if they are plainly symmetric.
#[inline(always)]
fn both(
    buffers: Buffers,
    lens: [usize; 2],
) -> Option<(
    oxshmem_framework::SpanMut<'static>,
    oxshmem_framework::Span<'static>,
)> {
    Some((
        own(buffers[0].address(), lens[0])?,
        own(buffers[1].address(), lens[1])?.read_only(),
    ))
}

pub fn broadcast(routine: Routine, who: Participants, buffers: Buffers, len: usize, root: i32) {
    let fills_root = matches!(who, Participants::Team(_));
    if len == WORD
        && let Some((near, (dest, source))) = on_node(&who).zip(both(buffers, [WORD; 2]))
        && (root as usize) < near.flags.size()
    {
        let is_root = root as usize == near.flags.rank();
        let (dest, source) = (
            (fills_root || !is_root).then_some(dest),
            is_root.then_some(source),
        );
        return routine.guard(|| near.broadcast_short(dest, source, WORD, root as usize));
    }
    run(routine, &who, buffers, move || Operation::Broadcast {
        len,
        root,
        fills_root,
    });
}

pub fn collect(routine: Routine, who: Participants, buffers: Buffers, len: usize) {
    run(routine, &who, buffers, move || Operation::Collect(len));
}

pub fn fcollect(routine: Routine, who: Participants, buffers: Buffers, len: usize) {
    if len == WORD
        && let Some(near) = on_node(&who)
        && let Some((dest, source)) = both(buffers, [WORD * near.flags.size(), WORD])
    {
        return routine.guard(|| near.fcollect_short(dest, source));
    }
    run(routine, &who, buffers, move || Operation::Fcollect(len));
}

/// `shape` is what goes to one member.
pub fn alltoall(routine: Routine, who: Participants, buffers: Buffers, shape: &Strided) {
    let is_dense =
        shape.dest_stride == shape.len as isize && shape.source_stride == shape.len as isize;
    if is_dense
        && shape.len.saturating_mul(shape.count) == WORD
        && let Some((near, (dest, source))) = on_node(&who).zip(both(buffers, [2 * WORD; 2]))
        && near.flags.size() == 2
    {
        return routine.guard(|| near.alltoall_short(dest, source, WORD, 2));
    }
    run(routine, &who, buffers, move || Operation::Alltoall(*shape));
}

pub fn reduce(routine: Routine, who: Participants, buffers: Buffers, count: usize, how: Reduction) {
    if count.saturating_mul(how.size()) == WORD
        && let Some((near, (dest, source))) = on_node(&who).zip(both(buffers, [WORD; 2]))
    {
        return routine.guard(|| near.reduce_short(dest, source, how, near.flags.size()));
    }
    run(routine, &who, buffers, move || {
        Operation::Reduce(count, how, None)
    });
}

/// `sum` is a sum.
pub fn scan(
    routine: Routine,
    who: Participants,
    buffers: Buffers,
    count: usize,
    sum: Reduction,
    scan: Scan,
) {
    run(routine, &who, buffers, move || {
        Operation::Reduce(count, sum, Some(scan))
    });
}

/// Combines one value from each member, with no symmetric buffer.
pub(crate) fn reduce_one<T: Pod, O: Operator<T>>(team: TeamHandle, value: T) -> T {
    let (how, mut values) = (Reduction::of::<T, O>(), [value]);
    let call = Collective {
        dest: 0,
        source: 0,
        operation: Operation::Reduce(0, how, None),
    };
    O::REDUCE.observe(
        || Together::Move(call).over(team),
        |library| library.teams.get(team)?.group.combine(&mut values, how),
    );
    values[0]
}
