//! NVSHMEM's API: run by the simulator, and compiled for real GPUs.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use oxshmem_tests::kernels::{Way, backend, for_the_simulator, path, toolkit, with_kernels};
use oxshmem_tests::{Backend, Gpu, Job, Process, Program, built};

fn sources() -> [String; 6] {
    let names = [
        "main",
        "setup",
        "transfers",
        "atomics",
        "waits",
        "collectives",
    ];
    names.map(|name| path(&format!("tests/programs/nvshmem/{name}.cu")))
}

fn include() -> String {
    format!("-I{}", path("runtime/nvshmem/include"))
}

fn job_on(backend: &Backend, pes: usize) -> Job {
    let program = for_the_simulator(32).flags(&["-g", &include(), "-xc++"]);
    let program = program.flags(&sources().each_ref().map(String::as_str));
    Job::on(backend, program.flags(&["-xnone"]).build(), pes)
}

fn job(way: Way, pes: usize) -> Job {
    job_on(&backend(way, 32), pes)
}

#[test]
fn every_family_works_mapped_and_queued() {
    for (way, pes) in [
        (Way::Mapped, 1),
        (Way::Mapped, 4),
        (Way::Queued, 3),
        (Way::Ucx, 2),
    ] {
        job(way, pes).assert_passes();
    }
}

#[test]
fn every_family_works_across_nodes() {
    for hosts in ["a a b b", "a b a a"] {
        job_on(
            &with_kernels(Backend::mock_nic_and_gpu(hosts, "accept"), 32),
            4,
        )
        .assert_passes();
    }
}

#[test]
fn its_variables_are_heeded() {
    let with = |name, value| job(Way::Mapped, 2).args(["memory"]).env(name, value);
    let outcome = with("NVSHMEM_DISABLE_P2P", "1").env("NVSHMEM_DEBUG", "info");
    let outcome = outcome.env("NVSHMEM_VERSION", "true").assert_passes();
    assert_eq!(outcome.stdout.matches("NVSHMEM v3.4.5").count(), 1);
    outcome.assert_success_saying(&["PE 1: ctx cuda: a context with 1 mapped PEs"]);
    // The heap grows past it.
    with("NVSHMEM_SYMMETRIC_SIZE", "1M").assert_passes();
    let outcome = with("NVSHMEM_MAX_TEAMS", "many").run();
    assert!(
        !outcome.status.success() && outcome.stderr.contains("many"),
        "{outcome}"
    );
}

#[test]
fn a_heap_that_cannot_grow_has_the_size_that_is_asked_for() {
    let backend = with_kernels(Gpu::Cuda.backend(), 32).env("GPU_DOUBLE_VIRTUAL", "0");
    let with = |size| {
        job_on(&backend, 2)
            .args(["memory"])
            .env("NVSHMEM_SYMMETRIC_SIZE", size)
    };
    with("100M").assert_passes();
    let outcome = with("1M").run();
    assert!(outcome.stderr.contains("false: block"), "{outcome}");
    let outcome = with("lots").run();
    outcome.assert_failure_saying(&["NVSHMEM_SYMMETRIC_SIZE", "lots"]);
}

#[test]
fn check_mode_names_routines_and_lines_as_they_were_written() {
    let checked = || job(Way::Mapped, 2).mca("shmem_check", "true");
    checked().assert_passes();
    for (mistake, routine, text) in [
        ("address", "nvshmem_int_p:", "is not symmetric"),
        ("team", "nvshmemx_barrier_on_stream:", "team 77"),
        ("root", "nvshmemx_int_broadcast_on_stream:", "root PE 99"),
        ("overrun", "nvshmem_int_put:", "4 bytes past the end"),
        ("count", "PE 1: nvshmem_int_sum_reduce(", "nelems=2"),
    ] {
        let outcome = checked().args([format!("mistake_{mistake}")]).run();
        outcome.assert_failure_saying(&[routine, text, "nvshmem/setup.cu:"]);
    }
}

