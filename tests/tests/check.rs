//! Check mode names each kind of mistake, and has nothing to say about its corrected twin.

use std::fs;

use oxshmem_tests::{Backend, Gpu, Job, Outcome, Program, repository, suite};

/// With a seed given, none is printed.
fn checking(backend: Backend) -> Backend {
    backend.mca("shmem_check", "1").mca("shmem_check_seed", "1")
}

fn shm() -> Backend {
    checking(Backend::default())
}

fn tcp() -> Backend {
    let backend = Backend::tcp().mca("spml_ofi_priority", "200");
    checking(backend)
}

suite!(
    correct_programs,
    shm()
        .mca("shmem_check_delayed_calls", "1")
        .divisor(50)
        .sizes(&[3])
);

/// A case of a program in `tests/programs/mistakes`.
struct Case {
    backend: Backend,
    file: &'static str,
    name: &'static str,
}

fn case(backend: Backend, file: &'static str, name: &'static str) -> Case {
    Case {
        backend,
        file,
        name,
    }
}

impl Case {
    fn job(&self, version: &str) -> Job {
        // Optimization would merge calls, or turn the last of a function into a jump.
        let program = Program::new(&format!("mistakes/{}", self.file)).flags(&["-g", "-O0"]);
        Job::on(&self.backend, program.build(), 3).args([self.name, version])
    }

    /// `text`, with each `<label>` replaced by the place that has this label.
    fn expand(&self, text: &str) -> String {
        let path = repository().join(format!("tests/programs/mistakes/{}.c", self.file));
        let mut text = text.to_owned();
        for (number, line) in (1..).zip(fs::read_to_string(&path).unwrap().lines()) {
            if let Some((_, label)) = line.split_once(&format!("// {}: ", self.name)) {
                text = text.replace(
                    &format!("<{label}>"),
                    &format!("{}:{number}", path.display()),
                );
            }
        }
        text
    }

    #[track_caller]
    fn assert_twin_passes(&self) {
        let outcome = self.job("right").assert_passes();
        assert_eq!(outcome.stderr, "", "{outcome}");
    }

    /// The one message has these lines, in which `*` stands for any text.
    #[track_caller]
    fn assert_reports(&self, lines: &[&str]) {
        let outcome = self.job("wrong").run();
        assert_eq!(outcome.status.code(), Some(1), "{outcome}");
        assert_eq!(outcome.stderr.lines().count(), lines.len(), "{outcome}");
        for (found, line) in outcome.stderr.lines().zip(lines) {
            let line = self.expand(line);
            assert!(matches(found, &line), "expected `{line}`\n{outcome}");
        }
        self.assert_twin_passes();
    }

    /// The program finds a stale value itself.
    #[track_caller]
    fn assert_goes_wrong(&self) -> Outcome {
        self.assert_twin_passes();
        let outcome = self.job("wrong").run();
        assert!(outcome.stderr.contains("stale value"), "{outcome}");
        outcome
    }
}

fn matches(text: &str, pattern: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return text == pattern;
    };
    let after = |text: &str| {
        (0..=text.len()).any(|at| text.get(at..).is_some_and(|text| matches(text, rest)))
    };
    text.strip_prefix(first).is_some_and(after)
}

/// A test for each case, on shared memory and on any further back end that is named.
macro_rules! reports {
    ($file:ident: $($name:ident $(+ $backend:ident)? [$($line:literal),+])*) => {
        mod $file {
            use super::*;
            $(
                #[test]
                fn $name() {
                    for backend in [shm() $(, $backend())?] {
                        case(backend, stringify!($file), stringify!($name)).assert_reports(&[$($line),+]);
                    }
                }
            )*
        }
    };
}

