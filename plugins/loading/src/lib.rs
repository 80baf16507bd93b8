//! Opens a network library without letting it disturb the program.

mod descriptors;
mod environment;
mod imports;

pub use descriptors::keep_from_children;
pub use environment::with_settings;
