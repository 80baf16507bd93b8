//! The executable's variables, however it is built, loaded and started.

use std::path::{Path, PathBuf};

use oxshmem_tests::{Backend, Job, Process, Program};

fn over_tcp(nodes: &str) -> Backend {
    Backend::tcp().on_nodes(nodes)
}

#[test]
fn they_are_symmetric_in_any_layout() {
    let text_relocations = ["-DTEXT_RELOCATIONS", "-fuse-ld=lld", "-Wl,-z,notext"];
    for flags in [
        &[][..],
        &["-fuse-ld=lld"],
        &["-fuse-ld=gold"],
        &["-Wl,-z,norelro"],
        &["-Wl,-z,noseparate-code", "-Wl,-z,now"],
        &["-Wl,-z,max-page-size=0x200000"],
        &["-Wl,--build-id=none"],
        &text_relocations,
    ] {
        for model in [&[][..], Program::LARGE_DATA_APART] {
            let program = Program::new("variables_are_symmetric").flags(flags);
            Job::new(program.flags(model).build(), 2).assert_passes();
        }
    }
}

#[test]
fn a_thread_loses_no_write_while_the_library_loads() {
    for flag in ["-Wl,--as-needed", "-DLINKED"] {
        let program = Program::new("memory/loaded_beside_a_thread").flags(&[flag]);
        for _ in 0..5 {
            Job::new(program.build(), 2).assert_passes();
        }
    }
}

#[test]
fn a_library_with_a_pool_of_threads_leaves_them_mapped() {
    let library = Program::new("memory/threaded_library");
    let library = library
        .flags(&["-shared", "-fPIC", "-Wl,--as-needed"])
        .build();
    // Libraries are initialized from the last to the first.
    let order = ["-Wl,--no-as-needed", "-loxshmem", library.to_str().unwrap()];
    let program = Program::new("queries_describe_the_job").flags(&order);
    let job = Job::new(program.build(), 2);
    job.env("TEST_EXPECT_POINTERS", "1").assert_passes();
}

#[test]
fn unmoved_ones_are_reached_beside_a_network() {
    let on_one_pe = r#"[ "$OXSHMEM_PE" = 1 ] || unset LD_PRELOAD; exec "$@""#;
    for backend in [
        over_tcp("a a b b"),
        Backend::mock_nic("a a b b"),
        Backend::reorder(),
    ] {
        let backend = backend.with_unmoved_variables().divisor(100);
        let backend = backend.wrap_pe(["sh", "-c", on_one_pe, "sh"]);
        for name in ["variables_are_symmetric", "every_family"] {
            Job::on(&backend, Program::new(name).build(), 4).assert_passes();
        }
    }
}

/// They differ only in the order of two variables.
fn two_executables(flags: &[&str]) -> [PathBuf; 2] {
    ["-DORDER=first,second", "-DORDER=second,first"].map(|order| {
        let program = Program::new("memory/two_executables").flags(flags);
        program.flags(&[order]).build()
    })
}

fn job_of(backend: &Backend, programs: &[impl AsRef<Path>; 2], argument: &str) -> Job {
    let choose = format!(r#"shift "$OXSHMEM_PE"; exec "$1" {argument}"#);
    let job = Job::on(backend, "sh", 2).args(["-c", &choose, "sh"]);
    job.args(programs.iter().map(AsRef::as_ref))
}

#[test]
fn two_executables_share_the_heap_and_no_variables() {
    for (backend, flags) in [
        (Backend::default(), &[][..]),
        (Backend::default(), &["-Wl,--build-id=none"]),
        (over_tcp("a b"), &[]),
    ] {
        let programs = two_executables(flags);
        job_of(&backend, &programs, "").assert_passes();
        for mistake in ["put", "atomic", "constant", "sum"] {
            let outcome = job_of(&backend, &programs, mistake).run();
            outcome.assert_failure_saying(&["runs another executable"]);
        }
    }
}

#[test]
fn a_stripped_copy_is_the_same_executable() {
    let folder = tempfile::tempdir().unwrap();
    for flags in [&[][..], &["-Wl,--build-id=none"]] {
        let program = Program::new("variables_are_symmetric").flags(flags).build();
        let copy = folder.path().join("stripped");
        let strip = Process::new("strip").args([&program, Path::new("-o"), &copy]);
        strip.run().assert_success();
        job_of(&Backend::default(), &[program, copy], "").assert_passes();
    }
}

#[test]
fn output_to_closed_descriptors_goes_nowhere() {
    let program = Program::new("memory/closed_output").build();
    for backend in [Backend::default(), over_tcp("a b")] {
        let closed = backend
            .clone()
            .wrap_pe(["sh", "-c", r#"exec "$0" <&- >&- 2>&-"#]);
        Job::on(&closed, &program, 2).run().assert_success();
        let closing = Job::on(&backend, &program, 2).args(["closes"]);
        closing.run().assert_success();
    }
}

#[test]
fn the_program_may_close_and_reuse_the_librarys_descriptors() {
    let program = Program::new("memory/closed_descriptors").build();
    for when in ["before", "after"] {
        Job::new(&program, 2).args([when]).assert_passes();
    }
}
