//! The frozen binary interface between oxshmem and its plugins, in plain C types.
//!
//! The loader compares every type here, with this crate's version, against a Rust plugin's own copy.
//! So the crate stays at 2.0 and no type ever changes: new abilities are extensions and new
//! interfaces, which are asked for by name. Plugin authors use `oxshmem-framework` instead.

mod collectives;
mod data;
mod kernels;
mod object;
mod tables;

pub use collectives::{Combiner, Element, GroupFacts, Operation, Operator, Place, Residence};
pub use data::{
    Amo, AmoKind, Arena, DeviceChoice, ErrorKind, ExtensionId, Job, Offers, Reach, Sharing, Strided,
};
pub use kernels::{Action, Grid, Language, Task, WordStore, Work};
// Their layouts are promised, and their names in Rust are not.
#[doc(hidden)]
pub use {
    collectives::{RawCall, RawOperand, RawReduction},
    kernels::RawStream,
    object::*,
    tables::*,
};
