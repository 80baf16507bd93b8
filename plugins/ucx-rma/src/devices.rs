//! What the devices that UCX has opened can do.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

/// Transports that stay within a machine. PEs publish network addresses only, so these go unused.
const LOCAL_TRANSPORTS: &[&str] = &[
    "self", "posix", "sysv", "cma", "knem", "xpmem", "cuda_", "gdr_", "rocm_", "ze_", "gaudi_",
];

/// A context's network resources: pairs of a transport and a device, such as `tcp` and `eth0`.
#[derive(Default)]
pub struct Devices(Vec<(String, String)>);

impl Devices {
    /// From the text of `ucp_context_print_info`.
    pub fn parse(description: &str) -> Self {
        let is_local = |name: &str| LOCAL_TRANSPORTS.iter().any(|it| name.starts_with(it));
        let resources = description
            .lines()
            .filter(|line| line.split_whitespace().nth(1) == Some("resource"))
            .filter_map(|line| line.split_whitespace().find_map(|it| it.split_once('/')))
            .filter(|(transport, _)| !is_local(transport))
            .map(|(transport, device)| (transport.into(), device.into()));
        Self(resources.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn is_tcp_only(&self) -> bool {
        self.0.iter().all(|(transport, _)| transport == "tcp")
    }

    fn adapters(&self) -> BTreeSet<&str> {
        let rdma = self.0.iter().filter(|(transport, _)| transport != "tcp");
        rdma.map(|(_, device)| device.as_str()).collect()
    }

    fn every_adapter_has(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let has = |adapter| self.0.iter().any(|it| it.1 == adapter && is_wanted(&it.0));
        self.adapters().into_iter().all(has)
    }

    pub fn has_several_adapters(&self) -> bool {
        self.adapters().len() > 1
    }

    /// The names of the first adapter and of the interfaces for TCP.
    pub fn with_one_adapter(&self) -> Vec<String> {
        let interfaces = self.0.iter().filter(|(transport, _)| transport == "tcp");
        let adapter = self.adapters().pop_first().map(String::from);
        interfaces
            .map(|(_, name)| name.clone())
            .chain(adapter)
            .collect()
    }

    /// UCX's strong fence reads through a key that only mlx5 devices have, and fails on others.
    pub fn has_strong_fence(&self) -> bool {
        !self.is_tcp_only() && self.every_adapter_has(|transport| transport.ends_with("_mlx5"))
    }

    /// Whether a worker's descriptor reports all traffic. UCP does not tell, and arms what it can.
    /// On EFA neither `srd` nor `ud_verbs` has events, so only the known good count.
    pub fn has_events(&self) -> bool {
        self.every_adapter_has(|transport| transport == "rc_verbs" || transport.ends_with("_mlx5"))
    }
}

impl Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.0.iter().map(|(it, device)| format!("{it}/{device}"));
        f.write_str(&Vec::from_iter(names).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::Devices;

    #[test]
    fn only_network_devices_are_counted() {
        let description = "\
            #            md 1  :  component 1  tcp \n\
            #      resource 0  :  md 0  dev 0  flags -- self/memory0\n\
            #      resource 1  :  md 1  dev 1  flags -- tcp/eth0\n\
            #      resource 2  :  md 2  dev 2  flags a- ud_verbs/mlx5_0:1\n\
            #      resource 10 :  md 3  dev 3  flags -- cuda_ipc/cuda\n";
        let devices = Devices::parse(description);
        assert_eq!(devices.to_string(), "tcp/eth0, ud_verbs/mlx5_0:1");
    }

    #[test]
    fn abilities_are_those_of_every_adapter() {
        for (resources, several, strong_fence, events) in [
            ("tcp/eth0 tcp/eth1", false, false, true),
            ("rc_verbs/rxe0:1 ud_verbs/rxe0:1", false, false, true),
            ("tcp/ib0 rc_mlx5/a:1 dc_mlx5/b:1", true, true, true),
            ("rc_mlx5/a:1 rc_verbs/b:1", true, false, true),
            ("tcp/eth0 ud_verbs/efa_0:1 srd/efa_0:1", false, false, false),
        ] {
            let lines = resources.split(' ').map(|it| format!("# resource {it}\n"));
            let it = Devices::parse(&String::from_iter(lines));
            let found = (
                it.has_several_adapters(),
                it.has_strong_fence(),
                it.has_events(),
            );
            assert_eq!(found, (several, strong_fence, events), "{resources}");
        }
    }
}
