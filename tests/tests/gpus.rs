//! The kinds for GPUs, through each plugin's real code.

use std::fs;

use oxshmem_tests::{Backend, Gpu, Job, Outcome, Process, Program, built, repository};
use tempfile::TempDir;

/// A double that fails a process which ends with anything still held.
fn strict(gpu: Gpu) -> Backend {
    gpu.backend().env("GPU_DOUBLE_LEAKS", "1")
}

fn job(backend: &Backend, program: &str) -> Job {
    Job::on(backend, Program::new(program).build(), 2)
}

fn the_kit_passes(gpu: Gpu) {
    let outcome = gpu
        .kit()
        .env("GPU_DOUBLE_LEAKS", "1")
        .run()
        .assert_success();
    // Only CUDA reserves addresses, and Level Zero cannot pin existing memory.
    let is_expected = |line: &str| gpu != Gpu::Cuda && line.contains("cannot grow in place");
    let lines = outcome.stdout.lines().filter(|line| !is_expected(line));
    let skipped = lines.filter(|line| line.contains("skipped")).count();
    assert_eq!(skipped, usize::from(gpu == Gpu::Ze), "{outcome}");
}

fn the_example_is_right(gpu: Gpu) {
    let example = Program::at("examples/gpu_halo.c").build();
    for (pes, mapping) in [(1, "true"), (4, "true"), (2, "false")] {
        let job = Job::on(&strict(gpu), &example, pes).args([gpu.class()]);
        let outcome = job
            .mca("shmem_space_mapping", mapping)
            .run()
            .assert_success();
        assert!(outcome.stdout.contains(" 0 pixels are wrong"), "{outcome}");
    }
}

fn spaces_and_mirrors_work(gpu: Gpu) {
    for mapping in ["true", "false"] {
        let backend = strict(gpu).divisor(50).mca("shmem_space_mapping", mapping);
        for program in [
            "atomics_in_a_space",
            "collectives_in_a_space",
            "communicators",
            "finalize_after_the_driver",
            "kinds_check_their_use",
            "long_copies_with_the_heap",
            "mirrors_copy_when_stale",
            "spaces_allocate_alike",
            "threads_share_a_space",
            "transfers_cross_kinds",
        ] {
            // HIP cannot be given anything back after its end.
            let is_too_late = gpu == Gpu::Hip && program == "finalize_after_the_driver";
            job(&backend, &format!("device/{program}"))
                .env("GPU_DOUBLE_LEAKS", if is_too_late { "0" } else { "1" })
                .assert_passes();
        }
    }
}

/// The runtime may do without sharing and pinning, and without what only tidies up.
fn must_be_reported(function: &str) -> bool {
    let is_any_of = |parts: &[&str]| parts.iter().any(|part| function.contains(part));
    is_any_of(&[
        "MemAlloc_v2",
        "hipMalloc",
        "ExtMalloc",
        "Memcpy",
        "MemoryCopy",
        "Launch",
    ])
}

/// The function that the double made fail, if the run got as far as that.
fn injected(outcome: &Outcome) -> Option<&str> {
    let mut lines = outcome.stderr.lines();
    lines.find_map(|line| line.strip_prefix("GPU double: failing "))
}

fn each_call_can_fail(gpu: Gpu) {
    let text = match gpu {
        Gpu::Ze => "ZE_RESULT_ERROR_DEVICE_LOST",
        _ => "injected failure",
    };
    let backend = strict(gpu).env("GPU_DOUBLE_FAIL_PE", "1");
    // Whether the run got as far as `call`.
    let fails = |call: &str| {
        let job = job(&backend, "vendors/every_driver_call");
        // A PE that was left waiting would reach the job's deadline.
        let outcome = job.env("GPU_DOUBLE_FAIL", call).run();
        for trouble in ["leaked", "false: ", "SIG", "panicked"] {
            assert!(!outcome.stderr.contains(trouble), "call {call}\n{outcome}");
        }
        let Some(function) = injected(&outcome) else {
            assert_eq!(outcome.assert_success().stderr, "");
            return false;
        };
        let is_reported = outcome.stderr.contains(text);
        let is_survived = outcome.status.success() && !must_be_reported(function);
        assert!(is_reported || is_survived, "call {call}\n{outcome}");
        true
    };
    let calls = (1..).take_while(|call: &u32| fails(&call.to_string()));
    assert!(calls.count() > 20);
    // Threads interleave differently in each run, so counting may step over a call.
    let functions = match gpu {
        Gpu::Hip => [
            "hipIpcGetMemHandle",
            "hipIpcOpenMemHandle",
            "hipModuleLaunchKernel",
        ],
        Gpu::Ze => [
            "MemGetAllocProperties",
            "DeviceGetP2PProperties",
            "CommandListAppendLaunchKernel",
        ],
        _ => [
            "cuIpcGetMemHandle",
            "cuIpcOpenMemHandle_v2",
            "cuLaunchKernel",
        ],
    };
    for function in functions {
        assert!(fails(function), "{function} was not called");
    }
}

