//! Jobs that succeed, and need their own size, flags or environment.

use super::job_sizes;
use crate::{Backend, Job, Program};

pub fn crowded_pes_take_turns(backend: &Backend) {
    Job::on(backend, Program::new("crowded_pes_take_turns").build(), 8).assert_passes();
}

pub fn teams_split_four_pes(backend: &Backend) {
    Job::on(backend, Program::new("teams_number_their_pes").build(), 4).assert_passes();
}

pub fn profiler_sees_only_the_program(backend: &Backend) {
    Job::on(
        backend,
        Program::new("profiler_sees_only_the_program").build(),
        2,
    )
    .assert_passes();
}

pub fn variables_are_symmetric(backend: &Backend) {
    for position in [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]] {
        for linker in ["-fuse-ld=bfd", "-fuse-ld=lld"] {
            let program = Program::new("variables_are_symmetric")
                .flags(&position)
                .flags(&[linker])
                .flags(Program::LARGE_DATA_APART);
            for &pes in job_sizes(backend) {
                Job::on(backend, program.build(), pes).assert_passes();
            }
        }
    }
}

pub fn symmetric_size_is_the_heap_size(backend: &Backend) {
    let program = Program::new("heap_holds").build();
    for (setting, bytes) in [
        ("3.1M", 3_250_586),
        (".5m", 512 << 10),
        ("20kk", 20 << 10),
        ("20Mabc", 20 << 20),
    ] {
        let refused = 8 << 20;
        Job::on(backend, &program, 2)
            .env("SHMEM_SYMMETRIC_SIZE", setting)
            .args([bytes, refused].map(|size: usize| size.to_string()))
            .assert_passes();
    }
}

pub fn hello_example_greets_round_the_ring(backend: &Backend) {
    let program = Program::at("examples/hello.c").build();
    let outcome = Job::on(backend, program, 3).run().assert_success();
    let mut lines: Vec<_> = outcome.stdout.lines().collect();
    lines.sort_unstable();
    let expected = [
        "PE 0 of 3: hello from PE 2",
        "PE 1 of 3: hello from PE 0",
        "PE 2 of 3: hello from PE 1",
    ];
    assert_eq!(lines, expected, "{outcome}");
}

pub fn heat_example_is_correct(backend: &Backend) {
    let program = Program::at("examples/heat.c")
        .flags(&["-O2", "-lm"])
        .build();
    for &pes in job_sizes(backend) {
        let outcome = Job::on(backend, &program, pes).run().assert_success();
        assert!(outcome.stdout.ends_with(", correct\n"), "{outcome}");
    }
}
