//! Which devices UCX is given by default.

use oxshmem_framework::transport::active_rdma_ports;
use oxshmem_framework::{Host, Result};

/// UCX asserts that a list of devices is no longer.
const MOST_DEVICES: usize = 64;

/// The RDMA ports, which listen to nobody, and with `tcp` the interfaces that reach the job's other
/// hosts.
pub fn by_default(host: &dyn Host, tcp: bool) -> Result<Vec<String>> {
    let mut devices = if tcp { host.interfaces()? } else { Vec::new() };
    devices.extend(active_rdma_ports());
    devices.truncate(MOST_DEVICES);
    Ok(devices)
}
