//! libibverbs, opened at run time.
//!
//! The bindings come from the headers of rdma-core 44, under their BSD licence.

mod generated;
mod inline;
mod library;

pub use generated::*;
pub use inline::*;
pub use library::*;
