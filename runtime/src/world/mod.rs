//! The one owner of what an initialization has made. It starts and finishes the layers above, and
//! knows nothing of routines or their observers.

mod presence;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use self::presence::Presence;
use crate::base::{Result, Unused};
use crate::coll::{Common, NodeMemory};
use crate::job::{Job, PeRecord, Records, Settings, ThreadLevel, exit};
use crate::memory::{Arena, Memory};
use crate::rma::{Context, Contexts, CtxHandle, progress_default};
use crate::team::Teams;
use crate::wait::Waits;

pub(crate) struct World {
    pub teams: Teams,
    pub presence: Arc<Presence>,
    pub contexts: Contexts,
    pub waits: Arc<Waits>,
    pub memory: Arc<Memory>,
    pub job: Arc<Job>,
}

/// What observers need of start-up.
#[derive(Clone, Copy)]
pub(crate) struct Observation {
    /// No call may take the fast path.
    pub sees_every_call: bool,
    /// One of them has a thread that issues operations.
    pub has_thread: bool,
}

impl World {
    /// Collective over the job.
    pub fn start(settings: Settings, level: ThreadLevel, observation: Observation) -> Result<Self> {
        let (job, link) = Job::join(settings, level, observation.has_thread)?;
        let job = Arc::new(job);
        let mut memory = Memory::create(&job)?;
        job.agree()?;
        let (node_pes, slots) = (job.node.pes.len(), job.params.slots());
        let start = node_pes * size_of::<PeRecord>();
        let common = memory.share(&link, start + NodeMemory::len(node_pes, slots))?;
        let (memory, _) = (Arc::new(memory), drop(link));
        job.hosts.is_started.store(true, Relaxed);

        let records: Records = (0..node_pes)
            .map(|rank| common.at(rank * size_of::<PeRecord>()))
            .collect();
        let progress = (!memory.is_bare).then_some(progress_default as fn() -> _);
        let waits = Arc::new(Waits::new(job.clone(), records, progress));
        let contexts = Contexts::open(&memory, &waits, observation.sees_every_call)?;
        let node_memory = NodeMemory {
            memory: common,
            start,
            node_pes,
        };
        let collectives = Common::new(contexts.internal.clone(), node_memory);
        let presence = Presence::show(&collectives)?;
        let teams = Teams::new(collectives)?;
        if !observation.sees_every_call {
            memory.open_fast_path();
        }
        Ok(Self {
            teams,
            presence,
            contexts,
            waits,
            memory,
            job,
        })
    }

    /// The runtime's own.
    pub fn context(&self) -> &Context {
        &self.contexts.internal
    }

    /// Completes the default context, before a barrier. If that is idle, the barrier's own release and
    /// acquire do it.
    #[inline(always)]
    pub fn complete_default(&self) -> Result<()> {
        if CtxHandle::DEFAULT.is_idle() {
            Ok(())
        } else {
            CtxHandle::DEFAULT.context()?.quiet()
        }
    }

    #[inline(always)]
    pub fn barrier_all(&self) -> Result<()> {
        self.complete_default()?;
        self.teams.world.group.sync()
    }

    /// Brings the job to where no PE needs anything of this one. The result is what peers had mapped of
    /// its spaces, for [`close`](Self::close).
    pub fn leave(&self, unused: Unused) -> Result<Vec<Arc<Arena>>> {
        self.contexts.destroy_all(None, unused)?;
        self.presence.complete()?;
        let spaces = self.memory.remove_spaces(None, unused);
        if let Err(error) = self
            .presence
            .await_finalization()
            .and_then(|()| self.context().quiet())
        {
            // Peers may be using them still.
            std::mem::forget(spaces);
            return Err(error);
        }
        exit::detach();
        Ok(spaces)
    }

    /// Ends it without the other PEs, which may be dead or may never come.
    pub fn abandon(self, unused: Unused) {
        let Self {
            teams,
            presence,
            contexts,
            memory,
            ..
        } = self;
        // A channel is quieted before it is dropped, if it can be.
        let _ = contexts.destroy_all(None, unused).and(presence.complete());
        exit::detach();
        let _spaces = memory.remove_spaces(None, unused);
        drop((teams, presence));
        contexts.close(unused);
    }

    pub fn close(self, spaces: Vec<Arc<Arena>>, unused: Unused) -> Result<()> {
        let Self {
            teams,
            presence,
            contexts,
            waits,
            memory,
            job,
        } = self;
        // A network's acknowledgements and goodbyes need both ends, and no barrier over that same
        // network can tell when they are over.
        let (launcher, is_networked) = (job.launcher, job.components.transport().is_network);
        let meet = || {
            if is_networked {
                launcher.fence()
            } else {
                Ok(())
            }
        };
        meet()?;
        drop((teams, presence));
        contexts.close(unused);
        meet()?;
        drop((spaces, waits, memory, job));
        launcher.link.set_active(false);
        Ok(())
    }
}
