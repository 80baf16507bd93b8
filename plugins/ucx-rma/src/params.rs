//! The parameters of spml `ucx`.

use std::time::Duration;

use oxshmem_framework::{Ranged, enumeration, params};

enumeration! {
    pub enum Puts { Auto = "auto", Rma = "rma" }
}

params! {
    pub struct UcxParams {
        /// The UCX library, release 1.13 or later: a file name or a path.
        library: String = "libucp.so.0", level = 2;
        /// The devices to use and listen on, such as mlx5_0:1 or eth0. If empty, UCX_NET_DEVICES
        /// decides; without that, the RDMA ports and the interfaces that reach the job's other hosts.
        devices: Vec<String> = "", level = 2;
        /// How long a PE that is sent traffic may show no sign of life before the job ends. 0 waits
        /// for ever, as a PE under a debugger needs.
        timeout: Duration = "60s", level = 3;
        /// The most workers in a threaded program. Each context has its own until there are this
        /// many; then they share.
        workers: Ranged<1, 1024> = "8", level = 5;
        /// How long a blocked call polls without an event before it sleeps.
        spin: Duration = "200us", level = 6;
        /// How puts travel. rma: as UCX's remote writes. auto: the same, but over TCP as active
        /// messages, which need no acknowledgement each.
        puts: Puts = "auto", level = 6;
    }
}
