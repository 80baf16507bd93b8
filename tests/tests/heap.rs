//! How much of the node's memory the heap may have, and how much it holds.

use std::fs;

use oxshmem_tests::{Backend, Gpu, Job, Process, Program};

const MIB: u64 = 1 << 20;

fn node_memory() -> u64 {
    let system = rustix::system::sysinfo();
    (system.totalram + system.totalswap) * u64::from(system.mem_unit)
}

fn sized(backend: &Backend, size: u64) -> Job {
    let job = Job::on(backend, Program::new("memory/sparse_heap").build(), 4);
    job.env("SHMEM_SYMMETRIC_SIZE", size.to_string())
        .args([size.to_string()])
}

#[test]
fn a_size_above_an_equal_share_of_the_node_is_honoured() {
    sized(&Backend::default(), node_memory() / 2).assert_passes();
}

#[test]
fn a_size_that_cannot_be_mapped_stops_start_up() {
    let limited = Backend::default().wrap_pe(["prlimit", "--as=3000000000"]);
    for job in [
        sized(&limited, 1 << 30),
        sized(&Backend::default(), 1 << 62),
    ] {
        job.run()
            .assert_failure_saying(&["shmem_init", "SHMEM_SYMMETRIC_SIZE"]);
    }
}

fn frees(backend: &Backend) -> Job {
    Job::on(
        backend,
        Program::new("memory/freed_pages_go_back").build(),
        2,
    )
}

#[test]
fn freed_pages_go_back_to_the_system() {
    frees(&Backend::default()).assert_passes();
    frees(&Backend::tcp().on_nodes("a b")).assert_passes();
}

#[test]
fn freed_pages_stay_while_an_adapter_may_hold_them() {
    frees(&Backend::mock_nic("a b"))
        .args(["pinned"])
        .assert_passes();
}

#[test]
fn freed_pages_stay_while_a_neighbours_device_holds_them() {
    let program = Program::new("memory/pinned_pages_stay").build();
    Job::on(&Gpu::Cuda.on(Backend::default()), program, 2).assert_passes();
}

/// Makes the process see one cgroup, of the second version, with `file` set to 64 MiB. The files are
/// as the kernel's Documentation/admin-guide/cgroup-v2.rst gives them.
fn in_cgroup(file: &str) -> Vec<String> {
    let script = format!(
        r#"mount -t tmpfs tmpfs /sys/fs/cgroup && (
            cd /sys/fs/cgroup && echo max | tee memory.max >memory.high && echo {} >{file} &&
            echo 0 >memory.current && echo 'anon 0' >memory.stat
        ) && exec "$@""#,
        64 * MIB
    );
    let words = ["unshare", "--mount", "sh", "-c", &script, "sh"];
    words.map(String::from).into()
}

fn holds(backend: &Backend, granted: u64, refused: u64) {
    let job = Job::on(backend, Program::new("heap_holds").build(), 2);
    let outcome = job.args([granted, refused].map(|mib| (mib * MIB).to_string()));
    outcome.assert_passes().assert_success_saying(&["cgroup"]);
}

#[test]
fn what_a_cgroup_would_kill_or_throttle_is_refused() {
    for file in ["memory.max", "memory.high"] {
        let root = Backend::default().wrap_job(["unshare", "--map-root-user"]);
        holds(&root.wrap_job(in_cgroup(file)), 8, 40);
    }
}

#[test]
fn a_pe_with_a_cgroup_of_its_own_may_have_all_of_it() {
    let root = Backend::default().wrap_job(["unshare", "--map-root-user"]);
    holds(&root.wrap_pe(in_cgroup("memory.max")), 48, 200);
}

#[test]
fn a_core_dump_has_what_was_touched_and_little_else() {
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::ExitStatusExt;

    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
    assert!(
        !pattern.contains(['|', '/']),
        "this test needs a kernel.core_pattern such as `core`"
    );
    for (how, signal) in [("fault", libc::SIGSEGV), ("abort", libc::SIGABRT)] {
        let folder = tempfile::tempdir().unwrap();
        let script = r#"cd "$1" && ulimit -c unlimited && exec "$0" "$2""#;
        let program = Program::new("memory/crashes").build();
        let process = Process::new("sh").args(["-c", script]);
        let outcome = process.args([&program, folder.path()]).args([how]).run();
        assert_eq!(outcome.status.signal(), Some(signal), "{outcome}");

        let core = fs::read_dir(&folder)
            .unwrap()
            .next()
            .expect("a core file")
            .unwrap();
        let written = core.metadata().unwrap().blocks() * 512;
        assert!(written < 8 * MIB, "{written} bytes");
        for mark in ["mark 1 in the variables", "mark 1 in the heap"] {
            let grep = Process::new("grep").args(["-qaF", mark]);
            grep.args([core.path()]).run().assert_success();
        }
    }
}

fn huge_pages(backend: &Backend, what: &str) {
    let job = Job::on(backend, Program::new("memory/huge_pages").build(), 2);
    job.args([what]).assert_passes();
}

#[test]
fn resident_ranges_move_to_huge_pages_and_untouched_ones_stay_free() {
    let release = rustix::system::uname()
        .release()
        .to_string_lossy()
        .into_owned();
    let version = Vec::from_iter(release.split('.').map_while(|it| it.parse::<u32>().ok()));
    let setting = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/shmem_enabled");
    // Under the other settings the kernel gives huge pages at the first touch, or never.
    let is_on_request = setting.is_ok_and(|it| it.contains("[never]") || it.contains("[advise]"));
    if version < vec![6, 1] || !is_on_request || rustix::param::page_size() != 4096 {
        return eprintln!("skipped: this kernel does not collapse shared memory into 2 MiB pages");
    }
    huge_pages(&Backend::default(), "heap");
    huge_pages(&Backend::default(), "space");
}

#[test]
fn no_page_is_moved_against_a_setting_or_under_an_adapter() {
    huge_pages(&Backend::default().mca("shmem_huge_pages", "0"), "none");
    huge_pages(&Backend::mock_nic("a b"), "none");
}

#[test]
fn a_heap_has_its_owners_memory_policy_whoever_touches_it() {
    if fs::metadata("/proc/self/numa_maps").is_err() {
        return eprintln!("skipped: this kernel has no memory policies");
    }
    for mode in ["bind", "interleave"] {
        let job = Job::new(Program::new("memory/heap_policy").build(), 2).args([mode]);
        job.options(["--bind-to", "hwthread"]).assert_passes();
    }
}
