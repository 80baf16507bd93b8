//! The frozen binary interface between oxshmem and its plugins.
//!
//! The loader compares every type here, with this crate's version, against the plugin's own copy.
//! So the crate stays at 1.x and no type ever changes: new abilities are extensions, which are
//! asked for by name. Plugin authors use `oxshmem-framework` and never see this crate.

mod data;
mod module;
mod object;
mod tables;

pub use data::*;
pub use module::*;
pub use object::*;
pub use tables::*;
