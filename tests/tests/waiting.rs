//! When a wait starts to sleep, by simulated clocks.

use oxshmem_tests::{Backend, Job, Program};

/// In milliseconds, for a thread that keeps `percent` of its CPU while it yields.
fn awake_for(backend: &Backend, pes: usize, percent: &str) -> u32 {
    let job = Job::on(backend, Program::new("waiting/stays_awake").build(), pes);
    let output = job.args([percent]).assert_passes().stdout;
    let mut lines = output.lines();
    let millis = lines.find_map(|line| line.strip_prefix("awake for "));
    millis.unwrap().parse().unwrap()
}

/// Shows the PE one cgroup, of the second version, with this `cpu.max`.
fn with_quota(quota: &str) -> Backend {
    let script = format!(
        r#"mount -t tmpfs tmpfs /sys/fs/cgroup && echo {quota} 100000 >/sys/fs/cgroup/cpu.max &&
           echo 0::/ >/sys/fs/cgroup/own && mount --bind /sys/fs/cgroup/own /proc/$$/cgroup &&
           exec "$@""#
    );
    Backend::default().wrap_pe(["unshare", "-rm", "sh", "-c", &script, "sh"])
}

#[test]
fn a_pe_with_a_cpu_to_itself_stays_awake_but_not_for_ever() {
    for quota in ["max", "100000"] {
        assert_eq!(awake_for(&with_quota(quota), 1, "95"), 80);
    }
    let unwilling = with_quota("max").mca("shmem_wait_yield", "0s");
    assert_eq!(awake_for(&unwilling, 1, "95"), 0);
}

#[test]
fn a_pe_sleeps_early_if_another_could_use_the_time() {
    assert_eq!(awake_for(&Backend::default(), 1, "50"), 2);
    assert_eq!(awake_for(&with_quota("50000"), 1, "95"), 2);
    let cpu = rustix::thread::sched_getcpu().to_string();
    let crowded = Backend::default().wrap_job(["taskset", "-c", &cpu]);
    assert_eq!(awake_for(&crowded, 2, "95"), 2);
}
