//! Collectives over teams and active sets. The time between two shows about twice over in their rate,
//! so a barrier, and blocks of one word, have a shorter way to their component.

use bytemuck::Pod;
pub use oxshmem_framework::{Element, Operator as OperatorCode, Reduction};
use oxshmem_framework::{Operation as Kind, Span, SpanMut, Strided};

use super::library::{LIBRARY, QUICK_TEAM};
use crate::base::{Routine, bail};
pub use crate::coll::Scan;
pub use crate::coll::combine::{
    And, Complex, Max, Min, Operator, Or, Prod, Sum, Xor, bf16, f16, reduction, reduction_of,
};
use crate::coll::{Blocks, Collective, Group, Operation};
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
fn plain_group(who: &Participants) -> Option<&'static Group> {
    let library = LIBRARY.get().filter(|_| fast::is_open())?;
    who.plain_group(&library.teams, &library.job)
}

/// So many words of each of `buffers`, if they are plainly symmetric.
#[inline(always)]
fn words([dest, source]: Buffers, counts: [usize; 2]) -> Option<(SpanMut<'static>, Span<'static>)> {
    Some((
        own(dest.address(), WORD * counts[0])?,
        own(source.address(), WORD * counts[1])?.read_only(),
    ))
}

/// Structures are borrowed: copying one that the caller has just written stalls the processor.
#[inline(never)]
pub(super) fn run(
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

/// Whether every PE gives this value. Collective over the job.
pub fn all_give(routine: Routine, value: u64) -> bool {
    routine.run(|library| library.teams.world.group.all_give(value))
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
    if let Some(group) = plain_group(who).filter(|_| !COMPLETES || CtxHandle::DEFAULT.is_idle()) {
        return routine.guard(
            #[inline(always)]
            || group.sync(),
        );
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

pub fn broadcast(routine: Routine, who: Participants, buffers: Buffers, len: usize, root: i32) {
    let fills_root = matches!(who, Participants::Team(_));
    if len == WORD
        && let Some(group) = plain_group(&who).filter(|it| (root as u32) < it.size())
        && let Some((dest, source)) = words(buffers, [1, 1])
        && let dest = dest.part(
            0..if fills_root || root as u32 != group.rank() {
                WORD
            } else {
                0
            },
        )
        && routine.guard(|| {
            group.run_word(
                Kind::BROADCAST,
                (dest, source),
                root as u32,
                Reduction::NONE,
            )
        })
    {
        return;
    }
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
    if len == WORD
        && let Some(group) = plain_group(&who)
        && let Some(words) = words(buffers, [group.size() as usize, 1])
        && routine.guard(|| group.run_word(Kind::GATHER, words, 0, Reduction::NONE))
    {
        return;
    }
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
    let is_dense =
        shape.dest_stride == shape.len as isize && shape.source_stride == shape.len as isize;
    if is_dense
        && shape.len.saturating_mul(shape.count) == WORD
        && let Some(group) = plain_group(&who)
        && let Some(words) = words(buffers, [group.size() as usize; 2])
        && routine.guard(|| group.run_word(Kind::ALLTOALL, words, 0, Reduction::NONE))
    {
        return;
    }
    run(
        routine,
        &who,
        buffers,
        move || Operation::Alltoall(*shape),
        &[],
    );
}

pub fn reduce(routine: Routine, who: Participants, buffers: Buffers, count: usize, how: Reduction) {
    if count.saturating_mul(how.size()) == WORD
        && let Some(group) = plain_group(&who)
        && let Some(words) = words(buffers, [1, 1])
        && routine.guard(|| group.run_word(Kind::REDUCE, words, 0, how))
    {
        return;
    }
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
