//! Compiles the routines that need C's `long double`, and gives the library its soname.

use std::io::{ErrorKind, Result};
use std::path::PathBuf;

/// Changes only if programs that were linked with an earlier release would break.
const SONAME: &str = "liboxshmem.so.1";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=src/long_double.c");
    // Exit and fork handlers point into the library, so it must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
    cc::Build::new()
        .file("src/long_double.c")
        .warnings_into_errors(true)
        .flag("-fvisibility=hidden")
        .compile("long_double");

    // Programs that are linked in the build tree ask for that name too.
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let products = out
        .ancestors()
        .nth(3)
        .expect("OUT_DIR is PROFILE/build/PACKAGE/out");
    match std::os::unix::fs::symlink("liboxshmem.so", products.join(SONAME)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
