//! Programs of the first release: as source, and as the binaries that its headers made of them.

use std::path::PathBuf;

use oxshmem_tests::{Backend, Gpu, Job, Program, Shell};

use crate::{built, released};

const EXAMPLES: [(&str, &str); 4] = [
    ("gups", "3000"),
    ("heat", ""),
    ("sort", "10001"),
    ("work_queue", "10000"),
];

/// The release's headers, examples and some of its test programs, unpacked.
struct Release(Shell);

impl Release {
    fn unpack() -> Self {
        let shell = Shell::default();
        let tar = shell.script(r#"tar -xf "$SOURCES""#);
        let tar = tar.env("SOURCES", released("sources.tar.gz"));
        tar.run().assert_success();
        Self(shell)
    }

    /// Compiles as the release's `oshcc` did, so the program has that release's inlined code.
    fn binary(&self, command: &str) -> PathBuf {
        let link = r#"-L"$LIB" -Wl,-rpath,"$LIB" -loxshmem -lm -pthread -o program"#;
        let compiler = self
            .0
            .script(&format!("{command} -Iruntime/include {link}"));
        let directory = built("liboxshmem.so").with_file_name("");
        compiler.env("LIB", directory).run().assert_success();
        self.0.path("program")
    }

    /// Compiles with today's crate.
    fn rust(&self, command: &str) -> PathBuf {
        let script = format!(
            r#"cd && {command} --edition 2024 -o program --extern oxshmem="$LIBRARY" \
                -L dependency="$(dirname "$LIBRARY")/deps""#
        );
        let rustc = self.0.script_with_cargo(&script).env("KEPT", released(""));
        let rustc = rustc.env("LIBRARY", built("liboxshmem.rlib"));
        rustc.run().assert_success();
        self.0.path("program")
    }
}

fn assert_correct(program: PathBuf, size: &str) {
    let outcome = Job::new(program, 3).args([size]).run().assert_success();
    assert!(outcome.stdout.ends_with(" correct\n"), "{outcome}");
}

#[test]
fn c_source_compiles_and_runs() {
    let program = Program::at(released("program.c"));
    for program in [program.build(), program.cpp().build()] {
        Job::new(program, 3).assert_passes();
    }
}

#[test]
fn c_binaries_run() {
    let release = Release::unpack();
    for name in [
        "every_family",
        "transfers_arrive",
        "atomics_lose_no_update",
        "atomics_touch_one_word",
        "waits_and_tests_compare",
    ] {
        let program = release.binary(&format!("cc -O1 tests/programs/{name}.c"));
        for backend in [Backend::default(), Backend::indirect()] {
            Job::on(&backend.divisor(10), &program, 3).assert_passes();
        }
    }
    for (name, size) in EXAMPLES {
        assert_correct(release.binary(&format!("cc -O2 examples/{name}.c")), size);
    }
}

/// Otherwise the others would pass by calling the library, whatever became of the table.
#[test]
fn c_binaries_still_take_their_inlined_path() {
    let release = Release::unpack();
    let program = release.binary("cc -O2 tests/programs/inlined.c");
    let outcome = Job::new(program, 1).run().assert_success();
    assert_eq!(outcome.stdout, "inlined\n");
}

/// Their inlined code meets a table that stays open beside a device.
#[test]
fn c_binaries_use_device_memory() {
    let release = Release::unpack();
    for name in [
        "transfers_cross_kinds",
        "atomics_in_a_space",
        "mirrors_copy_when_stale",
    ] {
        let program = release.binary(&format!("cc -O1 tests/programs/device/{name}.c"));
        Job::on(&Gpu::Cuda.backend().divisor(50), program, 2).assert_passes();
    }
}

#[test]
fn compiled_kernels_are_told_to_be_compiled_again() {
    let release = Release::unpack();
    let program = release.binary(
        "c++ -O0 -w -Itests/programs/support -DSIMULATOR_WARP=32 \
         '-DOXSHMEM_GPU_VENDOR=<simulator/vendor.h>' tests/programs/support/simulator/lanes.cpp \
         -xc++ tests/programs/kernels/*.cu -xnone",
    );
    let job = Job::on(
        &Gpu::Cuda.backend().env("GPU_DOUBLE_KERNELS", "1"),
        &program,
        2,
    );
    let outcome = job.args(["cuda", "mapped"]).run();
    assert!(
        !outcome.status.success() && outcome.stderr.contains("compile it again"),
        "{outcome}"
    );
}

/// Two of the release's files count a queue's entries through the headers' insides, and are left out.
#[test]
fn kernels_compile_unchanged() {
    let release = Release::unpack();
    let script = r#"cp "$ROOT"/tests/programs/support/kernels.h "$ROOT"/tests/programs/support/launch.h tests/programs/support &&
        "$NVCC" -arch=sm_90 -Werror=all-warnings -I"$ROOT/runtime/include" -c \
            tests/programs/kernels/main.cu tests/programs/kernels/ordering.cu"#;
    let nvcc = release
        .0
        .script(script)
        .env("ROOT", oxshmem_tests::repository());
    nvcc.env("NVCC", built("../cuda/nvidia/cu13/bin/nvcc"))
        .run()
        .assert_success();
}

#[test]
fn rust_programs_compile_and_run() {
    let release = Release::unpack();
    let program = release.rust(r#"clippy-driver -D clippy::all "$KEPT/program.rs""#);
    Job::new(program, 3).assert_passes();
    for (name, size) in EXAMPLES {
        assert_correct(release.rust(&format!("rustc examples/{name}.rs")), size);
    }
}

#[test]
fn every_documented_rust_name_keeps_its_type() {
    let check = r#"clippy-driver -D clippy::all --crate-type lib --emit metadata "$KEPT/names.rs""#;
    Release::unpack().rust(check);
}
