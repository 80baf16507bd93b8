//! Where the sources and the built product are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the crate is inside the repository")
}

/// Where Cargo builds.
pub fn target_directory() -> PathBuf {
    repository().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// A tool or library of the release build, such as `oshrun` or `liboxshmem.so`.
pub fn built(name: &str) -> PathBuf {
    let path = target_directory().join("release").join(name);
    assert!(
        path.exists(),
        "{} is missing: run `cargo build --release` first, or use `cargo xtask test`",
        path.display()
    );
    path
}

/// What `cargo xtask setup` has installed from conda-forge. `None`, and a note, if it could not.
pub fn from_conda(path: &str) -> Option<PathBuf> {
    let file = target_directory().join(path);
    if !file.exists() && Command::new("micromamba").output().is_err() {
        eprintln!("skipped: {path} comes from conda-forge, through micromamba");
        return None;
    }
    Some(file)
}

pub fn current_libfabric() -> Option<PathBuf> {
    from_conda("fabric/lib/libfabric.so.1")
}

pub fn current_ucx() -> Option<PathBuf> {
    from_conda("ucc/lib/libucp.so.0")
}
