//! The node's network adapters, as the kernel lists them.

use std::fs;
use std::path::PathBuf;

use crate::{Error, Host, Result};

fn entries(directory: impl Into<PathBuf>) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(directory.into())
        .into_iter()
        .flatten()
        .flatten()
}

fn rdma_devices() -> impl Iterator<Item = fs::DirEntry> {
    entries("/sys/class/infiniband")
}

/// Such as `mlx5_0:1`.
pub fn active_rdma_ports() -> Vec<String> {
    let mut names = Vec::new();
    for device in rdma_devices() {
        for port in entries(device.path().join("ports")) {
            let state = fs::read_to_string(port.path().join("state"));
            if state.is_ok_and(|state| state.contains("ACTIVE")) {
                let (device, port) = (device.file_name(), port.file_name());
                names.push(format!("{}:{}", device.display(), port.display()));
            }
        }
    }
    names
}

/// Declines on a node whose best network is libfabric's to drive, unless the user named the caller.
pub fn defer_to_libfabric(host: &dyn Host) -> Result<()> {
    // The names of EFA devices differ between distributions.
    let is_efa = |device: fs::DirEntry| {
        fs::read_link(device.path().join("device/driver")).is_ok_and(|it| it.ends_with("efa"))
    };
    let network = match () {
        () if host.is_named()? => return Ok(()),
        () if entries("/sys/class/cxi").next().is_some() => "Slingshot",
        () if rdma_devices().any(is_efa) => "EFA",
        () => return Ok(()),
    };
    Err(Error::declined(format_args!(
        "the node has {network}, which spml ofi drives"
    )))
}
