//! Jobs on several hosts, made of network namespaces: `shm` on each, and UCX over TCP between them.

use oxshmem_tests::suite::passes_at_every_size;
use oxshmem_tests::{Backend, Job, Program, repository, suite};

const TWO_BY_TWO: &str = "node1,node1,node2,node2";

/// `hosts` has each PE's.
fn on(hosts: &str) -> Backend {
    let rig = repository().join("tests/rigs/cluster");
    Backend::ucx()
        .wrap_job([rig.join("run")])
        .wrap_pe([rig.join("place"), hosts.into()])
}

fn job(program: &str) -> Job {
    Job::on(&on(TWO_BY_TWO), Program::new(program).build(), 4)
}

suite!(two_by_two, on(TWO_BY_TWO).sizes(&[4]));

fn collectives_work(backend: Backend) {
    for program in [
        "active_sets_restore_psync",
        "collectives_back_to_back",
        "collectives_of_any_size",
        "exchanges_in_every_type",
        "heap_allocates_alike",
        "locks_exclude",
        "teams_number_their_pes",
        "threads_run_collectives",
    ] {
        passes_at_every_size(&backend, program);
    }
}

#[test]
fn collectives_work_on_uneven_hosts() {
    collectives_work(on("node1,node1,node1,node2,node3,node3").sizes(&[6]));
}

#[test]
fn collectives_work_when_pes_are_not_placed_in_blocks() {
    collectives_work(on("node1,node2,node2,node1,node2").sizes(&[5]));
}

/// As with an RDMA device, whose atomics are not the CPU's.
#[test]
fn atomics_work_when_even_a_pes_own_go_through_ucx() {
    let backend = on(TWO_BY_TWO).sizes(&[4]).mca("spml_ucx_puts", "rma");
    let backend = backend.mca("atomic_ucx_direct", "never");
    for program in [
        "atomics_lose_no_update",
        "collectives_back_to_back",
        "locks_exclude",
        "no_stale_values",
    ] {
        passes_at_every_size(&backend, program);
    }
}

#[test]
fn a_computing_pe_stalls_nobody() {
    job("network/computing_target").assert_passes();
}

#[test]
fn pes_listen_on_the_chosen_device_alone() {
    let job = job("network/run_command").env("UCX_NET_DEVICES", "all");
    let job = job.mca("spml_ucx_devices", "eth0");
    let outcome = job.args(["ss --no-header -lnt"]).assert_passes();
    let listeners = outcome.stdout.lines().filter(|it| it.starts_with("LISTEN"));
    let addresses = Vec::from_iter(listeners.filter_map(|line| line.split_whitespace().nth(3)));
    // Each PE sees its own and its neighbour's.
    assert_eq!(addresses.len(), 8, "{outcome}");
    let is_on_eth0 = |address: &&str| address.starts_with("10.0.0.");
    assert!(addresses.iter().all(is_on_eth0), "{outcome}");
}

/// The transfer takes 6 seconds or more, and what the sockets hold alone outlasts the time-out.
fn a_slow_link_is_not_a_dead_one(activity: &str, puts: &str) {
    let slow = r#"tc qdisc add dev eth0 root tbf rate 8mbit burst 128k limit 128k && exec "$@""#;
    let backend = on("node1,node2").wrap_pe(["sh", "-c", slow, "sh"]);
    let job = Job::on(&backend, Program::new("network/long_transfer").build(), 2);
    let job = job.mca("spml_ucx_timeout", "2s").mca("spml_ucx_puts", puts);
    job.args([activity, "6"]).assert_passes();
}

#[test]
fn a_put_may_outlast_the_time_out() {
    a_slow_link_is_not_a_dead_one("put", "auto");
}

#[test]
fn a_remote_write_may_outlast_the_time_out() {
    a_slow_link_is_not_a_dead_one("put", "rma");
}

#[test]
fn a_get_may_outlast_the_time_out() {
    a_slow_link_is_not_a_dead_one("get", "auto");
}

#[test]
fn a_quiet_of_many_short_puts_may_outlast_the_time_out() {
    a_slow_link_is_not_a_dead_one("words", "auto");
}

#[test]
fn a_host_that_goes_silent_ends_the_job_by_name() {
    // Its link stays up, so nothing tells the other host.
    let silence = "ip route add blackhole 10.0.0.1";
    for activity in ["put", "get"] {
        let job = job("network/lost_peer").mca("spml_ucx_timeout", "2s");
        let outcome = job.args([activity, silence]).run();
        outcome.assert_failure_saying(&["cannot reach PE ", " on node"]);
    }
}

#[test]
fn a_host_that_never_answers_ends_the_job_by_name() {
    let silence = r#"[ "$OXSHMEM_PE" = 0 ] || ip route add blackhole 10.0.0.1; exec "$@""#;
    let backend = on("node1,node2").wrap_pe(["sh", "-c", silence, "sh"]);
    let job = Job::on(&backend, Program::new("one_put").build(), 2);
    let outcome = job.mca("spml_ucx_timeout", "2s").run();
    outcome.assert_failure_saying(&["cannot reach PE ", " on node"]);
}

#[test]
fn a_killed_pe_ends_the_job_even_if_the_launcher_misses_it() {
    // The shell stands between the launcher and the PE, and outlives it.
    let hide = r#""$@"; [ "$OXSHMEM_PE" != 3 ] || sleep 100; exit 1"#;
    let backend = on(TWO_BY_TWO).wrap_pe(["sh", "-c", hide, "sh"]);
    let job = Job::on(&backend, Program::new("network/lost_peer").build(), 4);
    let outcome = job.args(["wait", "kill -KILL $PPID"]).run();
    outcome.assert_failure_saying(&["cannot reach PE 3 on node2"]);
}
