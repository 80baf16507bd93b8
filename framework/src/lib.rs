//! The component interfaces of oxshmem, with plugin loading and selection.
