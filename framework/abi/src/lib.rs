//! The frozen binary interface between oxshmem and its plugins.
//!
//! The loader compares every type here, with this crate's version, against the plugin's own copy.
//! So the crate stays at 1.x and no type ever changes: new abilities are extensions, which are
//! asked for by name. Plugin authors use `oxshmem-framework` and never see this crate.

mod data;
mod module;
mod object;
mod tables;

pub use data::{
    Amo, AmoKind, Arena, DeviceChoice, ExtensionId, Job, Offers, Reach, Sharing, Strided,
};
pub use object::ErrorKind;
// Their layouts are promised, and their names in Rust are not.
#[doc(hidden)]
pub use {
    data::{RawHandle, RawRemote, RawSpan, RawTicket},
    module::*,
    object::{Object, RawError, Reply, This},
    tables::*,
};
