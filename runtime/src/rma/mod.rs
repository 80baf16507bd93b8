//! Contexts, and the operations that they issue on other PEs. It knows nothing of teams.

mod atomics;
mod batch;
mod context;
mod handles;
mod lock;
mod packing;
mod route;
mod staging;
mod transfer;

pub(crate) use self::batch::{Action, Step};
pub(crate) use self::context::Context;
pub use self::handles::CtxHandle;
pub(crate) use self::handles::{Contexts, progress_default};
pub(crate) use self::lock::{Lock, TicketLock};
