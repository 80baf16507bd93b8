//! Collectives, over teams and over active sets.

use std::ffi::c_int;

use runtime::routines::TeamHandle;
use runtime::routines::collectives::{
    self, ActiveSet, And, Max, Min, Or, Participants, Prod, Scan, Sum, Xor, bf16, f16, reduction,
};
use runtime::routines::{Shape, Strided};

use crate::arguments::{Symmetric, array};
use crate::long_double;

/// A routine that takes a team first. A failure ends the job, so it returns 0.
macro_rules! over_team {
    ([$($part:expr),+] ($routine:ident, $who:ident $(, $arg:ident: $type:ty)*) $body:block) => {
        export! {
            fn ["shmem_", $($part),+]($routine, team: TeamHandle $(, $arg: $type)*) -> c_int {
                let $who = Participants::Team(team);
                $body;
                0
            }
        }
    };
}

/// The same for one of `shmemx.h`, which has no twin for profilers.
macro_rules! over_team_x {
    ([$($part:expr),+] ($routine:ident, $who:ident $(, $arg:ident: $type:ty)*) $body:block) => {
        export!(@as ["shmemx_", $($part),+] ["shmemx_", $($part),+] ($routine, team: TeamHandle $(, $arg: $type)*) -> c_int {
            let $who = Participants::Team(team);
            $body;
            0
        });
    };
}

/// A routine that takes an active set last, with `pWrk` before `pSync` if it is named.
macro_rules! over_active_set {
    ([$($part:expr),+] ($routine:ident, $who:ident $(, $arg:ident: $type:ty)*) $($work:ident)? $body:block) => {
        export! {
            fn ["shmem_", $($part),+](
                $routine $(, $arg: $type)*, start: c_int, log_stride: c_int, size: c_int $(, $work: *mut u8)?, sync: usize
            ) {
                let $who = Participants::ActiveSet(ActiveSet { start, log_stride, size, sync });
                $body
            }
        }
    };
}

macro_rules! moving {
    ($over:ident [$($before:expr),*] [$($after:expr),*] $type:ty) => {
        $over!([$($before,)* "broadcast" $(, $after)*] (routine, who, dest: Symmetric, source: Symmetric, count: usize, root: c_int) {
            collectives::broadcast(routine, who, [dest, source], count.saturating_mul(size_of::<$type>()), root)
        });
        $over!([$($before,)* "collect" $(, $after)*] (routine, who, dest: Symmetric, source: Symmetric, count: usize) {
            collectives::collect(routine, who, [dest, source], count.saturating_mul(size_of::<$type>()))
        });
        $over!([$($before,)* "fcollect" $(, $after)*] (routine, who, dest: Symmetric, source: Symmetric, count: usize) {
            collectives::fcollect(routine, who, [dest, source], count.saturating_mul(size_of::<$type>()))
        });
        $over!([$($before,)* "alltoall" $(, $after)*] (routine, who, dest: Symmetric, source: Symmetric, blocks: usize) {
            let shape = Strided::of(size_of::<$type>(), 1, blocks, [1, 1]);
            collectives::alltoall(routine, who, [dest, source], &shape)
        });
        $over!([$($before,)* "alltoalls" $(, $after)*] (
            routine, who, dest: Symmetric, source: Symmetric, dest_stride: isize, source_stride: isize, blocks: usize
        ) {
            let shape = Strided::of(size_of::<$type>(), 1, blocks, [dest_stride, source_stride]);
            collectives::alltoall(routine, who, [dest, source], &shape)
        });
    };
}

macro_rules! uneven {
    ([$($before:expr),*] [$($after:expr),*] $type:ty) => {
        export!(@as ["shmemx_", $($before,)* "collectv" $(, $after)*] ["shmemx_", $($before,)* "collectv" $(, $after)*] (
            routine, team: TeamHandle, dest: Symmetric, source: Symmetric, counts: *const usize
        ) -> c_int {
            collectives::collectv(routine, team, [dest, source], size_of::<$type>(), |size| [array(counts, size)]);
            0
        });
        export!(@as ["shmemx_", $($before,)* "alltoallv" $(, $after)*] ["shmemx_", $($before,)* "alltoallv" $(, $after)*] (
            routine, team: TeamHandle, dest: Symmetric, dest_counts: *const usize, dest_offsets: *const usize,
            source: Symmetric, source_counts: *const usize, source_offsets: *const usize
        ) -> c_int {
            let arrays = |size| [dest_counts, dest_offsets, source_counts, source_offsets].map(|it| array(it, size));
            collectives::alltoallv(routine, team, [dest, source], size_of::<$type>(), arrays);
            0
        });
    };
}

