//! Opens a network library without letting it disturb the program.

mod descriptors;
mod imports;

pub use descriptors::keep_from_children;
pub use oxshmem_framework::environment::with_defaults;
