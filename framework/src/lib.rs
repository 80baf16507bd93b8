//! The component interfaces of oxshmem, with plugin loading and selection.
//!
//! A component implements [`Component`] and one of [`Spml`], [`Atomic`], [`MemKind`],
//! [`DeviceClass`], [`Ctx`], [`DeviceCtx`], [`Scoll`] and [`DeviceScoll`]. It is queried, started
//! if selected, and finalized by being dropped.

#![warn(missing_docs)]

mod bridge;
mod component;
pub mod conformance;
mod discovery;
#[doc(hidden)]
pub mod environment;
mod error;
mod interfaces;
mod plugin;
#[doc(hidden)]
pub mod sanitizer;
mod standalone;
pub mod transport;

pub use component::{Component, Framework};
pub use error::{Error, Result};
pub use interfaces::atomic::{Atomic, AtomicChannel};
pub use interfaces::call::{Call, Operand, Reduction, SHORT_BYTES, Stream, Table};
pub use interfaces::ctx::{Context, Ctx};
pub use interfaces::device::{Buffer, Device, DeviceClass, QUEUE_EVENTS, Queue, Reservation};
pub use interfaces::device_ctx::{DeviceContext, DeviceCtx, Members};
pub use interfaces::extension::{Extension, Handle, Traffic};
pub use interfaces::host::Host;
pub use interfaces::memkind::{Block, MemKind, Ticket};
pub use interfaces::memory::{Kept, Remote, Span, SpanMut};
pub use interfaces::scoll::{Collectives, DeviceScoll, FLAG_BYTES, Group, LINES_BYTES, Scoll};
pub use interfaces::spml::{Channel, Spml};
pub use oxshmem_abi::{
    Action, Amo, AmoKind, Arena, Combiner, DeviceChoice, Element, ErrorKind, ExtensionId, Grid,
    GroupFacts, Job, Language, Offers, Operation, Operator, Place, Reach, Residence, Sharing,
    Strided, Task, WordStore, Work,
};
pub use oxshmem_params::{ByteSize, Params, Ranged, enumeration, params};
pub use plugin::BuiltIn;
pub use standalone::Standalone;
// Discovery and selection, for oxshmem's own runtime, tools and plugins.
#[doc(hidden)]
pub use {
    component::FRAMEWORKS,
    discovery::launch::{
        Launch, LauncherParams, NAMING, installation_on_path, library_directory, prefix_of,
    },
    discovery::loader::Skipped,
    discovery::registry::{Installed, ParameterGroup, Registry},
    discovery::select::{Fate, Outcome, Selection, Verdict},
    oxshmem_params::{Declaration, Kind, Layer, Parameter, Resolved, Settings, Source},
    plugin::Description,
};

/// What [`plugin!`] expands to. None of it is for use by hand.
#[doc(hidden)]
pub mod __plugin {
    pub use oxshmem_abi::{ABI_VERSION, Entry, Root};

    pub use crate::component::named::*;
    pub use crate::discovery::manifest::{manifest, manifest_len};
    pub use crate::plugin::entries;
}
