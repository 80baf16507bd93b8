//! Runs commands beside the kernel's software RDMA device, in one emulated guest.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Backend, repository};

/// For anything in the guest, which on a busy machine is very slow.
pub const DEADLINE: Duration = Duration::from_secs(610);

/// The guest stops when this process ends, and with it the session's input.
static GUEST: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let exchange = TempDir::with_prefix("oxshmem-guest-").expect("a temporary directory");
    let exchange = exchange.keep();
    let mut session = Command::new(repository().join("tests/rigs/soft-roce/session"));
    session.arg(&exchange).stdin(Stdio::piped());
    let mut session = session.stdout(Stdio::piped()).spawn().expect("the rig");
    let output = BufReader::new(session.stdout.as_mut().expect("it is piped"));
    let ready = output
        .lines()
        .map_while(Result::ok)
        .any(|line| line.trim() == "ready");
    assert!(ready, "the soft-RoCE guest did not start");
    (exchange, session)
});

/// The words that make a command run in the guest. The first call boots it.
pub fn submit() -> [PathBuf; 2] {
    let script = repository().join("tests/rigs/soft-roce/submit");
    [script, GUEST.0.clone()]
}

fn in_guest(atomic: &str) -> Backend {
    let mut backend = Backend::default().wrap_job(submit());
    backend.deadline = Some(DEADLINE);
    // The guest itself ends a job that hangs, so that it does not slow the others.
    let backend = backend.options(["--timeout", "600", "--bind-to", "none"]);
    let backend = backend.mca("atomic", atomic);
    backend.mca("shmem_heap_first_chunk", "2M").divisor(100)
}

/// Jobs in the guest whose puts, gets and 8-byte atomics go through the device.
pub fn with_local_atomics() -> Backend {
    // Unlike `--mca spml ib`, this draws no warning that shared memory goes unused.
    in_guest("ib").mca("spml_ib_priority", "200")
}

/// Jobs in the guest, with `shm` on each node. `nodes` has a word for each PE's node.
pub fn on_nodes(nodes: &str) -> Backend {
    in_guest("ib").mca("spml", "shm,ib").with_host_names(nodes)
}

/// Jobs in the guest whose every operation goes through the device, as between nodes.
pub fn ib() -> Backend {
    with_local_atomics().mca("atomic_ib_local", "false")
}

/// Jobs in the guest that leave the device to UCX.
pub fn ucx() -> Backend {
    let backend = in_guest("ucx").env("UCX_TLS", "rc_verbs,ud_verbs");
    backend.mca("spml_ucx_priority", "200")
}

/// The same for libfabric's verbs provider.
pub fn ofi() -> Backend {
    let backend = in_guest("ofi").mca("spml_ofi_priority", "200");
    // For the default of 1,024 peers, its queue would be longer than the device allows.
    backend.env("FI_UNIVERSE_SIZE", "16")
}

/// Jobs in the guest that choose their own components.
pub fn by_default(nodes: &str) -> Backend {
    in_guest("").with_host_names(nodes)
}
