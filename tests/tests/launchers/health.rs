//! `oshinfo --health`, on nodes that are broken for each check.

use oxshmem_tests::{Outcome, built};

use crate::{assert_lines, cluster};

/// Runs a script in which `$0` is `oshinfo` and `$1` is `oshrun`.
fn script(text: &str) -> Outcome {
    cluster(&["sh", "-ec", text])
        .args([built("oshinfo"), built("oshrun")])
        .run()
}

#[test]
fn a_sound_node_passes() {
    let outcome = script(r#""$0" --health --nodes 2"#).assert_success();
    assert_lines(&outcome, "  ok      ", 7);
    assert_lines(&outcome, "  ok      network: switch", 1);
}

#[test]
fn each_fault_is_named_with_its_cure() {
    let rdma = "mount -t tmpfs none /sys/class; p=/sys/class/infiniband/mlx5_0/ports/1; mkdir -p $p; echo '4: ACTIVE' >$p/state";
    let huge = "mount -t tmpfs none /sys/kernel; p=/sys/kernel/mm/transparent_hugepage; mkdir -p $p; echo 'never [deny]' >$p/shmem_enabled";
    let gpu = "mount -t tmpfs none /dev; touch /dev/kfd /dev/null; export OXSHMEM_MCA_mca_base_component_path=$PWD";
    for (breakage, nodes, check, cure) in [
        ("ip link set switch down", 2, "network", "ip address"),
        (
            "export OXSHMEM_MCA_spml=shm",
            2,
            "components",
            "no spml component",
        ),
        ("PATH=.", 2, "launcher", "openmpi-bin"),
        (
            "export OXSHMEM_LAUNCHER=mpirun.openmpi OXSHMEM_PMIX_LIBRARY=./absent",
            2,
            "launcher",
            "./absent",
        ),
        (
            &format!("{rdma}; ulimit -l 64"),
            1,
            "locked memory",
            "memlock",
        ),
        ("ulimit -n 1000", 500, "descriptors", "nofile"),
        (huge, 1, "huge pages", "shmem_enabled"),
        (gpu, 1, "GPUs", "not installed"),
    ] {
        let outcome = script(&format!(r#"{breakage}; "$0" --health --nodes {nodes}"#));
        let is_named =
            |line: &str| line.starts_with(&format!("  FAILED  {check}: ")) && line.contains(cure);
        assert!(
            !outcome.status.success() && outcome.stdout.lines().any(is_named),
            "{check}\n{outcome}"
        );
    }
}

#[test]
fn under_a_launcher_the_node_that_differs_is_shown_and_the_links_are_timed() {
    let outcome = script(
        r#"export OXSHMEM_LAUNCHER=mpiexec.hydra
           "$1" -H node1,node2,node3 sh -c 'ulimit -n $((1000 - $OXSHMEM_PE % 2)); exec "$0" --health' "$0""#,
    ).assert_success();
    assert!(outcome.stdout.starts_with("node1, node3:\n"), "{outcome}");
    assert!(
        outcome.stdout.contains(
            "node2, unlike those:\n  ok      descriptors: 999\nnode1 to node2: a round trip"
        ),
        "{outcome}"
    );
    assert_eq!(outcome.stdout.matches("MB/s").count(), 3, "{outcome}");
}
