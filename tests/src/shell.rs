//! A user's shell, in a home directory that lasts from one script to the next.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use tempfile::TempDir;

use crate::{Process, repository};

/// Cargo may have much to compile, after waiting for another Cargo.
const DEADLINE: Duration = Duration::from_secs(1200);
/// Parts of the names of the variables that bear on builds and downloads.
const FOR_BUILDS: &[&str] = &[
    "CARGO",
    "RUST",
    "CFLAGS",
    "CLANG",
    "HIP_PATH",
    "BUILD_ALSO",
    "PIP_",
    "PROXY",
    "SSL_CERT",
];

pub struct Shell(TempDir);

impl Default for Shell {
    fn default() -> Self {
        Self(TempDir::with_prefix("oxshmem-home-").expect("a temporary directory"))
    }
}

impl Shell {
    /// The place of a file under the home directory.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        let path = self.path(relative);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// A script that starts at home and stops at the first failure. `CHECKOUT` names the repository.
    pub fn script(&self, script: &str) -> Process {
        self.start(Process::new("env"), script)
    }

    /// The same, inside one of `tests/rigs`.
    pub fn script_in(&self, rig: &str, script: &str) -> Process {
        let rig = repository().join("tests/rigs").join(rig).join("run");
        self.start(Process::new(rig), script)
    }

    /// The same, in the checkout, with the settings that keep Cargo from compiling it again.
    pub fn script_with_cargo(&self, script: &str) -> Process {
        let is_kept = |name: &str| {
            let has = |parts: &[&str]| parts.iter().any(|it| name.to_uppercase().contains(it));
            // Some describe the running test, and a failure prints them all.
            has(FOR_BUILDS) && !has(&["CARGO_PKG_", "CARGO_MANIFEST_", "TOKEN"])
        };
        let kept = env::vars_os().filter(|(name, _)| is_kept(&name.to_string_lossy()));
        let mut process = Process::new("env");
        // They default to places in the real home.
        for (name, directory) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            process = process.env(name, env::home_dir().unwrap_or_default().join(directory));
        }
        let process = kept.fold(process, |process, (name, value)| process.env(name, value));
        let script = format!("cd \"$CHECKOUT\"\n{script}");
        self.start(process, &script).deadline(DEADLINE)
    }

    fn start(&self, wrapper: Process, script: &str) -> Process {
        let report = r#"trap 'echo "failed: $BASH_COMMAND" >&2' ERR"#;
        let script = format!("cd\n{report}\n{script}");
        let process = wrapper.args(["bash", "-e", "-o", "pipefail", "-c", &script]);
        let process = process.env("CHECKOUT", repository());
        process.env("HOME", self.0.path())
    }
}
