//! Collectives over teams and active sets. The time between two shows about twice over in their rate,
//! so each routine has its own copy of the way to its component.

use bytemuck::Pod;
use oxshmem_framework::Strided;
pub use oxshmem_framework::{Element, Operator as OperatorCode, Reduction};

use super::library::QUICK_TEAM;
use crate::base::{Routine, bail};
pub use crate::coll::Scan;
pub use crate::coll::combine::{
    And, Complex, Max, Min, Operator, Or, Prod, Sum, Xor, bf16, f16, reduction,
};
use crate::coll::{Blocks, Collective, Operation};
use crate::memory::fast::Target;
use crate::observe::{Together, What};
use crate::rma::CtxHandle;
use crate::team::TeamHandle;
pub use crate::team::{ActiveSet, Participants};

/// The destination and the source.
pub type Buffers = [Target<false>; 2];

/// Structures are borrowed: copying one that the caller has just written stalls the processor.
#[inline(always)]
fn run(
    routine: Routine,
    who: &Participants,
    [dest, source]: Buffers,
    operation: impl Fn() -> Operation + Copy,
    table: &[usize],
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
                |group| group.run(&call(), table),
            )
        },
    );
}

/// Every instruction between two barriers shows several times over in their rate, so the usual
/// case is inlined.
#[inline(always)]
pub fn barrier_all(routine: Routine) {
    #[inline(never)]
    extern "C" fn slowly(routine: Routine) {
        routine.observe(
            || Together::Barrier.over_job(),
            |library| library.barrier_all(),
        );
    }
    match QUICK_TEAM.get().filter(|_| CtxHandle::DEFAULT.is_idle()) {
        Some(team) => routine.guard(
            #[inline(always)]
            || team.group.sync(),
        ),
        None => slowly(routine),
    }
}

#[inline(always)]
fn meet<const COMPLETES: bool>(routine: Routine, who: &Participants) {
    let together = if COMPLETES {
        Together::Barrier
    } else {
        Together::Sync
    };
    routine.observe(
        || What::Together(*who, together),
        #[inline(always)]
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

pub fn broadcast(routine: Routine, who: Participants, buffers: Buffers, len: usize, root: i32) {
    let fills_root = matches!(who, Participants::Team(_));
    run(
        routine,
        &who,
        buffers,
        move || Operation::Broadcast {
            len,
            root,
            fills_root,
        },
        &[],
    );
}

pub fn collect(routine: Routine, who: Participants, buffers: Buffers, len: usize) {
    run(routine, &who, buffers, move || Operation::Collect(len), &[]);
}

pub fn fcollect(routine: Routine, who: Participants, buffers: Buffers, len: usize) {
    run(
        routine,
        &who,
        buffers,
        move || Operation::Fcollect(len),
        &[],
    );
}

/// `shape` is what goes to one member.
pub fn alltoall(routine: Routine, who: Participants, buffers: Buffers, shape: &Strided) {
    run(
        routine,
        &who,
        buffers,
        move || Operation::Alltoall(*shape),
        &[],
    );
}

pub fn reduce(routine: Routine, who: Participants, buffers: Buffers, count: usize, how: Reduction) {
    run(
        routine,
        &who,
        buffers,
        move || Operation::Reduce(count, how, None),
        &[],
    );
}

/// `count` elements for each member.
pub fn reduce_scatter(
    routine: Routine,
    who: Participants,
    buffers: Buffers,
    count: usize,
    how: Reduction,
) {
    run(
        routine,
        &who,
        buffers,
        move || Operation::ReduceScatter(count, how),
        &[],
    );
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
    run(
        routine,
        &who,
        buffers,
        move || Operation::Reduce(count, sum, Some(scan)),
        &[],
    );
}

/// The arrays, each with an element for every member of `team`, that `read` makes of the team's size.
/// Then this PE's rank.
fn arrays<'a, const N: usize>(
    routine: Routine,
    team: TeamHandle,
    read: impl FnOnce(usize) -> [&'a [usize]; N],
) -> ([&'a [usize]; N], usize) {
    routine.run(|library| {
        let group = &library.teams.get(team)?.group;
        let arrays = read(group.members().size() as usize);
        if arrays.iter().any(|array| array.is_empty()) {
            bail!("an array of counts or offsets is NULL");
        }
        Ok((arrays, group.rank() as usize))
    })
}

/// `counts` gives each member's elements, of `element` bytes.
pub fn collectv<'a>(
    routine: Routine,
    team: TeamHandle,
    buffers: Buffers,
    element: usize,
    counts: impl FnOnce(usize) -> [&'a [usize]; 1],
) {
    let (([counts], rank), mut bounds) = (arrays(routine, team, counts), vec![0usize]);
    counts.iter().for_each(|count| {
        bounds.push(
            count
                .saturating_mul(element)
                .saturating_add(bounds[bounds.len() - 1]),
        )
    });
    let (len, total) = (counts[rank].saturating_mul(element), bounds[counts.len()]);
    run(
        routine,
        &Participants::Team(team),
        buffers,
        move || Operation::Collectv { len, total },
        &bounds,
    );
}

/// `blocks` gives the counts and the offsets of `dest`, and then those of `source`.
pub fn alltoallv<'a>(
    routine: Routine,
    team: TeamHandle,
    buffers: Buffers,
    element: usize,
    blocks: impl FnOnce(usize) -> [&'a [usize]; 4],
) {
    let arrays = arrays(routine, team, blocks).0;
    let [dest, source] = [0, 2].map(|at| Blocks {
        counts: arrays[at],
        offsets: arrays[at + 1],
    });
    let table = Vec::from_iter(source.in_bytes(element).chain(dest.in_bytes(element)));
    let (dest_len, source_len) = (dest.extent(element), source.extent(element));
    run(
        routine,
        &Participants::Team(team),
        buffers,
        move || Operation::Alltoallv {
            dest_len,
            source_len,
        },
        &table,
    );
}

/// Combines one value from each member, with no symmetric buffer.
pub(crate) fn reduce_one<T: Pod, O: Operator<T>>(team: TeamHandle, value: T) -> T {
    let (how, mut values) = (reduction::<T, O>(), [value]);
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
