//! The component interfaces of oxshmem, with plugin loading and selection.
//!
//! A component implements [`Component`] and one of [`Spml`], [`Atomic`], [`MemKind`] and [`Ctx`].
//! It is queried, started if selected, and finalized by being dropped.

mod atomic;
mod bridge;
mod component;
mod ctx;
mod error;
mod extension;
mod host;
mod memkind;
mod memory;
mod spml;

pub use atomic::{Atomic, AtomicChannel};
pub use component::{Component, Framework};
pub use ctx::{Context, Ctx};
pub use error::{Error, Result};
pub use extension::{Extension, Handle};
pub use host::Host;
pub use memkind::{Block, MemKind, Ticket};
pub use memory::{Remote, Span, SpanMut};
pub use oxshmem_abi::{Amo, AmoKind, ErrorKind, ExtensionId, Job, Reach, Segment, Sharing};
pub use spml::{Channel, Spml};
