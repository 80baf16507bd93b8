//! A job that meets a limit, runs out of time or is approached by a stranger.

use std::fs;
use std::os::fd::OwnedFd;

use oxshmem_tests::{Backend, Job, Outcome, Program};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketType};
use rustix::process::{Pid, Signal, kill_process};

/// Three PEs that allocate and touch memory, as `heap_holds.c` reads `sizes`.
fn allocating(backend: &Backend, sizes: &[&str]) -> Outcome {
    let job = Job::on(backend, Program::new("heap_holds").build(), 3);
    job.args(sizes).run()
}

fn limited(limit: &str) -> Backend {
    Backend::default().wrap_pe(["prlimit", limit])
}

/// As the limit rises the job fails at one step after another, and then runs.
#[track_caller]
fn assert_each_failure_names(name: &str, limits: impl Iterator<Item = String>) {
    for (nth, limit) in limits.enumerate() {
        let outcome = allocating(&limited(&limit), &["1048576"]);
        if outcome.status.success() {
            return assert!(nth > 0, "no job met the limit\n{outcome}");
        }
        outcome.assert_failure_saying(&[name]);
    }
    panic!("no limit was high enough");
}

#[test]
fn the_limit_on_descriptors_is_named() {
    assert_each_failure_names(
        "ulimit -n",
        (4..40).map(|files| format!("--nofile={files}")),
    );
}

#[test]
fn the_limit_on_virtual_memory_is_named() {
    let limits = (1..40).map(|step| format!("--as={}", step << 26));
    assert_each_failure_names("ulimit -v", limits);
}

#[test]
fn the_limit_on_file_size_is_named() {
    let outcome = allocating(&limited("--fsize=1000000"), &["4096"]);
    outcome.assert_failure_saying(&["ulimit -f"]);
}

#[test]
fn an_allocation_that_is_refused_names_the_limit_once() {
    let sized = Backend::default().env("SHMEM_SYMMETRIC_SIZE", "1M");
    for (backend, refused, limit) in [
        (sized, 1u64 << 26, "SHMEM_SYMMETRIC_SIZE"),
        (limited("--as=2000000000"), 1 << 30, "ulimit -v"),
        (Backend::default(), 1 << 46, "the node's memory"),
    ] {
        allocating(&backend, &["4096", &refused.to_string()]).assert_success_saying(&[limit]);
    }
}

#[test]
fn a_timeout_names_each_kind_of_wait() {
    let job = Job::new(Program::new("launch/stuck").build(), 4);
    (job.options(["--timeout", "3"]).run())
        .assert_failure_saying(&["PE 0: waiting in shmem_long_wait_until"])
        .assert_failure_saying(&["PE 1: waiting in shmem_set_lock, for PE 0"])
        .assert_failure_saying(&["PE 2: waiting in shmem_long_sum_reduce, for PE"])
        .assert_failure_saying(&["PE 3: waiting in shmem_finalize, for PE"]);
}

/// The name of the start-up socket that `process` holds.
fn socket_of(process: &str) -> Option<String> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).ok()?.flatten();
    let held = Vec::from_iter(descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()));
    let sockets = fs::read_to_string("/proc/net/unix").ok()?;
    sockets.lines().find_map(|line| {
        let (fields, name) = line.split_once(" @")?;
        let inode = fields.split_whitespace().last()?;
        (held.contains(&format!("socket:[{inode}]").into())).then(|| name.to_owned())
    })
}

#[test]
fn strangers_on_the_start_up_socket_get_nothing_and_the_job_runs() {
    // PE 1 holds back, so that PE 0's socket stays open.
    let script = r#"echo $OXSHMEM_PE:$$; [ $OXSHMEM_PE = 0 ] || kill -STOP $$; exec "$0""#;
    let job = Job::new("sh", 2).args(["-c", script]);
    let running = job
        .args([Program::new("one_put").build()])
        .process()
        .spawn();
    let output = running.wait_for_stdout(|text| text.matches('\n').count() == 2);
    let process = |pe| output.lines().find_map(|line| line.strip_prefix(pe));
    let (first, second) = (process("0:").unwrap(), process("1:").unwrap());
    running.wait_for_stdout(|_| {
        let status = fs::read_to_string(format!("/proc/{second}/status")).unwrap();
        socket_of(first).is_some() && status.contains("(stopped)")
    });
    let address = SocketAddrUnix::new_abstract_name(socket_of(first).unwrap().as_bytes()).unwrap();
    let say = |words: &[u8]| -> OwnedFd {
        let socket = net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap();
        // It is bound a moment before it listens.
        running.wait_for_stdout(|_| net::connect(&socket, &address).is_ok());
        net::send(&socket, words, SendFlags::empty()).unwrap();
        socket
    };
    // The second is a well-formed claim to be PE 1, with a wrong secret.
    let strangers = [&b"junk"[..], &[7, 1], &[0xff; 20_000], &[]].map(say);
    kill_process(
        Pid::from_raw(second.parse().unwrap()).unwrap(),
        Signal::CONT,
    )
    .unwrap();
    assert_eq!(running.wait().assert_success().stderr, "");
    for stranger in strangers {
        let heard = net::recv(stranger, &mut [0; 64], RecvFlags::empty());
        assert!(matches!(heard, Ok((0, _)) | Err(Errno::CONNRESET)));
    }
}