#[test]
fn a_job_ends_by_mistake_or_on_purpose() {
    let outcome = job(Way::Mapped, 2).args(["mistake_pe"]).run();
    outcome.assert_failure_saying(&["PE -4 is out of range"]);
    let outcome = job(Way::Mapped, 2).args(["mistake_teams"]).run();
    outcome.assert_failure_saying(&["256 teams", "NVSHMEM_MAX_TEAMS"]);
    let outcome = job(Way::Queued, 2).args(["mistake_exit"]).run();
    assert_eq!(outcome.status.code(), Some(9), "{outcome}");
}

#[test]
fn the_trace_has_its_names() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("trace.json");
    job(Way::Mapped, 2)
        .mca("shmem_trace", &file)
        .assert_passes();
    let trace = fs::read_to_string(file).unwrap();
    for name in [
        "nvshmem_calloc",
        "nvshmem_uint_atomic_or",
        "nvshmemx_long_alltoall_on_stream",
    ] {
        assert!(trace.contains(&format!(r#""name":"{name}""#)), "{name}");
    }
    assert!(!trace.contains(r#""name":"shmem"#));
}

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
        .collect()
}

#[test]
fn each_of_its_functions_is_declared_or_listed_as_left_out() {
    let header = Process::new(toolkit("bin/nvcc")).args(["-E", "-x", "cu"]);
    let header = header.args([path("runtime/nvshmem/include/nvshmem.h")]);
    let header = header.run().assert_success().stdout;
    let manual = fs::read_to_string(path("docs/nvshmem.md")).unwrap();
    let table = manual
        .lines()
        .filter(|it| it.ends_with("| does not compile |"));
    let table = String::from_iter(table);
    let (declared, left_out) = (words(&header), words(&table));

    let list = fs::read_to_string(path("tests/programs/nvshmem/names.txt")).unwrap();
    let mut names = BTreeSet::new();
    for (types, patterns) in list.split("\n\n").filter_map(|it| it.split_once(':')) {
        for word in types.split([' ', '\n']) {
            names.extend(patterns.split_whitespace().map(|it| it.replace('*', word)));
        }
    }
    assert_eq!(names.len(), 2977);
    names.retain(|name| declared.contains(&**name) == left_out.contains(&**name));
    assert!(names.is_empty(), "both or neither: {names:?}");
}

#[test]
fn the_library_has_none_of_its_symbols() {
    let symbols = Process::new("nm").args(["--dynamic", "--just-symbols"]);
    let symbols = symbols
        .args([built("liboxshmem.so")])
        .run()
        .assert_success();
    assert!(symbols.stdout.contains("\noxshmem_nv_init"));
    assert!(!symbols.stdout.contains("\nnvshmem"), "{symbols}");
}

fn link_with(compiler: Process, flags: &[&str]) {
    compiler
        .args(flags)
        .args([include()])
        .args(sources())
        .args(["-L".as_ref(), built(".").as_os_str(), "-loxshmem".as_ref()])
        .deadline(Duration::from_secs(400))
        .run()
        .assert_success();
}

#[test]
fn the_suite_builds_with_nvcc() {
    let nvcc = Process::new(toolkit("bin/nvcc")).env("LIBRARY_PATH", toolkit("lib"));
    let warnings = ["-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"];
    link_with(nvcc.args(warnings), &["-arch=sm_90", "-rdc=true"]);
}

#[test]
fn the_suite_builds_with_hipcc() {
    let flags = ["--offload-arch=gfx90a", "-Wall", "-Wextra", "-Werror"];
    link_with(Process::new("hipcc"), &flags);
}

#[test]
fn each_header_compiles_on_the_host_alone() {
    for (header, compiler) in [
        ("nvshmem.h", "gcc -xc -std=c11"),
        ("nvshmemx.h", "clang -xc -std=c99"),
        ("nvshmem_host.h", "g++ -xc++ -std=c++11"),
        ("host/nvshmem_api.h", "clang++ -xc++ -std=c++20"),
        (
            "host/nvshmemx_api.h",
            "g++ -xc++ -std=c++17 -include shmemx.h",
        ),
    ] {
        let source = format!("#include <{header}>\nint main(void) {{ nvshmem_barrier_all(); }}\n");
        Process::new("env")
            .args(compiler.split(' '))
            .args([include(), format!("-I{}", path("runtime/include"))])
            .args(["-isystem".into(), toolkit("include")])
            .args(["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-"])
            .stdin(source)
            .run()
            .assert_success();
    }
}

#[test]
fn the_header_compiles_under_nvrtc() {
    let [cudas, lib] = ["include", "lib"].map(|part| toolkit(part).display().to_string());
    let compiler = Program::at("tests/programs/nvshmem/module.cpp")
        .flags(&[
            &include(),
            "-isystem",
            &cudas,
            "-L",
            &lib,
            "-l:libnvrtc.so.13",
        ])
        .flags(&["-DONLY_COMPILE"]);
    let compiler = Process::new(compiler.build()).env("LD_LIBRARY_PATH", lib);
    let outcome = compiler
        .args([path("runtime/nvshmem/include"), cudas])
        .run();
    let ptx = outcome.assert_success().stdout;
    assert!(
        ptx.contains(".entry count") && ptx.contains("shmemg_default_ctx["),
        "{ptx}"
    );
}

/// Each name in capitals that the preprocessor leaves in the headers is made a macro of the program's.
#[test]
fn a_programs_macros_and_function_pointers_do_no_harm() {
    let nvcc = |flags: &[&str], source: String| {
        let nvcc = Process::new(toolkit("bin/nvcc")).file("it.cu", source);
        let nvcc = nvcc.args([include(), format!("-I{}", path("runtime/include"))]);
        nvcc.args(flags)
            .args(["it.cu"])
            .run()
            .assert_success()
            .stdout
    };
    let includes = "#include <shmemg.h>\n#include <nvshmem.h>\n";
    let text = nvcc(&["-E"], includes.into());
    let is_ours = |part: &&str| {
        part.lines()
            .next()
            .is_some_and(|it| it.contains(&path("runtime")) && it.contains("include/oxshmem"))
    };
    let ours = text.split("\n# ").filter(is_ours);
    let mut names = BTreeSet::from_iter(
        ours.flat_map(|part| words(part.split_once('\n').unwrap_or_default().1)),
    );
    names.retain(|it| it.starts_with(char::is_uppercase) && !it.contains(char::is_lowercase));
    names.retain(|it| it.len() > 1 && !it.contains("SHMEM") && !it.starts_with("CUDA_"));
    assert!(names.contains("BATCH"));
    let macros = String::from_iter(names.iter().map(|name| format!("#define {name} 1\n")));
    let uses = "auto barrier = nvshmem_barrier_all;\nint two[BATCH + WARP];\n";
    nvcc(
        &["-c"],
        format!("#include <cuda_bf16.h>\n{macros}{includes}{uses}"),
    );
}

#[test]
fn it_starts_from_a_communicator_or_an_id() {
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("joins");
    Process::new(built("oshcc"))
        .env("OXSHMEM_CC", "mpicc.mpich")
        .args([
            "-Wall",
            "-Wextra",
            "-Werror",
            &include(),
            &path("tests/programs/nvshmem/joins.c"),
        ])
        .args([
            "-isystem".into(),
            toolkit("include"),
            "-o".into(),
            program.clone(),
        ])
        .run()
        .assert_success();
    let backend = backend(Way::Queued, 32).wrap_job([path("tests/rigs/cluster/run")]);
    for interfaces in ["ib,lo", "^switch,node"] {
        let job = Job::on(&backend, &program, 3);
        job.env("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", interfaces)
            .assert_passes();
    }
}