/// The double ends a process that maps such a device's memory.
fn devices_without_peer_atomics_are_not_mapped(gpu: Gpu) {
    let backend = strict(gpu).env("GPU_DOUBLE_PEERS", "0");
    let outcome = job(&backend, "vendors/every_driver_call").assert_passes();
    assert_eq!(outcome.stderr, "", "{outcome}");
}

fn oshinfo_lists_the_devices(gpu: Gpu) {
    let oshinfo = || gpu.process(built("oshinfo")).args(["--parsable"]);
    let stdout = oshinfo().run().assert_success().stdout;
    let key = format!("mca:memkind:{}", gpu.class());
    let second = format!("{key}:device:1:Test double 1\n");
    assert!(stdout.contains(&second), "{stdout}");

    let outcome = oshinfo()
        .env("GPU_DOUBLE_DEVICES", "0")
        .run()
        .assert_success();
    let is_declined = outcome.stdout.contains(&format!("{key}:outcome:declined"));
    assert!(
        is_declined && !outcome.stdout.contains(":device:"),
        "{outcome}"
    );
}

macro_rules! on_each_double {
    ($($test:ident),*) => {$(
        mod $test {
            use super::Gpu;

            #[test]
            fn cuda() { super::$test(Gpu::Cuda) }
            #[test]
            fn hip() { super::$test(Gpu::Hip) }
            #[test]
            fn ze() { super::$test(Gpu::Ze) }
        }
    )*};
}

on_each_double!(
    the_kit_passes,
    the_example_is_right,
    spaces_and_mirrors_work,
    each_call_can_fail,
    devices_without_peer_atomics_are_not_mapped,
    oshinfo_lists_the_devices
);

/// A direct call of a declared function would tie a plugin to one release of the library.
#[test]
fn no_plugin_links_to_a_vendors_function() {
    for (class, prefix) in [("cuda", " cu"), ("hip", " hip"), ("ze", " ze")] {
        let plugin = built(&format!("liboxshmem_{class}_kind.so"));
        let nm = Process::new("nm").args(["--dynamic", "--undefined-only"]);
        let needed = nm.args([plugin]).run().assert_success().stdout;
        let is_right = needed.contains(" dlopen") && !needed.contains(prefix);
        assert!(is_right, "{needed}");
    }
}

#[test]
fn processes_share_a_reservations_pieces() {
    for gpu in [Gpu::Cuda, Gpu::HipOnCuda] {
        let program = gpu.shared_reservation().env("GPU_DOUBLE_LEAKS", "1");
        let outcome = program.run().assert_success();
        assert!(outcome.stdout.starts_with("passed"), "{outcome}");
    }
}

#[test]
fn a_device_that_cannot_reserve_says_why() {
    for (gpu, why) in [
        (Gpu::Cuda, "no virtual memory management"),
        (Gpu::Hip, "coarse-grained"),
        (Gpu::Ze, "Level Zero 1.15"),
    ] {
        let outcome = gpu.shared_reservation().env("GPU_DOUBLE_VIRTUAL", "0");
        outcome.run().assert_failure_saying(&["Unsupported", why]);
    }
}

/// The importers fail too, since they inherit the setting.
#[test]
fn each_call_for_a_reservation_can_fail() {
    for function in [
        "cuDeviceGetAttribute",
        "cuMemGetAllocationGranularity",
        "cuMemAddressReserve",
        "cuMemCreate",
        "cuMemMap",
        "cuMemSetAccess",
        "cuMemExportToShareableHandle",
        "cuMemImportFromShareableHandle",
    ] {
        let program = Gpu::Cuda.shared_reservation().env("GPU_DOUBLE_LEAKS", "1");
        let outcome = program.env("GPU_DOUBLE_FAIL", function).run();
        let outcome = outcome.assert_failure_saying(&[&format!("{function}: injected failure")]);
        assert!(!outcome.stderr.contains("leaked"), "{outcome}");
    }
}

#[test]
fn a_piece_is_not_mapped_without_peer_atomics() {
    let program = Gpu::Cuda.shared_reservation().env("GPU_DOUBLE_PEERS", "0");
    let outcome = program.env("TEST_IMPORTER_DEVICE", "1").run();
    outcome.assert_failure_saying(&["no peer access with atomics"]);
}

#[test]
fn the_programs_context_is_used_and_stays_current() {
    let rocm_5 = strict(Gpu::Hip).env("GPU_DOUBLE_ROCM", "5");
    for backend in [strict(Gpu::Cuda), strict(Gpu::Hip), rocm_5] {
        job(&backend, "vendors/context_is_the_programs").assert_passes();
    }
}

#[test]
fn reading_a_valid_side_of_a_mirror_calls_no_driver() {
    job(&strict(Gpu::Cuda), "vendors/valid_reads_call_no_driver").assert_passes();
}

