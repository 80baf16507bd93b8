//! The GPUs that tests run on: the doubles in `tests/doubles`, or a real one.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::paths::{built, repository, target_directory};
use crate::program::last_change;
use crate::{Backend, Process};

/// A class of device, and what stands behind it. `tests/doubles/gpu.h` lists a double's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gpu {
    Cuda,
    Hip,
    /// HIP's NVIDIA platform, over the CUDA double.
    HipOnCuda,
    /// Level Zero's own loader and validation layer, over a test driver.
    Ze,
    /// The machine's own.
    RealNvidia,
}

impl Gpu {
    pub fn class(self) -> &'static str {
        match self {
            Self::Cuda | Self::RealNvidia => "cuda",
            Self::Hip | Self::HipOnCuda => "hip",
            Self::Ze => "ze",
        }
    }

    /// Jobs on this GPU. Their programs find the class in `TEST_CLASS`.
    pub fn backend(self) -> Backend {
        self.on(Backend::default())
    }

    /// Adds this GPU to a back end.
    pub fn on(self, backend: Backend) -> Backend {
        let environment = self.environment().into_iter();
        environment.fold(backend, |backend, (name, value)| backend.env(name, value))
    }

    /// A command outside a job that sees this GPU.
    pub fn process(self, program: impl AsRef<Path>) -> Process {
        let (process, environment) = (Process::new(program.as_ref()), self.environment());
        let add = |process: Process, (name, value)| process.env(name, value);
        environment.into_iter().fold(process, add)
    }

    /// The conformance kit's device checks, on the class's plugin.
    pub fn kit(self) -> Process {
        let plugin = built(&format!("liboxshmem_{}_kind.so", self.class()));
        let kit = self.process(built("examples/device_kit"));
        kit.args([plugin]).args([self.class()])
    }

    /// Grows a reservation, and has other processes use its pieces.
    pub fn shared_reservation(self) -> Process {
        let program = self.process(built("examples/shared_reservation"));
        let plugins = built("oshrun").with_file_name("");
        program.args([plugins]).args([self.class()])
    }

    /// A directory with HIP's double as ROCm 7 lays it out: hiprtc is a library of its own.
    pub fn rocm_7() -> PathBuf {
        compiled("rocm-7", "libhiprtc.so", 7, &["calls", "hiprtc"]);
        let files = ["calls", "memory", "streams", "hip"];
        compiled("rocm-7", "libamdhip64.so", 7, &files)
    }

    /// Only a double's own directory is searched, so jobs on two of them need `wrap_pe`.
    pub fn environment(self) -> Vec<(&'static str, OsString)> {
        let mut variables = vec![("TEST_CLASS", self.class().into())];
        let mut set = |name, value: &dyn AsRef<std::ffi::OsStr>| {
            variables.push((name, value.as_ref().to_owned()));
        };
        match self {
            Self::Cuda => set("LD_LIBRARY_PATH", &double("cuda", "libcuda.so")),
            Self::Hip => set("LD_LIBRARY_PATH", &double("hip", "libamdhip64.so")),
            Self::HipOnCuda => {
                set("LD_LIBRARY_PATH", &double("cuda", "libcuda.so"));
                set("OXSHMEM_MCA_memkind_hip_platform", &"nvidia");
            }
            Self::Ze => {
                let driver = double("ze", "libze_double.so").join("libze_double.so");
                set("ZE_ENABLE_ALT_DRIVERS", &driver);
                set("ZE_ENABLE_VALIDATION_LAYER", &"1");
                set("ZE_ENABLE_PARAMETER_VALIDATION", &"1");
            }
            Self::RealNvidia => set(
                "LD_LIBRARY_PATH",
                &env::var_os("LD_LIBRARY_PATH").unwrap_or_default(),
            ),
        }
        variables
    }
}

/// The directory that holds a double as `library` and `library.1`.
fn double(vendor: &str, library: &str) -> PathBuf {
    let mut files = vec!["calls", "memory", "streams", vendor];
    files.extend((vendor == "hip").then_some("hiprtc"));
    compiled(vendor, library, 1, &files)
}

/// The directory that holds a double as `library` and under its SONAME, which ends in `major`. It
/// is compiled now unless it is new.
fn compiled(directory: &str, library: &str, major: u32, files: &[&str]) -> PathBuf {
    let sources = repository().join("tests/doubles");
    let directory = target_directory().join("test-doubles").join(directory);
    fs::create_dir_all(&directory).expect("a directory for the double");
    let lock = File::create(directory.join("lock")).expect("a lock file");
    lock.lock().expect("the lock on a double");

    let (path, versioned) = (directory.join(library), format!("{library}.{major}"));
    if last_change(&sources) >= last_change(&path) {
        let unfinished = directory.join("new");
        let source = |name| sources.join(name).with_extension("c");
        Process::new("cc")
            .args(["-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"])
            .args(["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,nodelete"])
            .args([format!("-Wl,-soname,{versioned}")])
            .args(files.iter().map(source))
            .args([Path::new("-o"), &unfinished])
            .run()
            .assert_success();
        fs::rename(unfinished, &path).expect("the compiler's output");
        if !directory.join(&versioned).exists() {
            symlink(library, directory.join(versioned)).expect("the double's second name");
        }
    }
    directory
}
