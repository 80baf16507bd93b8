//! The runtime's side: finds the settings and the installed components, and selects among them.

mod elf;
mod filter;
pub(crate) mod launch;
pub(crate) mod loader;
pub(crate) mod manifest;
pub(crate) mod registry;
pub(crate) mod select;
