//! The OpenSHMEM 1.6 C API of oxshmem.
