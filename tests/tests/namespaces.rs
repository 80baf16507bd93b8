//! Jobs on several hosts, made of network namespaces: `shm` on each, and TCP between them.

use std::thread;

use oxshmem_tests::suite::passes_at_every_size;
use oxshmem_tests::{Backend, Job, Process, Program, built, repository, suite};

const TWO_BY_TWO: &str = "node1,node1,node2,node2";

/// `hosts` has each PE's.
fn placed(backend: Backend, hosts: &str) -> Backend {
    let rig = repository().join("tests/rigs/cluster");
    backend
        .wrap_job([rig.join("run")])
        .wrap_pe([rig.join("place"), hosts.into()])
}

fn on(hosts: &str) -> Backend {
    placed(Backend::tcp(), hosts)
}

fn job(backend: &Backend, program: &str, pes: usize) -> Job {
    Job::on(backend, Program::new(program).build(), pes)
}

suite!(two_by_two, on(TWO_BY_TWO).sizes(&[4]));
suite!(
    current_libfabric,
    on("node1,node2,node2").sizes(&[3]).with_current_libfabric()
);
suite!(ucx_by_name, placed(Backend::ucx(), TWO_BY_TWO).sizes(&[4]));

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
    let backend = placed(Backend::ucx(), TWO_BY_TWO)
        .sizes(&[4])
        .mca("spml_ucx_puts", "rma");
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
fn ethernet_gets_ofi_and_oshinfo_says_why() {
    let job = job(&on("node1,node2"), "one_put", 2);
    let outcome = job.options(["-x", "SHMEM_DEBUG=1"]).assert_passes();
    assert!(outcome.stderr.contains("spml shm,ofi"), "{outcome}");
    let oshinfo = Process::new(built("oshinfo")).args(["--explain", "--nodes", "2"]);
    let outcome = oshinfo.run().assert_success();
    for words in [
        "it has no RDMA port to use",
        "no usable RDMA device",
        "priority 30",
    ] {
        assert!(outcome.stdout.contains(words), "{outcome}");
    }
}

#[test]
fn a_job_with_no_safe_transport_is_refused_with_both_cures() {
    let job = || job(&on("node1,node2"), "one_put", 2).mca("spml_ofi_library", "libabsent.so");
    for job in [
        job(),
        job().mca("spml_ucx_priority", "200"),
        job().mca("spml", "^ofi"),
    ] {
        job.run()
            .assert_failure_saying(&["install libfabric", "--mca spml shm,ucx"]);
    }
    job().mca("spml", "shm,ucx").assert_passes();
}

/// The kernel's listing of an adapter is made up, so the job can only be refused.
#[test]
fn slingshot_and_efa_are_left_to_libfabric() {
    let port = "mkdir -p infiniband/a/ports/1 infiniband/a/device
                echo '4: ACTIVE' >infiniband/a/ports/1/state";
    for (network, listing) in [
        ("Slingshot", "mkdir -p cxi/cxi0"),
        ("EFA", "ln -s ../drivers/efa infiniband/a/device/driver"),
    ] {
        let script = format!(
            "mount -t tmpfs none /sys/class; cd /sys/class; {port}; {listing}; exec \"$@\""
        );
        let process = Process::new("unshare").args([
            "--map-root-user",
            "--mount",
            "sh",
            "-ec",
            &script,
            "sh",
        ]);
        let outcome = process
            .args([built("oshinfo")])
            .args(["--explain", "--nodes", "2"])
            .run();
        let reason = format!("the node has {network}, which spml ofi drives");
        assert_eq!(outcome.stdout.matches(&reason).count(), 2, "{outcome}");
    }
}

