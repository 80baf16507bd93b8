//! `liboxshmem.so`: the OpenSHMEM 1.6 C API and the Fortran API of 1.4, as a thin layer over the runtime's `routines` module.
//!
//! Each family of routines is written once and stamped out by the tables in `types`.

#[macro_use]
mod export;
#[macro_use]
mod types;

mod arguments;
mod atomics;
mod collectives;
mod comm;
mod extensions;
mod fork;
mod fortran;
mod joining;
mod kernels;
mod long_double;
mod management;
mod nvshmem;
mod process;
mod rma;
mod synchronization;
