//! The entry points: each routine of OpenSHMEM and of our extensions, once for all its types. The C
//! library and `api` convert their arguments and call these.
//!
//! A routine's fast path is inlined into its caller and cannot panic. Its slow path is `extern "C"`, so
//! that it cannot unwind: the fast path can then jump to it, and needs no stack frame. All else runs
//! inside the `guard`, the only place that ends the job for an error.

pub(crate) mod alike;
pub mod amo;
pub mod collectives;
pub mod comm;
pub mod contexts;
pub mod extensions;
mod guard;
pub mod hosted;
pub mod kernels;
mod library;
pub mod lock;
pub mod memory;
mod polling;
pub mod rma;
pub mod setup;
pub mod teams;
pub mod watch;

pub use self::guard::Call;
pub use crate::base::{Cause, Error, Result, Routine, Shape, Unused};
pub(crate) use crate::base::{bail, lock as lock_mutex};
pub(crate) use crate::job::exit::end_job;
pub use crate::memory::fast::Target;
pub use crate::memory::{Allocation, Dest, Kind, Lent, Source, UserBuffer, Which, inline};
pub(crate) use crate::memory::{Content, MirrorState};
pub use crate::rma::CtxHandle;
pub use crate::team::TeamHandle;
pub use oxshmem_framework::Strided;
