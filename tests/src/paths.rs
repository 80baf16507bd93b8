//! Where the sources and the built product are.

use std::env;
use std::path::{Path, PathBuf};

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
