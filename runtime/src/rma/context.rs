//! A context, and the order and completion of what is issued on it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Arc, Mutex};

use oxshmem_framework::{self as framework, AtomicChannel, Channel, Sharing};

use crate::base::{Pes, Result, bail, lock};
use crate::memory::parcel::Request;
use crate::memory::{Memory, Queues, inline};
use crate::wait::Waits;

/// Shows the fast path that the CPU's fences are all that a context needs just now.
pub(super) struct Idle {
    pub is_idle: AtomicBool,
    pub is_default: bool,
}

impl Idle {
    pub fn set(&self, is_idle: bool) {
        self.is_idle.store(is_idle, Release);
        if self.is_default {
            inline::set_order_gate(is_idle);
        }
    }
}

/// A context's objects in the components, in the order in which they are dropped.
pub(super) struct Channels {
    order: Arc<dyn framework::Context>,
    pub atomics: Arc<dyn AtomicChannel>,
    /// By spml.
    pub spmls: Vec<Arc<dyn Channel>>,
    /// With one thread at a time, `order` need not hear of a second path until a fence.
    owes_note: Option<AtomicBool>,
    /// A channel's fence orders nothing but the channel. These count the fences, and those whose
    /// earlier operations are known to be complete.
    fences: AtomicU64,
    settled: AtomicU64,
}

/// PEs are numbered as in the job, except where it says otherwise.
pub(crate) struct Context {
    /// Those of its team.
    members: Pes,
    /// `None` in a job in which everything is granted.
    pub(super) channels: Option<Channels>,
    queues: Queues,
    /// The queues may have something to complete, or a flush is owed. It changes under `completing`.
    is_busy: AtomicBool,
    /// Has the arenas and PEs to whose devices a network has written since they were last flushed.
    completing: Mutex<BTreeSet<(u64, u32)>>,
    pub(super) idle: Option<&'static Idle>,
    pub waits: Arc<Waits>,
    pub memory: Arc<Memory>,
}

impl Context {
    /// `shareable` if several threads may use it at once.
    pub fn open(
        memory: &Arc<Memory>,
        waits: &Arc<Waits>,
        members: Pes,
        shareable: bool,
    ) -> Result<Self> {
        let components = &memory.job.components;
        let is_shared = shareable && memory.job.has_threads;
        let sharing = if is_shared {
            Sharing::Concurrent
        } else {
            Sharing::Serialized
        };
        let channels = || -> framework::Result<_> {
            let spmls = components
                .spmls
                .iter()
                .map(|it| it.spml.open_channel(sharing));
            let spmls = spmls.collect::<framework::Result<Vec<_>>>()?;
            let atomics = components
                .atomic
                .open_channel(spmls[spmls.len() - 1].clone())?;
            Ok(Channels {
                order: components.ctx.create(spmls.clone(), atomics.clone())?,
                atomics,
                spmls,
                owes_note: (!is_shared).then(AtomicBool::default),
                fences: AtomicU64::new(0),
                settled: AtomicU64::new(0),
            })
        };
        Ok(Self {
            members,
            channels: (!memory.is_bare).then(channels).transpose()?,
            queues: Queues::default(),
            is_busy: AtomicBool::new(false),
            completing: Mutex::default(),
            idle: None,
            waits: waits.clone(),
            memory: memory.clone(),
        })
    }

    /// The job's number for a PE of the context's team.
    #[inline]
    pub fn world_pe(&self, pe: i32) -> Result<u32> {
        let Some(pe) = self.members.get(pe) else {
            let is_whole = self.members.size() == self.memory.job.n_pes;
            let whose = if is_whole {
                "the job"
            } else {
                "the context's team"
            };
            bail!(
                "PE {pe} is out of range: {whose} has PEs 0 to {}",
                self.members.size() - 1
            )
        };
        Ok(pe)
    }

