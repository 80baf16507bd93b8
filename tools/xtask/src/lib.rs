//! Builds, tests and sets up the oxshmem workspace.
