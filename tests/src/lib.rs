//! Whole-job tests of oxshmem.
//!
//! A [`Program`] is a C or C++ file compiled with the `oshcc` in `target/release`. A [`Job`] runs it
//! under that directory's `oshrun`, with a deadline and a clean environment, and gives an [`Outcome`].
//! [`suite!`] runs the tests that every [`Backend`] must pass.
//!
//! ```no_run
//! use oxshmem_tests::{Job, Program};
//!
//! let job = Job::new(Program::at("examples/hello.c").build(), 4);
//! job.mca("spml", "shm").run().assert_success();
//! ```

mod backend;
mod gpu;
mod installation;
mod job;
pub mod kernels;
pub mod manual;
mod paths;
mod process;
mod program;
mod shell;
pub mod soft_roce;
pub mod suite;
pub mod transports;

pub use backend::Backend;
pub use gpu::Gpu;
pub use installation::Installation;
pub use job::Job;
pub use paths::{built, current_libfabric, current_ucx, from_conda, repository, target_directory};
pub use process::{Outcome, Process, Running};
pub use program::Program;
pub use shell::Shell;
