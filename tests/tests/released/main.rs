//! What follows the released manual goes on working. `docs/compatibility.md` says what that covers.

mod c;
mod kept;
mod list;
mod plugin_abi;
mod programs;
mod tools;

use std::path::PathBuf;

use oxshmem_tests::{built, repository};

/// A file under `tests/released`.
fn released(relative: &str) -> PathBuf {
    repository().join("tests/released").join(relative)
}
