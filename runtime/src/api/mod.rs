//! The safe API, over `routines` alone. The crate's front page gives the argument for its soundness.

/// The name that messages and traces give a method.
macro_rules! routine {
    ($($name:expr),*) => {
        const { $crate::routines::Routine::new(concat!($($name,)* "\0")) }
    };
}

/// Implements a trait that has no items.
macro_rules! implement {
    ($trait:path: $($type:ty),*) => {$(impl $trait for $type {})*};
}

mod array;
mod atomics;
mod collectives;
mod comm;
mod context;

mod job;
mod lock;
mod mirror;

mod rma;
mod scope;
mod space;
mod sym;
mod team;
mod testing;
mod watch;

/// Kinds of memory, such as a GPU's, and buffers that are mirrored between the host and a device.
pub mod kinds {
    pub use super::mirror::{Mirror, OnDevice, OnHost, Reading, Side, Writing};
    pub use crate::routines::{Allocation, Cause, Error, Kind, Result};
}

pub use self::array::{SymArray, SymCell, Symmetric};
pub use self::atomics::{Atomic, AtomicInteger};
pub use self::comm::Communicator;
pub use self::context::Context;
pub use self::job::{Job, Outcome, UniqueId, run};
pub use self::lock::{Lock, LockGuard};
pub use self::rma::{Signal, Strides};
pub use self::scope::Scope;
pub use self::space::Space;
pub use self::sym::{Holds, Local, Sink, Sym};
pub use self::team::Team;
pub use self::testing::test;
pub use self::watch::{Cmp, Waitable, Watch};

/// For destroying what `owner` stands for, which the caller has to itself.
fn unused<T>(_owner: &mut T) -> crate::routines::Unused {
    // SAFETY: all that can use a job, a team, a context or a space borrows its owner.
    unsafe { crate::routines::Unused::vouch() }
}

/// A PE's number as `routines` takes it. One that is too large stays out of range.
#[inline(always)]
fn number(pe: usize) -> i32 {
    pe.try_into().unwrap_or(i32::MAX)
}

#[inline(always)]
#[track_caller]
fn check_lengths(dest: usize, needed: usize) {
    #[cold]
    #[track_caller]
    fn mismatch(dest: usize, needed: usize) -> ! {
        panic!("the destination has {dest} elements, but must have {needed}")
    }
    if dest != needed {
        mismatch(dest, needed)
    }
}
