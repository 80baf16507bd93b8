//! Transports that are as awkward as the interfaces allow.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::{LazyLock, Mutex};
use std::{env, fs};

use crate::paths::target_directory;
use crate::{Backend, Gpu, repository};

/// Runs Cargo on `examples/plugin`, which is outside the workspace and has its own lock file.
pub fn cargo_in_example(subcommand: &str) -> String {
    // These describe the running test, and would make build scripts that watch them run again.
    let is_ours =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let output = Command::new(env!("CARGO"))
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| !is_ours(&name.to_string_lossy())))
        .args([subcommand, "--locked", "--target-dir"])
        .arg(target_directory().join("example-plugin"))
        .current_dir(repository().join("examples/plugin"))
        .output()
        .expect("cargo");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

/// The example plugin, with spml `reorder`.
pub fn reorder_plugin() -> &'static Path {
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| {
        cargo_in_example("build");
        alone(&target_directory().join("example-plugin/debug/liboxshmem_reorder.so"))
    });
    &FILE
}

/// The plugin of `tests/plugins/mock_nic.rs`, with spml and atomic `mock`.
pub fn mock_plugin() -> &'static Path {
    test_plugin("mock_nic")
}

/// The plugin of `tests/plugins/NAME.rs`, in a directory of its own.
pub fn test_plugin(name: &'static str) -> &'static Path {
    static FILES: Mutex<BTreeMap<&str, &Path>> = Mutex::new(BTreeMap::new());
    let test = env::current_exe().expect("the test's own path");
    let file = test.with_file_name(format!("../examples/lib{name}.so"));
    let mut files = FILES.lock().expect("the plugins that were copied");
    (files.entry(name)).or_insert_with(|| Box::leak(alone(&file).into()))
}

/// A copy of a plugin, in a directory of its own.
fn alone(plugin: &Path) -> PathBuf {
    let name = plugin.file_stem().expect("a plugin has a name");
    let directory = target_directory().join("test-plugins").join(name);
    fs::create_dir_all(&directory).expect("a directory for a plugin");
    // Renamed into place, because another test's job may have the old one open.
    let (unfinished, file) = (
        directory.join(process::id().to_string()),
        directory.join("plugin.so"),
    );
    fs::copy(plugin, &unfinished)
        .expect("the plugin: run `cargo build -p oxshmem-tests --examples` first");
    fs::rename(unfinished, &file).expect("the copy");
    file
}

impl Backend {
    fn with_only(plugin: &Path) -> Self {
        let directory = plugin.parent().expect("a file has a parent");
        let backend = Self::default().mca("mca_base_component_path", directory);
        // On a busy machine each yield costs a time slice, and these jobs do little but wait.
        backend.mca("shmem_wait_yield", "0s")
    }

    /// Adds a [`test_plugin`] to the installed ones.
    pub fn with_plugin(self, name: &'static str) -> Self {
        let directory = test_plugin(name).with_file_name("");
        let path = format!("{}:SYSTEM_DEFAULT", directory.display());
        self.mca("mca_base_component_path", path)
    }

    /// One node, whose puts and non-blocking gets are late and out of order.
    pub fn reorder() -> Self {
        let backend = Self::with_only(reorder_plugin()).mca("spml", "reorder");
        backend.mca("spml_reorder_delay", "20us")
    }

    /// `shm` on each node and the mock adapter between them. `nodes` has a word for each PE's node.
    pub fn mock_nic(nodes: &str) -> Self {
        Self::with_only(mock_plugin()).on_nodes(nodes)
    }

    /// Gives each PE the host name that `nodes` has for it.
    pub fn on_nodes(self, nodes: &str) -> Self {
        self.wrap_job(["unshare", "--map-current-user", "--keep-caps"])
            .with_host_names(nodes)
    }

    /// PEs with different host names are on different nodes. The job needs the right to set them.
    pub(crate) fn with_host_names(self, nodes: &str) -> Self {
        let place = r#"hostname "$(shift "$OXSHMEM_PE"; echo "$1")""#;
        let place = format!(r#"place() {{ {place}; }}; place {nodes} && exec "$@""#);
        self.wrap_pe(["unshare", "--uts", "sh", "-c", &place, "sh"])
    }

    /// [`mock_nic`](Self::mock_nic) with the CUDA double. `devices` is the adapter's parameter of that name.
    pub fn mock_nic_and_gpu(nodes: &str, devices: &str) -> Self {
        Gpu::Cuda
            .on(Self::default().with_plugin("mock_nic"))
            .on_nodes(nodes)
            .mca("shmem_wait_yield", "0s")
            .mca("spml", "shm,mock")
            .mca("spml_mock_requests", "true")
            .env("OXSHMEM_MCA_spml_mock_devices", devices)
            .env("GPU_DOUBLE_LEAKS", "1")
    }
}
