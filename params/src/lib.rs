//! Typed run-time parameters that know where each value came from.
