//! The packages that the workspace needs beyond Rust.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{output, run};

/// Needed by tests, lints, `cargo xtask bindings` and `cargo xtask dist`.
const TOOLS: &[&[&str]] = &[
    // Compiling the test programs.
    &["gcc", "g++", "libc6-dev", "clang", "lld"],
    // Running UCX, and its benchmark as a floor.
    &["libucx0", "ucx-utils"],
    // Running libfabric, and its headers for the bindings and for the shim that stands before it.
    &["libfabric1", "libfabric-dev"],
    // Compiling kernels for AMD, and fetching NVIDIA's compilers.
    &[
        "hipcc",
        "libamdhip64-dev",
        "rocm-device-libs",
        // Debian's hipcc is older than gfx942.
        "clang-19",
        "python3-pip",
    ],
    // `cargo xtask lint`.
    &["git", "shellcheck"],
    // `cargo xtask bindings`.
    &["libclang-dev", "pkgconf", "libpmix-dev", "libucx-dev"],
    // The topology's library, and its headers for the bindings.
    &["libhwloc15", "libhwloc-dev"],
    // Level Zero's loader and headers, and the compiler of its kind's kernel.
    &["libze-dev", "clang-14", "llvm-spirv-14", "spirv-tools"],
    // Network namespaces that stand for hosts.
    &["iproute2", "util-linux"],
    // The soft-RoCE rig, which unpacks its own QEMU and kernel.
    &["ibverbs-providers", "iproute2", "util-linux"],
    // The shim that stands before libibverbs there.
    &["libibverbs-dev"],
    // The launchers, and programs that also use MPI.
    &["openmpi-bin", "libopenmpi-dev", "mpich", "libmpich-dev"],
    &["slurmctld", "slurmd", "slurm-client"],
    // `cargo xtask dist`, and using what it makes.
    &[
        "dpkg-dev",
        "rpm",
        "cmake",
        "make",
        "pkgconf",
        "man-db",
        "environment-modules",
    ],
    // The wheel, in a fresh environment.
    &["python3-venv"],
    // Counting the system calls of start-up.
    &["strace"],
    // Fortran programs, and `oshrun --gdb` on a terminal.
    &["gfortran", "gdb", "bsdutils"],
    // The manual's example of a wrapper.
    &["valgrind"],
];

/// Crates that cannot be compiled without packages, by their Cargo name.
const CRATES: &[(&str, &[&str])] = &[("oxshmem-hip-kind", &["libamdhip64-dev"])];

/// Names crates whose needs are met by something other than Debian's packages.
pub const BUILD_ALSO: &str = "OXSHMEM_BUILD_ALSO";

/// The crates that cannot be built here, each with the packages that it lacks.
pub fn unbuildable() -> Vec<(&'static str, Vec<&'static str>)> {
    let installed = installed().unwrap_or_default();
    let also = std::env::var(BUILD_ALSO).unwrap_or_default();
    let lacking = CRATES
        .iter()
        .filter(|(name, _)| !also.split(',').any(|it| it == *name))
        .map(|(name, needed)| (*name, missing(&[needed], &installed)));
    lacking.filter(|(_, missing)| !missing.is_empty()).collect()
}

/// NVIDIA's compilers for the tests of `shmemg.h`. Debian's main archive has none, so these are
/// NVIDIA's own wheels.
const WHEELS: &[&str] = &[
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-cuda-nvrtc==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-nvvm==13.0.88",
];

/// From conda-forge: each one's directory, its packages, and a file that it has.
const FROM_CONDA: &[[&str; 3]] = &[
    // Its Hydra describes a job in another way than Debian's. Its `external` builds are empty.
    ["mpich", "mpich=5.*=h*", "bin/mpiexec.hydra"],
    // It brings a current UCX.
    ["ucc", "ucc=1.8.*", "lib/libucc.so.1"],
    ["fabric", "libfabric=2.*", "lib/libfabric.so.1"],
    // For the Python package's tests and lints.
    [
        "python",
        "python=3.11 pytorch-cpu=2.13 numpy pytest pip hatchling mypy=2.3 ruff=0.16",
        "bin/torchrun",
    ],
];

pub fn install_missing() -> Result<()> {
    install_debian_packages()?;
    install_compilers(&place_of("cuda"))?;
    FROM_CONDA.iter().try_for_each(install_from_conda)
}

/// The directory of something that does not come from Debian.
pub fn place_of(name: &str) -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    Path::new(&target).join(name)
}

fn install_from_conda([name, package, file]: &[&str; 3]) -> Result<()> {
    let place = place_of(name);
    if place.join(file).exists() {
        return Ok(());
    }
    if output(Command::new("micromamba").arg("--version")).is_err() {
        eprintln!("xtask: micromamba is missing, so the tests of conda-forge's {name} are skipped");
        return Ok(());
    }
    let create = "create --yes --quiet --override-channels --channel conda-forge --prefix";
    run(Command::new("micromamba")
        .args(create.split(' '))
        .arg(std::path::absolute(place)?)
        .args(package.split(' ')))
    .with_context(|| format!("cannot install {name} from conda-forge"))
}

fn install_compilers(place: &Path) -> Result<()> {
    if place.join("nvidia/cu13/bin/nvcc").exists() {
        return Ok(());
    }
    let pip = ["-m", "pip", "install", "--quiet", "--no-deps", "--target"];
    run(Command::new("python3").args(pip).arg(place).args(WHEELS))
        .context("cannot install NVIDIA's compilers")
}

fn install_debian_packages() -> Result<()> {
    let mut needed = TOOLS.to_vec();
    needed.extend(CRATES.iter().map(|(_, packages)| packages));
    let installed = installed();
    let missing = missing(&needed, installed.as_ref().unwrap_or(&BTreeSet::new()));
    let list = missing.join(" ");
    installed.with_context(|| format!("install this system's equivalents of {list}"))?;
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("xtask: installing {list}");
    run(apt_get()?.arg("update"))
        .and_then(|()| {
            run(apt_get()?
                .args(["install", "--no-install-recommends"])
                .args(missing))
        })
        .with_context(|| format!("cannot install {list}"))
}

fn missing(needed: &[&[&'static str]], installed: &BTreeSet<String>) -> Vec<&'static str> {
    let needed = BTreeSet::from_iter(needed.concat());
    needed
        .into_iter()
        .filter(|package| !installed.contains(*package))
        .collect()
}

fn installed() -> Result<BTreeSet<String>> {
    let format = "--showformat=${db:Status-Status} ${Package}\n";
    let list = output(Command::new("dpkg-query").args(["--show", format]))?;
    let names = list
        .lines()
        .filter_map(|line| line.strip_prefix("installed "));
    Ok(names.map(String::from).collect())
}

fn apt_get() -> Result<Command> {
    let is_root = output(Command::new("id").arg("-u"))?.trim() == "0";
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args([
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "--yes",
        "--quiet",
    ]);
    Ok(command)
}
