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
use serde::{Deserialize, Serialize};
use ucx_sys::Ucx;

use crate::context::{Context, FIRST_WITH_STRONG_FENCE};
use crate::liveness::Liveness;
use crate::{Puts, UcxParams, library, lock};

/// A peer's connections close a moment before its launcher can say why: a signal, or
/// `shmem_global_exit`. That account and its exit status are the better ones, so they go first.
pub const GRACE: Duration = Duration::from_millis(500);

const CARD: &str = "card";

/// UCX logs this, and then performs the atomic with the CPU all the same.
const MIXED_ATOMICS: &str = "software atomic request while device atomics";

/// All that is known of a PE before connecting to it.
#[derive(Serialize, Deserialize)]
pub struct Card {
    pub address: Vec<u8>,
    is_tcp_only: bool,
    pub has_several_adapters: bool,
    /// The address and key of a word that can always be read, unless puts are messages.
    pub read_back: Option<(u64, Vec<u8>)>,
}

/// What `ucp_worker_fence` does here.
#[derive(Clone, Copy, PartialEq)]
pub enum Fence {
    /// It returns at once, and each lane's next put is strictly ordered.
    Weak,
    /// It drives the worker until it has read back through every lane.
    Strong,
    Unusable,
}

pub struct Network {
    pub ucx: &'static Ucx,
    pub context: Context,
    pub host: Arc<dyn Host>,
    pub job: Job,
    pub params: UcxParams,
    pub puts_are_messages: bool,
    pub fence: Fence,
    pub liveness: Liveness,
    pub open_channels: AtomicUsize,
    pub traffic: Traffic,
    /// An eventfd that wakes the progress thread.
    pub bell: OwnedFd,
    failure: OnceLock<Failure>,
    /// The last thing that UCX logged, which often explains a failure.
    complaint: Mutex<String>,
}

struct Failure {
    /// The PE that is lost, if that is the failure.
    pe: Option<u32>,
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
            puts_are_messages: context.devices.is_tcp_only() && params.puts == Puts::Auto,
            fence: match library::release(ucx) {
                release if release < FIRST_WITH_STRONG_FENCE => Fence::Weak,
                _ if context.devices.has_strong_fence() => Fence::Strong,
                _ => Fence::Unusable,
            },
            liveness: Liveness::new(job.n_pes),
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

    pub fn publish(&self, address: Vec<u8>) -> Result<()> {
        let read_back = (!self.puts_are_messages).then(|| self.context.register_read_back());
        let card = Card {
            address,
            is_tcp_only: self.context.devices.is_tcp_only(),
            has_several_adapters: self.context.devices.has_several_adapters(),
            read_back: read_back.transpose()?,
        };
        let card = postcard::to_stdvec(&card).map_err(Error::failed)?;
        self.host.publish(CARD, &card)
    }

    pub fn card_of(&self, pe: u32) -> Result<Card> {
        let card = self.host.lookup(pe, CARD)?;
        let card: Card = postcard::from_bytes(&card).map_err(Error::failed)?;
        // One would update a word with the CPU while the other's peers did so with an adapter.
        if card.is_tcp_only != self.context.devices.is_tcp_only() {
            return Err(Error::failed(format_args!(
                "of {} and {}, one has only TCP and the other an RDMA device; set UCX_TLS=tcp \
                 for all, or leave that host out",
                self.name(self.job.pe),
                self.name(pe)
            )));
        }
        Ok(card)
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
        if complaint.contains(MIXED_ATOMICS) {
            let cause = "some PEs' atomics on this PE are performed by its adapter and others' by \
                its CPU, so updates can be lost; give all hosts the same adapters and UCX settings, \
                or set UCX_ATOMIC_MODE=cpu for all";
            self.stop(cause);
        }
    }

    /// Records that `pe` is lost. From now on no worker is driven, so nothing more is written to
    /// the buffers and counters of calls that give up.
    pub fn fail(&self, pe: u32, cause: impl Display) {
        self.record(Some(pe), cause);
    }

    /// The same for a failure that is no one PE's.
    pub fn stop(&self, cause: impl Display) {
        self.record(None, cause);
    }

    fn record(&self, pe: Option<u32>, cause: impl Display) {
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
        let lost = pe.map(|pe| format!("cannot reach {}: ", self.name(pe)));
        let (lost, complaint) = (lost.unwrap_or_default(), lock(&self.complaint));
        Error::failed(format_args!("{lost}{cause}{complaint}"))
    }
}
