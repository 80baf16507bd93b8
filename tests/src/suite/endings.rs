//! Jobs that one PE ends, on purpose or by mistake.

use crate::{Backend, Job, Outcome, Program};

/// Routines in `misuse.c` that take both a PE number and a symmetric address.
const TARGETED: &[&str] = &[
    "shmem_long_p",
    "shmem_long_g",
    "shmem_longdouble_p",
    "shmem_putmem",
    "shmem_get64",
    "shmem_long_put_nbi",
    "shmem_ctx_long_get_nbi",
    "shmem_long_iput",
    "shmem_long_ibget",
    "shmem_long_put_signal",
    "shmem_putmem_signal_nbi",
    "shmem_signal_add",
    "shmem_long_atomic_fetch_add",
    "shmem_ctx_int_atomic_set",
    "shmem_long_atomic_compare_swap_nbi",
    "shmem_long_finc",
    "shmem_long_broadcast",
    "shmem_broadcast64",
];
const PE_ONLY: &[&str] = &["shmem_pe_quiet"];
const ADDRESS_ONLY: &[&str] = &[
    "shmem_long_wait_until",
    "shmem_long_test_any",
    "shmem_signal_wait_until",
    "shmem_set_lock",
    "shmem_test_lock",
    "shmem_long_collect",
    "shmem_fcollectmem",
    "shmem_long_alltoall",
    "shmem_long_sum_reduce",
    "shmem_long_sum_inscan",
    "shmem_barrier",
    "shmem_free",
    "shmem_realloc",
];

fn misuse(backend: &Backend, args: &[&str]) -> Outcome {
    Job::on(backend, Program::new("misuse").build(), 3)
        .args(args)
        .run()
}

#[track_caller]
fn assert_only_message(outcome: Outcome, words: &[&str]) {
    let outcome = outcome.assert_failure_saying(words);
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
}

pub fn pe_out_of_range_ends_the_job(backend: &Backend) {
    for routine in [TARGETED, PE_ONLY].concat() {
        for pe in ["3", "-1"] {
            let prefix = format!("oxshmem: PE 1: {routine}: ");
            let cause = format!("PE {pe} is out of range");
            assert_only_message(misuse(backend, &[routine, pe]), &[&prefix, &cause]);
        }
    }
}

pub fn address_that_is_not_symmetric_ends_the_job(backend: &Backend) {
    let on_stack = [TARGETED, ADDRESS_ONLY]
        .concat()
        .into_iter()
        .map(|routine| [routine, "stack"]);
    for [routine, place] in on_stack.chain([["shmem_putmem", "malloc"], ["shmem_long_g", "null"]]) {
        let outcome = misuse(backend, &[routine, place]);
        let prefix = format!("oxshmem: PE 1: {routine}: ");
        let address = outcome.stdout.lines().next().unwrap_or("(none printed)");
        let address = format!("address {address} is not");
        assert_only_message(outcome, &[&prefix, &address, "symmetric"]);
    }
}

pub fn misuse_by_every_pe_is_reported_once(backend: &Backend) {
    let outcome = misuse(backend, &["shmem_long_p", "9", "everywhere"]);
    assert_only_message(outcome, &["shmem_long_p: PE 9 is out of range"]);
}

pub fn other_mistakes_end_the_job(backend: &Backend) {
    let program = Program::new("mistakes").build();
    for (mistake, routine, cause) in [
        ("before_init", "shmem_long_p", "not initialized"),
        ("after_finalize", "shmem_long_p", "not initialized"),
        ("too_long", "shmem_putmem", "run past"),
        ("constant_target", "shmem_long_p", "can only be read"),
        ("misaligned_atomic", "shmem_long_atomic_inc", "misaligned"),
        ("unknown_comparison", "shmem_long_test", "cmp is 77"),
        (
            "unknown_signal_operation",
            "shmem_putmem_signal",
            "sig_op is 77",
        ),
        ("invalid_context", "shmem_ctx_long_p", "SHMEM_CTX_INVALID"),
        (
            "outside_the_team",
            "shmem_ctx_long_p",
            "PE 1 is out of range",
        ),
        ("destroyed_team", "shmem_team_sync", "destroyed"),
        ("active_set_too_large", "shmem_barrier", "PE_size 3"),
        ("freed_twice", "shmem_free", "freed already"),
    ] {
        let outcome = Job::on(backend, &program, 2).args([mistake]).run();
        assert_only_message(outcome, &[routine, cause]);
    }
}

fn leave(backend: &Backend, pes: usize, routine: &str, status: i32) -> Outcome {
    let job = Job::on(backend, Program::new("one_pe_leaves").build(), pes);
    let outcome = job.args([routine, &status.to_string()]).run();
    assert_eq!(outcome.stdout, "last words\n", "{outcome}");
    outcome
}

pub fn global_exit_gives_the_job_its_status(backend: &Backend) {
    for (pes, status) in [(1, 7), (4, 0), (4, 7)] {
        let outcome = leave(backend, pes, "shmem_global_exit", status);
        assert_eq!(outcome.status.code(), Some(status), "{outcome}");
    }
}

pub fn exit_without_finalize_ends_the_job(backend: &Backend) {
    assert_only_message(leave(backend, 3, "exit", 0), &["PE 0", "shmem_finalize"]);
    let outcome = leave(backend, 3, "exit", 5).assert_failure_saying(&["PE 0"]);
    assert_eq!(outcome.status.code(), Some(5), "{outcome}");
}

pub fn early_finalize_ends_the_job(backend: &Backend) {
    let outcome = leave(backend, 3, "shmem_finalize", 1);
    outcome.assert_failure_saying(&["oxshmem: ", "PE 0", "shmem_finalize"]);
}
