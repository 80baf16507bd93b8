//! A program that waits by reading a word again and again idles as one that tests it does.

use std::cell::Cell;

use oxshmem_tests::{Backend, Job, Program};
use rustix::thread::{CpuSet, sched_getaffinity};

fn polls(backend: &Backend, pes: usize, expected: &str) {
    for flags in [&[][..], &["-DOXSHMEM_NO_INLINE"]] {
        let program = Program::new("waiting/polls").flags(flags).build();
        let job = Job::on(backend, program, pes);
        job.args([expected]).assert_passes();
    }
}

fn cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)))
}

#[test]
fn polls_yield_when_pes_outnumber_cpus() {
    let on_one_cpu = ["taskset", "-c", &cpus()[0].to_string()];
    for backend in [Backend::default(), Backend::indirect()] {
        polls(&backend.wrap_job(on_one_cpu), 2, "yields");
    }
}

#[test]
fn polls_keep_a_cpu_that_is_their_own() {
    match cpus().len() {
        1 => eprintln!("skipped: two PEs need two CPUs"),
        _ => polls(&Backend::default(), 2, "undisturbed"),
    }
}

#[test]
fn polls_of_mapped_words_drive_the_network() {
    let backend = Backend::tcp();
    polls(&backend.on_nodes("a a b"), 3, "progress");
}

thread_local!(static YIELDS: Cell<u64> = const { Cell::new(0) });

/// Takes the place of the C library's, for the runtime that is linked into this executable.
#[unsafe(no_mangle)]
extern "C" fn sched_yield() -> libc::c_int {
    YIELDS.set(YIELDS.get() + 1);
    rustix::thread::sched_yield();
    0
}

#[test]
fn polls_in_rust_yield_when_pes_outnumber_cpus() {
    // A PE is bound, and counts fewer CPUs, but it does not use this number.
    oxshmem::test(cpus().len() + 1, |job| {
        let words = job.array::<u64>(1)?;
        let ways: [&dyn Fn() -> u64; 4] = [
            &|| job.load(&words[0], 0),
            &|| job.atomic_fetch(&words[0], 0),
            &|| job.atomic_compare_swap(&words[0], 1, 2, 0),
            &|| {
                let mut value = [1];
                job.get(&mut value, &words, 0);
                value[0]
            },
        ];
        for (way, read) in ways.into_iter().enumerate() {
            YIELDS.set(0);
            let yielded = (0..30_000_000).any(|_| read() != 0 || YIELDS.get() > 0);
            assert!(yielded && read() == 0, "way {way}");
        }
        oxshmem::Result::Ok(())
    });
}
