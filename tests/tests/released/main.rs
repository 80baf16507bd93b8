//! What has been released goes on working. `docs/compatibility.md` says what that covers.

mod c;
mod kept;
mod list;
mod plugin_abi;
mod rust;
mod tools;

use std::path::PathBuf;
use std::sync::LazyLock;

use oxshmem_tests::{Shell, repository, target_directory};
use serde_json::Value;

/// A file under `tests/released`.
fn released(relative: &str) -> PathBuf {
    repository().join("tests/released").join(relative)
}

/// Cargo's messages about the build, which name the library of every crate.
static BUILD: LazyLock<Vec<Value>> = LazyLock::new(|| {
    // With other packages than the last build had, Cargo would compile for other features.
    let mut script = String::from("cargo build --release --workspace --message-format json");
    for plugin in ["oxshmem-hip-kind", "oxshmem-ib-rma"] {
        let file = format!("release/lib{}.so", plugin.replace('-', "_"));
        if !target_directory().join(file).exists() {
            script += &format!(" --exclude {plugin}");
        }
    }
    let shell = Shell::default();
    let messages = shell.script_with_cargo(&script).run().assert_success();
    let parse = |line| serde_json::from_str(line).expect("a message of Cargo's");
    messages.stdout.lines().map(parse).collect()
});

/// A product of the build, once Cargo will not replace it under a test.
fn built(name: &str) -> PathBuf {
    LazyLock::force(&BUILD);
    oxshmem_tests::built(name)
}
