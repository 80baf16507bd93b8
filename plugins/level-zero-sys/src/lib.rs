//! Level Zero's declarations. Nothing is linked: the `ze` plugin finds the functions at run time.
//!
//! The bindings come from the headers of loader 1.8. Later releases keep that ABI.

mod generated;

pub use generated::*;
