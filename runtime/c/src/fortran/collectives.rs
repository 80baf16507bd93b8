//! Collectives, all of them over active sets.

use std::ffi::c_int;

use runtime::routines::collectives::{
    self, ActiveSet, And, Max, Min, Or, Participants, Prod, Sum, Xor, reduction,
};
use runtime::routines::{Shape, Strided, TeamHandle};

use super::Bytes;
use super::access::bytes;
use crate::arguments::Symmetric;
use crate::long_double::{QUAD_MAX, QUAD_MIN, QUAD_PROD, QUAD_SUM};

/// A routine that takes an active set last, with `pWrk` before `pSync` if it is named.
macro_rules! over_active_set {
    ([$($part:expr),+] ($routine:ident, $who:ident $(, $arg:ident: $type:tt)*) $($work:ident)? $body:block) => {
        fortran! {
            fn ["shmem_", $($part),+](
                $routine $(, $arg: $type)*, start: [c_int], log_stride: [c_int], size: [c_int] $(, $work: Bytes)?, sync: usize
            ) {
                // It is made of default integers, and `shmem.fh` leaves room for this.
                let sync = sync.next_multiple_of(8);
                let $who = Participants::ActiveSet(ActiveSet { start, log_stride, size, sync });
                $body
            }
        }
    };
}

macro_rules! gathers {
    ($suffix:literal, $type:ty) => {
        over_active_set!(["broadcast", $suffix] (routine, who, dest: Symmetric, source: Symmetric, count: [c_int], root: [c_int]) {
            collectives::broadcast(routine, who, [dest, source], bytes(count, size_of::<$type>()), root)
        });
        over_active_set!(["collect", $suffix] (routine, who, dest: Symmetric, source: Symmetric, count: [c_int]) {
            collectives::collect(routine, who, [dest, source], bytes(count, size_of::<$type>()))
        });
        over_active_set!(["fcollect", $suffix] (routine, who, dest: Symmetric, source: Symmetric, count: [c_int]) {
            collectives::fcollect(routine, who, [dest, source], bytes(count, size_of::<$type>()))
        });
    };
}

macro_rules! exchanges {
    ($suffix:literal, $type:ty) => {
        over_active_set!(["alltoall", $suffix] (routine, who, dest: Symmetric, source: Symmetric, count: [c_int]) {
            collectives::alltoall(routine, who, [dest, source], &Strided::of(size_of::<$type>(), 1, count as usize, [1, 1]))
        });
        over_active_set!(["alltoalls", $suffix] (
            routine, who, dest: Symmetric, source: Symmetric, dest_stride: [c_int], source_stride: [c_int], count: [c_int]
        ) {
            let shape = Strided::of(size_of::<$type>(), 1, count as usize, [dest_stride as isize, source_stride as isize]);
            collectives::alltoall(routine, who, [dest, source], &shape)
        });
    };
}

each!(gathers: "4" u32, "8" u64, "32" u32, "64" u64);
each!(exchanges: "32" u32, "64" u64);

macro_rules! to_all {
    ($name:literal: $($verb:literal $how:expr),+) => {$(
        over_active_set!([$name, "_", $verb, "_to_all"] (routine, who, dest: Symmetric, source: Symmetric, count: [c_int]) _work {
            collectives::reduce(routine, who, [dest, source], count as usize, $how)
        });
    )+};
}

family!(logical = to_all: "and" And, "or" Or, "xor" Xor);
family!(ordered = to_all: "max" Max, "min" Min);
family!(arithmetic = to_all: "sum" Sum, "prod" Prod);

fortran_integers!(logical);
fortran_amo_types!(ordered);
fortran_amo_types!(arithmetic);
fortran_complex!(arithmetic);
to_all!("real16": "max" QUAD_MAX, "min" QUAD_MIN, "sum" QUAD_SUM, "prod" QUAD_PROD);

over_active_set!(["barrier"] (routine, who) { collectives::barrier(routine, who) });

fortran! {
    fn ["shmem_barrier_all"](routine) {
        collectives::barrier_all(routine)
    }
    fn ["shmem_sync_all"](routine) {
        collectives::sync(routine, Participants::Team(TeamHandle::WORLD))
    }
}
