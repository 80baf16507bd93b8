//! Which devices UCX is given by default.

use std::fs;

use oxshmem_framework::{Host, Result};

/// UCX asserts that a list of devices is no longer.
const MOST_DEVICES: usize = 64;

/// The interfaces that reach the job's other hosts, and the RDMA ports, which listen to nobody.
pub fn by_default(host: &dyn Host) -> Result<Vec<String>> {
    let mut devices = host.interfaces()?;
    devices.extend(active_rdma_ports());
    devices.truncate(MOST_DEVICES);
    Ok(devices)
}

/// Such as `mlx5_0:1`.
fn active_rdma_ports() -> Vec<String> {
    let entries = |path| fs::read_dir(path).into_iter().flatten().flatten();
    let mut names = Vec::new();
    for device in entries("/sys/class/infiniband".into()) {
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