#[test]
fn one_process_uses_two_classes() {
    let backend = Gpu::Ze.on(strict(Gpu::Cuda)).env("TEST_CLASS", "cuda,ze");
    job(&backend, "vendors/two_classes_in_one_process").assert_passes();
}

#[test]
fn hip_works_with_rocm_5s_numbers() {
    let kit = Gpu::Hip.kit().env("GPU_DOUBLE_ROCM", "5");
    kit.run().assert_success();
}

#[test]
fn hip_is_served_by_cuda_on_nvidias_platform() {
    the_example_is_right(Gpu::HipOnCuda);
}

#[test]
fn a_ze_kind_takes_the_programs_handles() {
    let program = Program::new("vendors/level_zero_handles").flags(&["-lze_loader"]);
    Job::on(&strict(Gpu::Ze), program.build(), 1).assert_passes();
}

/// This is the real HIP library and the real Level Zero loader, and CUDA's driver or its absence.
#[test]
fn without_a_device_programs_are_silent_and_oshinfo_says_why() {
    let hidden = [
        ("CUDA_VISIBLE_DEVICES", ""),
        ("HIP_VISIBLE_DEVICES", "-1"),
        ("ZE_AFFINITY_MASK", "99"),
    ];
    let hide = |process| {
        let set = |process: Process, (name, value)| process.env(name, value);
        hidden.into_iter().fold(process, set).run()
    };
    let plain = hide(job(&Backend::default(), "one_put").process());
    assert_eq!(plain.assert_success().stderr, "");

    let oshinfo = hide(Process::new(built("oshinfo")).args(["--parsable"])).assert_success();
    let example = Program::at("examples/gpu_halo.c").build();
    for (class, why) in [("cuda", "CUDA"), ("hip", "hipInit"), ("ze", "zeInit")] {
        let key = format!("mca:memkind:{class}:reason:");
        let says_why = |line: &str| line.starts_with(&key) && line.contains(why);
        assert!(oshinfo.stdout.lines().any(says_why), "{oshinfo}");
        let job = Job::new(&example, 1).args([class]);
        hide(job.process()).assert_failure_saying(&["gpu_halo: ", why]);
    }
}

/// Runs a command line in `directory`, with a source file of the repository as its last argument.
fn compile(directory: &TempDir, command: &str, source: Option<&str>) {
    let source = source.map(|source| repository().join(source));
    Process::new("env")
        .args(["--chdir".as_ref(), directory.path()])
        .args(command.split_whitespace())
        .args(source)
        .run()
        .assert_success();
}

#[test]
fn the_level_zero_kernel_matches_its_source() {
    let scratch = TempDir::new().unwrap();
    let clang = "clang-14 -c -cl-std=CL2.0 -target spir64 -O0 -emit-llvm -Werror -o atomic.bc";
    compile(&scratch, clang, Some("plugins/ze-kind/src/atomic.cl"));
    let translate = "llvm-spirv-14 --spirv-max-version=1.0 atomic.bc -o atomic.spv";
    compile(&scratch, translate, None);
    compile(&scratch, "spirv-val atomic.spv", None);
    let kept = fs::read(repository().join("plugins/ze-kind/src/atomic.spv")).unwrap();
    let made = fs::read(scratch.path().join("atomic.spv")).unwrap();
    assert!(
        made == kept,
        "remake atomic.spv with `{clang}` and `{translate}`"
    );
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn everything_passes_on_a_real_gpu() {
    let (rig, packed) = (repository().join("tests/rigs/gpu"), TempDir::new().unwrap());
    let pack =
        Process::new(rig.join("pack")).args([packed.path(), &built("oshrun").with_file_name("")]);
    let long = std::time::Duration::from_secs(900);
    pack.deadline(long).run().assert_success();
    let check = Gpu::RealNvidia.process(packed.path().join("check"));
    check.deadline(long).run().assert_success();
}

#[test]
fn a_communicator_keeps_short_calls_off_a_device_that_its_members_take_turns_at() {
    for (mps, devices, least, uses_device) in [
        ("1", "1", "4K", true),
        ("0", "1", "4K", false),
        ("0", "1", "256", true),
        ("0", "3", "4K", true),
    ] {
        // The device has no room for the communicator's own space, so a warning shows that it was wanted.
        let job = job(&strict(Gpu::Cuda), "device/communicators")
            .mca("shmem_comm_device_buffer", "1T")
            .mca("shmem_comm_device_least", least);
        let outcome = job
            .env("GPU_DOUBLE_MPS", mps)
            .env("GPU_DOUBLE_DEVICES", devices)
            .assert_passes();
        assert_eq!(
            outcome.stderr.contains("pass through the host"),
            uses_device,
            "{outcome}"
        );
    }
    let in_pieces =
        job(&strict(Gpu::Cuda), "device/communicators").mca("shmem_comm_device_buffer", "100K");
    in_pieces.mca("shmem_comm_chunk", "4K").assert_passes();
}