reports! { memory:
    put_past_the_end + tcp [
        "oxshmem: PE 1: shmem_long_put: dest runs 8 bytes past the end of the block of 80 bytes at 0x*, \
         allocated at <allocated>; in shmem_long_put(dest=0x*, source=0x*, bytes=88, pe=2) at <call>"
    ]
    stride_past_the_end ["*source runs 24 bytes past the end*5 blocks of 8 bytes, strides 8 and 24, pe=2) at <call>"]
    collective_past_the_end ["*shmem_long_fcollect: dest runs 16 bytes past the end* at <call>"]
    total_past_the_end ["*shmem_long_collect: dest runs 8 bytes past the end* at <call>"]
    past_a_variable ["*256 bytes from source run past the end of the variable local, which has 256 * at <call>"]
    past_a_shrunken_block ["*dest runs 8 bytes past*32 bytes*allocated at <allocated>;* at <call>"]
    use_after_free ["*PE 1: *use after free*allocated at <allocated> and freed at <freed>;* at <call>"]
    double_free ["*freed already*allocated at <allocated> and freed at <freed>; in shmem_free(ptr=0x*) at <call>"]
    misaligned_atomic ["*PE 1: *misaligned*shmem_long_atomic_add(dest=0x*, value=0x2, pe=2) at <call>"]
    second_call_site ["*past the end* at <call>"]
    past_a_block_of_a_space + tcp ["*PE 1: *dest runs 8 bytes past*80 bytes*allocated at <allocated>;* at <call>"]
    freed_in_a_space ["*PE 1: *use after free*allocated at <allocated> and freed at <freed>;* at <call>"]
}

reports! { collectives:
    routine + tcp [
        "oxshmem: PE 0: shmem_long_sum_reduce: *disagree about the routine*",
        "  PE 0 (and PE 2): shmem_long_sum_reduce(*) at <rest>",
        "  PE 1: shmem_long_max_reduce(*) at <one>"
    ]
    order ["*the order of their calls", "*shmem_long_broadcast(*) at <rest>", "  PE 1: shmem_barrier_all() at <one>"]
    root ["*disagree about the root", "*root=0) at <call>", "  PE 1: *root=2) at <call>"]
    count ["*disagree about the size", "*nelems=2) at <call>", "  PE 1: *nelems=3) at <call>"]
    count_in_active_set ["*disagree about the size", "  PE 0: *PE_size=2*nelems=2)*", "  PE 1: *nelems=3)*"]
    team [
        "*deadlock*",
        "  PE 0: shmem_sync_all() at <rest>",
        "  PE 2: shmem_sync_all() at <rest>",
        "  PE 1: shmem_team_sync(team=0x* of PEs {0, 1, 2}) at <one>"
    ]
    allocation + tcp ["*disagree about the size", "*shmem_malloc(bytes=200) at <call>", "  PE 1: shmem_malloc(bytes=100) at <call>"]
    freed_block ["*disagree about the block", "*shmem_free(*) at <call>", "  PE 1: shmem_free(*) at <call>"]
    skipped_barrier ["*disagree about the routine*", "*shmem_barrier_all() at <rest>", "  PE 1: shmem_finalize() at *"]
}

reports! { handles:
    destroyed_team ["*the team was destroyed at <destroyed>; in shmem_team_sync(team=0x*) at <call>"]
    destroyed_context ["*created at <created>, was destroyed at <destroyed>; in shmem_ctx_long_p(ctx=0x*) at <call>"]
    context_of_destroyed_team ["*was destroyed at <destroyed>; in shmem_ctx_quiet(*) at <call>"]
    private_context ["*private to thread *, which created it at <created>,* at <call>"]
    lock_of_another + tcp ["oxshmem: PE 1: *does not hold the lock; in shmem_clear_lock(lock=0x*) at <call>"]
    lock_taken_twice ["*already holds the lock, which it took at <taken>;* at <call>"]
    before_init ["*not initialized*; in shmem_long_p(dest=0x*, pe=0) at <call>"]
    after_finalize ["*not initialized*; in shmem_long_p(dest=0x*, pe=0) at <call>"]
}

