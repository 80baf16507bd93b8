//! Whole-job tests of oxshmem.