/// A transport, with a short time-out.
struct Network(Backend, &'static str);

impl Network {
    fn on(&self, hosts: &str) -> Backend {
        placed(self.0.clone(), hosts).mca(&format!("spml_{}_timeout", self.1), "2s")
    }

    fn a_computing_pe_stalls_nobody(&self) {
        job(
            &placed(self.0.clone(), TWO_BY_TWO),
            "network/computing_target",
            4,
        )
        .assert_passes();
    }

    fn pes_listen_on_the_chosen_device_alone(&self) {
        let job = job(&self.on(TWO_BY_TWO), "network/run_command", 4).env("UCX_NET_DEVICES", "all");
        let job = job.mca(&format!("spml_{}_devices", self.1), "eth0");
        let outcome = job.args(["ss --no-header -lnt"]).assert_passes();
        let listeners = outcome.stdout.lines().filter(|it| it.starts_with("LISTEN"));
        let addresses = Vec::from_iter(listeners.filter_map(|line| line.split_whitespace().nth(3)));
        // Each PE sees its own and its neighbour's.
        assert_eq!(addresses.len(), 8, "{outcome}");
        let is_on_eth0 = |address: &&str| address.starts_with("10.0.0.");
        assert!(addresses.iter().all(is_on_eth0), "{outcome}");
    }

    /// The transfer takes 6 seconds or more, and what the sockets hold alone outlasts the time-out.
    fn is_slow_and_not_dead(&self, activity: &str) {
        let slow =
            r#"tc qdisc add dev eth0 root tbf rate 8mbit burst 128k limit 128k && exec "$@""#;
        let backend = self.on("node1,node2").wrap_pe(["sh", "-c", slow, "sh"]);
        job(&backend, "network/long_transfer", 2)
            .args([activity, "6"])
            .assert_passes();
    }

    fn transfers_may_outlast_the_time_out(&self) {
        thread::scope(|scope| {
            for activity in ["put", "get", "words"] {
                scope.spawn(move || self.is_slow_and_not_dead(activity));
            }
        });
    }

    fn a_host_that_goes_silent_ends_the_job_by_name(&self) {
        // Its link stays up, so nothing tells the other host.
        let silence = "ip route add blackhole 10.0.0.1";
        for activity in ["put", "get"] {
            let job = job(&self.on(TWO_BY_TWO), "network/lost_peer", 4);
            let outcome = job.args([activity, silence]).run();
            outcome.assert_failure_saying(&["cannot reach PE ", " on node"]);
        }
    }

    fn a_host_that_never_answers_ends_the_job_by_name(&self) {
        let silence = r#"[ "$OXSHMEM_PE" = 0 ] || ip route add blackhole 10.0.0.1; exec "$@""#;
        let backend = self.on("node1,node2").wrap_pe(["sh", "-c", silence, "sh"]);
        job(&backend, "one_put", 2)
            .run()
            .assert_failure_saying(&["cannot reach PE ", " on node"]);
    }

    fn a_frozen_pe_ends_the_job_in_one_message(&self) {
        let job = job(&self.on("node1,node2"), "network/lost_peer", 2);
        let outcome = job.args(["atomic", "kill -STOP $PPID"]).run();
        let outcome =
            outcome.assert_failure_saying(&["cannot reach PE 1 on node2", "no answer for 2s"]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    }

    fn a_killed_pe_ends_the_job_even_if_the_launcher_misses_it(&self) {
        // The shell stands between the launcher and the PE, and outlives it.
        let hide = r#""$@"; [ "$OXSHMEM_PE" != 3 ] || sleep 100; exit 1"#;
        let backend = placed(self.0.clone(), TWO_BY_TWO).wrap_pe(["sh", "-c", hide, "sh"]);
        let job = job(&backend, "network/lost_peer", 4).options(["--timeout", "40"]);
        let outcome = job.args(["wait", "kill -KILL $PPID"]).run();
        outcome.assert_failure_saying(&["cannot reach PE 3 on node2"]);
    }

    fn a_flood_to_a_stopped_pe_takes_bounded_memory(&self) {
        job(&placed(self.0.clone(), "node1,node2"), "network/flood", 2).assert_passes();
    }
}

macro_rules! on_each_network {
    ($($module:ident: $backend:expr, $spml:literal;)*) => {$(
        mod $module {
            use super::*;

            on_each_network!(@tests $backend, $spml,
                a_computing_pe_stalls_nobody
                pes_listen_on_the_chosen_device_alone
                transfers_may_outlast_the_time_out
                a_host_that_goes_silent_ends_the_job_by_name
                a_host_that_never_answers_ends_the_job_by_name
                a_frozen_pe_ends_the_job_in_one_message
                a_killed_pe_ends_the_job_even_if_the_launcher_misses_it
                a_flood_to_a_stopped_pe_takes_bounded_memory
            );
        }
    )*};
    (@tests $backend:expr, $spml:literal, $($test:ident)*) => {$(
        #[test]
        fn $test() {
            if let Some(backend) = Option::from($backend) {
                Network(backend, $spml).$test();
            }
        }
    )*};
}

on_each_network! {
    ofi: Backend::tcp(), "ofi";
    current_ofi: Backend::tcp().with_current_libfabric(), "ofi";
    ucx: Backend::ucx(), "ucx";
}

#[test]
fn a_remote_write_may_outlast_the_time_out() {
    Network(Backend::ucx().mca("spml_ucx_puts", "rma"), "ucx").is_slow_and_not_dead("put");
}
