//! Records the build for `oshinfo`, and links the other wrappers' names to `oshcc`, since Cargo gives
//! a binary only one.

use std::io::{ErrorKind, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    record_build();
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

fn record_build() {
    let ask = |program: &str, arguments: &str| {
        let output = Command::new(program)
            .args(arguments.split(' '))
            .output()
            .ok()?;
        output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    // Sources without their history may lie inside another project's.
    let git = |arguments| ask("git", arguments).filter(|_| Path::new("../.git").exists());
    if let Some(log) = git("rev-parse --git-path logs/HEAD").filter(|it| Path::new(it).exists()) {
        println!("cargo::rerun-if-changed={log}");
    }
    // Cargo runs this again for as long as a file is missing, and so once git has been installed.
    if Path::new("../.git").exists() && ask("git", "--version").is_none() {
        println!("cargo::rerun-if-changed=git-is-missing");
    }
    let commit = git("rev-parse --short=12 HEAD");
    println!(
        "cargo::rustc-env=OXSHMEM_COMMIT={}",
        commit.as_deref().unwrap_or("unknown")
    );
    let [profile, target, rustc] =
        ["PROFILE", "TARGET", "RUSTC"].map(|it| std::env::var(it).unwrap_or_default());
    println!(
        "cargo::rustc-env=OXSHMEM_BUILD={profile}, {target}, {}",
        ask(&rustc, "--version").unwrap_or_default()
    );
}
