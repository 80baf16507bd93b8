//! Cargo gives a binary one name, so this links the other wrappers' to `oshcc`.

use std::io::{ErrorKind, Result};
use std::path::PathBuf;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let binaries = out
        .ancestors()
        .nth(3)
        .expect("OUT_DIR is PROFILE/build/PACKAGE/out");
    for name in ["oshc++", "oshcxx", "oshCC", "oshfort"] {
        match std::os::unix::fs::symlink("oshcc", binaries.join(name)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result?,
        }
    }
    Ok(())
}
