//! The wheel, and the package's own tests in `python/tests`.

use std::fs;
use std::io::{Write, stderr};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use oxshmem_tests::{Gpu, Outcome, Shell, manual, repository, target_directory};

const PAGE: &str = "docs/python.md";

fn documented() -> [String; 3] {
    manual::left_to(PAGE, "python::the_wheel_needs_nothing_else")
}

static WHEEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let [build, ..] = documented();
    Shell::default()
        .script_with_cargo(&build)
        .run()
        .assert_success();
    let files = fs::read_dir(target_directory().join("dist"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let wheels = files.filter(|it| it.extension().is_some_and(|it| it == "whl"));
    wheels
        .max_by_key(|it| it.metadata().unwrap().modified().unwrap())
        .unwrap()
});

/// A user who has the wheel and the example at home.
fn user() -> Shell {
    let shell = Shell::default();
    for file in [&*WHEEL, &repository().join("examples/ring.py")] {
        fs::copy(file, shell.path(file.file_name().unwrap())).unwrap();
    }
    shell
}

const IN_A_VENV: &str = "/usr/bin/python3 -m venv venv; . venv/bin/activate; pip install --quiet --no-index ./*-cp311-abi3-manylinux_*.whl";

#[track_caller]
fn assert_count(outcome: &Outcome, text: &str, count: usize) {
    assert_eq!(
        outcome.stdout.matches(text).count(),
        count,
        "{text:?}\n{outcome}"
    );
}

#[test]
fn the_wheel_needs_nothing_else() {
    let [_, launched, forked] = documented();
    let script = format!(
        r#"{IN_A_VENV}
python ring.py
mpiexec.hydra -n 3 python ring.py
oshrun -n 2 --mca spml ofi --mca shmem_trace trace.json python ring.py
grep -c oxshmem.put trace.json
oshinfo | grep -c "site-packages/oxshmem/lib/oxshmem/liboxshmem_cuda_kind.so"
for file in $(find venv -path '*/oxshmem/*' -type f \( -name '*.so' -o -path '*/bin/*' \)); do
    test -z "$(readelf -d $file | grep NEEDED | grep -v 'libc.so\|libm.so\|libgcc_s.so\|ld-linux')"
done
export OXSHMEM_MCA_shmem_join_interface=lo
{launched}
{forked}"#
    );
    let outcome = user().script_in("system", &script).run().assert_success();
    for (pes, last) in [(1, 0), (2, 1), (3, 2), (4, 3)] {
        assert_count(
            &outcome,
            &format!("PE 0 of {pes}: hello from PE {last}\n"),
            1,
        );
    }
    assert_count(&outcome, "the ranks add up to 6.0", 4);
}

#[test]
fn arrays_live_on_a_gpu() {
    let program = r#"import array, oxshmem
oxshmem.init()
pe = oxshmem.pe()
data, flag = oxshmem.zeros(20_000, "int64", f"cuda:{pe}"), oxshmem.zeros(1, "int64", "cuda")
data.put(array.array("q", [pe + 1] * 20_000), 1 - pe, signal=flag)
flag.wait_until("==", 1)
oxshmem.world().all_reduce(data)
assert data.tolist() == [3] * 20_000 and data.device == f"cuda:{pe}" and all(data.pointers())
assert data.on(1 - pe).__dlpack_device__() == (2, pe)
data.free()
print("passed")
"#;
    let shell = user();
    fs::write(shell.path("on_gpu.py"), program).unwrap();
    let process = shell.script(&format!("{IN_A_VENV}; oshrun -n 2 python on_gpu.py"));
    let process = Gpu::Cuda
        .environment()
        .into_iter()
        .fold(process, |it, (name, value)| it.env(name, value));
    assert_count(&process.run().assert_success(), "passed", 2);
}

/// Runs a script in a cluster, with PyTorch and the wheel.
fn with_pytorch(script: &str) -> Option<Outcome> {
    let tools = target_directory().join("python/bin");
    if !tools.exists() {
        // Past the harness, which would keep it back.
        let _ = writeln!(
            stderr(),
            "skipped: it needs conda-forge's PyTorch, which `cargo xtask setup` installs by micromamba"
        );
        return None;
    }
    let install = r#"export PATH=$TOOLS:$PATH PYTHONPATH=~/site PYTHONDONTWRITEBYTECODE=1 GLOO_SOCKET_IFNAME=lo
pip install --quiet --no-index --target site ./*.whl"#;
    let shell = user();
    let process = shell.script_in("cluster", &format!("{install}\n{script}"));
    Some(
        process
            .env("TOOLS", tools)
            .deadline(Duration::from_secs(900))
            .run()
            .assert_success(),
    )
}

#[test]
fn the_package_s_tests_pass() {
    let script = r#"pytest --quiet -r s -p no:cacheprovider "$CHECKOUT/python/tests""#;
    if let Some(outcome) = with_pytorch(script) {
        let skipped = outcome
            .stdout
            .lines()
            .filter(|it| it.starts_with("SKIPPED"));
        skipped.for_each(|line| writeln!(stderr(), "{line}").unwrap());
    }
}

#[test]
fn torchrun_starts_the_guide_the_example_and_the_benchmark() {
    let [guide] = manual::left_to(
        PAGE,
        "python::torchrun_starts_the_guide_the_example_and_the_benchmark",
    );
    let script = format!(
        r#"{guide}
torchrun --nproc-per-node 3 ring.py
torchrun --nproc-per-node 2 "$CHECKOUT/tools/bench/gloo.py" --sizes 4K --turns 1 --only all_reduce scatter"#
    );
    if let Some(outcome) = with_pytorch(&script) {
        assert_count(&outcome, "the weight is 2.00", 2);
        assert_count(&outcome, "PE 0 of 3: hello from PE 2\n", 1);
        assert_count(&outcome, " 4K ", 2);
    }
}
