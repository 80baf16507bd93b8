//! What all workers of a PE share: the context, peers' addresses and the first failure.

use std::fmt::Display;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use oxshmem_framework::{Error, Host, Job, Result, Traffic};
use rustix::event::{EventfdFlags, eventfd};
use ucx_sys::Ucx;

use crate::context::Context;
use crate::{Puts, UcxParams, library, lock};

/// A peer's connections close a moment before its launcher can say why: a signal, or
/// `shmem_global_exit`. That account and its exit status are the better ones, so they go first.
pub const GRACE: Duration = Duration::from_millis(500);

const ADDRESS: &str = "address";

pub struct Network {
    pub ucx: &'static Ucx,
    pub context: Context,
    pub host: Arc<dyn Host>,
    pub job: Job,
    pub params: UcxParams,
    pub puts_are_messages: bool,
    pub open_channels: AtomicUsize,
    pub traffic: Traffic,
    /// An eventfd that wakes the progress thread.
    pub bell: OwnedFd,
    failure: OnceLock<Failure>,
    /// The last thing that UCX logged, which often explains a failure.
    complaint: Mutex<String>,
}

struct Failure {
    pe: u32,
    cause: String,
    at: Instant,
}

impl Network {
    pub fn open(params: UcxParams, host: Arc<dyn Host>) -> Result<Self> {
        let ucx = library::open(&params.library)?;
        let job = host.job()?;
        let context = Context::new(ucx, &*host, &params.devices)?;
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        Ok(Self {
            ucx,
            puts_are_messages: context.is_tcp_only && params.puts == Puts::Auto,
            context,
            host,
            job,
            params,
            traffic: Traffic::default(),
            open_channels: AtomicUsize::new(0),
            bell: eventfd(0, flags).map_err(std::io::Error::from)?,
            failure: OnceLock::new(),
            complaint: Mutex::default(),
        })
    }

    pub fn ring(&self) {
        // It fails only if the count is full, and then the thread wakes anyway.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    pub fn publish(&self, address: &[u8]) -> Result<()> {
        let record = [address, &[self.context.is_tcp_only.into()]].concat();
        self.host.publish(ADDRESS, &record)
    }

    pub fn address_of(&self, pe: u32) -> Result<Vec<u8>> {
        let mut record = self.host.lookup(pe, ADDRESS)?;
        // One would update a word with the CPU while the other's peers did so with an adapter.
        if record.pop() != Some(self.context.is_tcp_only.into()) {
            return Err(Error::failed(format_args!(
                "of {} and {}, one has only TCP and the other an RDMA device; set UCX_TLS=tcp \
                 for all, or leave that host out",
                self.name(self.job.pe),
                self.name(pe)
            )));
        }
        Ok(record)
    }

    pub fn name(&self, pe: u32) -> String {
        match self.host.host_name(pe) {
            Ok(host) => format!("PE {pe} on {host}"),
            Err(_) => format!("PE {pe}"),
        }
    }

    #[cold]
    pub fn note(&self, complaint: String) {
        let _ = self.host.log(1, &complaint);
        *lock(&self.complaint) = format!(" (UCX: {complaint})");
    }

    /// Records that `pe` is lost. From now on no worker is driven, so nothing more is written to
    /// the buffers and counters of calls that give up.
    pub fn fail(&self, pe: u32, cause: impl Display) {
        // Once every context is gone, peers that finalize are expected to hang up.
        if self.open_channels.load(SeqCst) > 0 {
            let (cause, at) = (cause.to_string(), Instant::now());
            self.failure.get_or_init(|| Failure { pe, cause, at });
            self.ring();
        }
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |it| Err(self.report(it)))
    }

    #[cold]
    fn report(&self, Failure { pe, cause, at }: &Failure) -> Error {
        thread::sleep(GRACE.saturating_sub(at.elapsed()));
        let (peer, complaint) = (self.name(*pe), lock(&self.complaint));
        Error::failed(format_args!("cannot reach {peer}: {cause}{complaint}"))
    }
}