reports! { deadlocks:
    missing_put + tcp [
        "oxshmem: PE 0: shmem_barrier_all: deadlock: *",
        "  PE 0: shmem_barrier_all() at <barrier>",
        "  PE 2: shmem_barrier_all() at <barrier>",
        "  PE 1: shmem_long_wait_until(ivar=0x*, SHMEM_CMP_EQ, 7) at <wait>; the value is 6"
    ]
    lock_order [
        "*deadlock*",
        "  PE 0: shmem_set_lock(*) at <second>; it is queued behind PE 1; holds the lock at *, taken at <first>",
        "  PE 1: shmem_set_lock(*) at <second>; it is queued behind PE 0; holds the lock at *, taken at <first>",
        "  PE 2: shmem_finalize() at *"
    ]
    slow_pe + tcp ["*deadlock*", "  PE 0: *<wait>;*", "  PE 1: *<wait>;*", "  PE 2: *<wait>;*"]
    slow_thread ["*deadlock*", "  PE 0: *<wait>;*", "  PE 2: *<wait>;*", "  PE 1: *<worker>;*"]
}

reports! { ordering:
    source_changed + tcp ["*the source of shmem_long_put_nbi(*) at <put> was changed before *; in shmem_barrier_all() at <quiet>"]
    source_freed ["*the source of shmem_putmem_nbi(*) at <put> was changed before *"]
}

/// Long enough for a PE on a busy machine to notice.
fn patient(backend: Backend, name: &'static str) -> Case {
    case(backend.mca("shmem_check_delay", "100ms"), "ordering", name)
}

#[test]
fn code_that_works_by_luck_fails() {
    for name in [
        "missing_fence",
        "fence_for_quiet",
        "sync_for_barrier",
        "get_read_early",
    ] {
        patient(shm(), name).assert_goes_wrong();
        case(Backend::default(), "ordering", name)
            .job("wrong")
            .assert_passes();
    }
    patient(tcp(), "missing_fence").assert_goes_wrong();
}

#[test]
fn a_changed_destination_is_reported() {
    let report = "*is to fill was changed before a quiet*; in shmem_long_get_nbi(*) at <get>";
    patient(shm(), "destination_changed").assert_reports(&[report]);
}

#[test]
fn delays_break_no_correct_program() {
    for backend in [shm(), tcp()] {
        case(backend, "ordering", "plain_spin").assert_twin_passes();
    }
    patient(shm(), "store_after_fence").assert_twin_passes();
}

#[test]
fn device_memory_passes() {
    for name in ["transfers_cross_kinds", "collectives_in_a_space"] {
        let program = Program::new(&format!("device/{name}")).build();
        let outcome = Job::on(&Gpu::Cuda.on(shm().divisor(50)), program, 2).assert_passes();
        assert_eq!(outcome.stderr, "", "{outcome}");
    }
}

#[test]
fn the_printed_seed_repeats_a_run() {
    let backend = Backend::default()
        .mca("shmem_check", "1")
        .mca("shmem_check_delay", "1s");
    let job = || case(backend.clone(), "ordering", "missing_fence").job("wrong");
    let failure = |outcome: &Outcome| {
        let mut lines = outcome.stderr.lines();
        lines
            .find(|line| line.starts_with("stale value"))
            .map(str::to_owned)
    };
    let first = job()
        .run()
        .assert_failure_saying(&["--mca shmem_check_seed"]);
    let seed = first.stderr.split("shmem_check_seed ").nth(1).unwrap();
    let second = job()
        .mca("shmem_check_seed", seed.lines().next().unwrap())
        .run();
    assert!(failure(&first).is_some(), "{first}");
    assert_eq!(failure(&first), failure(&second), "{first}{second}");
}

#[test]
fn without_debug_information_the_function_is_named() {
    let program = Program::new("mistakes/memory").flags(&["-O0"]).build();
    let job = Job::on(&shm(), program, 2).args(["put_past_the_end", "wrong"]);
    job.run()
        .assert_failure_saying(&["at put_past_the_end (compile with -g"]);
}
