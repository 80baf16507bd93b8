//! What differs between one way of running a job and another.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use crate::{current_libfabric, current_ucx};

/// A way to run jobs. The default is `oshrun` with no settings.
#[derive(Clone, Default)]
pub struct Backend {
    pub(crate) options: Vec<OsString>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) job_wrapper: Vec<OsString>,
    pub(crate) pe_wrapper: Vec<OsString>,
    pub(crate) sizes: Option<&'static [usize]>,
    pub(crate) deadline: Option<Duration>,
}

impl Backend {
    /// Direct access switched off, so that every operation goes through the components.
    pub fn indirect() -> Self {
        Self::default()
            .mca("spml_shm_direct", "false")
            .mca("atomic_cpu_direct", "false")
    }

    /// The default for Ethernet, where a network is used.
    pub fn tcp() -> Self {
        Self::default().divisor(50)
    }

    /// UCX, where a network is used, over TCP. The caller chooses the device.
    pub fn ucx() -> Self {
        Self::tcp()
            .env("UCX_TLS", "tcp")
            .env("OXSHMEM_MCA_spml", "shm,ucx")
    }

    pub fn with_current_libfabric(self) -> Option<Self> {
        Some(self.mca("spml_ofi_library", current_libfabric()?))
    }

    pub fn with_current_ucx(self) -> Option<Self> {
        Some(self.mca("spml_ucx_library", current_ucx()?))
    }

    /// The variables stay where they are, as after a late `dlopen`: the library cannot put its fork
    /// handlers first if the C library precedes it.
    pub fn with_unmoved_variables(self) -> Self {
        self.env("LD_PRELOAD", "libc.so.6").env("TEST_UNMOVED", "1")
    }

    pub fn mca(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.options(["--mca".as_ref(), name.as_ref(), value.as_ref()])
    }

    /// More arguments for `oshrun`.
    pub fn options(mut self, options: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.options.extend(owned(options));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Divides the programs' iteration counts, for a back end whose operations are slow.
    pub fn divisor(self, divisor: u32) -> Self {
        self.env("TEST_DIVISOR", divisor.to_string())
    }

    /// Runs the suite's programs at these job sizes instead of the usual ones.
    pub fn sizes(mut self, sizes: &'static [usize]) -> Self {
        self.sizes = Some(sizes);
        self
    }

    /// A command that gets `oshrun` and its arguments as its own, such as `unshare -n`.
    pub fn wrap_job(mut self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.job_wrapper.extend(owned(command));
        self
    }

    /// A command that each PE runs, with the program and its arguments as its own.
    pub fn wrap_pe(mut self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.pe_wrapper.extend(owned(command));
        self
    }
}

pub(crate) fn owned(
    words: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> impl Iterator<Item = OsString> {
    words.into_iter().map(|word| word.as_ref().into())
}
