//! UCX, opened at run time, and what oxshmem's plugins over it share.
//!
//! The bindings come from the headers of UCX 1.13. Later releases keep that ABI: a structure only
//! grows, and a mask says which of its fields are set.

pub mod devices;
pub mod extension;
mod generated;
pub mod loading;

pub use generated::*;
