//! What PEs learn from hwloc of where they are.

use oxshmem_tests::{Backend, Job, Program};

/// Each PE's package, NUMA domain and cache, as `SHMEM_DEBUG` shows them.
fn domains(job: Job) -> Vec<String> {
    let outcome = job.env("SHMEM_DEBUG", "1").assert_passes();
    let of = |pe| {
        let start = format!("oxshmem: PE {pe}: package ");
        let mut lines = outcome.stderr.lines();
        let rest = lines.find_map(|line| line.strip_prefix(&start))?;
        Some(rest.replace(", NUMA domain", "").replace(", cache", ""))
    };
    (0..).map_while(of).collect()
}

fn job(backend: &Backend, pes: usize, topology: &str) -> Job {
    let program = Program::new("queries_describe_the_job").build();
    Job::on(backend, program, pes).env("HWLOC_SYNTHETIC", topology)
}

#[test]
fn pes_are_spread_over_a_synthetic_topology_in_order() {
    let on = |pes, topology| domains(job(&Backend::default(), pes, topology));
    assert_eq!(
        on(6, "package:2 numa:2 l3:2 core:3 pu:2"),
        ["0 0 0", "0 0 1", "0 1 2", "1 2 4", "1 2 5", "1 3 6"]
    );
    assert_eq!(
        on(4, "package:2 pu:1"),
        ["0 0 0", "0 0 0", "1 0 0", "1 0 0"]
    );
    // Memory that all packages share is nobody's own domain.
    assert_eq!(
        on(2, "[numa] package:2 [numa] l2:2 pu:1"),
        ["0 0 0", "1 1 2"]
    );
}

#[test]
fn on_this_system_a_pe_is_where_its_cpus_are() {
    let cpus = rustix::thread::sched_getaffinity(None).unwrap();
    if !(cpus.is_set(0) && cpus.is_set(1)) {
        return eprintln!("skipped: it needs CPUs 0 and 1");
    }
    let on = |cpus| {
        let confined = Backend::default().wrap_job(["taskset", "-c", cpus]);
        let job = job(&confined, 2, "package:1 numa:2 l3:1 pu:1").env("HWLOC_THISSYSTEM", "1");
        domains(job.options(["--bind-to", "none"]))
    };
    assert_eq!(on("1"), ["0 1 1"; 2]);
    assert_eq!(on("0,1"), ["0 several several"; 2]);
}

#[test]
fn one_pe_loads_hwloc_and_only_where_it_can_matter() {
    let loads = |pes, binding, topology| {
        let job = job(&Backend::default(), pes, topology).options(["--bind-to", binding]);
        let outcome = job.options(["-x", "LD_DEBUG=files"]).assert_passes();
        let is_load = |line: &&str| line.contains("calling init") && line.contains("/libhwloc.so");
        outcome.stderr.lines().filter(is_load).count()
    };
    assert_eq!(loads(3, "none", "package:2 pu:2"), 1);
    assert_eq!(loads(8, "hwthread", ""), 0);
    assert_eq!(loads(9, "none", ""), 0);
    let has_cpus = rustix::thread::sched_getaffinity(None).unwrap().count() > 1;
    assert_eq!(loads(9, "hwthread", ""), usize::from(has_cpus));
}

#[test]
fn without_hwloc_a_node_is_flat() {
    let script = r#"for it in /usr/lib/*/libhwloc.so.15; do mount --bind /dev/null "$it" || exit; done
                    exec "$@""#;
    let lacking = Backend::default().wrap_job(["unshare", "-rm", "sh", "-c", script, "sh"]);
    assert_eq!(domains(job(&lacking, 2, "package:2 pu:1")), ["0 0 0"; 2]);
}
