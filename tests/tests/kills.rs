//! Jobs in which a PE or the launcher is killed at a seeded random moment.
//!
//! `TEST_KILLS` sets the number of jobs, and `TEST_SEED` the first one's seed.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use oxshmem_tests::{Job, Process, Program};
use rustix::process::{Signal, kill_process};

const INSIDE: &str = "TEST_IS_ISOLATED";

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn a_kill_at_any_moment_ends_the_job_and_leaves_nothing() {
    let (first, jobs) = (setting("TEST_SEED", 1), setting("TEST_KILLS", 60));
    if let Some(program) = env::var_os(INSIDE) {
        return kill_jobs(program.as_ref(), first..first + jobs);
    }
    // In namespaces of its own, whatever exists is this test's. The shell reaps orphans.
    let isolate = "-r --mount --ipc --net --pid --kill-child --mount-proc sh -c";
    let script = r#"mount -t tmpfs tmpfs /dev/shm && "$0" --nocapture; exit"#;
    let outcome = Process::new("unshare")
        .args(isolate.split(' ').chain([script]))
        .args([env::current_exe().unwrap()])
        .env(INSIDE, Program::new("launch/killed").build())
        .env("TEST_SEED", first.to_string())
        .env("TEST_KILLS", jobs.to_string());
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let outcome = outcome.env("CARGO_TARGET_DIR", target);
    let outcome = outcome.deadline(Duration::from_secs(150 + jobs)).run();
    print!("{}", outcome.assert_success().stdout);
}

fn kill_jobs(program: &Path, seeds: std::ops::Range<u64>) {
    let mut tally = BTreeMap::new();
    for seed in seeds {
        let (victim, moment) = kill_one(program, seed);
        *tally.entry((victim, moment)).or_insert(0) += 1;
        let deadline = Instant::now() + Duration::from_secs(20);
        while let Some(left) = leftover() {
            assert!(Instant::now() < deadline, "seed {seed} left {left}");
            sleep(Duration::from_millis(1));
        }
    }
    println!("{tally:?}");
    let has_hit = tally.keys().any(|(_, moment)| moment == "init");
    assert!(has_hit || tally.values().sum::<u32>() < 50, "{tally:?}");
}

/// Returns whom it killed, and the phase that the job was in.
fn kill_one(program: &Path, seed: u64) -> (&'static str, String) {
    let mut random = fastrand::Rng::with_seed(seed);
    let pes = random.usize(2..=5);
    let pe = random.usize(..pes);
    let victim = random.choice(["itself", "launcher"]).unwrap();
    let phase = random.choice(["init", "init", "work", "finalize"]).unwrap();
    // From 1 µs to 4 ms, with every scale as likely.
    let delay = 4000f64.powf(random.f64()) as u64;
    // Only from outside can the launcher be caught before it has started a PE.
    let is_early = victim == "launcher" && random.u8(..4) == 0;
    let phase = if is_early { "never" } else { phase };
    let running = Job::new(program, pes)
        .args([&pe.to_string(), victim, phase, &delay.to_string()])
        .env("HOME", "/dev/shm")
        .env("TMPDIR", "/dev/shm")
        .process()
        .spawn();
    if is_early {
        sleep(Duration::from_micros(delay));
        kill_process(running.pid(), Signal::KILL).unwrap();
    }
    let outcome = running.wait();
    if outcome.status.success() {
        assert_eq!(outcome.stdout + &outcome.stderr, "", "seed {seed}");
        return (victim, "missed".into());
    }
    if victim == "launcher" {
        assert_eq!(outcome.status.signal(), Some(9), "seed {seed}\n{outcome}");
        // What the PE said may have died with the launcher.
        let moment = if is_early { "launch" } else { phase };
        return (victim, moment.into());
    }
    let blame = format!("oshrun: PE {pe} was killed by signal 9");
    let is_named = outcome.stderr.trim_start().starts_with(&blame);
    let is_all = outcome.stderr.trim().lines().count() == 1;
    let has_status = outcome.status.code() == Some(137);
    assert!(is_named && is_all && has_status, "seed {seed}\n{outcome}");
    (victim, outcome.stdout.trim().into())
}

/// A process, file, shared memory segment or socket that the test did not start with.
fn leftover() -> Option<String> {
    let entries = |directory| fs::read_dir(directory).unwrap().flatten();
    let is_foreign = |entry: &fs::DirEntry| {
        let number = entry.file_name().to_string_lossy().parse::<u32>();
        number.is_ok_and(|number| number != 1 && number != std::process::id())
    };
    let mut files = entries("/proc")
        .filter(is_foreign)
        .chain(entries("/dev/shm"));
    let row = |table| Some(fs::read_to_string(table).ok()?.lines().nth(1)?.to_owned());
    (files.next().map(|entry| entry.path().display().to_string()))
        .or_else(|| row("/proc/sysvipc/shm"))
        .or_else(|| row("/proc/net/unix"))
}
