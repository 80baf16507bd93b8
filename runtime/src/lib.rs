//! An OpenSHMEM 1.6 runtime.
