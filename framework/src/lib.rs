//! The component interfaces of oxshmem, with plugin loading and selection.
//!
//! A component implements [`Component`] and one of [`Spml`], [`Atomic`], [`MemKind`] and [`Ctx`].
//! It is queried, started if selected, and finalized by being dropped.

#![warn(missing_docs)]

mod atomic;
mod bridge;
mod component;
pub mod conformance;
mod ctx;
mod device;
mod device_ctx;
mod elf;
mod error;
mod extension;
mod filter;
mod host;
mod launch;
mod loader;
mod manifest;
mod memkind;
mod memory;
mod plugin;
mod registry;
mod select;
mod spml;
mod standalone;

pub use atomic::{Atomic, AtomicChannel};
pub use component::{Component, Framework};
pub use ctx::{Context, Ctx};
pub use device::{Buffer, Device, QUEUE_EVENTS, Queue};
pub use device_ctx::{DeviceContext, Members, SCRATCH_BYTES};
pub use error::{Error, Result};
pub use extension::{Extension, Handle, Traffic};
pub use host::Host;
pub use memkind::{Block, MemKind, Ticket};
pub use memory::{Remote, Span, SpanMut};
pub use oxshmem_abi::{
    Amo, AmoKind, DeviceChoice, ErrorKind, ExtensionId, Job, Reach, Segment, Sharing,
};
pub use oxshmem_params::{ByteSize, Params, Ranged, enumeration, params};
pub use plugin::BuiltIn;
pub use spml::{Channel, Spml};
pub use standalone::Standalone;
// Discovery and selection, for oxshmem's own runtime and tools.
#[doc(hidden)]
pub use {
    launch::{Launch, NAMING, prefix_of},
    loader::Skipped,
    oxshmem_params::{Declaration, Kind, Layer, Parameter, Resolved, Settings, Source},
    plugin::{Description, FRAMEWORKS},
    registry::{Group, Installed, Registry},
    select::{Fate, Outcome, Selection, Verdict},
};

/// What [`plugin!`] expands to. None of it is for use by hand.
#[doc(hidden)]
pub mod __plugin {
    pub use abi_stable::library::{LibHeader, RootModuleResult};

    pub use crate::manifest::{manifest, manifest_len};
    pub use crate::plugin::{Entry, lib_header, root_module};
}