macro_rules! typed_moving {
    ($name:literal, $type:ty) => {
        moving!(over_team [$name, "_"] [] $type);
        uneven!([$name, "_"] [] $type);
    };
}

rma_types!(typed_moving);
typed_moving!("longdouble", long_double::LongDouble);
moving!(over_team [] ["mem"] u8);
uneven!([] ["mem"] u8);
moving!(over_active_set [] ["32"] u32);
moving!(over_active_set [] ["64"] u64);

macro_rules! reduce {
    ($name:literal: $($verb:literal $how:expr),+) => {
        reduce!(over_team $name: $($verb $how),+);
    };
    ($over:ident $name:literal: $($verb:literal $how:expr),+) => {$(
        $over!([$name, "_", $verb, "_reduce"] (routine, team, dest: Symmetric, source: Symmetric, count: usize) {
            collectives::reduce(routine, team, [dest, source], count, $how)
        });
        over_team_x!([$name, "_", $verb, "_reduce_scatter"] (routine, team, dest: Symmetric, source: Symmetric, count: usize) {
            collectives::reduce_scatter(routine, team, [dest, source], count, $how)
        });
    )+};
}

macro_rules! to_all {
    ($name:literal: $($verb:literal $how:expr),+) => {$(
        over_active_set!([$name, "_", $verb, "_to_all"] (routine, who, dest: Symmetric, source: Symmetric, count: c_int) _work {
            collectives::reduce(routine, who, [dest, source], count as usize, $how)
        });
    )+};
}

macro_rules! scan {
    ($name:literal: $sum:expr) => {
        scan!(over_team $name: $sum);
    };
    ($over:ident $name:literal: $sum:expr) => {
        scan!($over $name "_sum_inscan" Inclusive $sum);
        scan!($over $name "_sum_exscan" Exclusive $sum);
    };
    ($over:ident $name:literal $verb:literal $scan:ident $sum:expr) => {
        $over!([$name, $verb] (routine, team, dest: Symmetric, source: Symmetric, count: usize) {
            collectives::scan(routine, team, [dest, source], count, $sum, Scan::$scan)
        });
    };
}

family!(logical = reduce: "and" And, "or" Or, "xor" Xor);
family!(ordered = reduce: "max" Max, "min" Min);
family!(arithmetic = reduce: "sum" Sum, "prod" Prod);
family!(old_logical = to_all: "and" And, "or" Or, "xor" Xor);
family!(old_ordered = to_all: "max" Max, "min" Min);
family!(old_arithmetic = to_all: "sum" Sum, "prod" Prod);

macro_rules! scans {
    ($name:literal, $type:ty) => {
        scan!($name: reduction::<$type, Sum>());
    };
}

host_logical_types!(logical);
rma_types!(ordered);
sum_types!(arithmetic);
sum_types!(scans);

old_logical_types!(old_logical);
old_ordered_types!(old_ordered);
old_sum_types!(old_arithmetic);

reduce!("longdouble": "max" long_double::MAX, "min" long_double::MIN, "sum" long_double::SUM, "prod" long_double::PROD);
to_all!("longdouble": "max" long_double::MAX, "min" long_double::MIN, "sum" long_double::SUM, "prod" long_double::PROD);
scan!("longdouble": long_double::SUM);

macro_rules! half {
    ($name:literal, $type:ty) => {
        reduce!(over_team_x $name: "max" reduction::<$type, Max>(), "min" reduction::<$type, Min>());
        reduce!(over_team_x $name: "sum" reduction::<$type, Sum>(), "prod" reduction::<$type, Prod>());
        scan!(over_team_x $name: reduction::<$type, Sum>());
    };
}

each!(half: "half" f16, "bfloat16" bf16);

export! {
    fn ["shmem_barrier_all"](routine) {
        collectives::barrier_all(routine)
    }
    fn ["shmem_sync_all"](routine) {
        collectives::sync(routine, Participants::Team(TeamHandle::WORLD))
    }
}

over_team!(["team_sync"] (routine, team) { collectives::sync(routine, team) });
over_active_set!(["sync"] (routine, who) { collectives::sync(routine, who) });
over_active_set!(["barrier"] (routine, who) { collectives::barrier(routine, who) });
