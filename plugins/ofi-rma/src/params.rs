//! The parameters of spml `ofi`.

use std::time::Duration;

use oxshmem_framework::{Ranged, enumeration, params};

enumeration! {
    pub enum Atomics { Auto = "auto", Provider = "provider", Messages = "messages" }
}

params! {
    pub struct OfiParams {
        /// The libfabric library, release 1.15 or later: a file name or a path.
        library: String = "libfabric.so.1", level = 2;
        /// The provider, as `fi_info` names it. If empty, the first of cxi, efa, verbs and tcp that
        /// has a device.
        provider: String = "", level = 2;
        /// The devices that may be used, such as cxi0 or eth0. If empty, any adapter, or for TCP an
        /// interface that reaches the job's other hosts.
        devices: Vec<String> = "", level = 2;
        /// How long a PE that is sent traffic may show no sign of life before the job ends. 0 waits
        /// for ever, as a PE under a debugger needs.
        timeout: Duration = "60s", level = 3;
        /// Who performs atomics. provider: libfabric. messages: the target's processor. auto: the
        /// adapter if it has them all, or else messages.
        atomics: Atomics = "auto", level = 5;
        /// Whether an adapter that can reach GPU memory is given it. If false, it is staged.
        device_memory: bool = "true", level = 5;
        /// The most endpoints in a threaded program. Each context has its own until there are this
        /// many; then they share.
        workers: Ranged<1, 1024> = "8", level = 5;
        /// Operations and messages that may be incomplete at one PE before the next one waits.
        window: Ranged<4, 256> = "128", level = 6;
        /// How long a blocked call polls without an event before it sleeps.
        spin: Duration = "200us", level = 6;
    }
}
