//! What the vendors' drivers do that their interfaces do not suggest, as the doubles repeat it.

use oxshmem_tests::{Backend, Gpu, Job, Program};

fn strict(gpu: Gpu) -> Backend {
    gpu.backend().env("GPU_DOUBLE_LEAKS", "1")
}

/// With peers mapped, with mapping off, and over UCX.
fn each_way(gpu: Gpu) -> [Backend; 3] {
    let ucx = gpu.on(Backend::ucx()).env("UCX_NET_DEVICES", "lo");
    [
        strict(gpu),
        strict(gpu).mca("shmem_space_mapping", "false"),
        ucx.mca("spml_ucx_priority", "200"),
    ]
}

fn job(backend: &Backend, program: &str) -> Job {
    Job::on(backend, Program::new(program).build(), 2)
}

#[test]
fn managed_memory_takes_words() {
    for backend in each_way(Gpu::Cuda) {
        job(&backend, "vendors/managed_memory").assert_passes();
    }
}

/// A store must still need no kernel.
#[test]
fn words_arrive_where_streams_cannot_write_them() {
    for bits in ["32", "0"] {
        let job = job(&strict(Gpu::Cuda), "vendors/managed_memory").env("GPU_DOUBLE_WRITES", bits);
        job.env("GPU_DOUBLE_FAIL", "cuLaunchKernel").assert_passes();
        let kit = Gpu::Cuda.kit().env("GPU_DOUBLE_WRITES", bits);
        kit.run().assert_success();
    }
}

fn a_capture_survives_traffic(gpu: Gpu) {
    for backend in each_way(gpu) {
        job(&backend, "vendors/traffic_during_a_capture").assert_passes();
    }
}

fn a_put_passes_a_kernel_that_waits_for_it(gpu: Gpu) {
    for backend in each_way(gpu) {
        let job = job(&backend, "vendors/put_passes_a_waiter");
        job.env("CUDA_DEVICE_MAX_CONNECTIONS", "1").assert_passes();
    }
}

fn a_buffer_on_a_second_gpu_is_copied_by_that_gpu(gpu: Gpu) {
    job(&strict(gpu), "vendors/buffer_on_a_second_gpu").assert_passes();
}

fn peers_whose_gpus_are_hidden_get_their_data(gpu: Gpu) {
    let backend = strict(gpu).env("GPU_DOUBLE_ISOLATED", "1").divisor(50);
    for program in ["device/transfers_cross_kinds", "device/atomics_in_a_space"] {
        let job = job(&backend, program).env("GPU_DOUBLE_DEVICES", "1");
        let outcome = job.mca("memkind_base_verbose", "1").assert_passes();
        outcome.assert_success_saying(&["the segment of PE 1 is staged"]);
    }
}

macro_rules! on_cuda_and_hip {
    ($($test:ident),*) => {$(
        mod $test {
            use super::Gpu;

            #[test]
            fn cuda() { super::$test(Gpu::Cuda) }
            #[test]
            fn hip() { super::$test(Gpu::Hip) }
        }
    )*};
}

on_cuda_and_hip!(
    a_capture_survives_traffic,
    a_put_passes_a_kernel_that_waits_for_it,
    a_buffer_on_a_second_gpu_is_copied_by_that_gpu,
    peers_whose_gpus_are_hidden_get_their_data
);

#[test]
fn an_atomic_that_cannot_pass_a_waiter_names_the_setting() {
    let [_, staged, _] = each_way(Gpu::Cuda);
    let backend = staged.wrap_job(["sh", "-c", r#"exec "$@" 2>&1"#, "sh"]);
    let backend = backend.env("CUDA_DEVICE_MAX_CONNECTIONS", "1");
    let program = Program::new("vendors/put_passes_a_waiter").build();
    // Another launcher has to show more than PE 0's warning too.
    let under_hydra = Job::on(&backend, "mpiexec.hydra", 1)
        .args(["-n", "2"])
        .args([&program]);
    let jobs = [Job::on(&backend, &program, 2), under_hydra];
    for running in jobs.map(|job| job.args(["add"]).process().spawn()) {
        let output = running.wait_for_stdout(|output| output.contains("for GPU 1"));
        assert!(output.contains("CUDA_DEVICE_MAX_CONNECTIONS"), "{output}");
        assert!(output.contains("an operation has waited 10 s"), "{output}");
    }
}

#[test]
fn hip_maps_only_fine_grained_memory() {
    for (setting, value, mapped) in [
        ("GPU_DOUBLE_ROCM", "6", ["1", "1"]),
        // It does not say how the program's memory was allocated.
        ("GPU_DOUBLE_ROCM", "5", ["1", "0"]),
        ("GPU_DOUBLE_FINE_GRAIN", "0", ["0", "0"]),
    ] {
        let job = job(&strict(Gpu::Hip), "vendors/hip_maps_only_fine_grained");
        job.env(setting, value).args(mapped).assert_passes();
    }
}

fn level_zero_sharing(arguments: &[&str]) -> Job {
    let program = Program::new("vendors/level_zero_sharing").flags(&["-lze_loader"]);
    Job::on(&strict(Gpu::Ze), program.build(), 2).args(arguments)
}

#[test]
fn level_zero_stages_memory_that_may_be_in_a_pool() {
    let job = level_zero_sharing(&["pooled"]);
    job.env("GPU_DOUBLE_CLOSES", "0").assert_passes();
}

#[test]
fn level_zero_maps_only_what_is_on_one_tile() {
    for (size, mapped) in [("1048576", "0"), ("65536", "1")] {
        let job = level_zero_sharing(&["own", size, mapped]).env("GPU_DOUBLE_TILES", "2");
        job.env("GPU_DOUBLE_CLOSES", "0").assert_passes();
    }
}

#[test]
fn level_zero_closes_an_imported_descriptor_once() {
    for driver_closes in ["0", "1"] {
        let job = level_zero_sharing(&["own", "1048576", "1"]);
        job.env("GPU_DOUBLE_CLOSES", driver_closes).assert_passes();
    }
}
