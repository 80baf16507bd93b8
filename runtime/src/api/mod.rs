//! The safe API, over `raw`. The crate's front page gives the argument for its soundness.

/// The name that messages and traces give a method.
macro_rules! routine {
    ($($name:expr),*) => {
        const { $crate::failure::Routine::new(concat!($($name,)* "\0")) }
    };
}

/// Implements a trait that has no items.
macro_rules! implement {
    ($trait:path: $($type:ty),*) => {$(impl $trait for $type {})*};
}

mod array;
mod atomics;
mod collectives;
mod context;
mod council;
mod job;
mod lock;
mod racy;
mod rma;
mod scope;
mod space;
mod sym;
mod team;
mod testing;
mod watch;

pub use self::array::{SymArray, SymCell, Symmetric};
pub use self::atomics::{Atomic, AtomicInteger};
pub use self::context::Context;
pub use self::job::{Job, Outcome, run};
pub use self::lock::{Lock, LockGuard};
pub use self::rma::{Signal, Strides};
pub use self::scope::Scope;
pub use self::space::Space;
pub use self::sym::{Holds, Local, Sink, Sym};
pub use self::team::Team;
pub use self::testing::test;
pub use self::watch::{Cmp, Waitable, Watch};

/// A PE's number as `raw` takes it. One that is too large stays out of range.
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
