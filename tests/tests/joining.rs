//! Jobs without a launcher, in a cluster of namespaces.

use oxshmem_tests::{Outcome, Process, Program, built, repository};

const ONE_NODE: &str = "node1 node1 node1 node1";
const THREE_NODES: &str = "node1 node2 node1 node3";

fn cluster() -> Process {
    Process::new(repository().join("tests/rigs/cluster/run"))
}

/// Starts a member on each of `hosts`, and prints each one's status.
fn members(scene: &str, hosts: &str) -> Process {
    let script = r#"
        program=$1 scene=$2 pe=0
        shift 2
        for host; do
            (ip netns exec $host unshare --uts sh -c 'hostname $0; exec "$@"' $host \
                "$program" $scene $pe $#; echo "PE $pe: status $?") &
            pe=$((pe + 1))
        done
        wait"#;
    cluster()
        .env("OXSHMEM_MCA_mca_component_path", built("."))
        .env("UCX_NET_DEVICES", "eth0")
        .args(["sh", "-c", script, "sh"])
        .args([Program::new("launch/joins").build()])
        .args([scene])
        .args(hosts.split(' '))
}

#[track_caller]
fn assert_counts(outcome: &Outcome, text: &str, count: usize) {
    let all = format!("{}{}", outcome.stdout, outcome.stderr);
    assert_eq!(all.matches(text).count(), count, "{text}\n{outcome}");
}

#[track_caller]
fn assert_all_pass(members: Process, count: usize) {
    let outcome = members.run();
    assert_counts(&outcome, "passed", count);
    assert_counts(&outcome, "status 0", count);
}

#[test]
fn a_job_forms_from_an_id_an_all_gather_or_a_store() {
    for scene in ["id", "gather", "store"] {
        assert_all_pass(members(scene, "node1"), 1);
        assert_all_pass(members(scene, ONE_NODE), 4);
        assert_all_pass(members(scene, THREE_NODES), 4);
    }
}

#[test]
fn a_process_finalizes_and_joins_another_job() {
    assert_all_pass(members("again", ONE_NODE), 4);
    assert_all_pass(members("again", THREE_NODES), 4);
}

#[test]
fn members_may_be_forked() {
    assert_all_pass(members("forks", "node1"), 1);
}

#[test]
fn an_id_that_nobody_uses_expires() {
    let maker = members("unused", "node1");
    assert_all_pass(maker.env("OXSHMEM_MCA_shmem_join_timeout", "10ms"), 1);
}

#[test]
fn a_stranger_is_turned_away() {
    assert_all_pass(members("stranger", THREE_NODES), 4);
}

#[test]
fn members_learn_why_a_job_did_not_form_and_can_try_again() {
    for scene in ["missing", "twins"] {
        let members = members(scene, "node1 node2");
        assert_all_pass(members.env("OXSHMEM_MCA_shmem_join_timeout", "2s"), 2);
    }
}

#[test]
fn the_interface_is_the_one_that_is_asked_for() {
    let on = |name| members("store", "node1").env("OXSHMEM_MCA_shmem_join_interface", name);
    for names in ["eth", "ib, =eth0,lo", "=eth,lo", "^eth"] {
        assert_all_pass(on(names), 1);
    }
    assert_counts(&on("ib0").run(), r#"{"eth0", "lo"}"#, 1);
}

#[test]
fn a_death_ends_the_others() {
    for hosts in [ONE_NODE, THREE_NODES] {
        for (scene, cause) in [
            ("dies-0", "the process that made the job's id has died"),
            ("dies-1", "PE 1 has died"),
        ] {
            let outcome = members(scene, hosts).run();
            assert!(outcome.stderr.contains(cause), "{outcome}");
            assert_counts(&outcome, "status 1\n", 3);
        }
    }
}

#[test]
fn a_failure_or_a_global_exit_gives_its_status_to_all() {
    for hosts in [ONE_NODE, THREE_NODES] {
        for culprit in [0, 3] {
            for (scene, status) in [("fails", "status 5"), ("exits", "status 7")] {
                let outcome = members(&format!("{scene}-{culprit}"), hosts).run();
                assert_counts(&outcome, status, 4);
            }
        }
    }
}

#[test]
fn a_job_forms_from_part_of_an_mpi_world() {
    for compiler in ["mpicc.openmpi", "mpicc.mpich"] {
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("halves");
        Process::new(built("oshcc"))
            .env("OXSHMEM_CC", compiler)
            .args(["-Wall", "-Wextra", "-Werror", "-o"])
            .args([
                &program,
                &repository().join("tests/programs/launch/joins_by_mpi.c"),
            ])
            .run()
            .assert_success();
        let job = cluster().args([built("oshrun")]).args(["-n", "5"]);
        assert_counts(&job.args([&program]).run().assert_success(), "passed", 5);
    }
}