    /// Runs `work`, which may leave operations in the device queues.
    #[inline(never)]
    pub(super) fn with_queues<T>(&self, work: impl FnOnce(&Queues) -> Result<T>) -> Result<T> {
        let outcome = work(&self.queues);
        let _completing = lock(&self.completing);
        self.is_busy.store(true, Relaxed);
        self.idle.inspect(|idle| idle.set(false));
        outcome
    }

    #[cold]
    pub(super) fn owe_flush(&self, arena: u64, pe: u32) {
        let mut unflushed = lock(&self.completing);
        unflushed.insert((arena, pe));
        self.is_busy.store(true, Relaxed);
        self.idle.inspect(|idle| idle.set(false));
    }

    /// An adapter's write is complete once it is on the bus, and a running kernel may not see it yet.
    fn flush(&self, unflushed: &mut BTreeSet<(u64, u32)>) -> Result<()> {
        if let Some(channels) = self.channels.as_ref().filter(|_| !unflushed.is_empty()) {
            channels.order.quiet()?;
        }
        while let Some((arena, pe)) = unflushed.pop_first() {
            let asked = self
                .memory
                .arena(arena)
                .map(|it| self.ask(it, pe, &Request::Flush));
            asked
                .transpose()
                .map_err(|error| self.memory.job.blame(pe, error))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn complete_queues(&self) -> Result<()> {
        #[cold]
        fn complete(context: &Context) -> Result<()> {
            let mut unflushed = lock(&context.completing);
            context.queues.complete()?;
            context.flush(&mut unflushed)?;
            context.is_busy.store(false, Release);
            context.idle.inspect(|idle| idle.set(true));
            Ok(())
        }
        if self.is_busy.load(Acquire) {
            complete(self)
        } else {
            Ok(())
        }
    }

    /// Makes earlier operations reach each PE before later ones. Only those in a device's queue,
    /// which nothing else is ordered with, have to be completed for that.
    pub fn fence(&self) -> Result<()> {
        self.complete_queues()?;
        fence(Release);
        let Some(channels) = &self.channels else {
            return Ok(());
        };
        if let Some(owes) = channels.owes_note.as_ref().filter(|it| it.load(Relaxed)) {
            owes.store(false, Relaxed);
            channels.order.note_second_path()?;
        }
        channels.order.fence()?;
        channels.fences.fetch_add(1, Release);
        Ok(())
    }

    pub fn quiet(&self) -> Result<()> {
        self.complete_queues()?;
        let Some(channels) = &self.channels else {
            fence(SeqCst);
            return Ok(());
        };
        channels
            .owes_note
            .as_ref()
            .inspect(|owes| owes.store(false, Relaxed));
        Ok(channels.order.quiet()?)
    }

    pub fn quiet_pe(&self, pe: u32) -> Result<()> {
        self.complete_queues()?;
        let Some(channels) = &self.channels else {
            fence(SeqCst);
            return Ok(());
        };
        Ok(channels.order.quiet_pe(pe)?)
    }

    pub fn progress(&self) -> Result<()> {
        Ok(self
            .channels
            .as_ref()
            .map_or(Ok(()), |it| it.order.progress())?)
    }

    /// Before an operation that goes past the channels to a PE that they also reach: completes what
    /// a fence has put before it.
    pub(super) fn settle_fences(&self) -> Result<()> {
        if let Some(channels) = &self.channels
            && let fences = channels.fences.load(Acquire)
            && fences > channels.settled.load(Acquire)
        {
            channels.order.quiet()?;
            channels.settled.fetch_max(fences, Release);
        }
        Ok(())
    }

    /// After an operation on a channel: says if puts and atomics to `pe` may not be ordered with it.
    #[inline(always)]
    pub(super) fn note_path(&self, channels: &Channels, pe: u32) -> Result<()> {
        let (memory, job) = (&self.memory, &self.memory.job);
        let has_two_paths = !job.components.atomics_ordered_with_transport
            || (memory.node_has_own_paths && job.node.rank_of(pe).is_some());
        match &channels.owes_note {
            Some(owes) if has_two_paths => owes.store(true, Relaxed),
            None if has_two_paths => channels.order.note_second_path()?,
            _ => {}
        }
        Ok(())
    }
}
