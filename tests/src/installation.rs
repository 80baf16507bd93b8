//! A scratch installation, for tests that add system files or plugins.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::paths::target_directory;
use crate::{Process, Program, built};

/// A prefix with `oshrun` and `oshinfo` in it, and no plugins or parameter files.
pub struct Installation(TempDir);

impl Default for Installation {
    fn default() -> Self {
        // Links, since a copy cannot run while another thread's child holds it open for writing.
        let prefix = TempDir::with_prefix_in("installation-", target_directory());
        let installation = Self(prefix.expect("a temporary directory"));
        for tool in ["oshrun", "oshinfo"] {
            let link = installation.path(&format!("bin/{tool}"));
            fs::hard_link(built(tool), link).expect("a link to a tool");
        }
        // Without it `oshrun` would leave the prefix to the program's library.
        fs::create_dir(installation.path("lib/oxshmem")).expect("a directory for plugins");
        installation
    }
}

impl Installation {
    /// The place of a file under the prefix. Its directory exists.
    pub fn path(&self, relative: &str) -> PathBuf {
        let path = self.0.path().join(relative);
        fs::create_dir_all(path.parent().expect("a file has a parent")).expect("a directory");
        path
    }

    /// Writes a file under the prefix.
    pub fn with(self, relative: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(relative), contents).expect("a file under the prefix");
        self
    }

    /// Adds the plugin of `tests/plugins/faulty.rs`.
    pub fn with_faulty_plugin(self) -> Self {
        self.with("lib/oxshmem/faulty.so", Self::faulty_plugin())
    }

    /// The bytes of that plugin.
    pub fn faulty_plugin() -> Vec<u8> {
        let test = std::env::current_exe().expect("the test's own path");
        let profile = test.ancestors().nth(2).unwrap_or(Path::new("."));
        fs::read(profile.join("examples/libfaulty.so"))
            .expect("the test plugin: run `cargo build -p oxshmem-tests --examples` first")
    }

    /// `oshinfo` with these arguments, separated by spaces.
    pub fn oshinfo(&self, arguments: &str) -> Process {
        Process::new(self.path("bin/oshinfo")).args(arguments.split_whitespace())
    }

    /// A small job of three PEs, with these arguments for `oshrun`, separated by spaces.
    pub fn job(&self, arguments: &str) -> Process {
        Process::new(self.path("bin/oshrun"))
            .args(["-n", "3"].into_iter().chain(arguments.split_whitespace()))
            .args([Program::new("one_put").build()])
    }
}
