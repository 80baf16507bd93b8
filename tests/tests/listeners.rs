//! Where PEs listen when no device is named, and who else holds their sockets.

use std::collections::BTreeSet;

use oxshmem_tests::{Backend, Job, Program, repository};

/// Makes an interface that leads nowhere, with the given address, and waits until it is running.
const DEAD_END: &str = r#"
    set -e
    running() { until ip link show "$1" | grep -q 'state UP'; do sleep 0.05; done; }
    dead_end() {
        ip link add "$1" type veth peer name "$1-end"
        ip address add "$2" dev "$1"
        ip link set "$1-end" up
        ip link set "$1" up
        running "$1"
    }
    running eth0
    number=$((OXSHMEM_PE + 1))"#;

/// The addresses on which PEs on `hosts` listen, once each has run `prepare` there. They are the
/// same by default and with UCX.
fn listeners(hosts: &str, prepare: &str) -> Vec<String> {
    let found = listeners_of("ofi", hosts, prepare);
    assert_eq!(found, listeners_of("ucx", hosts, prepare));
    found
}

fn listeners_of(spml: &str, hosts: &str, prepare: &str) -> Vec<String> {
    let rig = repository().join("tests/rigs/cluster");
    let script = format!("{DEAD_END}\n{prepare}\nunset UCX_NET_DEVICES; exec \"$@\"");
    let backend = if spml == "ucx" {
        Backend::ucx()
    } else {
        Backend::tcp()
    };
    let backend = backend
        .wrap_job([rig.join("run")])
        .wrap_pe([rig.join("place"), hosts.into()])
        .wrap_pe(["sh", "-c", &script, "sh"])
        .mca(&format!("spml_{spml}_priority"), "200")
        .mca(&format!("spml_{spml}_timeout"), "10s");
    let program = Program::new("network/run_command").build();
    let job = Job::on(&backend, program, hosts.split(',').count());
    let outcome = job.args(["ss --no-header -lnt"]).assert_passes();
    assert_eq!(outcome.stderr, "", "{outcome}");
    let lines = outcome.stdout.lines().filter(|it| it.starts_with("LISTEN"));
    let ends = lines.filter_map(|line| line.split_whitespace().nth(3)?.rsplit_once(':'));
    Vec::from_iter(BTreeSet::from_iter(ends.map(|(address, _)| address.into())))
}

const DOCKER: &str = "dead_end docker0 172.17.0.1/16";

#[test]
fn a_bridge_that_every_host_has_is_left_out() {
    let found = listeners("node1,node2", DOCKER);
    assert_eq!(found, ["10.0.0.1", "10.0.0.2"]);
}

#[test]
fn a_default_route_to_a_peers_private_network_is_left_out() {
    let prepare = "dead_end pods 10.244.$number.1/24
        dead_end public 198.51.100.$((number * 16 + 1))/28
        ip route add default dev public";
    let found = listeners("node1,node2,node3", prepare);
    assert_eq!(found, ["10.0.0.1", "10.0.0.2", "10.0.0.3"]);
}

#[test]
fn hosts_on_different_subnets_use_the_route_between_them() {
    let prepare = "ip address flush dev eth0
        ip address add 10.$number.0.1/24 dev eth0
        ip route add 10.0.0.0/8 dev eth0
        dead_end public 198.51.100.$((number * 16 + 1))/28
        dead_end pods 172.$((number + 20)).0.1/16
        ip route add 172.16.0.0/12 dev public";
    let found = listeners("node1,node2", prepare);
    assert_eq!(found, ["10.1.0.1", "10.2.0.1"]);
}

/// Of sixteen PEs, the others compare themselves first with 0, 2, 4 and so on.
#[test]
fn one_pe_on_another_host_is_found() {
    let hosts = format!("node1,node2{}", ",node1".repeat(14));
    assert_eq!(listeners(&hosts, ""), ["10.0.0.1", "10.0.0.2"]);
}

#[test]
fn one_node_listens_on_loopback_alone() {
    assert_eq!(listeners("node1,node1", ""), ["127.0.0.1"]);
}

#[test]
fn nodes_that_share_a_hosts_network_listen_on_loopback_alone() {
    let found = listeners("node1,node1", "hostname box$number");
    assert_eq!(found, ["127.0.0.1"]);
}

#[test]
fn ucxs_own_file_overrides_the_choice() {
    let prepare = "echo UCX_NET_DEVICES=eth0 >~/ucx.conf";
    assert_eq!(listeners_of("ucx", "node1", prepare), ["10.0.0.1"]);
}

#[test]
fn children_hold_no_socket() {
    let backend = Backend::ucx().env("UCX_NET_DEVICES", "lo");
    let program = Program::new("network/children_hold_no_socket").build();
    let job = Job::on(&backend, program, 2);
    job.mca("spml_ucx_priority", "200").assert_passes();
}
