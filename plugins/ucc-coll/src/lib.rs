//! scoll `ucc`: hands collectives over to UCC.
//!
//! A PE has one UCC context, and a group gets a UCC team in the first call that is taken.

mod context;
mod exchange;
mod library;
mod params;
mod request;
mod sys;
mod team;

use std::sync::{Arc, OnceLock};

use oxshmem_framework::transport::{Base, ProgressThread, Turn, Waiter};
use oxshmem_framework::{Collectives, Component, Group, Host, Result, Scoll, plugin};

use crate::context::Context;
use crate::params::{Choice, UccParams};
use crate::team::Team;

plugin! {
    /// Collectives by the UCC library. It is used only if it is named, or given a higher priority.
    scoll "ucc" => UccScoll, priority 10;
}

struct UccScoll {
    // Dropped first, since it uses the context.
    thread: OnceLock<ProgressThread>,
    context: Arc<Context>,
    choice: Choice,
    params: UccParams,
}

impl Component for UccScoll {
    type Params = UccParams;

    fn query(params: UccParams, host: Arc<dyn Host>) -> Result<Self> {
        let choice = Choice::new(&params)?;
        let library = library::open(&params.library)?;
        let [major, minor, patch] = library.release;
        host.log(1, &format!("using UCC {major}.{minor}.{patch}"))?;
        let context = Context::new(library, host, &params.devices)?;
        Ok(Self {
            thread: OnceLock::new(),
            context: context.into(),
            choice,
            params,
        })
    }
}

impl Scoll for UccScoll {
    /// A member may leave a call with bytes or an acknowledgement still in UCX's queues, and not
    /// call UCC again until the member that needs those has done something else.
    fn start(&self) -> Result<()> {
        let (context, period) = (self.context.clone(), self.params.progress_period);
        // Calls wait through their group, not through the base.
        let base = Base::new(context.host.clone(), Waiter::new(period, period))?;
        let serve = move |turn: &mut Turn| {
            turn.within(period.max(params::SHORTEST_PERIOD));
            context.progress_if_unused()
        };
        let thread = ProgressThread::spawn("oxshmem-ucc", &base, serve)?;
        self.thread.get_or_init(|| thread);
        Ok(())
    }

    fn open(&self, group: Arc<dyn Group>) -> Result<Option<Arc<dyn Collectives>>> {
        let facts = group.facts()?;
        // Neither would repay the making of a team.
        if facts.size == 1 || facts.is_transient {
            return Ok(None);
        }
        Ok(Some(Arc::new(Team::new(
            self.context.clone(),
            group,
            self.choice,
        )?)))
    }
}
