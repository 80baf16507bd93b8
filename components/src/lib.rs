//! The components built into oxshmem.
